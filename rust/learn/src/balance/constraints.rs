//! The constraints that pairs of rows put on the scores of two variables.

use std::ops::Range;

use lambdafair_model::OutputMetric;

use crate::pairs::{SIMILARITY_THRESHOLD, Scores};

/// Above a score distance of `limit`, `pair_count` pairs violate, earlier breakpoints included. The
/// solver reads `pair_count` as the slope of the penalty from there on.
#[derive(Debug, Clone, Copy)]
pub struct Breakpoint {
    pub limit: f64,
    pub pair_count: f64,
}

#[derive(Debug, Clone)]
pub struct PairConstraint {
    pub variables: [u32; 2],
    /// Its range in [`PairConstraints::breakpoints`], sorted by limit.
    breakpoints: Range<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct PairConstraints {
    pub constraints: Vec<PairConstraint>,
    breakpoints: Vec<Breakpoint>,
}

impl PairConstraint {
    #[inline]
    pub fn score_distance(&self, scores: Scores) -> f64 {
        scores.score_distance(self.variables[0] as usize, self.variables[1] as usize)
    }
}

impl PairConstraints {
    pub fn push(&mut self, endpoints: [u32; 2], breakpoints: impl IntoIterator<Item = Breakpoint>) {
        let start = self.breakpoints.len() as u32;
        self.breakpoints.extend(breakpoints);
        self.constraints.push(PairConstraint {
            variables: endpoints,
            breakpoints: start..self.breakpoints.len() as u32,
        });
    }

    /// Adds a hard constraint: `score_distance <= limit`.
    pub fn push_limit(&mut self, endpoints: [u32; 2], limit: f64) {
        self.push(endpoints, [Breakpoint { limit, pair_count: 1.0 }]);
    }

    #[inline]
    pub fn breakpoints(&self, constraint: &PairConstraint) -> &[Breakpoint] {
        &self.breakpoints
            [constraint.breakpoints.start as usize..constraint.breakpoints.end as usize]
    }

    /// Adds `delta` to each limit. The solver ignores the log-odds metric's cap of 1, so the limits
    /// that the cap satisfies are dropped.
    pub fn relax_by(&self, delta: f64, metric: OutputMetric) -> Self {
        let mut relaxed = Self::default();
        for constraint in &self.constraints {
            let mut breakpoints = (self.breakpoints(constraint).iter())
                .map(|breakpoint| Breakpoint { limit: breakpoint.limit + delta, ..*breakpoint })
                .take_while(|breakpoint| {
                    metric == OutputMetric::Probability || breakpoint.limit < SIMILARITY_THRESHOLD
                })
                .peekable();
            if breakpoints.peek().is_some() {
                relaxed.push(constraint.variables, breakpoints);
            }
        }
        relaxed
    }

    /// The lower convex envelope of each constraint's violation count, as a sum of hinges, from 0
    /// to `headroom` above its current score distance. The penalty is then steepest where a small
    /// change removes many violations.
    pub fn convex_envelopes(&self, scores: Scores, headroom: f64) -> Self {
        let (mut envelopes, mut hull) = (Self::default(), Vec::<Breakpoint>::new());
        let slope = |from: &Breakpoint, to: &Breakpoint| {
            (to.pair_count - from.pair_count) / (to.limit - from.limit)
        };
        for constraint in &self.constraints {
            let breakpoints = self.breakpoints(constraint);
            let end = constraint.score_distance(scores).max(breakpoints[0].limit) + headroom;
            let breakpoints =
                &breakpoints[..breakpoints.partition_point(|breakpoint| breakpoint.limit < end)];
            let limits = breakpoints.iter().map(|breakpoint| breakpoint.limit).chain([end]);
            let counts =
                [0.0].into_iter().chain(breakpoints.iter().map(|breakpoint| breakpoint.pair_count));
            hull.clear();
            for vertex in
                limits.zip(counts).map(|(limit, pairs)| Breakpoint { limit, pair_count: pairs })
            {
                while matches!(&hull[..], [.., a, b] if slope(a, b) >= slope(b, &vertex)) {
                    hull.pop();
                }
                hull.push(vertex);
            }
            let hinges = hull
                .windows(2)
                .map(|w| Breakpoint { limit: w[0].limit, pair_count: slope(&w[0], &w[1]) });
            envelopes.push(constraint.variables, hinges);
        }
        envelopes
    }

    /// The breakpoints that `scores` exceed by more than `slack`, and the others.
    fn split_breakpoints(
        &self,
        constraint: &PairConstraint,
        scores: Scores,
        slack: f64,
    ) -> (&[Breakpoint], &[Breakpoint]) {
        let (breakpoints, score_distance) =
            (self.breakpoints(constraint), constraint.score_distance(scores) - slack);
        breakpoints
            .split_at(breakpoints.partition_point(|breakpoint| breakpoint.limit < score_distance))
    }

    /// The pairs that violate by more than `slack`.
    pub fn count_violations(&self, scores: Scores, slack: f64) -> f64 {
        let last_passed = |constraint| self.split_breakpoints(constraint, scores, slack).0.last();
        self.constraints
            .iter()
            .filter_map(last_passed)
            .map(|breakpoint| breakpoint.pair_count)
            .sum()
    }

    /// Per constraint, the lowest limit that `scores` satisfy within `slack`, times `tightening`.
    pub fn select_satisfied_limits(&self, scores: Scores, slack: f64, tightening: f64) -> Self {
        let mut satisfied = Self::default();
        for constraint in &self.constraints {
            if let Some(breakpoint) = self.split_breakpoints(constraint, scores, slack).1.first() {
                satisfied.push_limit(constraint.variables, breakpoint.limit * tightening);
            }
        }
        satisfied
    }
}
