//! Counts violations per pair of a model's leaves.

use std::cmp::Reverse;

use foldhash::HashMap;
use lambdafair_model::UnfairLeafPair;

use crate::error::Result;
use crate::pairs::{KdNode, PairIndex, PointScores, Visitor, is_violation};
use crate::progress::ProgressMonitor;
use crate::simd::{Lanes, build_mask, iter_set_lanes};

/// Every pair of groups with a violation, most violations first. `groups` has one per point.
pub fn count_leaf_violations(
    index: &PairIndex,
    groups: &[u32],
    scores: &PointScores,
    delta: f64,
    monitor: &ProgressMonitor,
) -> Result<Vec<UnfairLeafPair>> {
    let new = || LeafViolationVisitor {
        index,
        groups,
        scores,
        delta,
        pairs_by_leaves: HashMap::default(),
    };
    let mut merged = new();
    for visitor in index.search("counting violations per leaf pair", monitor, new)? {
        visitor.pairs_by_leaves.into_values().for_each(|pair| merged.record(pair));
    }
    let mut pairs: Vec<_> = merged.pairs_by_leaves.into_values().collect();
    pairs.sort_unstable_by_key(|pair| (Reverse(pair.violations), pair.leaves));
    Ok(pairs)
}

struct LeafViolationVisitor<'a> {
    index: &'a PairIndex,
    groups: &'a [u32],
    scores: &'a PointScores,
    delta: f64,
    pairs_by_leaves: HashMap<[u32; 2], UnfairLeafPair>,
}

impl LeafViolationVisitor<'_> {
    fn record(&mut self, pair: UnfairLeafPair) {
        let entry = self
            .pairs_by_leaves
            .entry(pair.leaves)
            .or_insert(UnfairLeafPair { violations: 0, ..pair });
        entry.violations += pair.violations;
        entry.distance = entry.distance.min(pair.distance);
    }
}

impl Visitor for LeafViolationVisitor<'_> {
    #[inline(always)]
    fn search_radius(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        self.scores.violation_radius(leaf, node, self.delta)
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let (score_distances, row_counts) =
            (self.scores.score_distances(point, start), self.index.row_counts());
        for lane in iter_set_lanes(build_mask(|lane| {
            is_violation(score_distances[lane], distances[lane], self.delta)
        })) {
            let (a, b) = (self.groups[point], self.groups[start + lane]);
            self.record(UnfairLeafPair {
                leaves: [a.min(b), a.max(b)],
                distance: distances[lane],
                violations: u64::from(row_counts[point]) * u64::from(row_counts[start + lane]),
            });
        }
    }
}
