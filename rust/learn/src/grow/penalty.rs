//! A penalty on each threshold for the rows near it.

use super::Grower;
use super::binning::BinnedColumn;
use super::histogram::Histogram;

/// The penalty for a row near a threshold: `constant`, plus `per_row_fraction` times the node's
/// fraction of all rows.
#[derive(Debug, Clone, Copy)]
pub struct SplitPenalty<'a> {
    pub constant: f64,
    pub per_row_fraction: f64,
    /// Per column, the distance from a threshold within which a row is near it.
    pub radii: &'a [f64],
}

/// The penalties on the thresholds of one column in one node.
pub struct ThresholdPenalties<'a> {
    column: &'a BinnedColumn,
    bins: &'a [u32],
    /// The weight in the bins before each, and then in all.
    cumulative_weights: Vec<f64>,
    radius: f64,
    weight: f64,
    /// The node's weight per class.
    total: &'a [f64],
    best_gain: f64,
}

impl ThresholdPenalties<'_> {
    /// A threshold's gain minus its penalty; -∞ if that is negative or cannot be the best.
    pub fn penalize_gain(&self, end: usize, left: &[f64], gain: f64) -> f64 {
        let net = (gain > self.best_gain).then(|| gain - self.compute_penalty(end, left));
        net.filter(|net| *net >= 0.0).unwrap_or(f64::NEG_INFINITY)
    }

    /// The penalty for a threshold after the first `end` bins, with class weights `left` below it.
    ///
    /// Decisions are unknown until the tree is complete, so the rows within `radius` of the
    /// threshold are weighted by the total variation distance between the two sides. That also puts
    /// the penalty in the gain's units: for an even split, the Gini gain is the errors saved times
    /// that distance.
    fn compute_penalty(&self, end: usize, left: &[f64]) -> f64 {
        let threshold = self.column.threshold(self.bins[end - 1], self.bins.get(end).copied());
        let weight_up_to = |limit: f64| {
            let within = |&bin: &u32| bin == 0 || self.column.representative(bin as usize) <= limit;
            self.cumulative_weights[self.bins.partition_point(within)]
        };
        let near = weight_up_to(threshold + self.radius) - weight_up_to(threshold - self.radius);
        let on_left: f64 = left.iter().sum();
        let on_right = (self.total.iter().sum::<f64>() - on_left).max(f64::MIN_POSITIVE);
        let fraction_difference =
            |(left, total): (&f64, &f64)| (left / on_left - (total - left) / on_right).abs();
        let total_variation =
            (left.iter().zip(self.total).map(fraction_difference).sum::<f64>() / 2.0).min(1.0);
        self.weight * near * total_variation
    }
}

impl Grower<'_> {
    /// The penalties for a column in the node with these `sums`; `None` if it is categorical.
    pub(super) fn build_threshold_penalties<'a>(
        &'a self,
        penalty: SplitPenalty,
        position: usize,
        histogram: &'a Histogram,
        sums: &'a [f64],
        best_gain: f64,
    ) -> Option<ThresholdPenalties<'a>> {
        let (column, n_classes) = (&self.columns[position], sums.len() - 1);
        if !column.is_numeric() {
            return None;
        }
        let weight = penalty.constant
            + penalty.per_row_fraction * sums[n_classes] / self.table.n_rows() as f64;
        let mut cumulative_weights = vec![0.0];
        for index in 0..histogram.bins.len() {
            cumulative_weights.push(
                cumulative_weights[index]
                    + histogram.class_weight_sums(index)[..n_classes].iter().sum::<f64>(),
            );
        }
        let (bins, radius) = (&histogram.bins, penalty.radii[position]);
        Some(ThresholdPenalties {
            column,
            bins,
            cumulative_weights,
            radius,
            weight,
            total: &sums[..n_classes],
            best_gain,
        })
    }
}
