//! Counts similar rows and violations per row.

use crate::error::Result;
use crate::pairs::{KdNode, PairIndex, PointScores, SIMILARITY_THRESHOLD, Visitor, is_violation};
use crate::progress::ProgressMonitor;
use crate::simd::{LANES, Lanes, Mask, build_lanes, iter_set_lanes, load_lanes};

/// Three counts per row: similar rows, violations, and violations in which the other row's [first
/// score](PointScores::first_scores) is higher.
pub fn count_per_row(
    index: &PairIndex,
    scores: &PointScores,
    delta: f64,
    n_rows: usize,
    monitor: &ProgressMonitor,
) -> Result<Vec<[u32; 3]>> {
    let new = || PerRowCounter {
        index,
        scores,
        delta,
        running_sums: Default::default(),
        finished: Vec::new(),
    };
    let mut by_row = vec![[0; 3]; n_rows];
    for counter in index.search("counting pairs per row", monitor, new)? {
        for (point, counts) in counter.finished {
            index.rows(point as usize).iter().for_each(|&row| by_row[row as usize] = counts);
        }
    }
    for point in 0..index.n_points() {
        index
            .rows(point)
            .iter()
            .for_each(|&r| by_row[r as usize][0] += index.count_duplicates(point));
    }
    Ok(by_row)
}

struct PerRowCounter<'a> {
    index: &'a PairIndex,
    scores: &'a PointScores,
    delta: f64,
    /// Running sums for the points of the current leaf, indexed by `point % LANES`.
    running_sums: [[[u32; LANES]; 3]; LANES],
    finished: Vec<(u32, [u32; 3])>,
}

impl Visitor for PerRowCounter<'_> {
    const VISIT_BOTH_ORDERS: bool = true;

    #[inline(always)]
    fn visit_subtree(
        &mut self,
        leaf: &KdNode,
        node: &KdNode,
        similar: Mask,
        bounds: [&Lanes; 2],
    ) -> Mask {
        let [satisfied, violating] = self.scores.classify_subtree(leaf, node, bounds, self.delta);
        let (row_count, first_scores) =
            (self.index.count_rows_in(node), self.scores.first_scores());
        let handled = similar & (satisfied | violating);
        for lane in iter_set_lanes(handled) {
            let (point, violations) = (leaf.start + lane, row_count * (violating >> lane & 1));
            let [similar, violating, lower] = &mut self.running_sums[point % LANES];
            similar[0] += row_count;
            violating[0] += violations;
            // In two classes, a node that violates as a whole lies on one side of the score.
            lower[0] += if first_scores[point] < first_scores[node.start] { violations } else { 0 };
        }
        handled
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let (row_counts, score_distances) =
            (load_lanes(self.index.row_counts(), start), self.scores.score_distances(point, start));
        let (query_score, candidate_scores) =
            (self.scores.first_scores()[point], load_lanes(self.scores.first_scores(), start));
        let violations = build_lanes(|l| {
            if is_violation(score_distances[l], distances[l], self.delta) {
                row_counts[l]
            } else {
                0
            }
        });
        let [similar, violating, lower] = &mut self.running_sums[point % LANES];
        *similar = build_lanes(|l| {
            similar[l] + if distances[l] < SIMILARITY_THRESHOLD { row_counts[l] } else { 0 }
        });
        *violating = build_lanes(|l| violating[l] + violations[l]);
        *lower = build_lanes(|l| {
            lower[l] + if query_score < candidate_scores[l] { violations[l] } else { 0 }
        });
    }

    #[inline(always)]
    fn finish_leaf(&mut self, leaf: &KdNode) {
        for point in leaf.points() {
            let sums = std::mem::take(&mut self.running_sums[point % LANES]);
            self.finished.push((point as u32, sums.map(|lanes| lanes.iter().sum())));
        }
    }
}
