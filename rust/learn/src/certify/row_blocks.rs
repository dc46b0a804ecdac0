//! The training rows, laid out as soft trees read them.

use lambdafair_model::certified::{LANES, Lanes};
use lambdafair_model::run_vectorized;
use rayon::prelude::*;

use crate::error::Result;
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

pub const ZEROS: Lanes = Lanes([0.0; LANES]);
/// The fewest blocks that are worth a task of their own.
pub const BLOCKS_PER_TASK: usize = 64;

pub struct RowBlocks {
    /// Per block, each column, then the classes, then the weights.
    lanes: Vec<Lanes>,
    n_columns: usize,
    n_rows: usize,
}

/// [`LANES`] rows. The last block is padded with rows of weight 0.
#[derive(Clone, Copy)]
pub struct RowBlock<'a> {
    pub columns: &'a [Lanes],
    pub classes: &'a Lanes,
    /// Their mean over the table is 1, so that a prior's strength can be given in rows.
    pub weights: &'a Lanes,
}

impl RowBlock<'_> {
    /// 1 for the rows of `class`, and 0 for the others.
    #[inline(always)]
    pub fn get_indicators(&self, class: usize) -> Lanes {
        build_lanes(|lane| f64::from(self.classes.0[lane] == class as f64))
    }
}

impl RowBlocks {
    pub fn new(
        table: Table,
        target: Target,
        order: &[u32],
        monitor: &ProgressMonitor,
    ) -> Result<Self> {
        let n_columns = table.columns.len();
        let mean = target.weights.map_or(1.0, |w| w.iter().sum::<f64>() / w.len() as f64);
        let (width, rows) = (n_columns + 2, Vec::from_iter(order.chunks(LANES)));
        let gather_lanes = |index: usize| {
            let (rows, column) = (rows[index / width], index % width);
            match table.columns.get(column) {
                _ if monitor.check_cancelled().is_err() => ZEROS,
                Some(values) => gather(rows, |row| values.get(row)),
                None if column == n_columns => gather(rows, |row| target.classes[row].into()),
                None => gather(rows, |row| target.weight(row) / mean),
            }
        };
        let lanes = (0..rows.len() * width).into_par_iter().map(gather_lanes).collect();
        monitor.check_cancelled()?;
        Ok(Self { lanes, n_columns, n_rows: order.len() })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn len(&self) -> usize {
        self.lanes.len() / (self.n_columns + 2)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> RowBlock<'_> {
        let (columns, rest) = self.lanes[index * (self.n_columns + 2)..].split_at(self.n_columns);
        RowBlock { columns, classes: &rest[0], weights: &rest[1] }
    }

    /// Sums what `add(block, scratch, totals)` adds to `width` totals over all blocks. The tasks
    /// are fixed, so the bits do not depend on the number of threads.
    pub fn sum<Scratch: Default>(
        &self,
        width: usize,
        monitor: &ProgressMonitor,
        add: impl Fn(usize, &mut Scratch, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        const MAX_VALUES: usize = 1 << 23;
        let n_tasks = (self.len() / BLOCKS_PER_TASK).min(MAX_VALUES / width).clamp(1, 64);
        let task = |task: usize| {
            let (mut scratch, mut totals) = (Scratch::default(), vec![0.0; width]);
            for block in task * self.len() / n_tasks..(task + 1) * self.len() / n_tasks {
                monitor.check_cancelled()?;
                run_vectorized(
                    #[inline(always)]
                    || add(block, &mut scratch, &mut totals),
                );
            }
            Ok(totals)
        };
        let parts = (0..n_tasks).into_par_iter().map(task).collect::<Result<Vec<_>>>()?;
        let join = |mut sum: Vec<f64>, part: Vec<f64>| {
            sum.iter_mut().zip(part).for_each(|(sum, term)| *sum += term);
            sum
        };
        Ok(parts.into_iter().reduce(join).unwrap_or_default())
    }
}

#[inline(always)]
fn gather(rows: &[u32], value: impl Fn(usize) -> f64) -> Lanes {
    let mut lanes = ZEROS;
    lanes.0.iter_mut().zip(rows).for_each(|(lane, &row)| *lane = value(row as usize));
    lanes
}

#[inline(always)]
pub fn build_lanes(value: impl Fn(usize) -> f64) -> Lanes {
    let mut lanes = ZEROS;
    for (lane, slot) in lanes.0.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

/// Summed in an order that suits vector instructions, and is the same without them.
#[inline(always)]
pub fn dot(a: &Lanes, b: &Lanes) -> f64 {
    let product = |lane: usize| a.0[lane] * b.0[lane];
    let mut sums = [0.0; 8];
    for (lane, sum) in sums.iter_mut().enumerate() {
        *sum = (product(lane) + product(lane + 8)) + (product(lane + 16) + product(lane + 24));
    }
    const { assert!(LANES == 32) };
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}
