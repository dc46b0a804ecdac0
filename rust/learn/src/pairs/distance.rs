//! Each column's term in the distance between two rows.

use lambdafair_model::ColumnType;

use crate::error::{Result, require};
use crate::simd::min;
use crate::table::{ColumnValues, Table};

/// One term of the distance. Category codes differ by at least 1, so a categorical column is an
/// axis of scale 1, capped at its weight.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    pub(super) inverse_scale: f64,
    pub(super) cap: f64,
}

impl Axis {
    pub(super) fn new(kind: &ColumnType) -> Self {
        match kind {
            ColumnType::Numeric { scale, .. } => Self { inverse_scale: scale.recip(), cap: 1.0 },
            ColumnType::Categorical { weight, .. } => Self { inverse_scale: 1.0, cap: *weight },
        }
    }

    /// NaN maps to `f64::MAX`: far from every value, and at distance 0 from other missing values.
    #[inline(always)]
    pub(super) fn coordinate(values: &ColumnValues, row: usize) -> f64 {
        min(values.get(row), f64::MAX) + 0.0
    }

    /// Monotonic under rounding, so bounds computed on boxes hold for their points.
    #[inline(always)]
    pub(super) fn distance_term(&self, difference: f64) -> f64 {
        min(difference * self.inverse_scale, self.cap)
    }
}

/// For each column in turn, a term per pair of rows.
pub fn compute_distance_terms(table: Table, first: &[usize], second: &[usize]) -> Result<Vec<f64>> {
    let in_range = first.iter().chain(second).all(|&row| row < table.n_rows());
    require(in_range && first.len() == second.len(), "the rows do not form pairs of this table")?;
    let mut terms = Vec::with_capacity(first.len() * table.columns.len());
    for (column, values) in table.schema.columns().iter().zip(table.columns) {
        let (axis, coordinate) = (Axis::new(&column.kind), |row| Axis::coordinate(values, row));
        terms.extend(
            first
                .iter()
                .zip(second)
                .map(|(&a, &b)| axis.distance_term((coordinate(a) - coordinate(b)).abs())),
        );
    }
    Ok(terms)
}
