//! Nearest-neighbour search between groups of rows, with no limit on the distance.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::Result;
use crate::pairs::{KdNode, PairIndex, Visitor};
use crate::progress::ProgressMonitor;
use crate::simd::{Lanes, build_lanes, build_mask, iter_set_lanes, load_lanes};

/// For each group, the minimum distance to a row of another group; infinite if there is none.
/// `groups` is padded, with one entry per point of an [unclipped](PairIndex::unclipped) index.
pub fn compute_group_distances(
    index: &PairIndex,
    groups: &[u32],
    n_groups: usize,
    monitor: &ProgressMonitor,
) -> Result<Vec<f64>> {
    // Distances are not negative, so their bits sort as they do.
    let min_distances: Vec<_> =
        (0..n_groups).map(|_| AtomicU64::new(f64::INFINITY.to_bits())).collect();
    let ranges = index.compute_node_ranges(&[groups.iter().map(|&group| group.into()).collect()]);
    index.search("measuring leaves", monitor, || NearestGroupVisitor {
        groups,
        ranges: &ranges,
        min_distances: &min_distances,
    })?;
    Ok(min_distances.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect())
}

struct NearestGroupVisitor<'a> {
    groups: &'a [u32],
    ranges: &'a [[f64; 2]],
    min_distances: &'a [AtomicU64],
}

impl NearestGroupVisitor<'_> {
    #[inline(always)]
    fn load_min_distance(&self, group: u32) -> f64 {
        f64::from_bits(self.min_distances[group as usize].load(Relaxed))
    }
}

impl Visitor for NearestGroupVisitor<'_> {
    const VISIT_BOTH_ORDERS: bool = true;

    #[inline(always)]
    fn search_radius(&self, leaf: &KdNode, node: &KdNode) -> Lanes {
        let query_groups = load_lanes(self.groups, leaf.start);
        let contains_only = |group: u32| self.ranges[node.id] == [f64::from(group); 2];
        build_lanes(|lane| {
            if contains_only(query_groups[lane]) {
                0.0
            } else {
                self.load_min_distance(query_groups[lane])
            }
        })
    }

    #[inline(always)]
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes) {
        let (query_group, candidate_groups) = (self.groups[point], load_lanes(self.groups, start));
        let min_distance = self.load_min_distance(query_group);
        // The minimum only decreases, so a smaller distance was within the radius and is exact.
        for lane in iter_set_lanes(build_mask(|lane| {
            (distances[lane] < min_distance) & (candidate_groups[lane] != query_group)
        })) {
            self.min_distances[query_group as usize].fetch_min(distances[lane].to_bits(), Relaxed);
        }
    }
}
