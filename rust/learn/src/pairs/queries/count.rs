//! Counts similar pairs and violations.

use super::top_k::{Pair, TopKBuffer};
use crate::error::Result;
use crate::pairs::{KdNode, PairIndex, PointScores, SIMILARITY_THRESHOLD, Visitor, is_violation};
use crate::progress::ProgressMonitor;
use crate::simd::{LANES, Lanes, Mask, build_lanes, build_mask, iter_set_lanes, load_lanes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PairCounts {
    pub similar: u64,
    pub violations: u64,
}

impl PairCounts {
    /// NaN when no pair is similar.
    pub fn fairness(&self) -> f64 {
        1.0 - self.violations as f64 / self.similar as f64
    }
}

pub fn count_pairs(
    index: &PairIndex,
    scores: &PointScores,
    delta: f64,
    monitor: &ProgressMonitor,
) -> Result<PairCounts> {
    let new = || PairCounter::new(index, scores, delta);
    Ok(sum_counts(index, &index.search("counting pairs", monitor, new)?))
}

/// Counts only violations, which is much faster: pairs too distant to violate are pruned.
pub fn count_violations(
    index: &PairIndex,
    scores: &PointScores,
    delta: f64,
    monitor: &ProgressMonitor,
) -> Result<u64> {
    let new = || ViolationCounter(PairCounter::new(index, scores, delta));
    let counters = index.search("counting violations", monitor, new)?;
    Ok(counters.iter().flat_map(|counter| counter.0.violations).sum())
}

/// The counts, and the candidates from which [`select_top_k`](crate::pairs::select_top_k) selects
/// the `k` largest violations. A point is identified by the `position` of its first row.
pub fn count_with_top_k(
    index: &PairIndex,
    scores: &PointScores,
    delta: f64,
    k: usize,
    position: impl Fn(usize) -> u64 + Sync,
    monitor: &ProgressMonitor,
) -> Result<(PairCounts, Vec<Pair>)> {
    let new = || TopKCounter {
        counter: PairCounter::new(index, scores, delta),
        buffer: TopKBuffer::new(k),
        position: &position,
    };
    let visitors = index.search("counting pairs", monitor, new)?.into_iter();
    let (counters, lists): (Vec<_>, Vec<_>) =
        visitors.map(|visitor| (visitor.counter, visitor.buffer.into_pairs())).unzip();
    Ok((sum_counts(index, &counters), lists.concat()))
}

fn sum_counts(index: &PairIndex, counters: &[PairCounter]) -> PairCounts {
    PairCounts {
        similar: index.count_duplicate_pairs()
            + counters.iter().flat_map(|c| c.similar).sum::<u64>(),
        violations: counters.iter().flat_map(|counter| counter.violations).sum(),
    }
}

struct PairCounter<'a> {
    index: &'a PairIndex,
    scores: &'a PointScores,
    delta: f64,
    similar: [u64; LANES],
    violations: [u64; LANES],
}

impl<'a> PairCounter<'a> {
    fn new(index: &'a PairIndex, scores: &'a PointScores, delta: f64) -> Self {
        Self { index, scores, delta, similar: [0; LANES], violations: [0; LANES] }
    }

    #[inline(always)]
    fn add_pairs(
        &mut self,
        point: usize,
        start: usize,
        distances: &Lanes,
        score_distances: &Lanes,
    ) {
        let (row_count, candidate_counts) =
            (self.index.row_counts()[point], load_lanes(self.index.row_counts(), start));
        let delta = self.delta;
        accumulate_pairs(&mut self.similar, row_count, candidate_counts, |lane| {
            distances[lane] < SIMILARITY_THRESHOLD
        });
        accumulate_pairs(&mut self.violations, row_count, candidate_counts, |l| {
            is_violation(score_distances[l], distances[l], delta)
        });
    }
}

/// Adds `row_count * candidate_counts[lane]` to each lane for which `counts` is true.
#[inline(always)]
fn accumulate_pairs(
    sums: &mut [u64; LANES],
    row_count: u32,
    candidate_counts: &[u32; LANES],
    counts: impl Fn(usize) -> bool,
) {
    *sums = build_lanes(|lane| {
        let pairs = u64::from(row_count) * u64::from(candidate_counts[lane]);
        sums[lane] + if counts(lane) { pairs } else { 0 }
    });
}

impl Visitor for PairCounter<'_> {
    #[inline(always)]
    fn visit_subtree(
        &mut self,
        leaf: &KdNode,
        node: &KdNode,
        similar: Mask,
        bounds: [&Lanes; 2],
    ) -> Mask {
        let [satisfied, violating] = self.scores.classify_subtree(leaf, node, bounds, self.delta);
        let (handled, violating) = (similar & (satisfied | violating), similar & violating);
        let (row_count, query_counts) =
            (self.index.count_rows_in(node), load_lanes(self.index.row_counts(), leaf.start));
        accumulate_pairs(&mut self.similar, row_count, query_counts, |lane| {
            handled & 1 << lane != 0
        });
        accumulate_pairs(&mut self.violations, row_count, query_counts, |lane| {
            violating & 1 << lane != 0
        });
        handled
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        self.add_pairs(point, start, distances, &self.scores.score_distances(point, start));
    }
}

struct ViolationCounter<'a>(PairCounter<'a>);

impl Visitor for ViolationCounter<'_> {
    #[inline(always)]
    fn search_radius(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        self.0.scores.violation_radius(leaf, node, self.0.delta)
    }

    #[inline(always)]
    fn visit_subtree(
        &mut self,
        leaf: &KdNode,
        node: &KdNode,
        similar: Mask,
        bounds: [&Lanes; 2],
    ) -> Mask {
        self.0.visit_subtree(leaf, node, similar, bounds)
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        self.0.visit(point, start, distances);
    }
}

struct TopKCounter<'a> {
    counter: PairCounter<'a>,
    buffer: TopKBuffer,
    position: &'a (dyn Fn(usize) -> u64 + Sync),
}

impl TopKCounter<'_> {
    #[cold]
    fn push_candidate(&mut self, points: [usize; 2], distance: f64, score_distance: f64) {
        let [a, b] = points.map(|p| (self.position)(self.counter.index.rows(p)[0] as usize));
        self.buffer.push(Pair { rows: [a.min(b), a.max(b)], distance, score_distance });
    }
}

impl Visitor for TopKCounter<'_> {
    #[inline(always)]
    fn visit_subtree(
        &mut self,
        leaf: &KdNode,
        node: &KdNode,
        similar: Mask,
        bounds: [&Lanes; 2],
    ) -> Mask {
        let (upper_bounds, [near, _]) =
            (self.counter.scores.max_score_distances(leaf, node), bounds);
        let (delta, min_excess) = (self.counter.delta, self.buffer.min_excess);
        let candidates = build_mask(|l| {
            is_violation(upper_bounds[l], near[l], delta)
                & (upper_bounds[l] - near[l] >= min_excess)
        });
        self.counter.visit_subtree(leaf, node, similar & !candidates, bounds)
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let score_distances = self.counter.scores.score_distances(point, start);
        self.counter.add_pairs(point, start, distances, &score_distances);
        let (delta, min_excess) = (self.counter.delta, self.buffer.min_excess);
        let candidates = build_mask(|l| {
            is_violation(score_distances[l], distances[l], delta)
                & (score_distances[l] - distances[l] >= min_excess)
        });
        for lane in iter_set_lanes(candidates) {
            self.push_candidate([point, start + lane], distances[lane], score_distances[lane]);
        }
    }
}
