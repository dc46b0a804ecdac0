//! Euclidean projection onto the scores with no violation: a quadratic program, solved by
//! constraint generation (cutting planes) with the pair search as the separation oracle.

use foldhash::HashMap;

use super::Problem;
use super::constraints::{PairConstraint, PairConstraints};
use super::solver::{Solver, Tolerance};
use crate::error::Result;
use crate::pairs::{KdNode, PointScores, TOLERANCE, Visitor, is_violation};
use crate::simd::{LANES, Lanes, build_lanes, build_mask, iter_set_lanes};

/// Limits are tightened by this fraction, so that an inexact solution still satisfies the original
/// ones. It also bounds the distance from the optimum.
const MARGIN: f64 = 1e-5;
/// The margin grows to this when convergence is slow, since the last digits take the most sweeps.
const MAX_MARGIN: f64 = 2e-4;
const ROUNDS_BEFORE_WIDENING: i32 = 8;
/// New constraints per point and round.
const CUTS_PER_POINT: usize = 4;
const MAX_ROUNDS: i32 = 400;

/// A tolerance at which converged constraints are within `margin` of their limits.
pub fn get_tolerance(margin: f64) -> Tolerance {
    Tolerance { absolute: TOLERANCE / 4.0, relative: margin / 4.0 }
}

/// The nearest scores without violations.
pub fn project_scores(problem: &Problem) -> Result<Vec<f64>> {
    let mut solver = Solver::new(&problem.variables);
    let (mut limits, mut converged) = (Vec::<([u32; 2], f64)>::new(), true);
    for round in 0..MAX_ROUNDS {
        let violated =
            find_most_violated(problem, &problem.build_point_scores(solver.scores().values))?;
        if violated.is_empty() && converged {
            break;
        }
        let known: HashMap<_, _> = limits.iter().map(|limit| limit.0).zip(0..).collect();
        let n_known = limits.len();
        for (endpoints, limit) in violated {
            match known.get(&endpoints) {
                Some(&index) => limits[index as usize].1 = limit.min(limits[index as usize].1),
                None => limits.push((endpoints, limit)),
            }
        }
        let margin =
            (MARGIN * 1.5f64.powi(round - ROUNDS_BEFORE_WIDENING)).clamp(MARGIN, MAX_MARGIN);
        let mut constraints = PairConstraints::default();
        limits.iter().for_each(|&(endpoints, limit)| {
            constraints.push_limit(endpoints, limit * (1.0 - margin))
        });
        // Precision is wasted while most constraints are still unknown.
        let sweeps =
            64 * if (limits.len() - n_known) * 50 > n_known { 1 } else { 4 + round as usize };
        converged = solver.solve(
            &constraints,
            f64::INFINITY,
            get_tolerance(margin),
            sweeps,
            problem.monitor,
        )?;
        let is_near_active = |(index, constraint): (usize, &PairConstraint)| {
            solver.is_active(index)
                || constraint.score_distance(solver.scores()) > 0.9 * limits[index].1
        };
        let keep: Vec<_> = constraints.constraints.iter().enumerate().map(is_near_active).collect();
        solver.retain_constraints(&keep);
        let mut keep = keep.into_iter();
        limits.retain(|_| keep.next().unwrap_or(false));
    }
    Ok(solver.scores().values.to_vec())
}

/// The pairs of variables behind each point's worst violations, each with its tightest limit.
fn find_most_violated(
    problem: &Problem,
    point_scores: &PointScores,
) -> Result<Vec<([u32; 2], f64)>> {
    let new = || SeparationVisitor {
        problem,
        point_scores,
        cuts: [[NO_VIOLATION; CUTS_PER_POINT]; LANES],
        violated: Vec::new(),
    };
    let visitors = problem.index.search("balancing", problem.monitor, new)?;
    let mut violated: Vec<_> = visitors.into_iter().flat_map(|visitor| visitor.violated).collect();
    violated.sort_unstable_by_key(|([a, b], limit)| {
        (u64::from(*a) << 32 | u64::from(*b), limit.to_bits())
    });
    violated.dedup_by_key(|(endpoints, _)| *endpoints);
    Ok(violated)
}

#[derive(Clone, Copy)]
struct Violation {
    excess: f64,
    limit: f64,
    variable: u32,
}

const NO_VIOLATION: Violation = Violation { excess: 0.0, limit: 0.0, variable: u32::MAX };

struct SeparationVisitor<'a> {
    problem: &'a Problem<'a>,
    point_scores: &'a PointScores,
    /// The largest violations of each point of the current leaf, indexed by `point % LANES`.
    cuts: [[Violation; CUTS_PER_POINT]; LANES],
    violated: Vec<([u32; 2], f64)>,
}

impl Visitor for SeparationVisitor<'_> {
    const VISIT_BOTH_ORDERS: bool = true;

    #[inline(always)]
    fn search_radius(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        let radius = self.point_scores.violation_radius(leaf, node, self.problem.delta);
        build_lanes(|lane| {
            radius[lane] - self.cuts[(leaf.start + lane) % LANES][CUTS_PER_POINT - 1].excess
        })
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let (score_distances, delta) =
            (self.point_scores.score_distances(point, start), self.problem.delta);
        let cuts = &mut self.cuts[point % LANES];
        let min_excess = cuts[CUTS_PER_POINT - 1].excess;
        for lane in iter_set_lanes(build_mask(|lane| {
            is_violation(score_distances[lane] - min_excess, distances[lane], delta)
        })) {
            let (limit, variable) =
                (distances[lane] + delta, self.problem.variables.point_variables[start + lane]);
            let excess = score_distances[lane] - limit;
            let mut rank = cuts
                .iter()
                .position(|known| known.variable == variable)
                .unwrap_or(CUTS_PER_POINT - 1);
            if excess > cuts[rank].excess {
                while rank > 0 && cuts[rank - 1].excess < excess {
                    cuts[rank] = cuts[rank - 1];
                    rank -= 1;
                }
                cuts[rank] = Violation { excess, limit, variable };
            }
        }
    }

    #[inline(always)]
    fn finish_leaf(&mut self, leaf: &KdNode) {
        for point in leaf.points() {
            let query_variable = self.problem.variables.point_variables[point];
            let cuts =
                std::mem::replace(&mut self.cuts[point % LANES], [NO_VIOLATION; CUTS_PER_POINT]);
            for Violation { limit, variable, .. } in cuts.into_iter().filter(|v| v.excess > 0.0) {
                self.violated
                    .push(([query_variable.min(variable), query_variable.max(variable)], limit));
            }
        }
    }
}
