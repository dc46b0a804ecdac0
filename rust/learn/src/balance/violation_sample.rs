//! One pair search that counts the violations exactly and draws a bounded sample of them.

use super::Problem;
use crate::error::Result;
use crate::pairs::{KdNode, PointScores, Scores, Visitor, is_violation};
use crate::simd::{
    LANES, Lanes, build_lanes, build_mask, collect_padded, iter_set_lanes, load_lanes,
};

/// The sampling rate is multiplied by this until the sample fits.
const RATE_DECAY: f64 = 0.75;

/// Two points whose scores violate the Lipschitz condition.
#[derive(Debug, Clone, Copy)]
pub struct SampledPair {
    points: [u32; 2],
    pub variables: [u32; 2],
    /// The largest score distance that does not violate.
    pub limit: f64,
    /// The pairs of rows that it represents: its own, and its share of those that were not drawn.
    pub weight: f32,
    /// Its own pairs of rows.
    pub pair_count: f32,
    /// It is drawn at any sampling rate above this.
    priority: f64,
}

impl SampledPair {
    /// The amount by which the pair's score distance exceeds its limit.
    pub fn compute_excess(&self, scores: Scores) -> f64 {
        scores.score_distance(self.variables[0] as usize, self.variables[1] as usize) - self.limit
    }
}

pub struct ViolationSample {
    /// The exact number of violations.
    pub violations: u64,
    pub pairs: Vec<SampledPair>,
}

/// Draws at most `capacity` violations of `scores`, by priority sampling. The result depends on
/// `seed`, and not on the number of threads.
pub fn sample_violations(
    problem: &Problem,
    scores: &[f64],
    capacity: usize,
    seed: u64,
) -> Result<ViolationSample> {
    let point_scores = &problem.build_point_scores(scores);
    let mut random = fastrand::Rng::with_seed(seed);
    let random_keys = &collect_padded((0..problem.index.n_points()).map(|_| random.u32(..)));
    let new_reservoir = || Reservoir { pairs: Vec::new(), rate: 1.0, capacity };
    let new = || SamplingVisitor {
        problem,
        point_scores,
        random_keys,
        violations: [0; LANES],
        reservoir: new_reservoir(),
    };
    let (mut merged, mut violations) = (new_reservoir(), 0);
    for visitor in problem.index.search("balancing", problem.monitor, new)? {
        violations += visitor.violations.iter().sum::<u64>();
        merged.lower_rate(merged.rate.min(visitor.reservoir.rate));
        visitor.reservoir.pairs.into_iter().for_each(|pair| merged.offer(pair));
    }
    let mut pairs = merged.pairs;
    pairs.sort_unstable_by_key(|pair| pair.points);
    pairs.iter_mut().for_each(|pair| pair.weight = pair.pair_count.max(merged.rate.recip() as f32));
    Ok(ViolationSample { violations, pairs })
}

/// The offered pairs whose priority is below `rate`.
struct Reservoir {
    pairs: Vec<SampledPair>,
    rate: f64,
    capacity: usize,
}

impl Reservoir {
    fn offer(&mut self, pair: SampledPair) {
        while pair.priority < self.rate && self.pairs.len() == self.capacity {
            self.lower_rate(self.rate * RATE_DECAY);
        }
        if pair.priority < self.rate {
            self.pairs.push(pair);
        }
    }

    fn lower_rate(&mut self, rate: f64) {
        self.rate = rate;
        self.pairs.retain(|pair| pair.priority < rate);
    }
}

struct SamplingVisitor<'a> {
    problem: &'a Problem<'a>,
    point_scores: &'a PointScores,
    /// A random number per point.
    random_keys: &'a [u32],
    violations: [u64; LANES],
    reservoir: Reservoir,
}

impl Visitor for SamplingVisitor<'_> {
    #[inline(always)]
    fn search_radius(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        self.point_scores.violation_radius(leaf, node, self.problem.delta)
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let (delta, row_counts) = (self.problem.delta, self.problem.index.row_counts());
        let score_distances = self.point_scores.score_distances(point, start);
        let (query_count, candidate_counts) = (row_counts[point], load_lanes(row_counts, start));
        let pair_counts = build_lanes(|lane| {
            let pairs = u64::from(query_count) * u64::from(candidate_counts[lane]);
            if is_violation(score_distances[lane], distances[lane], delta) { pairs } else { 0 }
        });
        self.violations = build_lanes(|lane| self.violations[lane] + pair_counts[lane]);

        let (query_key, keys) = (self.random_keys[point], load_lanes(self.random_keys, start));
        let draws = build_lanes(|lane| {
            let hash = (query_key ^ keys[lane]).wrapping_mul(0x9e37_79b1) >> 1;
            (f64::from(hash as i32) + 0.5) / f64::from(1_u32 << 31)
        });
        // Merged points are drawn in proportion to their pairs of rows.
        let priority = |lane: usize| draws[lane] / pair_counts[lane] as f64;
        let rate = self.reservoir.rate * f64::from(query_count) * (1.0 + 1e-9);
        let may_be_drawn = |lane: usize| {
            (pair_counts[lane] > 0)
                & (draws[lane] < rate * f64::from(candidate_counts[lane] as i32))
        };
        for lane in iter_set_lanes(build_mask(may_be_drawn)) {
            self.reservoir.offer(SampledPair {
                points: [point as u32, (start + lane) as u32],
                variables: [point, start + lane].map(|p| self.problem.variables.point_variables[p]),
                limit: distances[lane] + delta,
                weight: 0.0,
                pair_count: pair_counts[lane] as f32,
                priority: priority(lane),
            });
        }
    }
}
