//! Minimises the weighted squared change of scores subject to individual fairness: a fraction λ of
//! the similar pairs must satisfy the Lipschitz condition. Under the log-odds metric, the solver
//! minimises the Kullback-Leibler divergence instead.

mod constraint_generation;
mod constraints;
mod distance_histogram;
mod log_odds;
mod penalty_search;
mod proximal;
mod resampling;
mod solver;
mod variables;
mod violation_sample;

use distance_histogram::DistanceHistogram;
use penalty_search::PenaltySearch;
pub use variables::Variables;

use crate::error::{Result, require};
use crate::pairs::{PairCounts, PairIndex, PointScores, Scores, count_pairs, count_violations};
use crate::progress::ProgressMonitor;

/// The maximum number of exact counts used to correct a sampled histogram.
const MAX_RECOUNTS: usize = 5;
/// A histogram is abandoned while the violations exceed the budget by more than this factor.
const MAX_OVERSHOOT_RATIO: f64 = 1.2;

#[derive(Debug, Clone, Copy)]
pub struct FairnessConstraint {
    /// λ: the fraction of similar pairs that must not violate.
    pub min_fairness: f64,
    /// δ: how far the score distance may exceed the distance.
    pub delta: f64,
}

impl FairnessConstraint {
    pub fn check(&self) -> Result<()> {
        require((0.0..=1.0).contains(&self.min_fairness), "min_fairness must be from 0 to 1")?;
        require(self.delta >= 0.0 && self.delta.is_finite(), "delta must be 0 or more, and finite")
    }

    /// The largest violation count for which [`PairCounts::fairness`] is at least λ.
    pub(crate) fn max_violations(&self, similar: u64) -> u64 {
        let upper_bound = ((1.0 - self.min_fairness) * similar as f64).ceil() as u64;
        let is_satisfied =
            |&violations: &u64| PairCounts { similar, violations }.fairness() >= self.min_fairness;
        (1..=upper_bound).rev().find(is_satisfied).unwrap_or(0)
    }
}

pub struct BalanceResult {
    /// In the shape of the variables' scores.
    pub scores: Vec<f64>,
    pub before: PairCounts,
    /// The exact counts for `scores`, which always satisfy the constraint.
    pub after: PairCounts,
}

/// Solves for each of `targets`. The distance histogram is built only once.
pub fn balance_scores(
    index: &PairIndex,
    variables: Variables,
    targets: &[FairnessConstraint],
    monitor: &ProgressMonitor,
) -> Result<Vec<BalanceResult>> {
    targets.iter().try_for_each(FairnessConstraint::check)?;
    if variables.scores.width == 2 {
        return balance_binary_scores(index, variables, targets, monitor);
    }
    let mut histogram = None;
    let solve = |fairness: &FairnessConstraint| {
        let problem = Problem { index, variables, delta: fairness.delta, monitor };
        let before = count_pairs(
            index,
            &problem.build_point_scores(variables.scores.values),
            fairness.delta,
            monitor,
        )?;
        let (scores, violations) = match fairness.max_violations(before.similar) {
            max_violations if before.violations <= max_violations => {
                (variables.scores.values.to_vec(), before.violations)
            }
            0 => problem
                .shrink_until_feasible(constraint_generation::project_scores(&problem)?, 0)?,
            max_violations if !DistanceHistogram::is_suitable(&problem, before.similar) => {
                resampling::solve_by_resampling(&problem, max_violations)?
            }
            max_violations => {
                let histogram = match &mut histogram {
                    Some(histogram) => histogram,
                    empty => empty.insert(DistanceHistogram::new(&problem, before.similar)?),
                };
                problem.solve_with_budget(histogram, max_violations)?
            }
        };
        Ok(BalanceResult { scores, before, after: PairCounts { violations, ..before } })
    };
    targets.iter().map(solve).collect()
}

/// Two classes need only one number per variable, which is several times faster.
fn balance_binary_scores(
    index: &PairIndex,
    variables: Variables,
    targets: &[FairnessConstraint],
    monitor: &ProgressMonitor,
) -> Result<Vec<BalanceResult>> {
    let rows = variables.scores.values.as_chunks::<2>().0;
    let second: Vec<_> = rows.iter().map(|row| row[1]).collect();
    let scores = Scores { values: &second, width: 1, ..variables.scores };
    let mut results = balance_scores(index, Variables { scores, ..variables }, targets, monitor)?;
    let expand_row =
        |(&new, old): (&f64, &[f64; 2])| if new == old[1] { *old } else { [1.0 - new, new] };
    for balanced in &mut results {
        balanced.scores = balanced.scores.iter().zip(rows).flat_map(expand_row).collect();
    }
    Ok(results)
}

struct Problem<'a> {
    index: &'a PairIndex,
    variables: Variables<'a>,
    delta: f64,
    monitor: &'a ProgressMonitor,
}

impl Problem<'_> {
    fn build_point_scores(&self, scores: &[f64]) -> PointScores {
        PointScores::new(self.index, self.variables.view_scores(scores), |p| {
            self.variables.point_variables[p] as usize
        })
    }

    fn count_violations(&self, scores: &[f64]) -> Result<u64> {
        count_violations(self.index, &self.build_point_scores(scores), self.delta, self.monitor)
    }

    /// Allows up to `max_violations` violations, where they reduce the cost most.
    fn solve_with_budget(
        &self,
        histogram: &DistanceHistogram,
        max_violations: u64,
    ) -> Result<(Vec<f64>, u64)> {
        let constraints = histogram.to_constraints(self.delta, self.variables.scores.metric);
        let mut search = PenaltySearch::new(self, &constraints, max_violations);
        let (mut budget, mut best) = (max_violations as f64, None::<(Vec<f64>, u64)>);
        let mut last_ratio = f64::INFINITY;
        for _ in 0..MAX_RECOUNTS {
            let mut scores = search.solve_with_budget(budget)?;
            self.variables.clip_and_normalize(&mut scores);
            let violations = self.count_violations(&scores)?;
            let budget_ratio = violations as f64 / max_violations as f64;
            if violations <= max_violations {
                if best.as_ref().is_none_or(|b| {
                    self.variables.compute_cost(&scores) < self.variables.compute_cost(&b.0)
                }) {
                    best = Some((scores, violations));
                }
                if !histogram.is_sampled || budget_ratio > 0.97 {
                    break;
                }
            } else if last_ratio > 1.0 && budget_ratio > MAX_OVERSHOOT_RATIO.max(last_ratio.sqrt())
            {
                // A lower budget did not halve the excess, so the sample misses its cause.
                break;
            }
            (budget, last_ratio) = (budget * 0.99 / budget_ratio.max(0.5), budget_ratio);
        }
        // Without a result, the histogram's sample missed the few pairs that decide λ.
        best.map_or_else(|| resampling::solve_by_resampling(self, max_violations), Ok)
    }

    /// Shrinks `scores` toward their mean until feasible. Equal scores never violate, so this ends.
    fn shrink_until_feasible(
        &self,
        mut scores: Vec<f64>,
        max_violations: u64,
    ) -> Result<(Vec<f64>, u64)> {
        let mut shrinkage: f64 = 1e-6;
        loop {
            self.variables.clip_and_normalize(&mut scores);
            let violations = self.count_violations(&scores)?;
            if violations <= max_violations {
                return Ok((scores, violations));
            }
            scores = self.variables.shrink_to_mean(&scores, 1.0 - shrinkage);
            shrinkage = (shrinkage * 3.0).min(1.0);
        }
    }
}
