//! The additive part of a model: one shape function per feature and class.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::lipschitz::SlopeSegment;
use super::{Gate, SoftTree};
use crate::error::{Result, require};
use crate::schema::{ColumnType, Schema};
use crate::tree::{Rule, Split};

/// What one feature adds to one class's raw output. Its mean over the training rows is 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    /// A position in the schema.
    pub column: usize,
    /// A position among the classes.
    pub class: usize,
    /// The function of the feature.
    pub shape: Shape,
}

/// A function of one encoded value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Shape {
    /// Linear between the knots, and constant beyond the outer two.
    Numeric {
        /// Strictly ascending; at least one.
        knots: Vec<f64>,
        /// The function at each knot.
        values: Vec<f64>,
        /// The function of a missing number.
        missing: f64,
    },
    /// A value per category.
    Categorical {
        /// By code, from the missing category on. The last serves all further codes.
        values: Vec<f64>,
    },
}

impl Shape {
    /// The function at an encoded value.
    pub fn evaluate(&self, x: f64) -> f64 {
        self.evaluate_lanes(&[x])[0]
    }

    /// The function at several encoded values, whose binary searches advance together.
    #[inline(always)]
    pub fn evaluate_lanes<const N: usize>(&self, xs: &[f64; N]) -> [f64; N] {
        let mut results = [0.0; N];
        match self {
            Self::Categorical { values } => {
                for lane in 0..N {
                    results[lane] = values[(xs[lane] as u32 as usize).min(values.len() - 1)];
                }
            }
            Self::Numeric { knots, values, missing } if knots.len() == 1 => {
                for lane in 0..N {
                    results[lane] = if xs[lane].is_nan() { *missing } else { values[0] };
                }
            }
            Self::Numeric { knots, values, missing } => {
                let (mut starts, mut count) = ([0; N], knots.len() - 1);
                while count > 1 {
                    let half = count / 2;
                    for lane in 0..N {
                        let middle = starts[lane] + half;
                        starts[lane] =
                            select_unpredictable(knots[middle] <= xs[lane], middle, starts[lane]);
                    }
                    count -= half;
                }
                for lane in 0..N {
                    let (knots, values) =
                        (&knots[starts[lane]..][..2], &values[starts[lane]..][..2]);
                    let fraction = ((xs[lane] - knots[0]) / (knots[1] - knots[0])).clamp(0.0, 1.0);
                    let value = values[0] + fraction * (values[1] - values[0]);
                    results[lane] = if xs[lane].is_nan() { *missing } else { value };
                }
            }
        }
        results
    }

    /// The lowest and the highest value of the function.
    pub fn compute_range(&self) -> [f64; 2] {
        let (values, first) = match self {
            Self::Numeric { values, missing, .. } => (values, *missing),
            Self::Categorical { values } => (values, values[0]),
        };
        values.iter().fold([first; 2], |[low, high], &value| [low.min(value), high.max(value)])
    }
}

impl Term {
    pub(super) fn check(&self, schema: &Schema, n_classes: usize) -> Result<()> {
        let kind = schema.columns().get(self.column).map(|column| &column.kind);
        let is_finite = |values: &[f64]| values.iter().all(|value| value.is_finite());
        let is_valid = match (&self.shape, kind) {
            (Shape::Numeric { knots, values, missing }, Some(ColumnType::Numeric { .. })) => {
                knots.array_windows().all(|[low, high]| low < high && (high - low).is_normal())
                    && (!knots.is_empty() && knots.len() == values.len())
                    && (is_finite(knots) && is_finite(values) && missing.is_finite())
            }
            (Shape::Categorical { values }, Some(ColumnType::Categorical { .. })) => {
                values.len() == schema.unseen_code(self.column) as usize + 1 && is_finite(values)
            }
            _ => false,
        };
        require(is_valid && self.class < n_classes, "a term does not match its column or class")
    }

    /// Calls `visit` with the term's slope on each segment where the distance limits it.
    pub(super) fn visit_segments(
        &self,
        schema: &Schema,
        n_classes: usize,
        mut visit: impl FnMut(SlopeSegment),
    ) {
        let mut emit = |ends, slope| {
            let mut slopes = vec![[0.0; 2]; n_classes];
            slopes[self.class] = slope;
            visit(SlopeSegment {
                column: self.column,
                ends,
                slopes,
                lipschitz_bound: f64::INFINITY,
            });
        };
        match (&self.shape, &schema.columns()[self.column].kind) {
            (Shape::Numeric { knots, values, .. }, ColumnType::Numeric { scale, .. }) => {
                for (&[from, to], [low, high]) in knots.array_windows().zip(values.array_windows())
                {
                    if low != high {
                        emit([from, to], [(high - low) * (scale / (to - from)); 2]);
                    }
                }
            }
            (shape, &ColumnType::Categorical { weight, .. }) if weight < 1.0 => {
                let [low, high] = shape.compute_range();
                emit([0.0, 1.0], [(low - high) / weight, (high - low) / weight]);
            }
            _ => {}
        }
    }

    /// A numeric term as a chain of ramps, which is the same function of any present number.
    ///
    /// # Errors
    /// If it has more knots than a tree may have leaves.
    pub fn to_soft_tree(&self, n_classes: usize) -> Result<Option<SoftTree>> {
        let Shape::Numeric { knots, values, .. } = &self.shape else { return Ok(None) };
        let (mut splits, mut gates) = (Vec::new(), Vec::new());
        for &[from, to] in knots.array_windows() {
            let rule = Rule::Threshold { at: from, missing_above: false };
            splits.extend([Some(Split { column: self.column, rule }), None]);
            gates.extend([Some(Gate::Ramp { from, to }), None]);
        }
        splits.push(None);
        gates.push(None);
        let mut leaves = vec![0.0; values.len() * n_classes];
        leaves[self.class..].iter_mut().step_by(n_classes).zip(values).for_each(|(l, v)| *l = *v);
        SoftTree::new(splits.try_into()?, gates, leaves).map(Some)
    }
}
