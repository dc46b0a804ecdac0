//! The rows on which a tree grows.
//!
//! A row is kept with a probability proportional to its residual times its mass in the node, up to
//! 1, and is weighted by the inverse. A level of a tree so costs at most the sample size, however
//! much its ramps overlap, and a small table is used whole.

use rayon::prelude::*;

use crate::certify::objective::{ROWS_PER_TASK, RowState};

/// One row in one node.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub row: u32,
    /// The product of the gates above the node.
    pub mass: f32,
    /// With less mass than this, the row is kept only by chance.
    pub certain_mass: f32,
    /// With this much mass or less, the row is dropped.
    pub dropped_mass: f32,
    /// Of the raw output that guides the splits, less what the nodes above explain.
    pub residual: f32,
    pub hessian: f32,
}

impl Sample {
    /// The mass, divided by the probability that the row was kept.
    #[inline(always)]
    pub fn get_weighted_mass(&self) -> f32 {
        if self.mass > self.certain_mass { self.mass } else { self.certain_mass }
    }
}

/// The sums of `get_terms(index)`: in single precision within short runs, which is much faster.
#[inline(always)]
pub fn sum_terms<const N: usize>(count: usize, get_terms: impl Fn(usize) -> [f32; N]) -> [f64; N] {
    const RUN_LENGTH: usize = 32;
    let mut totals = [0.0; N];
    for start in (0..count).step_by(RUN_LENGTH) {
        let mut sums = [0f32; N];
        for index in start..count.min(start + RUN_LENGTH) {
            sums.iter_mut().zip(get_terms(index)).for_each(|(sum, term)| *sum += term);
        }
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
    }
    totals
}

/// About `sample_size` rows for a root, or all of them; without their residuals and hessians.
pub fn draw_samples(outputs: &[RowState], sample_size: f64, seed: u64) -> Vec<Sample> {
    let mut sizes = vec![0f32; outputs[0].residuals.len()];
    for output in outputs {
        sizes.iter_mut().zip(&output.residuals).for_each(|(size, r)| *size += r.abs());
    }
    let [total] = sum_terms(sizes.len(), |row| [sizes[row]]);
    let certain_size = (total / sample_size) as f32;
    let draw_task = |(task, sizes): (usize, &[f32])| {
        let mut rng = fastrand::Rng::with_seed(seed.wrapping_add(task as u64));
        let (mut drawn, mut count) = (vec![(0, 0.0); sizes.len()], 0);
        for (index, &size) in sizes.iter().enumerate() {
            // Each is written, and kept only if drawn, which spares an unpredictable branch.
            drawn[count] =
                (index as u32, certain_size * (rng.u32(..) >> 8) as f32 / (1 << 24) as f32);
            count += usize::from(drawn[count].1 < size);
        }
        let create = |&(index, threshold): &(u32, f32)| {
            let (row, inverse) =
                ((task * ROWS_PER_TASK) as u32 + index, sizes[index as usize].recip());
            let (certain_mass, dropped_mass) = (certain_size * inverse, threshold * inverse);
            Sample { row, mass: 1.0, certain_mass, dropped_mass, ..Sample::default() }
        };
        Vec::from_iter(drawn[..count].iter().map(create))
    };
    sizes.par_chunks(ROWS_PER_TASK).enumerate().map(draw_task).collect::<Vec<_>>().concat()
}
