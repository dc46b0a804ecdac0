//! Balancing with a violation budget, for any number of variables, in memory linear in the points.
//!
//! Each round counts the violations exactly and draws a weighted sample of them. The sample joins
//! the pairs that earlier rounds satisfied, and a hinge penalty on all those pairs is adjusted until
//! their weighted violations meet the budget.

use super::Problem;
use super::constraint_generation::get_tolerance;
use super::constraints::{Breakpoint, PairConstraints};
use super::penalty_search::{COARSE_TOLERANCE, HEADROOM, SLACK, interpolate_penalty};
use super::solver::Solver;
use super::violation_sample::{SampledPair, sample_violations};
use crate::error::Result;
use crate::pairs::{Scores, TOLERANCE};

const SAMPLES_PER_POINT: usize = 4;
const MIN_SAMPLE_SIZE: usize = 1 << 14;
const MAX_ROUNDS: u64 = 40;
const MAX_PENALTY_STEPS: usize = 10;
const SWEEPS_PER_STEP: usize = 30;
const FINAL_SWEEPS: usize = 126;
/// Limits are tightened by this fraction, so that an unconverged solution still satisfies them.
const MARGIN: f64 = 2e-3;
/// Scores that use this fraction of the budget are not refined.
const STOP_RATIO: f64 = 0.97;
/// Each refinement costs one exact count.
const MAX_REFINEMENTS: usize = 3;
const N_BISECTIONS: usize = 12;

/// Scores and their exact number of violations.
type Counted = (Vec<f64>, u64);

/// Scores near the variables' own with at most `max_violations` violations.
pub fn solve_by_resampling(problem: &Problem, max_violations: u64) -> Result<Counted> {
    let solved = run_rounds(problem, max_violations)?;
    // Where nearly all rows are similar and the scores are noise, shrinking them all may cost less.
    let is_feasible = |scores: &[f64]| Ok(problem.count_violations(scores)? <= max_violations);
    match problem.variables.find_cheaper_shrinkage(&solved.0, N_BISECTIONS, is_feasible)? {
        Some(shrunk) => problem.shrink_until_feasible(shrunk, max_violations),
        None => Ok(solved),
    }
}

fn run_rounds(problem: &Problem, max_violations: u64) -> Result<Counted> {
    let variables = &problem.variables;
    let capacity = MIN_SAMPLE_SIZE.max(SAMPLES_PER_POINT * problem.index.n_points());
    let (mut scores, mut infeasible) = (variables.scores.values.to_vec(), None);
    let (mut pairs, mut target) = (Vec::new(), max_violations as f64);
    let mut penalty = 0.002 * variables.weights.iter().sum::<f64>() / target;
    for round in 0..MAX_ROUNDS {
        let sample = sample_violations(problem, &scores, capacity, round)?;
        if sample.violations <= max_violations {
            let feasible = (scores, sample.violations);
            let Some(infeasible) = infeasible else { return Ok(feasible) };
            return refine_between(problem, infeasible, feasible, max_violations);
        }
        let current = variables.view_scores(&scores);
        pairs.retain(|pair: &SampledPair| pair.compute_excess(current) <= TOLERANCE);
        pairs.extend(sample.pairs);
        if round > 0 {
            // A sample underestimates the violations of the scores that were fitted to it.
            let overshoot = sample.violations as f64 / max_violations as f64;
            target *= 0.995 / overshoot.min(1.1).sqrt();
        }
        let mut next = solve_sample(problem, &pairs, current, target, &mut penalty)?;
        variables.clip_and_normalize(&mut next);
        infeasible = Some((std::mem::replace(&mut scores, next), sample.violations));
    }
    problem.shrink_until_feasible(scores, max_violations)
}

/// Scores under which the weight of the violating `pairs` is about `target`. `penalty` holds the
/// first penalty to try, and receives the last.
fn solve_sample(
    problem: &Problem,
    pairs: &[SampledPair],
    current: Scores,
    target: f64,
    penalty: &mut f64,
) -> Result<Vec<f64>> {
    // The hinge is the convex envelope of the pair's violations, so small excesses go first.
    let build_hinges = |get_weight: &dyn Fn(&SampledPair) -> f64| {
        let mut hinges = PairConstraints::default();
        for pair in pairs {
            let slope = get_weight(pair) / (pair.compute_excess(current).max(0.0) + HEADROOM);
            let hinge = Breakpoint { limit: pair.limit * (1.0 - MARGIN), pair_count: slope };
            hinges.push(pair.variables, [hinge]);
        }
        hinges
    };
    let (mut solver, monitor) = (Solver::new(&problem.variables), problem.monitor);
    let mut hinges = build_hinges(&|pair| pair.weight.into());
    let (mut lower, mut upper) = (None, None);
    for step in 1.. {
        solver.solve(&hinges, *penalty, COARSE_TOLERANCE, SWEEPS_PER_STEP, monitor)?;
        let violated = pairs.iter().filter(|pair| pair.compute_excess(solver.scores()) > SLACK);
        let violations: f64 = violated.map(|pair| f64::from(pair.weight)).sum();
        if (0.98..=1.01).contains(&(violations / target)) || step == MAX_PENALTY_STEPS {
            break;
        }
        *(if violations <= target { &mut upper } else { &mut lower }) =
            Some((*penalty, violations));
        *penalty = match (lower, upper) {
            (Some(lower), Some(upper)) => interpolate_penalty(lower, upper, target),
            _ => *penalty * (violations / target).powf(1.5).clamp(0.25, 4.0),
        };
    }
    // A pair that violates anyway adds no cost, except for the undrawn pairs that it represents.
    hinges = build_hinges(&|pair| match pair.compute_excess(solver.scores()) > SLACK {
        true => (pair.weight - pair.pair_count).into(),
        false => f64::INFINITY,
    });
    solver.solve(&hinges, *penalty, get_tolerance(MARGIN), FINAL_SWEEPS, monitor)?;
    Ok(solver.scores().values.to_vec())
}

/// Spends what `feasible` leaves of the budget, by regula falsi on the segment to `infeasible`.
fn refine_between(
    problem: &Problem,
    mut infeasible: Counted,
    mut feasible: Counted,
    max_violations: u64,
) -> Result<Counted> {
    let budget = max_violations as f64;
    for _ in 0..MAX_REFINEMENTS {
        let [low, high] = [feasible.1, infeasible.1].map(|violations| violations as f64);
        if low >= STOP_RATIO * budget {
            break;
        }
        let fraction = (STOP_RATIO.sqrt() * budget - low) / (high - low);
        let endpoints = feasible.0.iter().zip(&infeasible.0);
        let mut scores: Vec<_> =
            endpoints.map(|(from, to)| from + fraction * (to - from)).collect();
        problem.variables.clip_and_normalize(&mut scores);
        let violations = problem.count_violations(&scores)?;
        *(if violations <= max_violations { &mut feasible } else { &mut infeasible }) =
            (scores, violations);
    }
    Ok(feasible)
}
