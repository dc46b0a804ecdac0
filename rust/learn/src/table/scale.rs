//! The scale of a numeric column for which the user gave none.

use super::numeric::find_min_max;
use crate::simd::{max, min};

/// The fraction of values clipped at each end, so that one wrong value cannot inflate the scale.
const CLIPPED_FRACTION: f64 = 0.01;
/// The distance from the median, in interquartile ranges, beyond which a value is an outlier.
const OUTLIER_DISTANCE: f64 = 20.0;
/// The same among the values that differ from a dominant one, which often have a heavy tail.
const SPARSE_OUTLIER_DISTANCE: f64 = 100.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScaleRule {
    /// The standard deviation without outliers and after clipping; where that is 0, the unclipped one.
    Std,
    /// The maximum minus the minimum.
    Range,
}

impl ScaleRule {
    /// `values` are finite, and are left in another order, without any outliers.
    pub(crate) fn estimate(self, values: &mut Vec<f64>) -> f64 {
        if self == Self::Std && !values.is_empty() {
            remove_outliers(values);
        }
        let (low, high) = find_min_max(values);
        if low >= high {
            return 1.0;
        }
        match self {
            Self::Range => high - low,
            Self::Std => {
                let clipped = compute_clip_bounds(values).filter(|(low, high)| low < high);
                let (low, high) = clipped.unwrap_or((low, high));
                compute_clipped_std(values, low, high)
            }
        }
    }
}

/// Removes far outliers, such as a sentinel of 9,999,999, which can be too many for clipping.
fn remove_outliers(values: &mut Vec<f64>) {
    // A copy, because the order of `values` fixes the rounding of their sums.
    let mut scratch = values.clone();
    let (mut median, mut limit) = compute_median_and_iqr(&mut scratch);
    let mode = median;
    limit *= OUTLIER_DISTANCE;
    if limit == 0.0 {
        // Most values are equal, usually to 0, so the spread is that of the others.
        scratch.retain(|&value| value != mode);
        if scratch.is_empty() {
            return;
        }
        (median, limit) = compute_median_and_iqr(&mut scratch);
        limit = SPARSE_OUTLIER_DISTANCE * limit.max((median - mode).abs());
    }
    if limit > 0.0 && limit.is_finite() {
        values.retain(|value| (value - median).abs() <= limit);
    }
}

fn compute_median_and_iqr(values: &mut [f64]) -> (f64, f64) {
    let [lower, median, upper] = [0.25, 0.5, 0.75].map(|q| compute_quantile(values, q));
    (median, upper - lower)
}

/// NumPy's linear rule. `values` are not empty, and are left in another order.
fn compute_quantile(values: &mut [f64], fraction: f64) -> f64 {
    let rank = fraction * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    if rank.fract() == 0.0 { low } else { low + (find_min_max(above).0 - low) * rank.fract() }
}

fn compute_clip_bounds(values: &mut [f64]) -> Option<(f64, f64)> {
    let last = values.len() - 1;
    let rank = (CLIPPED_FRACTION * last as f64).max(1.0);
    let (index, fraction) = (rank as usize, rank.fract());
    if 2 * index >= last {
        return None;
    }
    let (below, &mut inner, _) = values.select_nth_unstable_by(index + 1, f64::total_cmp);
    let outer = find_min_max(below).1;
    let low = outer + (inner - outer) * fraction;
    let (_, &mut inner, above) = values.select_nth_unstable_by(last - index - 1, f64::total_cmp);
    let outer = find_min_max(above).0;
    Some((low, outer + (inner - outer) * fraction))
}

fn compute_clipped_std(values: &[f64], low: f64, high: f64) -> f64 {
    // Working in units of the range keeps squares from overflowing.
    let (range, count) = (high - low, values.len() as f64);
    let normalize = |value: f64| (min(max(value, low), high) - low) / range;
    let mean = sum_terms(values, normalize) / count;
    range * (sum_terms(values, |value| (normalize(value) - mean).powi(2)) / count).sqrt()
}

/// Several running sums, so that the loop is vectorised.
fn sum_terms(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, &value)| *sum += term(value));
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| term(value)).sum::<f64>()
}
