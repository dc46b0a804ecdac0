//! Balancing with a violation budget. Choosing the violations is not convex, so a hinge-loss
//! relaxation chooses them, and the scores are then projected onto the remaining constraints.

use super::Problem;
use super::constraint_generation;
use super::constraints::PairConstraints;
use super::solver::{Solver, Tolerance};
use crate::error::Result;

/// During the penalty search, scores only need to identify the violating pairs.
pub const COARSE_TOLERANCE: Tolerance = Tolerance { absolute: 5e-5, relative: 0.0 };
/// A coarse solution exceeds the limit of an active constraint by up to this.
pub const SLACK: f64 = 4.0 * COARSE_TOLERANCE.absolute;
/// How much a score distance may grow because of other constraints on its variables.
pub const HEADROOM: f64 = 0.05;
const COARSE_SWEEPS: usize = 256;
const FINE_SWEEPS: usize = 12_000;
const FINE_MARGIN: f64 = 2e-4;
const MAX_ITERATIONS: usize = 30;
/// The search ends at this fraction of the budget, or this ratio of the penalty's bounds.
const STOP_RATIO: f64 = 0.995;

pub struct PenaltySearch<'a> {
    problem: &'a Problem<'a>,
    constraints: &'a PairConstraints,
    hinges: PairConstraints,
    solver: Solver,
    penalty: f64,
}

impl<'a> PenaltySearch<'a> {
    pub fn new(
        problem: &'a Problem,
        constraints: &'a PairConstraints,
        max_violations: u64,
    ) -> Self {
        // The initial penalty errs on the high side, since a low one leaves many constraints
        // active.
        let penalty = 0.02 * problem.variables.weights.iter().sum::<f64>() / max_violations as f64;
        let hinges = constraints.convex_envelopes(problem.variables.scores, HEADROOM);
        Self { problem, constraints, hinges, solver: Solver::new(&problem.variables), penalty }
    }

    /// Scores under which the constraints count at most `max_violations` violations.
    pub fn solve_with_budget(&mut self, max_violations: f64) -> Result<Vec<f64>> {
        let variables = &self.problem.variables;
        self.problem.monitor.begin_stage("balancing", MAX_ITERATIONS);
        let relaxed = self.search_penalty(max_violations)?;
        let best = self.project_onto_satisfied(&relaxed, SLACK)?;
        // With very few variables, the hinge can choose worse than shrinking all scores does.
        let is_feasible = |scores: &[f64]| {
            Ok(self.constraints.count_violations(variables.view_scores(scores), 0.0)
                <= max_violations)
        };
        match variables.find_cheaper_shrinkage(&best, MAX_ITERATIONS, is_feasible)? {
            Some(shrunk) => self.project_onto_satisfied(&shrunk, 0.0),
            None => Ok(best),
        }
    }

    /// The scores under the smallest penalty that meets `max_violations`.
    fn search_penalty(&mut self, max_violations: f64) -> Result<Vec<f64>> {
        let (mut lower, mut upper, mut feasible) = (None, None, None);
        for _ in 0..MAX_ITERATIONS {
            let monitor = self.problem.monitor;
            self.solver.solve(
                &self.hinges,
                self.penalty,
                COARSE_TOLERANCE,
                COARSE_SWEEPS,
                monitor,
            )?;
            let violations = self.constraints.count_violations(self.solver.scores(), SLACK);
            monitor.advance(1)?;
            let trial = Some((self.penalty, violations));
            if violations <= max_violations {
                (upper, feasible) = (trial, Some(self.solver.scores().values.to_vec()));
            } else {
                lower = trial;
            }
            self.penalty = match (lower, upper) {
                (_, Some((_, violations))) if violations >= STOP_RATIO * max_violations => break,
                (Some(lower), Some(upper)) if lower.0 >= STOP_RATIO * upper.0 => break,
                (Some(lower), Some(upper)) => interpolate_penalty(lower, upper, max_violations),
                (None, _) => self.penalty / 4.0,
                (_, None) => self.penalty * 4.0,
            };
        }
        Ok(feasible.unwrap_or_else(|| self.solver.scores().values.to_vec()))
    }

    /// Projects the original scores onto the limits that `scores` satisfy within `slack`. Pairs
    /// that violate anyway then add no cost.
    fn project_onto_satisfied(&self, scores: &[f64], slack: f64) -> Result<Vec<f64>> {
        let limits = self.constraints.select_satisfied_limits(
            self.problem.variables.view_scores(scores),
            slack,
            1.0 - FINE_MARGIN,
        );
        let mut solver = Solver::new(&self.problem.variables);
        solver.solve(
            &limits,
            f64::INFINITY,
            constraint_generation::get_tolerance(FINE_MARGIN),
            FINE_SWEEPS,
            self.problem.monitor,
        )?;
        Ok(solver.scores().values.to_vec())
    }
}

/// The next penalty to try. Violations fall roughly as a power of it.
pub fn interpolate_penalty(lower: (f64, f64), upper: (f64, f64), max_violations: f64) -> f64 {
    let target = max_violations * STOP_RATIO.sqrt();
    let fraction =
        ((lower.1 + 1.0) / (target + 1.0)).ln() / ((lower.1 + 1.0) / (upper.1 + 1.0)).ln();
    lower.0 * (upper.0 / lower.0).powf(fraction.clamp(0.15, 0.85))
}
