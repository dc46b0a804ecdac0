//! A histogram of the row distances between each two variables.

use std::borrow::Cow;

use foldhash::HashMap;
use lambdafair_model::OutputMetric;
use rayon::prelude::*;

use super::Problem;
use super::constraints::{Breakpoint, PairConstraints};
use crate::error::Result;
use crate::pairs::{KdNode, SIMILARITY_THRESHOLD, Visitor};
use crate::simd::{Lanes, build_lanes, build_mask, collect_padded, iter_set_lanes, load_lanes};

const N_BINS: f64 = 256.0;
/// Above this many similar pairs, a sample of about this size bounds the memory. The histogram only
/// guides the solver: the result is verified by an exact count.
const MAX_SAMPLED_PAIRS: u64 = 1 << 22;
/// Sampling is faster when only some points are queried, provided that this many are.
const MIN_QUERY_POINTS: usize = 1 << 15;
const QUERY_POINTS_PER_VARIABLE: usize = 16;
const SAMPLES_PER_VARIABLE: u64 = 500;

pub struct DistanceHistogram {
    /// Limits are distances, without `delta`.
    constraints: PairConstraints,
    pub is_sampled: bool,
}

impl DistanceHistogram {
    /// Whether the variables group the points, and are few enough for a sample to cover each.
    pub fn is_suitable(problem: &Problem, similar_pairs: u64) -> bool {
        let variable_count = problem.variables.weights.len();
        variable_count < problem.index.n_points()
            && (similar_pairs <= MAX_SAMPLED_PAIRS
                || variable_count as u64 * SAMPLES_PER_VARIABLE <= MAX_SAMPLED_PAIRS)
    }

    pub fn to_constraints(&self, delta: f64, metric: OutputMetric) -> Cow<'_, PairConstraints> {
        if delta == 0.0 {
            Cow::Borrowed(&self.constraints)
        } else {
            Cow::Owned(self.constraints.relax_by(delta, metric))
        }
    }

    pub fn new(problem: &Problem, similar_pairs: u64) -> Result<Self> {
        let index = problem.index;
        let mut random = fastrand::Rng::with_seed(0);
        let point_variables = problem.variables.point_variables;
        let stride = similar_pairs.max(1).div_ceil(MAX_SAMPLED_PAIRS).min(u32::MAX.into()) as u32;
        let min_query_points =
            MIN_QUERY_POINTS.max(QUERY_POINTS_PER_VARIABLE * problem.variables.weights.len());
        let thinning = ((index.n_points() / min_query_points) as u32).clamp(1, stride);
        let sample_weight =
            |&count: &u32| if random.u32(..thinning) < count { count.max(thinning) } else { 0 };
        let query_weights: Vec<_> = index.row_counts().iter().map(sample_weight).collect();
        let random_keys = collect_padded((0..index.n_points()).map(|_| random.u32(..)));
        let ranges = index.compute_node_ranges(&[point_variables
            .iter()
            .map(|&variable| variable.into())
            .collect()]);
        let new = || HistogramVisitor {
            problem,
            query_weights: &query_weights,
            random_keys: &random_keys,
            ranges: &ranges,
            stride,
            radius: SIMILARITY_THRESHOLD.min(problem.variables.max_score_distance()),
            bins: HashMap::default(),
        };
        let visitors = index.search("measuring distances", problem.monitor, new)?;
        let mut bins: Vec<_> = visitors.into_iter().flat_map(|visitor| visitor.bins).collect();
        bins.par_sort_unstable_by_key(|(key, _)| *key);

        let mut constraints = PairConstraints::default();
        for constraint in bins.chunk_by(|a, b| a.0.0 == b.0.0) {
            let mut pairs = 0;
            let breakpoints = constraint.chunk_by(|a, b| a.0 == b.0).map(|copies| {
                pairs += copies.iter().map(|(_, bin)| bin.pairs).sum::<u64>();
                let min_distance =
                    copies.iter().map(|(_, bin)| bin.min_distance).fold(f64::INFINITY, f64::min);
                Breakpoint { limit: min_distance, pair_count: pairs as f64 }
            });
            let endpoints = constraint[0].0.0;
            constraints.push([(endpoints >> 32) as u32, endpoints as u32], breakpoints);
        }
        Ok(Self { constraints, is_sampled: stride > 1 })
    }
}

struct Bin {
    min_distance: f64,
    pairs: u64,
}

struct HistogramVisitor<'a> {
    problem: &'a Problem<'a>,
    /// The number of rows that each point represents as a query; 0 if it is not queried.
    query_weights: &'a [u32],
    /// A random number per point.
    random_keys: &'a [u32],
    /// The lowest and highest variable in each node.
    ranges: &'a [[f64; 2]],
    /// One pair in this many is sampled.
    stride: u32,
    radius: f64,
    /// By the two variables, and the bin of their distance.
    bins: HashMap<(u64, u8), Bin>,
}

impl Visitor for HistogramVisitor<'_> {
    #[inline(always)]
    fn search_radius(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        let ([low, high], query) =
            (self.ranges[node.id], load_lanes(self.problem.variables.point_variables, leaf.start));
        let query_weights = load_lanes(self.query_weights, leaf.start);
        let is_same_variable = |lane: usize| (low == high) & (f64::from(query[lane]) == low);
        build_lanes(
            |l| if (query_weights[l] == 0) | is_same_variable(l) { 0.0 } else { self.radius },
        )
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let (variables, row_counts) =
            (self.problem.variables.point_variables, self.problem.index.row_counts());
        let (query, candidates, random_keys) =
            (variables[point], load_lanes(variables, start), load_lanes(self.random_keys, start));
        let (candidate_counts, stride) = (load_lanes(row_counts, start), u64::from(self.stride));
        let (query_weight, query_key) =
            (u64::from(self.query_weights[point]), self.random_keys[point]);
        let pairs = build_lanes(|lane| query_weight * u64::from(candidate_counts[lane]));
        // Merged points are drawn in proportion to their pairs, so the heavy ones always are.
        let draw = |lane: usize| {
            (u64::from((query_key ^ random_keys[lane]).wrapping_mul(0x9e37_79b1)) * stride) >> 32
        };
        let is_selected = |l: usize| {
            (distances[l] < self.radius) & (candidates[l] != query) & (draw(l) < pairs[l])
        };
        for lane in iter_set_lanes(build_mask(is_selected)) {
            let (distance, candidate) = (distances[lane], candidates[lane]);
            let endpoints = u64::from(query.min(candidate)) << 32 | u64::from(query.max(candidate));
            // Bins are finer at short distances, where a high λ is decided.
            let key = (endpoints, (distance.sqrt() * N_BINS) as u8);
            let bin = self.bins.entry(key).or_insert(Bin { min_distance: distance, pairs: 0 });
            bin.min_distance = bin.min_distance.min(distance);
            bin.pairs += pairs[lane].max(stride);
        }
    }
}
