//! Finds features that repeat the score. Such a feature separates exactly the rows whose scores
//! differ, so any scores would look fair.
//!
//! Rounding and monotone transforms keep the order of the rows, so the test is how few rows must
//! be removed for the feature to be monotone in the score. Noise breaks the order, so a noisy copy
//! is found by its separation ratio.

use super::separation::{Bins, compute_ranks};
use super::{MAX_REPLICATE_RATIO, MIN_IDENTIFIER_VALUES, MIN_ROWS, Stage};
use crate::table::{ColumnValues, find_min_max};

/// Fractions of the rows that differ from the most common value.
const MAX_OUTLIER_FRACTION: f64 = 0.02;
const MAX_SCREEN_OUTLIER_FRACTION: f64 = 0.1;
/// Half a unit of the second decimal.
const ROUNDING_ERROR: f64 = 0.0051;
const MIN_NUMERIC_GRADES: usize = 5;
/// A score with fewer values may be a step function of a real input.
const MIN_ROUNDED_SCORES: usize = 8;
const MIN_GRADED_SCORES: usize = 15;
/// A real input with few values leaves gaps in the scores, and a grade does not.
const MAX_GAP_FRACTION: f64 = 0.03;
/// The separation ratio of a noisy copy, beyond what its bin widths give: Spearman's 0.99.
const MAX_NOISE_RATIO: f64 = 0.02;
const MIN_NOISY_ROWS: usize = 100;
/// The other columns explain more than this of the residual that a dominant real input leaves.
const MAX_EXPLAINED_FRACTION: f64 = 0.2;

#[derive(Debug, Clone, Copy)]
struct Point {
    score: f64,
    value: f64,
}

/// Whether `columns[index]` is a copy of `scores`, or a grade or decision made from them.
///
/// `order` holds the row indices of one stage, sorted by score. The scores of a table with one
/// feature must follow it, so with `is_only_feature` only equal values count.
pub fn is_score_copy(
    columns: &[ColumnValues],
    index: usize,
    scores: &ColumnValues,
    order: &[usize],
    stage: Stage,
    is_only_feature: bool,
) -> bool {
    let feature = &columns[index];
    let is_text = matches!(feature, ColumnValues::Categorical(_));
    let mut points: Vec<_> = (order.iter())
        .map(|&row| Point { score: scores.get(row), value: feature.get(row) })
        .filter(|point| if is_text { point.value > 0.0 } else { !point.value.is_nan() })
        .collect();
    let score_count = count_runs(&points, |point| point.score);
    if score_count < 2 || points.iter().all(|point| point.value == points[0].value) {
        return false;
    }
    if !is_text && is_rounded_copy(&points, score_count) {
        return true;
    }
    if is_only_feature || (points.len() < MIN_ROWS && !stage.is_screen()) {
        return false;
    }
    let bins = Bins::from_rows(feature, order.iter().copied());
    let ranks = compute_ranks(&order.iter().map(|&row| scores.get(row)).collect::<Vec<_>>());
    let separation = bins.measure_separation(&ranks);
    let slack = if stage.is_screen() { 3.0 } else { 1.0 };
    if let ColumnValues::Categorical(column) = feature {
        if column.names().len() >= MIN_IDENTIFIER_VALUES {
            // The scores are those of one entity per value. A sample may hold too few repeats.
            let is_replicated = separation.compute_ratio() < slack * MAX_REPLICATE_RATIO;
            let has_repeats = separation.bin_count >= MIN_ROWS;
            if (has_repeats && is_replicated) || (!has_repeats && stage.is_screen()) {
                return true;
            }
        }
        rank_categories(&mut points, column.counts().len());
    }
    let mut values: Vec<_> = points.iter().map(|point| point.value).collect();
    values.sort_unstable_by(f64::total_cmp);
    let value_mode = values.chunk_by(|a, b| a == b).map(<[f64]>::len).max();
    let score_mode = points.chunk_by(|a, b| a.score == b.score).map(<[Point]>::len).max();
    let varying = points.len() - value_mode.max(score_mode).unwrap_or(0);
    let fraction =
        if stage.is_screen() { MAX_SCREEN_OUTLIER_FRACTION } else { MAX_OUTLIER_FRACTION };
    let max_outliers = (fraction * varying as f64) as usize;
    let monotone = [1.0, -1.0].map(|sign| keep_monotone(&points, sign, max_outliers));
    if monotone.iter().any(Option::is_some) {
        let is_copy = |kept: &Vec<Point>| varying >= 5 && is_derived(kept, is_text);
        return stage.is_screen() || monotone.iter().flatten().any(is_copy);
    }
    // The ratio that exact grades with these bin sizes would have.
    let cube_fraction = |&size: &usize| (size as f64 / points.len() as f64).powi(3);
    let exact_ratio: f64 = bins.sizes[1..].iter().map(cube_fraction).sum();
    let others = columns[..index].iter().chain(&columns[index + 1..]);
    points.len() >= MIN_NOISY_ROWS
        && score_count >= MIN_GRADED_SCORES
        && 2 * bins.count_occupied() <= points.len()
        && exact_ratio < slack * MAX_REPLICATE_RATIO
        && separation.compute_ratio() < exact_ratio + slack * MAX_NOISE_RATIO
        && (is_text || has_trend(&points))
        && (stage.is_screen() || !is_residual_explained(&bins, &ranks, others, order))
}

/// Whether the low and the high scores have disjoint interquartile ranges of values.
/// A score that rises and falls along a feature was made from that feature.
fn has_trend(points: &[Point]) -> bool {
    let compute_quartiles = |part: &[Point]| {
        let mut values: Vec<_> = part.iter().map(|point| point.value).collect();
        values.sort_unstable_by(f64::total_cmp);
        (values[values.len() / 4], values[3 * values.len() / 4])
    };
    let (low, high) = points.split_at(points.len() / 2);
    let (low, high) = (compute_quartiles(low), compute_quartiles(high));
    low.1 <= high.0 || high.1 <= low.0
}

/// Whether `others` account for how `ranks` vary within `bins`. They do if the binned feature is
/// the dominant input of a model that also reads them, and not if it is the score plus noise.
fn is_residual_explained<'a>(
    bins: &Bins,
    ranks: &[f64],
    others: impl Iterator<Item = &'a ColumnValues<'a>>,
    order: &[usize],
) -> bool {
    let mut sums = vec![0.0; bins.sizes.len()];
    bins.codes.iter().zip(ranks).for_each(|(&code, rank)| sums[code as usize] += rank);
    let compute_residual = |(&code, rank): (&u32, &f64)| match code as usize {
        0 => f64::NAN,
        code => rank - sums[code] / bins.sizes[code] as f64,
    };
    let residuals: Vec<_> = bins.codes.iter().zip(ranks).map(compute_residual).collect();
    let compute_explained = |other: &ColumnValues| {
        let separation =
            Bins::from_rows(other, order.iter().copied()).measure_separation(&residuals);
        let standard_error = (2.0 * separation.bin_count as f64).sqrt() / order.len() as f64;
        (1.0 - separation.compute_ratio() - 2.0 * standard_error).max(0.0)
    };
    others.map(compute_explained).sum::<f64>() > MAX_EXPLAINED_FRACTION
}

fn count_runs(points: &[Point], key: impl Fn(&Point) -> f64) -> usize {
    points.chunk_by(|a, b| key(a) == key(b)).count()
}

/// Whether the values equal the score or its complement, up to rounding.
fn is_rounded_copy(points: &[Point], score_count: usize) -> bool {
    let range = points[points.len() - 1].score - points[0].score;
    let is_within = |error: f64| {
        points.iter().all(|point| (point.value - point.score).abs() <= error)
            || points.iter().all(|point| (point.value + point.score - 1.0).abs() <= error)
    };
    let is_tenth = |number: f64| ((10.0 * number).round() - 10.0 * number).abs() < 1e-5;
    let is_long = points.len() >= MIN_ROWS;
    (range > 10.0 * ROUNDING_ERROR && (is_long || score_count > 2) && is_within(ROUNDING_ERROR))
        || (is_long
            && score_count > 2
            && is_within(0.0501)
            && points.iter().all(|point| is_tenth(point.score)))
}

/// Whether all scores have at most six decimals, or all are 32-bit floats.
fn is_rounded(scores: &[f64]) -> bool {
    scores.iter().all(|score| (score * 1e6 - (score * 1e6).round()).abs() < 1e-6)
        || scores.iter().all(|&score| f64::from(score as f32) == score)
}

/// Replaces each category code by the mean score of the category.
fn rank_categories(points: &mut [Point], code_count: usize) {
    let mut totals = vec![(0.0, 0.0); code_count];
    for point in points.iter() {
        let total = &mut totals[point.value as usize];
        *total = (total.0 + point.score, total.1 + 1.0);
    }
    for point in points {
        let (sum, count) = totals[point.value as usize];
        // The code breaks ties, so that categories with equal scores stay distinct.
        point.value = sum / count + point.value * 1e-13;
    }
}

/// The longest subsequence in which `sign * value` never falls as the score rises, unless it
/// omits more than `max_outliers` points.
fn keep_monotone(points: &[Point], sign: f64, max_outliers: usize) -> Option<Vec<Point>> {
    let mut sorted: Vec<Point> = Vec::new();
    // `tails[k]` is the index of the lowest last point of a subsequence of length k + 1.
    let (mut tails, mut predecessors) = (Vec::<usize>::new(), Vec::new());
    for tied in points.chunk_by(|a, b| a.score == b.score) {
        let start = sorted.len();
        sorted.extend(tied.iter().map(|point| Point { value: sign * point.value, ..*point }));
        sorted[start..].sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        for index in start..sorted.len() {
            let length = tails.partition_point(|&tail| sorted[tail].value <= sorted[index].value);
            predecessors.push(length.checked_sub(1).map(|previous| tails[previous]));
            match tails.get_mut(length) {
                Some(tail) => *tail = index,
                None => tails.push(index),
            }
        }
        if sorted.len() - tails.len() > max_outliers {
            return None;
        }
    }
    let indices = std::iter::successors(tails.last().copied(), |&index| predecessors[index]);
    let mut kept: Vec<_> = indices.map(|index| sorted[index]).collect();
    kept.reverse();
    Some(kept)
}

/// Tells a monotone feature that was made from the score from a real input that drives it.
fn is_derived(points: &[Point], is_text: bool) -> bool {
    let score_count = count_runs(points, |point| point.score);
    let grade_count = count_runs(points, |point| point.value);
    if score_count < 2 || grade_count < 2 || (is_text && 4 * grade_count > points.len()) {
        return false;
    }
    let scores: Vec<_> = points.iter().map(|point| point.score).collect();
    let (low, high) = find_min_max(&scores);
    if score_count == 2 {
        return grade_count == 2 && high - low == 1.0;
    }
    if !is_text && grade_count >= MIN_NUMERIC_GRADES {
        // Only rounding lets a copy vary among equal scores. Otherwise the scores are a clipped
        // or step function of a real input.
        let splits =
            points.array_windows().filter(|[a, b]| a.score == b.score && a.value != b.value);
        let is_finer = splits.count() as f64 > MAX_OUTLIER_FRACTION * grade_count as f64;
        return !is_finer || (score_count >= MIN_ROUNDED_SCORES && is_rounded(&scores));
    }
    let find_median_gap = |is_boundary: fn(&Point, &Point) -> bool| {
        let boundaries = points.array_windows().filter(|[a, b]| is_boundary(a, b));
        let mut gaps: Vec<_> = boundaries.map(|[a, b]| b.score - a.score).collect();
        let middle = gaps.len() / 2;
        *gaps.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    let max_gap =
        (MAX_GAP_FRACTION * (high - low)).max(1.5 * find_median_gap(|a, b| a.score != b.score));
    score_count >= MIN_GRADED_SCORES.max(2 * grade_count)
        && find_median_gap(|a, b| a.value != b.value) < max_gap
}
