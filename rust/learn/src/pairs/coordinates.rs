//! Row-major coordinates and scores, for the steps that access rows in random order.

use rayon::prelude::*;

use super::distance::Axis;
use super::scores::Scores;
use crate::table::ColumnValues;

const ROWS_PER_TASK: usize = 1024;

pub struct Coordinates {
    values: Vec<f64>,
    width: usize,
}

impl Coordinates {
    pub fn new(axes: &[(Axis, &ColumnValues)], scores: Option<Scores>, n_rows: usize) -> Self {
        let width = axes.len() + scores.map_or(0, |scores| scores.width);
        let mut values = vec![0.0; n_rows * width];
        let tasks = values.par_chunks_mut(ROWS_PER_TASK * width.max(1)).enumerate();
        tasks.for_each(|(task, chunk)| {
            let first = task * ROWS_PER_TASK;
            for (axis, (_, column)) in axes.iter().enumerate() {
                for (row_values, row) in chunk.chunks_exact_mut(width).zip(first..) {
                    row_values[axis] = Axis::coordinate(column, row);
                }
            }
            if let Some(scores) = scores {
                for (row_values, row) in chunk.chunks_exact_mut(width).zip(first..) {
                    // Adding zero turns -0 into 0, so that equal scores have equal bits.
                    let slots = row_values[axes.len()..].iter_mut();
                    slots.zip(scores.row(row)).for_each(|(slot, score)| *slot = score + 0.0);
                }
            }
        });
        Self { values, width }
    }

    /// The coordinate on each axis, and then each class's score.
    #[inline(always)]
    pub fn row(&self, row: u32) -> &[f64] {
        &self.values[row as usize * self.width..][..self.width]
    }
}
