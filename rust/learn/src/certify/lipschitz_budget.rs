//! The slope that the certificate allows one feature and raw output, and how much the trees use.
//!
//! With more than two classes, each gets half the limit in either direction. That loses nothing on
//! numeric features, since a softmax ignores what is added to all classes alike.

use lambdafair_model::certified::{Interval, SlopeSegment};
use lambdafair_model::{Column, ColumnType};

use super::MAX_LIPSCHITZ;
use super::features::Feature;

/// No rise needs to be larger, in log-odds.
const MAX_RISE: f64 = 40.0;

/// All values are rises of the raw output: across each interval between two knots, or between any
/// two categories.
#[derive(Debug, Clone)]
pub struct LipschitzBudget {
    /// The allowed rises, times the link's slope.
    limits: Vec<Interval>,
    /// Each interval's part of the distance.
    distances: Vec<f64>,
    /// Bounds on the sum of the trees' rises.
    used: Vec<Interval>,
    /// The Lagrange multiplier of each bound on the additive term; positive for the upper one.
    pub multipliers: Vec<f64>,
}

impl LipschitzBudget {
    pub fn new(column: &Column, feature: &Feature, sign: i8, output_count: usize) -> Self {
        let distances: Vec<_> = match (&column.kind, &feature.grid) {
            (ColumnType::Numeric { scale, .. }, Some(grid)) => {
                grid.knots.array_windows().map(|[from, to]| (to - from) / scale).collect()
            }
            (&ColumnType::Categorical { weight, .. }, _) if weight < 1.0 => vec![weight],
            _ => vec![f64::INFINITY],
        };
        let fraction = MAX_LIPSCHITZ / output_count.min(2) as f64;
        let get_limits = |distance: &f64| {
            // A rise this small would be lost in the rounding of the values on either side.
            let limit =
                if *distance < 1e-7 { 0.0 } else { (fraction * distance).min(MAX_RISE / 4.0) };
            [if sign > 0 { 0.0 } else { -limit }, if sign < 0 { 0.0 } else { limit }]
        };
        let (used, multipliers) = (vec![[0.0; 2]; distances.len()], vec![0.0; distances.len()]);
        Self { limits: distances.iter().map(get_limits).collect(), distances, used, multipliers }
    }

    /// Per interval, the rises that the trees leave to the additive term.
    pub fn compute_additive_bounds(&self, link_slope: f64) -> Vec<Interval> {
        let get_bounds = |(limit, used): (&Interval, &Interval)| {
            let [low, high] = [0, 1].map(|end| limit[end] / link_slope - used[end]);
            [low.min(high), high]
        };
        self.limits.iter().zip(&self.used).map(get_bounds).collect()
    }

    /// The bounds that one tree's segment puts on the rise of a class, by interval.
    pub fn convert_segment(
        &self,
        feature: &Feature,
        segment: &SlopeSegment,
        class: usize,
    ) -> impl Iterator<Item = (usize, Interval)> {
        let intervals = feature.grid.as_ref().map_or(0..1, |grid| {
            let [from, to] = segment.ends.map(|end| grid.knots.partition_point(|&knot| knot < end));
            from..to
        });
        let slopes = segment.slopes[class];
        intervals.map(move |index| (index, slopes.map(|slope| slope * self.distances[index])))
    }

    pub fn add_rise(&mut self, interval: usize, [low, high]: Interval) {
        self.used[interval][0] += low;
        self.used[interval][1] += high;
    }
}
