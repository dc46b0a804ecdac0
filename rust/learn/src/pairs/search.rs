//! The dual-tree traversal that all pair queries use: each query leaf descends a reference tree.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::SIMILARITY_THRESHOLD;
use super::index::PairIndex;
use super::kd_tree::KdNode;
use crate::error::Result;
use crate::progress::ProgressMonitor;
use crate::simd::{
    LANES, Lanes, Mask, build_lanes, build_mask, iter_set_lanes, load_lanes, max_distance_to_range,
    min_distance_to_range,
};

const LEAVES_PER_TASK: usize = 16;
/// Early exit: after this many axes, a sum stops if every lane exceeds the search radius.
const AXES_PER_CHECK: usize = 8;

/// A query over pairs of points. The points of one leaf, one per SIMD lane, descend the k-d tree
/// together. Mark the methods `#[inline(always)]`, or they will not be vectorised.
///
/// Leaves are assigned to visitors nondeterministically, so merging must be order-independent:
/// integer sums, minima, or a sort by a total order.
pub trait Visitor: Send {
    /// Whether each pair is visited in both orders instead of once.
    const VISIT_BOTH_ORDERS: bool = false;

    /// For each point of the leaf, the distance at or beyond which the node is pruned.
    #[inline(always)]
    fn search_radius(&self, _leaf: &KdNode, _node: &KdNode) -> Lanes {
        [SIMILARITY_THRESHOLD; LANES]
    }

    /// Handles a whole subtree at once, if possible. For each lane in `similar`, all distances to
    /// the node's points are within the bounds `[near, far]`. Returns the lanes handled.
    #[inline(always)]
    fn visit_subtree(
        &mut self,
        _leaf: &KdNode,
        _node: &KdNode,
        _similar: Mask,
        _: [&Lanes; 2],
    ) -> Mask {
        0
    }

    /// Receives the distances from `point` to the points from `start` on, if any is within the
    /// search radius. Those are exact; the others are at least the radius, and infinite in lanes
    /// that form no pair.
    fn visit(&mut self, point: usize, start: usize, distances: &Lanes);

    /// Called when the leaf's traversal is complete.
    #[inline(always)]
    fn finish_leaf(&mut self, _leaf: &KdNode) {}
}

impl PairIndex {
    /// Runs a visitor per thread, and returns them all.
    pub fn search<V: Visitor>(
        &self,
        stage: &'static str,
        monitor: &ProgressMonitor,
        new_visitor: impl Fn() -> V + Sync,
    ) -> Result<Vec<V>> {
        monitor.begin_stage(stage, self.leaves.len());
        let tasks: Vec<_> = self.leaves.chunks(LEAVES_PER_TASK).collect();
        let next = AtomicUsize::new(0);
        let work = |_| {
            let (mut visitor, mut pending) = (new_visitor(), Vec::new());
            while let Some(leaves) = tasks.get(next.fetch_add(1, Relaxed)) {
                for &[leaf, root] in *leaves {
                    lambdafair_model::run_vectorized(
                        #[inline(always)]
                        || self.traverse(&self.nodes[leaf], root, &mut visitor, &mut pending),
                    );
                    monitor.check_cancelled()?;
                }
                monitor.advance(leaves.len())?;
            }
            Ok(visitor)
        };
        let n_threads = rayon::current_num_threads().min(tasks.len()).max(1);
        (0..n_threads).into_par_iter().map(work).collect()
    }

    #[inline(always)]
    fn traverse<V: Visitor>(
        &self,
        leaf: &KdNode,
        root: usize,
        visitor: &mut V,
        pending: &mut Vec<(usize, Mask)>,
    ) {
        pending.push((root, build_point_mask(leaf)));
        while let Some((id, mut active)) = pending.pop() {
            let node = &self.nodes[id];
            if !V::VISIT_BOTH_ORDERS && node.end <= leaf.start {
                continue;
            }
            let radius = visitor.search_radius(leaf, node);
            let near =
                self.compute_box_distances(leaf, node, active, &radius, min_distance_to_range);
            active &= build_mask(|lane| near[lane] < radius[lane]);
            if active != 0 && self.is_compact[id] && !node.points().contains(&leaf.start) {
                let far = self.compute_box_distances(
                    leaf,
                    node,
                    active,
                    &[SIMILARITY_THRESHOLD; LANES],
                    max_distance_to_range,
                );
                let similar = active & build_mask(|lane| far[lane] < SIMILARITY_THRESHOLD);
                if similar != 0 {
                    active &= !visitor.visit_subtree(leaf, node, similar, [&near, &far]);
                }
            }
            match node.children() {
                _ if active == 0 => {}
                // The child nearer to the leaf comes first, so that an adaptive radius shrinks
                // early.
                Some([left, right]) if self.nodes[right].start <= leaf.start => {
                    pending.extend([(left, active), (right, active)]);
                }
                Some([left, right]) => pending.extend([(right, active), (left, active)]),
                None => {
                    for lane in iter_set_lanes(active) {
                        let partners = match (node.id == leaf.id, V::VISIT_BOTH_ORDERS) {
                            (false, _) => build_point_mask(node),
                            (true, true) => build_point_mask(node) & !(1 << lane),
                            (true, false) => build_point_mask(node) & !((2 << lane) - 1),
                        };
                        let point = leaf.start + lane;
                        let sums = self.compute_distances(point, node.start, radius[lane]);
                        let within = partners & build_mask(|other| sums[other] < radius[lane]);
                        if within != 0 {
                            let distances = build_lanes(|l| {
                                if partners & 1 << l != 0 { sums[l] } else { f64::INFINITY }
                            });
                            visitor.visit(point, node.start, &distances);
                        }
                    }
                }
            }
        }
        visitor.finish_leaf(leaf);
    }

    /// The distance from each point of a leaf to the nearest or farthest corner of a node's box.
    #[inline(always)]
    fn compute_box_distances(
        &self,
        leaf: &KdNode,
        node: &KdNode,
        active: Mask,
        radius: &Lanes,
        distance_to_range: impl Fn(f64, [f64; 2]) -> f64,
    ) -> Lanes {
        let mut sums = [0.0; LANES];
        for (axis, &range) in self.bounding_box(node).iter().enumerate() {
            if axis % AXES_PER_CHECK == 0
                && axis > 0
                && active & build_mask(|l| sums[l] < radius[l]) == 0
            {
                break;
            }
            let query = load_lanes(&self.coordinates[axis], leaf.start);
            sums = build_lanes(|lane| {
                sums[lane] + self.axes[axis].distance_term(distance_to_range(query[lane], range))
            });
        }
        sums
    }

    #[inline(always)]
    fn compute_distances(&self, point: usize, start: usize, radius: f64) -> Lanes {
        let mut sums = [0.0; LANES];
        for axis in 0..self.axes.len() {
            if axis % AXES_PER_CHECK == 0 && axis > 0 && build_mask(|lane| sums[lane] < radius) == 0
            {
                break;
            }
            let coordinates = &self.coordinates[axis];
            let (query, candidates) = (coordinates[point], load_lanes(coordinates, start));
            sums = build_lanes(|lane| {
                sums[lane] + self.axes[axis].distance_term((query - candidates[lane]).abs())
            });
        }
        sums
    }
}

#[inline(always)]
fn build_point_mask(leaf: &KdNode) -> Mask {
    (1 << (leaf.end - leaf.start)) - 1
}
