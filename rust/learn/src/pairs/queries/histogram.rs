//! A 2-D histogram of similar pairs, by distance and score distance.

use crate::error::{Result, require};
use crate::pairs::{
    KdNode, PairIndex, PointScores, SIMILARITY_THRESHOLD, TOLERANCE, Visitor, is_violation,
};
use crate::progress::ProgressMonitor;
use crate::simd::{Lanes, Mask, build_lanes, build_mask, iter_set_lanes, load_lanes, min};

const MAX_BINS: usize = 1000;

/// `[pairs, violations]` per distance bin and, within it, per score distance bin. The `bins` divide
/// [0, 1] evenly and are closed on the left.
pub fn compute_pair_histogram(
    index: &PairIndex,
    scores: &PointScores,
    delta: f64,
    bins: [usize; 2],
    monitor: &ProgressMonitor,
) -> Result<Vec<[u64; 2]>> {
    require(bins.iter().all(|n| (1..=MAX_BINS).contains(n)), "bins must be from 1 to 1000")?;
    let empty = vec![[0; 2]; bins[0] * bins[1]];
    let new = || HistogramVisitor { index, scores, delta, bins, counts: empty.clone() };
    let visitors = index.search("sorting pairs by distance", monitor, new)?;
    let mut counts = empty;
    counts[0][0] = index.count_duplicate_pairs();
    for visitor in visitors {
        let parts = counts.as_flattened_mut().iter_mut().zip(visitor.counts.as_flattened());
        parts.for_each(|(sum, part)| *sum += part);
    }
    Ok(counts)
}

struct HistogramVisitor<'a> {
    index: &'a PairIndex,
    scores: &'a PointScores,
    delta: f64,
    bins: [usize; 2],
    counts: Vec<[u64; 2]>,
}

impl HistogramVisitor<'_> {
    #[inline(always)]
    fn bin_indices(&self, distances: &Lanes, score_distances: &Lanes) -> Lanes {
        let [rows, columns] = self.bins.map(|bins| bins as f64);
        let find_bin =
            |value: f64, bins: f64| min(((value + TOLERANCE) * bins).floor(), bins - 1.0);
        build_lanes(|lane| {
            find_bin(distances[lane], rows) * columns + find_bin(score_distances[lane], columns)
        })
    }

    /// Adds the pairs between `row_count` rows and the points from `start` on, in `lanes`.
    #[inline(always)]
    fn add_pairs(
        &mut self,
        row_count: u32,
        start: usize,
        bin_indices: &Lanes,
        [lanes, violating]: [Mask; 2],
    ) {
        let candidate_counts = load_lanes(self.index.row_counts(), start);
        for lane in iter_set_lanes(lanes) {
            let pairs = u64::from(row_count) * u64::from(candidate_counts[lane]);
            let bin = &mut self.counts[bin_indices[lane] as u32 as usize];
            *bin = [bin[0] + pairs, bin[1] + pairs * u64::from(violating >> lane & 1)];
        }
    }
}

impl Visitor for HistogramVisitor<'_> {
    #[inline(always)]
    fn visit_subtree(
        &mut self,
        leaf: &KdNode,
        node: &KdNode,
        similar: Mask,
        bounds: [&Lanes; 2],
    ) -> Mask {
        let first = self.bin_indices(bounds[0], &self.scores.min_score_distances(leaf, node));
        let last = self.bin_indices(bounds[1], &self.scores.max_score_distances(leaf, node));
        let mut handled = similar & build_mask(|lane| first[lane] == last[lane]);
        if handled != 0 {
            let [satisfied, violating] =
                self.scores.classify_subtree(leaf, node, bounds, self.delta);
            handled &= satisfied | violating;
            self.add_pairs(
                self.index.count_rows_in(node),
                leaf.start,
                &first,
                [handled, violating],
            );
        }
        handled
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let score_distances = self.scores.score_distances(point, start);
        let similar = build_mask(|lane| distances[lane] < SIMILARITY_THRESHOLD);
        let violating =
            build_mask(|lane| is_violation(score_distances[lane], distances[lane], self.delta));
        let bin_indices = self.bin_indices(distances, &score_distances);
        self.add_pairs(self.index.row_counts()[point], start, &bin_indices, [similar, violating]);
    }
}
