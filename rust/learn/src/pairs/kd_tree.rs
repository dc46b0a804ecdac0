//! The k-d tree over the points of a bucket.

use std::ops::Range;

use super::coordinates::Coordinates;
use super::deduplicate::Point;
use super::distance::Axis;
use crate::progress::ProgressMonitor;
use crate::simd::LANES;

const PARALLEL_POINTS: usize = 4096;
/// Pairs of points sampled to find a node's widest axis.
const N_SAMPLED_PAIRS: usize = 16;
/// Scores only help to count whole subtrees, while coordinates also prune them.
const SCORE_WEIGHT: f64 = 0.5;
/// A cut between unequal values is preferred if each side keeps over `1 / MAX_IMBALANCE`.
const MAX_IMBALANCE: usize = 32;

/// A contiguous range of points. Nodes are stored in preorder, so the left child is the next node.
/// A leaf has at most `LANES` points.
#[derive(Debug, Clone, Copy)]
pub struct KdNode {
    /// Its index among all nodes.
    pub id: usize,
    pub start: usize,
    pub end: usize,
    /// The offset from `id` to the right child; 0 for a leaf.
    pub(super) right_offset: usize,
}

impl KdNode {
    #[inline(always)]
    pub fn points(&self) -> Range<usize> {
        self.start..self.end
    }

    #[inline(always)]
    pub(super) fn children(&self) -> Option<[usize; 2]> {
        (self.right_offset > 0).then_some([self.id + 1, self.id + self.right_offset])
    }
}

pub struct KdTreeBuilder<'a> {
    pub axes: &'a [Axis],
    pub coordinates: &'a Coordinates,
    pub monitor: &'a ProgressMonitor,
}

impl KdTreeBuilder<'_> {
    /// Reorders `points`, whose offset is `start`, and appends their nodes without ids.
    pub fn build(&self, points: &mut [Point], start: usize, nodes: &mut Vec<KdNode>) {
        let parent = nodes.len();
        nodes.push(KdNode { id: 0, start, end: start + points.len(), right_offset: 0 });
        if points.len() <= LANES || self.monitor.check_cancelled().is_err() {
            return;
        }
        let cut = self.partition_at_median(points);
        let (left, right) = points.split_at_mut(cut);
        if right.len() < PARALLEL_POINTS {
            self.build(left, start, nodes);
            nodes[parent].right_offset = nodes.len() - parent;
            self.build(right, start + cut, nodes);
        } else {
            let mut right_nodes = Vec::new();
            rayon::join(
                || self.build(left, start, nodes),
                || self.build(right, start + cut, &mut right_nodes),
            );
            nodes[parent].right_offset = nodes.len() - parent;
            nodes.append(&mut right_nodes);
        }
    }

    /// The dimension of largest sampled spread: an axis or, after the axes, a class's score.
    fn find_widest_dimension(&self, points: &[Point]) -> usize {
        let half = points.len() / 2;
        let mut spreads = vec![0.0; self.coordinates.row(points[0].row).len()];
        for index in (0..half).step_by(half.div_ceil(N_SAMPLED_PAIRS)) {
            let (a, b) = (
                self.coordinates.row(points[index].row),
                self.coordinates.row(points[index + half].row),
            );
            for (dimension, (spread, (a, b))) in spreads.iter_mut().zip(a.iter().zip(b)).enumerate()
            {
                *spread += match self.axes.get(dimension) {
                    Some(axis) => axis.distance_term((a - b).abs()),
                    None => SCORE_WEIGHT * (a - b).abs(),
                };
            }
        }
        (0..spreads.len()).max_by(|&a, &b| spreads[a].total_cmp(&spreads[b])).unwrap_or(0)
    }

    /// Partitions `points` near the median, and returns the size of the lower part.
    fn partition_at_median(&self, points: &mut [Point]) -> usize {
        let (dimension, len) = (self.find_widest_dimension(points), points.len());
        let position =
            |point: &Point| *self.coordinates.row(point.row).get(dimension).unwrap_or(&0.0);
        let mut keyed: Vec<_> = points.iter().map(|p| (position(p), *p)).collect();
        let by_position = |a: &(f64, Point), b: &(f64, Point)| a.0.total_cmp(&b.0);
        // A multiple of the lane count keeps leaves full.
        let middle = (len / 2).next_multiple_of(LANES);
        let pivot = keyed.select_nth_unstable_by(middle, by_position).1.0;
        let below = keyed[..middle].iter().filter(|key| key.0 < pivot).count();
        let through = middle + keyed[middle..].iter().filter(|key| key.0 == pivot).count();
        let tie_free_cuts =
            [below, through].into_iter().filter(|&c| c.min(len - c) > len / MAX_IMBALANCE);
        let cut = tie_free_cuts.min_by_key(|cut| cut.abs_diff(middle)).unwrap_or(middle);
        if cut != middle {
            keyed.select_nth_unstable_by(cut, by_position);
        }
        points.iter_mut().zip(keyed).for_each(|(point, key)| *point = key.1);
        cut
    }
}
