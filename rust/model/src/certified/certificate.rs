//! What a model's slopes must satisfy: the Lipschitz bound under an output metric, and the
//! monotone directions.

use super::lipschitz::{Interval, SlopeSegment, compute_max_difference};
use super::{Certified, Link};
use crate::error::{Error, Result, require};
use crate::model::{Model, Predictor};
use crate::output::OutputMetric;
use crate::schema::{Column, ColumnType, Schema};

/// The largest D / d that passes: 1, and room for the rounding of the proof itself.
const MAX_LIPSCHITZ: f64 = 1.0 + 1e-12;
/// The most that a margin may move against its direction over a whole feature: rounding alone.
const MONOTONIC_TOLERANCE: f64 = 1e-9;
/// Slopes are per scale, so on ramps wider than this many scales they could underflow unnoticed.
const MAX_SCALES_PER_RAMP: f64 = 1e100;

/// The claims that are proved of a certified model whenever it is built or loaded.
#[derive(Debug, Clone, Copy)]
pub struct Certificate<'a> {
    /// The metric D of the claim D(f(x), f(y)) ≤ d(x, y).
    pub output: OutputMetric,
    /// As [`Certified::monotonic`].
    pub monotonic: &'a [i8],
}

/// What is proved of one feature, whatever the other features hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FeatureBound {
    /// An upper bound on D / d between inputs that differ in this feature alone. Changes that add
    /// 1 to d, such as a number going missing, cannot violate and are not counted.
    pub lipschitz: f64,
    /// The second of two classes never gets less probable as this numeric feature rises.
    pub never_decreases: bool,
    /// It never gets more probable.
    pub never_increases: bool,
}

impl Certificate<'_> {
    /// The largest D per unit of change in the difference between two classes' raw outputs.
    pub fn get_link_slope(&self, link: Link) -> f64 {
        match (self.output, link) {
            (OutputMetric::Probability, Link::Capped { slope }) => slope,
            (OutputMetric::Probability, Link::Identity) => 0.5,
            (OutputMetric::LogOdds, Link::Identity) => f64::INFINITY,
            (_, Link::Softmax | Link::Capped { .. }) => 0.25,
        }
    }

    /// Per column, what the gates, leaves and terms prove.
    pub fn prove(&self, model: &Certified, schema: &Schema) -> Vec<FeatureBound> {
        let n_classes = model.n_classes();
        let mut by_column = vec![Vec::new(); schema.columns().len()];
        for tree in &model.trees {
            tree.visit_segments(schema, model.link, |s, _| by_column[s.column].push(s));
        }
        for term in &model.terms {
            term.visit_segments(schema, n_classes, |s| by_column[s.column].push(s));
        }
        let prove_column = |(segments, column): (Vec<SlopeSegment>, &Column)| {
            let sums = sum_slopes(&segments, n_classes);
            let lipschitz = match model.link {
                // One tree, whose own bound is the tighter one when there are many classes.
                Link::Identity => get_max(segments.iter().map(|segment| segment.lipschitz_bound)),
                link => get_max(sums.iter().map(|(_, slopes)| {
                    compute_max_difference(slopes.iter().copied()) * self.get_link_slope(link)
                })),
            };
            let [never_decreases, never_increases] = match column.kind {
                ColumnType::Numeric { scale, .. } if n_classes == 2 => {
                    prove_directions(&sums, scale)
                }
                _ => [false; 2],
            };
            FeatureBound { lipschitz, never_decreases, never_increases }
        };
        by_column.into_iter().zip(schema.columns()).map(prove_column).collect()
    }

    pub(super) fn check(&self, model: &Certified, schema: &Schema) -> Result<()> {
        let is_provable = self.get_link_slope(model.link).is_finite();
        require(is_provable, "the identity link cannot be certified in log-odds")?;
        let is_complete = [0, schema.columns().len()].contains(&self.monotonic.len());
        let has_signs = self.monotonic.iter().all(|sign| (-1..=1).contains(sign));
        require(is_complete && has_signs, "monotonic needs -1, 0 or 1 for each column")?;
        let widest_ramps = model.find_widest_ramps(schema.columns().len());
        for (index, bound) in self.prove(model, schema).into_iter().enumerate() {
            let Column { name, kind, .. } = &schema.columns()[index];
            let is_measurable = matches!(kind, ColumnType::Numeric { scale, .. }
                if widest_ramps[index] / scale <= MAX_SCALES_PER_RAMP);
            let cause = match self.monotonic.get(index) {
                _ if bound.lipschitz > MAX_LIPSCHITZ => format!(
                    "may move the scores {} times as far as the distance allows",
                    bound.lipschitz
                ),
                Some(1) if !(bound.never_decreases && is_measurable) => {
                    "is declared monotonically increasing, but may lower the score".to_owned()
                }
                Some(-1) if !(bound.never_increases && is_measurable) => {
                    "is declared monotonically decreasing, but may raise the score".to_owned()
                }
                _ => continue,
            };
            return Err(Error::Invalid(format!("it is not certified: column {name:?} {cause}")));
        }
        Ok(())
    }
}

impl Model {
    /// Per column of the schema, what was proved at load; `None` if the model is not certified.
    ///
    /// Categories of weight 1 need no proof, but are bounded here too.
    pub fn prove_feature_bounds(&self) -> Option<Vec<FeatureBound>> {
        let Predictor::Certified(model) = self.predictor() else { return None };
        let mut columns = self.schema().columns().to_vec();
        for column in &mut columns {
            if let ColumnType::Categorical { weight, .. } = &mut column.kind {
                *weight /= 2.0;
            }
        }
        let halved = Schema::try_from(columns).ok()?;
        let mut bounds = model.get_certificate(self.header().output).prove(model, &halved);
        for (bound, column) in bounds.iter_mut().zip(halved.columns()) {
            if matches!(column.kind, ColumnType::Categorical { .. }) {
                bound.lipschitz /= 2.0;
            }
        }
        Some(bounds)
    }
}

fn get_max(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |max, value| if value.is_nan() { f64::INFINITY } else { value.max(max) })
}

/// Whether the margin never decreases, and whether it never increases.
fn prove_directions(sums: &[(Interval, Vec<Interval>)], scale: f64) -> [bool; 2] {
    let (mut decrease, mut increase) = (0.0, 0.0);
    for ([from, to], slopes) in sums {
        let (first, second, width) = (slopes[0], slopes[1], (to - from) / scale);
        decrease += width * (first[1] - second[0]).max(0.0);
        increase += width * (second[1] - first[0]).max(0.0);
    }
    [decrease <= MONOTONIC_TOLERANCE, increase <= MONOTONIC_TOLERANCE]
}

/// The summed slopes, per class, between each two adjacent ends of one column's segments.
///
/// A segment tree never subtracts and rounds outward, so huge slopes that cancel hide nothing.
fn sum_slopes(segments: &[SlopeSegment], n_classes: usize) -> Vec<(Interval, Vec<Interval>)> {
    let mut ends = Vec::from_iter(segments.iter().flat_map(|segment| segment.ends));
    ends.sort_unstable_by(f64::total_cmp);
    ends.dedup();
    let count = ends.len().saturating_sub(1);
    let mut nodes = vec![vec![[0.0; 2]; n_classes]; 2 * count];
    let add = |sums: &mut [Interval], terms: &[Interval]| {
        for (sum, &[low, high]) in sums.iter_mut().zip(terms).filter(|(_, t)| **t != [0.0; 2]) {
            let bounds = [(sum[0] + low).next_down(), (sum[1] + high).next_up()];
            let is_defined = bounds.iter().all(|bound| bound.is_finite());
            *sum = if is_defined { bounds } else { [f64::NEG_INFINITY, f64::INFINITY] };
        }
    };
    for segment in segments {
        let [mut left, mut right] = segment.ends.map(|x| count + ends.partition_point(|&e| e < x));
        while left < right {
            if left % 2 == 1 {
                add(&mut nodes[left], &segment.slopes);
            }
            if right % 2 == 1 {
                add(&mut nodes[right - 1], &segment.slopes);
            }
            (left, right) = (left.div_ceil(2), right / 2);
        }
    }
    for node in 2..2 * count {
        let (above, below) = nodes.split_at_mut(node);
        add(&mut below[0], &above[node / 2]);
    }
    ends.array_windows().copied().zip(nodes.split_off(count)).collect()
}
