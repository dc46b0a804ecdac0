//! The binned features, and the knots on which shape functions and ramps are laid.

use rayon::prelude::*;

use super::gates::round_outward;
use crate::error::Result;
use crate::grow::{BinCodes, BinnedColumn};
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

/// One column. Training reads each value as that of its bin.
pub struct Feature {
    pub codes: BinCodes,
    /// The encoded value of each bin; bin 0 is the missing one.
    pub bin_values: Vec<f64>,
    /// The weight of each bin, as a fraction of the total.
    pub bin_weights: Vec<f64>,
    /// Per category, the design effect of its rows' weights relative to that of all rows: its
    /// rows are that much less evidence than their total weight suggests. Empty for all 1.
    pub design_effects: Vec<f64>,
    /// `None` for a categorical feature.
    pub grid: Option<KnotGrid>,
}

pub struct KnotGrid {
    /// Strictly ascending; at least one.
    pub knots: Vec<f64>,
    /// The knots, mapped to run from 0 to 1.
    pub unit_knots: Vec<f64>,
    /// Per bin from 1 on, the knot at or below it, and the fraction of the way to the next knot.
    pub positions: Vec<(usize, f64)>,
    /// Per interval, its part of the prior variance of a shape function. They add up to 1.
    pub prior_widths: Vec<f64>,
    /// Per knot, the weight of the bins near it; they add up to 1.
    pub knot_weights: Vec<f64>,
    /// Per knot, the shape that the prior expects up to a factor; of variance 1.
    pub trend: Vec<f64>,
}

/// How densely knots are laid.
#[derive(Debug, Clone, Copy)]
pub struct KnotParams {
    pub max_bins: Option<usize>,
    pub interval_count: f64,
    /// Whether to add knots until no interval is wider than the feature's scale. Such a scale
    /// allows cliffs, which `interval_count` knots cannot follow.
    pub follows_scale: bool,
}

/// Bounds the quadratic cost of a shape function's constrained solve.
const MAX_INTERVALS: f64 = 255.0;
/// Keeps the prior of a category of nearly weightless rows proper.
const MIN_DESIGN_EFFECT: f64 = 1e-3;

pub fn build_features(
    table: Table,
    target: Target,
    params: KnotParams,
    monitor: &ProgressMonitor,
) -> Result<Vec<Feature>> {
    monitor.begin_stage("binning", table.columns.len());
    let build = |(values, column): (_, &lambdafair_model::Column)| {
        monitor.advance(1)?;
        let binned = BinnedColumn::new(values, params.max_bins);
        let mut bin_weights = vec![0.0; binned.n_bins];
        match (&binned.codes, target.weights) {
            (BinCodes::Narrow(codes), None) => {
                let mut counts = [0u32; 256];
                codes.iter().for_each(|&code| counts[usize::from(code)] += 1);
                bin_weights.iter_mut().zip(counts).for_each(|(sum, count)| *sum = count.into());
            }
            (codes, _) => (0..target.classes.len())
                .for_each(|row| bin_weights[codes.get(row as u32)] += target.weight(row)),
        }
        normalize(&mut bin_weights);
        let (bin_values, grid) = match column.kind {
            lambdafair_model::ColumnType::Numeric { scale, .. } => {
                let values = compute_bin_values(&binned.bin_ranges);
                let grid = KnotGrid::new(&values[1..], &bin_weights[1..], scale, params);
                (values, Some(grid))
            }
            _ => (Vec::from_iter((0..binned.n_bins).map(|code| code as f64)), None),
        };
        let design_effects = match (&grid, target.weights) {
            (None, Some(_)) => compute_design_effects(&binned, target),
            _ => Vec::new(),
        };
        Ok(Feature { codes: binned.codes, bin_values, bin_weights, design_effects, grid })
    };
    table.columns.par_iter().zip(table.schema.columns()).with_max_len(1).map(build).collect()
}

/// Kish's Σw² / Σw per bin, over that of all rows. Weights are relative to their class's mean,
/// since a bin that lacks the upweighted class is no better evidence for that.
fn compute_design_effects(binned: &BinnedColumn, target: Target) -> Vec<f64> {
    let rows = || target.classes.iter().map(|&class| class as usize).enumerate();
    let max_weight = rows().map(|(row, _)| target.weight(row)).fold(0.0, f64::max);
    let mut by_class = vec![[0.0; 2]; target.n_classes];
    for (row, class) in rows() {
        by_class[class][0] += target.weight(row) / max_weight;
        by_class[class][1] += 1.0;
    }
    let mut by_bin = vec![[0.0; 2]; binned.n_bins];
    for (row, class) in rows() {
        let [total, count] = by_class[class];
        let weight = target.weight(row) / max_weight * count / total.max(f64::MIN_POSITIVE);
        let sums = &mut by_bin[binned.codes.get(row as u32)];
        *sums = [sums[0] + weight, sums[1] + weight * weight];
    }
    let [total, squares] = [0, 1].map(|power| by_bin.iter().map(|sums| sums[power]).sum::<f64>());
    let get_effect = |&[sum, sum_of_squares]: &[f64; 2]| match sum > 0.0 {
        true => (sum_of_squares / sum * total / squares).max(MIN_DESIGN_EFFECT),
        false => 1.0,
    };
    by_bin.iter().map(get_effect).collect()
}

/// The middle of each bin; for the outer two the inner end, which no outlier can move.
fn compute_bin_values(spans: &[[f64; 2]]) -> Vec<f64> {
    let get_value = |(bin, &[low, high]): (usize, &[f64; 2])| match bin {
        0 => f64::NAN,
        _ if low > high => 0.0,
        1 => high,
        _ if bin + 1 == spans.len() => low,
        _ => low.midpoint(high),
    };
    spans.iter().enumerate().map(get_value).collect()
}

fn normalize(values: &mut [f64]) {
    let total = values.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= total);
}

impl KnotGrid {
    fn new(values: &[f64], weights: &[f64], scale: f64, params: KnotParams) -> Self {
        // Spacing by the root of the weight serves both the common values and a long tail.
        let mut spacing = Vec::from_iter(weights.array_windows().map(|[a, b]| (a + b).sqrt()));
        normalize(&mut spacing);
        let (mut knot_bins, mut prior_widths, mut pending) = (vec![0], Vec::new(), 0.0);
        for (bin, step) in (1..).zip(spacing) {
            pending += step;
            let start = values[knot_bins[knot_bins.len() - 1]];
            let is_knot = values.get(bin + 1).is_none_or(|next| {
                let is_wide = params.follows_scale && next - start > scale;
                pending * params.interval_count >= 1.0
                    || (is_wide && (values.len() < 256 || pending * MAX_INTERVALS >= 1.0))
            });
            if is_knot {
                knot_bins.push(bin);
                prior_widths.push(std::mem::take(&mut pending).max(1e-6));
            }
        }
        let knots = round_knots(&Vec::from_iter(knot_bins.iter().map(|&bin| values[bin])));
        let locate = |&value: &f64| {
            let below = knots.partition_point(|&knot| knot <= value).saturating_sub(1);
            let fraction =
                knots.get(below + 1).map(|to| (value - knots[below]) / (to - knots[below]));
            (below, fraction.unwrap_or(0.0).clamp(0.0, 1.0))
        };
        let positions = Vec::from_iter(values.iter().map(locate));
        let (knot_weights, trend) = Default::default();
        let range = (knots[knots.len() - 1] - knots[0]).max(f64::MIN_POSITIVE);
        let unit_knots = knots.iter().map(|knot| (knot - knots[0]) / range).collect();
        let mut grid = Self { knots, unit_knots, positions, prior_widths, knot_weights, trend };
        grid.knot_weights = grid.sum_by_knot(weights.iter().copied());
        normalize(&mut grid.knot_weights);
        grid.trend = grid.compute_trend();
        grid
    }

    /// Between the value and its rank, since skewed amounts tend to act as their logarithm does.
    fn compute_trend(&self) -> Vec<f64> {
        let ranks = self.knot_weights.iter().scan(0.0, |below, weight| {
            *below += weight;
            Some(*below - weight / 2.0)
        });
        let ranks = self.standardize(ranks.collect());
        let values = self.standardize(self.unit_knots.clone());
        self.standardize(ranks.iter().zip(values).map(|(rank, value)| rank + value).collect())
    }

    fn standardize(&self, mut values: Vec<f64>) -> Vec<f64> {
        let mean = dot(&self.knot_weights, &values);
        values.iter_mut().for_each(|value| *value -= mean);
        let variance: f64 = values.iter().zip(&self.knot_weights).map(|(v, w)| w * v * v).sum();
        values.iter_mut().for_each(|value| *value /= variance.sqrt().max(1e-12));
        values
    }

    /// Divides each present bin's value between the two knots around it.
    pub fn sum_by_knot(&self, by_bin: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.knots.len() + 1];
        for (value, &(knot, fraction)) in by_bin.zip(&self.positions) {
            sums[knot] += value * (1.0 - fraction);
            sums[knot + 1] += value * fraction;
        }
        sums.pop();
        sums
    }
}

/// Each knot with the digits that tell it from its neighbours, so a points table can be read.
fn round_knots(knots: &[f64]) -> Vec<f64> {
    let mut rounded = Vec::<f64>::new();
    for (index, &knot) in knots.iter().enumerate() {
        let neighbours = &knots[index.saturating_sub(1)..knots.len().min(index + 2)];
        let gaps = neighbours.array_windows().map(|[low, high]| high / 2.0 - low / 2.0);
        let gap = gaps.reduce(f64::min).unwrap_or(1.0);
        let [low, high] = round_outward([knot, knot], gap / 2.0);
        let nearest = if knot - low <= high - knot { low } else { high };
        let floor = rounded.last().map(|last| last.next_up().max(last + 4.0 * f64::MIN_POSITIVE));
        rounded.push(nearest.max(floor.unwrap_or(f64::MIN)));
    }
    rounded
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Feature {
    /// A shape function has a coefficient per category, or one for missing and one per knot.
    pub fn get_coefficient_count(&self) -> usize {
        self.grid.as_ref().map_or(self.bin_values.len(), |grid| 1 + grid.knots.len())
    }

    /// The shape function with these coefficients, at each bin.
    pub fn evaluate_bins(&self, coefficients: &[f64]) -> Vec<f64> {
        let Some(grid) = &self.grid else { return coefficients.to_vec() };
        let at_knots = &coefficients[1..];
        let present = grid.positions.iter().map(|&(knot, fraction)| {
            at_knots[knot]
                + fraction * (at_knots[(knot + 1).min(at_knots.len() - 1)] - at_knots[knot])
        });
        std::iter::once(coefficients[0]).chain(present).collect()
    }

    /// The transpose of [`evaluate_bins`](Self::evaluate_bins).
    pub fn sum_by_coefficient(&self, mut by_bin: impl Iterator<Item = f64>) -> Vec<f64> {
        match &self.grid {
            None => by_bin.collect(),
            Some(grid) => by_bin.next().into_iter().chain(grid.sum_by_knot(by_bin)).collect(),
        }
    }
}
