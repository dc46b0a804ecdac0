//! Class probabilities, and the distance between them under an output metric.

use lambdafair_model::OutputMetric;

use super::SIMILARITY_THRESHOLD;
use super::index::PairIndex;
use super::is_violation;
use super::kd_tree::KdNode;
use crate::simd::{
    LANES, Lanes, Mask, build_lanes, build_mask, collect_padded, load_lanes, max,
    max_distance_to_range, min, min_distance_to_range,
};

/// Row-major probabilities. A width of 1 holds one class of a binary problem.
#[derive(Debug, Clone, Copy)]
pub struct Scores<'a> {
    pub values: &'a [f64],
    pub width: usize,
    pub metric: OutputMetric,
}

impl<'a> Scores<'a> {
    #[inline]
    pub fn row(&self, row: usize) -> &'a [f64] {
        &self.values[row * self.width..][..self.width]
    }

    /// The distance between rows `a` and `b`.
    #[inline]
    pub fn score_distance(&self, a: usize, b: usize) -> f64 {
        self.metric.distance(self.row(a), self.row(b))
    }
}

/// The scores of an index's points, class-major, with their range in each node. Under the
/// log-odds metric they are scaled logarithms, so that the search takes none.
pub struct PointScores {
    classes: Vec<Vec<f64>>,
    ranges: Vec<[f64; 2]>,
    metric: OutputMetric,
}

impl PointScores {
    /// `row_of(point)` is the point's row in `scores`.
    pub fn new(index: &PairIndex, scores: Scores, row_of: impl Fn(usize) -> usize) -> Self {
        let to_coordinate = |probability| match scores.metric {
            OutputMetric::Probability => probability,
            OutputMetric::LogOdds if scores.width <= 2 => OutputMetric::scaled_logit(probability),
            OutputMetric::LogOdds => OutputMetric::scaled_log(probability),
        };
        let class = |class| {
            collect_padded(
                (0..index.n_points()).map(|p| to_coordinate(scores.row(row_of(p))[class])),
            )
        };
        // With two classes, one probability determines the other.
        let first = usize::from(scores.width == 2);
        let classes: Vec<_> = (first..scores.width).map(class).collect();
        Self { ranges: index.compute_node_ranges(&classes), classes, metric: scores.metric }
    }

    /// The score distances between `point` and the points from `start` on.
    #[inline(always)]
    pub fn score_distances(&self, point: usize, start: usize) -> Lanes {
        if self.is_log_ratio_range() {
            return self.compute_ranges(
                #[inline(always)]
                |_, class| {
                    let (query_score, candidate_scores) = (class[point], load_lanes(class, start));
                    [build_lanes(|lane| query_score - candidate_scores[lane]); 2]
                },
            );
        }
        let mut sums = [0.0; LANES];
        for class in &self.classes {
            let (query_score, candidate_scores) = (class[point], load_lanes(class, start));
            sums = build_lanes(|lane| sums[lane] + (query_score - candidate_scores[lane]).abs());
        }
        self.convert_l1_distances(&sums)
    }

    /// The first class's scores, padded; of two classes, the second's.
    #[inline(always)]
    pub fn first_scores(&self) -> &[f64] {
        &self.classes[0]
    }

    /// For each point of `leaf`, an upper bound on its score distance to the points of `node`.
    #[inline(always)]
    pub fn max_score_distances(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        self.compute_bounds(leaf, node, 1, max_distance_to_range)
    }

    /// For each point of `leaf`, a lower bound on its score distance to the points of `node`.
    #[inline(always)]
    pub fn min_score_distances(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        self.compute_bounds(leaf, node, 0, min_distance_to_range)
    }

    /// For each point of `leaf`, the distance beyond which no point of `node` violates.
    #[inline(always)]
    pub fn violation_radius(&self, leaf: &KdNode, node: &KdNode, delta: f64) -> Lanes {
        let upper_bounds = self.max_score_distances(leaf, node);
        build_lanes(|lane| min(upper_bounds[lane] - delta, SIMILARITY_THRESHOLD))
    }

    /// Of the points similar to a whole node, those that violate with none of it and with all.
    #[inline(always)]
    pub fn classify_subtree(
        &self,
        leaf: &KdNode,
        node: &KdNode,
        bounds: [&Lanes; 2],
        delta: f64,
    ) -> [Mask; 2] {
        let [near, far] = bounds;
        let lower_bounds = self.min_score_distances(leaf, node);
        let upper_bounds = self.max_score_distances(leaf, node);
        [
            build_mask(|lane| !is_violation(upper_bounds[lane], near[lane], delta)),
            build_mask(|lane| is_violation(lower_bounds[lane], far[lane], delta)),
        ]
    }

    /// `side` is 0 for lower bounds and 1 for upper bounds.
    #[inline(always)]
    fn compute_bounds(
        &self,
        leaf: &KdNode,
        node: &KdNode,
        side: usize,
        distance_to_range: impl Fn(f64, [f64; 2]) -> f64,
    ) -> Lanes {
        let ranges = &self.ranges[node.id * self.classes.len()..];
        if self.is_log_ratio_range() {
            return self.compute_ranges(
                #[inline(always)]
                |index, class| {
                    let (query_scores, range) = (load_lanes(class, leaf.start), ranges[index]);
                    [
                        build_lanes(|lane| query_scores[lane] - range[side]),
                        build_lanes(|lane| query_scores[lane] - range[1 - side]),
                    ]
                },
            );
        }
        let mut sums = [0.0; LANES];
        for (class, &range) in self.classes.iter().zip(ranges) {
            let query_scores = load_lanes(class, leaf.start);
            sums = build_lanes(|lane| sums[lane] + distance_to_range(query_scores[lane], range));
        }
        self.convert_l1_distances(&sums)
    }

    /// Whether the distance is a range over the classes, and not a function of the L1 distance.
    #[inline(always)]
    fn is_log_ratio_range(&self) -> bool {
        self.metric == OutputMetric::LogOdds && self.classes.len() > 1
    }

    #[inline(always)]
    fn convert_l1_distances(&self, sums: &Lanes) -> Lanes {
        match self.metric {
            OutputMetric::Probability if self.classes.len() == 1 => *sums,
            OutputMetric::Probability => build_lanes(|lane| sums[lane] * 0.5),
            OutputMetric::LogOdds => build_lanes(|lane| min(sums[lane], 1.0)),
        }
    }

    /// Over the classes, the maximum of the second `log_ratios` minus the minimum of the first,
    /// clipped to [0, 1].
    #[inline(always)]
    fn compute_ranges(&self, log_ratios: impl Fn(usize, &[f64]) -> [Lanes; 2]) -> Lanes {
        let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        for (index, class) in self.classes.iter().enumerate() {
            let [low, high] = log_ratios(index, class);
            lows = build_lanes(|lane| min(lows[lane], low[lane]));
            highs = build_lanes(|lane| max(highs[lane], high[lane]));
        }
        build_lanes(|lane| min(max(highs[lane] - lows[lane], 0.0), 1.0))
    }
}
