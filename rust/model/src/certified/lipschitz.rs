//! The proof: how fast one column can move the probabilities, whatever the other columns hold.
//!
//! A branch outputs `f = (1 - g) * first + g * second`. Between inputs `x` and `y`,
//!
//! ```text
//! Δf = (1 - g(x)) * Δfirst + g(x) * Δsecond + Δg * (second(y) - first(y))
//! ```
//!
//! So a branch's slope is a mix of its children's, plus its gate's slope times the jump between
//! their outputs. Intervals around outputs and slopes, one per class, are carried up from the
//! leaves. A column is cut at the ends of its ramps and each segment is bounded apart, since only
//! the ramps over a segment count there. The slopes of a forest's trees add up, with their signs.

use std::collections::BTreeMap;

use super::Link;
use super::soft_tree::{Gate, SoftTree};
use crate::schema::{ColumnType, Schema};
use crate::tree::{Node, Rule};

/// The lowest and highest value that a number can take.
pub type Interval = [f64; 2];

/// Steeper gates count as this steep. It still rejects any jump above 1e-100, and cannot overflow.
const MAX_GATE_SLOPE: f64 = 1e100;

/// A part of one column, between the ends of ramps. A categorical column has one segment, from 0 to 1.
#[derive(Debug, Clone, PartialEq)]
pub struct SlopeSegment {
    /// An index into the schema.
    pub column: usize,
    /// The lower and the upper end.
    pub ends: Interval,
    /// Per class, the change of a tree's output per unit of distance.
    pub slopes: Vec<Interval>,
    /// A bound on D / d, were this the only tree.
    pub lipschitz_bound: f64,
}

/// The largest difference between two classes' changes, which lie in these intervals.
#[inline]
pub(super) fn compute_max_difference(changes: impl Iterator<Item = Interval>) -> f64 {
    let (mut lowest, mut highest, mut max_difference) = (f64::INFINITY, f64::NEG_INFINITY, 0f64);
    for [low, high] in changes {
        max_difference = max_difference.max(high - lowest).max(highest - low);
        (lowest, highest) = (lowest.min(low), highest.max(high));
    }
    max_difference
}

/// Bounds on a gate within a segment.
#[derive(Debug, Clone, Copy, Default)]
pub struct GateBounds {
    /// The fraction of the mass that goes to the second child.
    pub right_weight: Interval,
    /// The change of that fraction per unit of distance.
    pub slope: Interval,
}

impl GateBounds {
    /// For a column that is held constant, at any value.
    fn for_constant_column(gate: Gate) -> Self {
        match gate {
            Gate::Ramp { .. } => Self { right_weight: [0.0, 1.0], slope: [0.0; 2] },
            Gate::Step { low, high } => Self { right_weight: [low, high], slope: [0.0; 2] },
        }
    }

    fn for_varying_column(gate: Gate, rule: &Rule, kind: &ColumnType, ends: Interval) -> Self {
        match (gate, kind) {
            (Gate::Ramp { from, to }, ColumnType::Numeric { scale, .. }) => {
                let covers = from <= ends[0] && ends[1] <= to;
                let slope = if covers { (scale / (to - from)).min(MAX_GATE_SLOPE) } else { 0.0 };
                Self { right_weight: ends.map(|x| gate.right_weight(rule, x)), slope: [slope; 2] }
            }
            (Gate::Step { low, high }, ColumnType::Categorical { weight, .. }) => {
                let slope = ((high - low) / weight).min(MAX_GATE_SLOPE);
                Self { right_weight: [low, high], slope: [-slope, slope] }
            }
            _ => Self::for_constant_column(gate),
        }
    }

    fn mix(&self, first: Interval, second: Interval) -> Interval {
        // Equal ends are kept exact, so that equal leaves pass under any gate.
        let interpolate = |weight: f64, end: usize| match first[end] == second[end] {
            true => first[end],
            false => (1.0 - weight) * first[end] + weight * second[end],
        };
        let [low, high] = self.right_weight;
        [
            interpolate(low, 0).min(interpolate(high, 0)),
            interpolate(low, 1).max(interpolate(high, 1)),
        ]
    }
}

/// Per node, intervals around each class's output and slope, and a bound on D / d.
#[derive(Debug)]
pub struct NodeBounds {
    gates: Vec<GateBounds>,
    outputs: Vec<Interval>,
    slopes: Vec<Interval>,
    /// With many classes this can be tighter than what the slopes give.
    lipschitz_bound: Vec<f64>,
    n_classes: usize,
    link: Link,
}

impl NodeBounds {
    /// The bounds on a branch's gate.
    pub fn gate_bounds(&self, node: usize) -> GateBounds {
        self.gates[node]
    }

    /// The range of the output of the subtree under a node.
    pub fn output(&self, node: usize, class: usize) -> Interval {
        self.outputs[node * self.n_classes + class]
    }

    /// How that output can change per unit of distance.
    pub fn slope(&self, node: usize, class: usize) -> Interval {
        self.slopes[node * self.n_classes + class]
    }

    /// The bound on the subtree's D / d.
    pub fn lipschitz_bound(&self, node: usize) -> f64 {
        self.lipschitz_bound[node]
    }

    fn combine_children(&mut self, node: usize, first: usize, gate_bounds: GateBounds) {
        let n = self.n_classes;
        let get_jump = |outputs: &[Interval], class: usize| {
            let (a, b) = (outputs[first * n + class], outputs[(first + 1) * n + class]);
            [b[0] - a[1], b[1] - a[0]]
        };
        let [down, up] = gate_bounds.slope;
        for class in 0..n {
            let (entry, child) = (node * n + class, first * n + class);
            self.outputs[entry] = gate_bounds.mix(self.outputs[child], self.outputs[child + n]);
            let mut slope = gate_bounds.mix(self.slopes[child], self.slopes[child + n]);
            if up > 0.0 {
                let [low, high] = get_jump(&self.outputs, class);
                let added = [(up * low).min(down * high), (up * high).max(down * low)];
                let rounding = 4.0 * f64::EPSILON * (added[0].abs() + added[1].abs());
                slope = [slope[0] + added[0] - rounding, slope[1] + added[1] + rounding];
            }
            self.slopes[entry] = slope;
        }
        let [_, mut lipschitz_bound] =
            gate_bounds.mix([self.lipschitz_bound[first]; 2], [self.lipschitz_bound[first + 1]; 2]);
        if up > 0.0 {
            let jump =
                self.link.max_output_distance((0..n).map(|class| get_jump(&self.outputs, class)));
            // Probabilities never lie further apart than 1.
            lipschitz_bound += up * if self.link == Link::Identity { jump.min(1.0) } else { jump };
            lipschitz_bound = lipschitz_bound
                .min(self.link.max_output_distance(self.slopes[node * n..][..n].iter().copied()));
        }
        (self.lipschitz_bound[node], self.gates[node]) = (lipschitz_bound, gate_bounds);
    }
}

impl Link {
    /// The largest D from a change of the summed outputs that lies in these intervals, per class.
    #[inline]
    #[cfg_attr(not(feature = "training"), doc(hidden))]
    pub fn max_output_distance(self, changes: impl Iterator<Item = Interval>) -> f64 {
        match self {
            // What some classes gain, the others lose.
            Self::Identity => {
                let (mut lost, mut gained, mut moved) = (0.0, 0.0, 0.0);
                for [low, high] in changes {
                    lost += (-low).max(0.0);
                    gained += high.max(0.0);
                    moved += high.max(-low) / 2.0;
                }
                moved.min(lost).min(gained)
            }
            // A softmax moves at most a quarter of the largest difference between two classes' changes.
            Self::Softmax => compute_max_difference(changes) / 4.0,
            Self::Capped { slope } => compute_max_difference(changes) * slope,
        }
    }
}

impl SoftTree {
    /// Calls `visit(segment, bounds on each node's subtree)` wherever a column that the
    /// distance limits can move the tree's output. Segments of one column do not overlap.
    #[cfg_attr(not(feature = "training"), doc(hidden))]
    pub fn visit_segments(
        &self,
        schema: &Schema,
        link: Link,
        mut visit: impl FnMut(SlopeSegment, &NodeBounds),
    ) {
        let (nodes, n_classes) = (self.tree().nodes(), self.n_classes());
        let outputs = vec![[0.0; 2]; nodes.len() * n_classes];
        let mut bounds = NodeBounds {
            gates: vec![GateBounds::default(); nodes.len()],
            slopes: outputs.clone(),
            outputs,
            lipschitz_bound: vec![0.0; nodes.len()],
            n_classes,
            link,
        };
        let mut parents = vec![0; nodes.len()];
        let mut by_column = BTreeMap::<usize, Vec<usize>>::new();
        for (index, node) in nodes.iter().enumerate().rev() {
            match node {
                Node::Leaf(leaf) => {
                    let entry = &mut bounds.outputs[index * n_classes..][..n_classes];
                    entry
                        .iter_mut()
                        .zip(&self.values()[leaf * n_classes..])
                        .for_each(|(o, &v)| *o = [v; 2]);
                }
                Node::Branch(split, children) => {
                    parents[children.clone()].fill(index);
                    by_column.entry(split.column).or_default().push(index);
                    self.update_bounds(&mut bounds, &[index], None);
                }
            }
        }
        for (column, branches) in by_column {
            let kind = &schema.columns()[column].kind;
            let affected = collect_with_ancestors(&branches, &parents);
            for ends in self.find_segment_ends(kind, &branches).windows(2) {
                let ends = [ends[0], ends[1]];
                self.update_bounds(&mut bounds, &affected, Some((column, kind, ends)));
                let (slopes, lipschitz_bound) =
                    (&bounds.slopes[..n_classes], bounds.lipschitz_bound[0]);
                if slopes.as_flattened().iter().any(|&slope| slope != 0.0) {
                    let segment =
                        SlopeSegment { column, ends, slopes: slopes.to_vec(), lipschitz_bound };
                    visit(segment, &bounds);
                }
            }
            self.update_bounds(&mut bounds, &affected, None);
        }
    }

    /// The ends of a column's segments.
    fn find_segment_ends(&self, kind: &ColumnType, branches: &[usize]) -> Vec<f64> {
        if let ColumnType::Categorical { weight, .. } = kind {
            return if *weight < 1.0 { vec![0.0, 1.0] } else { Vec::new() };
        }
        let ends = branches.iter().filter_map(|&node| match self.gates()[node]? {
            Gate::Ramp { from, to } => Some([from, to]),
            Gate::Step { .. } => None,
        });
        let mut cuts: Vec<_> = ends.flatten().collect();
        cuts.sort_unstable_by(f64::total_cmp);
        cuts.dedup();
        cuts
    }

    /// Bounds these branches again, children first, with one column varying or with none.
    fn update_bounds(
        &self,
        bounds: &mut NodeBounds,
        branches: &[usize],
        varying: Option<(usize, &ColumnType, Interval)>,
    ) {
        for &index in branches {
            let (Node::Branch(split, children), Some(gate)) =
                (&self.tree().nodes()[index], self.gates()[index])
            else {
                continue;
            };
            let gate_bounds = match varying.filter(|(column, ..)| *column == split.column) {
                Some((_, kind, ends)) => {
                    GateBounds::for_varying_column(gate, &split.rule, kind, ends)
                }
                None => GateBounds::for_constant_column(gate),
            };
            bounds.combine_children(index, children.start, gate_bounds);
        }
    }
}

/// These nodes and all above them, children before parents.
fn collect_with_ancestors(nodes: &[usize], parents: &[usize]) -> Vec<usize> {
    let mut marked = vec![false; parents.len()];
    for mut node in nodes.iter().copied() {
        while !std::mem::replace(&mut marked[node], true) {
            node = parents[node];
        }
    }
    (0..parents.len()).rev().filter(|&node| marked[node]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Certified, Column, Split};

    /// Ramps on one column of scale 10, each on the high side of the one before.
    fn build_chain(ramps: &[Interval], leaves: &[[f64; 2]]) -> SoftTree {
        let (mut splits, mut gates) = (Vec::new(), Vec::new());
        for &[from, to] in ramps {
            let rule = Rule::Threshold { at: from, missing_above: false };
            splits.extend([Some(Split { column: 0, rule }), None]);
            gates.extend([Some(Gate::Ramp { from, to }), None]);
        }
        splits.push(None);
        gates.push(None);
        SoftTree::new(splits.try_into().unwrap(), gates, leaves.concat()).unwrap()
    }

    fn assert_lipschitz_bound(link: Link, trees: Vec<SoftTree>, expected: f64) {
        let kind = ColumnType::Numeric { scale: 10.0, has_missing: false };
        let schema = vec![Column::new("x", kind)].try_into().unwrap();
        let actual = Certified::from_trees(link, trees).compute_lipschitz_bounds(&schema)[0];
        assert!((actual - expected).abs() < 1e-12, "{actual} is not {expected}");
    }

    #[test]
    fn lipschitz_bound_ramps_on_one_path_add_only_where_they_overlap() {
        let leaves = [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]];
        assert_lipschitz_bound(
            Link::Identity,
            vec![build_chain(&[[0.0, 5.0], [5.0, 10.0]], &leaves)],
            1.0,
        );
        // The score is g * (1 + g) / 2, whose slope at g = 1 is 3 / 2 of the ramp's.
        assert_lipschitz_bound(
            Link::Identity,
            vec![build_chain(&[[0.0, 5.0], [0.0, 5.0]], &leaves)],
            3.0,
        );
    }

    #[test]
    fn lipschitz_bound_several_trees_add_with_their_signs() {
        let step = |from, jump| build_chain(&[[from, from + 10.0]], &[[0.0, 0.0], [0.0, jump]]);
        assert_lipschitz_bound(Link::Softmax, vec![step(0.0, 3.0), step(5.0, 1.0)], 1.0);
        assert_lipschitz_bound(Link::Softmax, vec![step(0.0, 3.0), step(10.0, 1.0)], 0.75);
        assert_lipschitz_bound(Link::Softmax, vec![step(0.0, 3.0), step(0.0, -1.0)], 0.5);
    }
}
