//! Sorts rows into buckets, and merges the duplicates in each.

use rayon::prelude::*;

use super::coordinates::Coordinates;
use crate::table::ColumnValues;

/// Rows that agree on every axis and in their scores.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub row: u32,
    /// The offset of its rows in [`DeduplicatedRows::rows`].
    pub start: u32,
    pub row_count: u32,
}

pub struct DeduplicatedRows {
    /// Ordered by bucket.
    pub points: Vec<Point>,
    /// Each bucket's key and point count.
    pub buckets: Vec<(u64, usize)>,
    /// Ordered by point.
    pub rows: Vec<u32>,
}

/// A bucket key per row, equal for two rows iff they have the same categories and the same missing
/// values. With `split_row`, the last bit is `row >= split_row`.
pub fn assign_buckets(
    partition_columns: &[&ColumnValues],
    n_rows: usize,
    split_row: Option<usize>,
) -> Vec<u64> {
    let (mut row_buckets, mut n_buckets) = (vec![0u64; n_rows], 1u64);
    for column in partition_columns {
        let radix = match column {
            ColumnValues::Categorical(categorical) => categorical.names().len() as u64 + 1,
            ColumnValues::Numeric(_) => 2,
        };
        if n_buckets.checked_mul(2 * radix).is_none() {
            n_buckets = renumber_buckets(&mut row_buckets);
        }
        n_buckets *= radix;
        let rows = row_buckets.iter_mut();
        match column {
            ColumnValues::Categorical(categorical) => {
                rows.zip(categorical.codes())
                    .for_each(|(bucket, &c)| *bucket = *bucket * radix + u64::from(c));
            }
            ColumnValues::Numeric(numeric) => (rows.zip(numeric.to_contiguous().iter()))
                .for_each(|(bucket, value)| *bucket = *bucket * radix + u64::from(value.is_nan())),
        }
    }
    if let Some(split_row) = split_row {
        (0..)
            .zip(&mut row_buckets)
            .for_each(|(row, bucket)| *bucket = *bucket * 2 + u64::from(row >= split_row));
    }
    row_buckets
}

fn renumber_buckets(row_buckets: &mut [u64]) -> u64 {
    let mut used = row_buckets.to_vec();
    used.par_sort_unstable();
    used.dedup();
    row_buckets
        .par_iter_mut()
        .for_each(|bucket| *bucket = used.partition_point(|c| c < bucket) as u64);
    used.len() as u64
}

pub fn deduplicate_rows(row_buckets: &[u64], coordinates: &Coordinates) -> DeduplicatedRows {
    let hash = |row: usize| {
        coordinates.row(row as u32).iter().fold(0u64, |hash, value| {
            let product = u128::from(hash ^ value.to_bits()) * 0x9e37_79b9_7f4a_7c15;
            (product ^ product >> 64) as u64 ^ 1
        })
    };
    // Duplicates end up side by side. A hash collision at worst leaves some of them unmerged.
    let key = |(row, &bucket)| u128::from(bucket) << 64 | u128::from(hash(row) << 32 | row as u64);
    let mut keys: Vec<_> = row_buckets.par_iter().enumerate().map(key).collect();
    keys.par_sort_unstable();

    let row_of = |key: &u128| *key as u32;
    let is_duplicate = |a: &u128, b: &u128| {
        a >> 32 == b >> 32 && coordinates.row(row_of(a)) == coordinates.row(row_of(b))
    };
    let (mut points, mut buckets, mut start) = (Vec::new(), Vec::new(), 0);
    for bucket in keys.chunk_by(|a, b| a >> 64 == b >> 64) {
        let before = points.len();
        for run in bucket.chunk_by(is_duplicate) {
            points.push(Point { row: row_of(&run[0]), start, row_count: run.len() as u32 });
            start += run.len() as u32;
        }
        buckets.push(((bucket[0] >> 64) as u64, points.len() - before));
    }
    DeduplicatedRows { points, buckets, rows: keys.iter().map(row_of).collect() }
}
