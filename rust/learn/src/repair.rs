//! Post-processing of any model's scores, with one optimisation variable per point.

use crate::balance::{FairnessConstraint, Variables, balance_scores};
use crate::error::{Result, require};
use crate::pairs::{PairIndex, PointScores, Scores, count_pairs};
use crate::progress::ProgressMonitor;
use crate::simd::collect_padded;
use crate::table::Table;

/// Up to this many pairs of equal rows with unequal scores, such rows stay separate variables.
const MAX_EXACT_PAIRS: u64 = 1 << 18;
/// Above it, equal rows are merged if their scores round equally, on a grid at least this fine.
const MIN_ROUNDING_STEPS: f64 = 64.0;

/// Scores near `scores` that satisfy `fairness` on `table`, and the number of similar pairs.
pub fn repair_scores(
    table: Table,
    scores: Scores,
    fairness: FairnessConstraint,
    monitor: &ProgressMonitor,
) -> Result<(Vec<f64>, u64)> {
    let width = scores.width;
    require(
        width > 0 && scores.values.len() == table.n_rows() * width,
        "scores must have one row per row of the table",
    )?;
    fairness.check()?;
    monitor.begin_stage("indexing rows", 0);
    let index = build_index(table, scores, fairness, monitor)?;
    let points = 0..index.n_points();

    let mut means = Vec::with_capacity(points.len() * width);
    for rows in points.clone().map(|point| index.rows(point)) {
        // Summed as offsets, so that the mean of equal scores is exactly that score.
        means.extend(scores.row(rows[0] as usize).iter().enumerate().map(|(class, first)| {
            let offsets = rows.iter().map(|&row| scores.row(row as usize)[class] - first);
            first + offsets.sum::<f64>() / rows.len() as f64
        }));
    }
    let variables = Variables {
        point_variables: &collect_padded(points.clone().map(|point| point as u32)),
        weights: &points.clone().map(|point| index.rows(point).len() as f64).collect::<Vec<_>>(),
        scores: Scores { values: &means, ..scores },
    };
    let balanced = balance_scores(&index, variables, &[fairness], monitor)?.remove(0);

    let mut repaired = vec![0.0; scores.values.len()];
    for (point, new) in points.zip(balanced.scores.chunks(width)) {
        for &row in index.rows(point) {
            repaired[row as usize * width..][..width].copy_from_slice(new);
        }
    }
    Ok((repaired, balanced.after.similar))
}

/// Merges the rows that will get the same score into one point. Only their mean matters then.
fn build_index(
    table: Table,
    scores: Scores,
    fairness: FairnessConstraint,
    monitor: &ProgressMonitor,
) -> Result<PairIndex> {
    if fairness.delta > 0.0 {
        return PairIndex::new(table, Some(scores), monitor);
    }
    let by_row = PairIndex::new(table, None, monitor)?;
    if fairness.min_fairness == 1.0 || by_row.count_duplicate_pairs() == 0 {
        return Ok(by_row);
    }
    let by_score = PairIndex::new(table, Some(scores), monitor)?;
    let unequal = by_row.count_duplicate_pairs() - by_score.count_duplicate_pairs();
    if unequal <= MAX_EXACT_PAIRS {
        return Ok(by_score);
    }
    let point_scores =
        PointScores::new(&by_score, scores, |point| by_score.rows(point)[0] as usize);
    let before = count_pairs(&by_score, &point_scores, 0.0, monitor)?;
    let excess_violations =
        before.violations.saturating_sub(fairness.max_violations(before.similar));
    if excess_violations == 0 {
        return Ok(by_score);
    }
    // Fewer excess violations need smaller changes, and so a finer rounding grid.
    let steps = MIN_ROUNDING_STEPS.max(2.0 * before.similar as f64 / excess_violations as f64);
    let rounded: Vec<_> = scores.values.iter().map(|score| (score * steps).round()).collect();
    PairIndex::new(table, Some(Scores { values: &rounded, ..scores }), monitor)
}
