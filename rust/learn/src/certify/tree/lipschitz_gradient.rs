//! The gradient of a penalty on a tree's Lipschitz bound, by backpropagation through the proof.

use lambdafair_model::certified::{Interval, NodeBounds};
use lambdafair_model::{Gate, Link, Node, Schema, SoftTree};

use super::enforce_bound::compute_node_bound;
use super::loss_gradient::Gradient;

const OUTPUT: usize = 0;
const SLOPE: usize = 1;

/// The gradient of Σ (bound − `limit`)² over the segments whose bound exceeds `limit`.
pub fn compute_lipschitz_gradient(
    tree: &SoftTree,
    schema: &Schema,
    link: Link,
    limit: f64,
) -> Gradient {
    let (n_nodes, n_classes) = (tree.tree().nodes().len(), tree.n_classes());
    let mut pass = BoundGradient {
        gradient: Gradient {
            values: vec![0.0; tree.values().len()],
            gates: vec![[0.0; 2]; n_nodes],
        },
        adjoints: vec![[[0.0; 2]; 2]; n_nodes],
        tree,
    };
    tree.visit_segments(schema, link, |segment, bounds| {
        let excess = compute_node_bound(bounds, 0, link, n_classes) - limit;
        if excess <= 0.0 {
            return;
        }
        let slopes = &segment.slopes;
        if link == Link::Identity {
            // The bound is at most half the sum of the classes' largest slopes.
            for (class, &[low, high]) in slopes.iter().enumerate() {
                let adjoint = if high > -low { [0.0, excess] } else { [-excess, 0.0] };
                pass.backpropagate(bounds, class, adjoint);
            }
            return;
        }
        // The bound is a quarter of the largest difference between two classes' slopes.
        let pairs = (0..n_classes).flat_map(|a| (0..n_classes).map(move |b| (a, b)));
        let get_difference = |&(a, b): &(usize, usize)| slopes[a][1] - slopes[b][0];
        let compare = |x: &_, y: &_| get_difference(x).total_cmp(&get_difference(y));
        if let Some((rising, falling)) = pairs.filter(|(a, b)| a != b).max_by(compare) {
            pass.backpropagate(bounds, rising, [0.0, excess / 2.0]);
            pass.backpropagate(bounds, falling, [-excess / 2.0, 0.0]);
        }
    });
    pass.gradient
}

struct BoundGradient<'a> {
    tree: &'a SoftTree,
    gradient: Gradient,
    /// Per node, the penalty's derivative by each end of its output and its slope interval.
    adjoints: Vec<[Interval; 2]>,
}

impl BoundGradient<'_> {
    /// `root_adjoint` is the derivative by each end of the root's slope interval for `class`.
    fn backpropagate(&mut self, bounds: &NodeBounds, class: usize, root_adjoint: Interval) {
        self.adjoints[0][SLOPE] = root_adjoint;
        let mut pending = vec![0];
        while let Some(node) = pending.pop() {
            let adjoint = std::mem::take(&mut self.adjoints[node]);
            match &self.tree.tree().nodes()[node] {
                _ if adjoint == [[0.0; 2]; 2] => {}
                Node::Leaf(leaf) => {
                    self.gradient.values[leaf * self.tree.n_classes() + class] +=
                        adjoint[OUTPUT][0] + adjoint[OUTPUT][1];
                }
                Node::Branch(_, children) => {
                    for end in 0..2 {
                        self.propagate_end(bounds, [node, children.start], class, end, adjoint);
                    }
                    pending.extend(children.clone());
                }
            }
        }
    }

    /// Passes the adjoint of one end of a branch's intervals to the terms that set that end.
    fn propagate_end(
        &mut self,
        bounds: &NodeBounds,
        [node, left]: [usize; 2],
        class: usize,
        end: usize,
        adjoint: [Interval; 2],
    ) {
        let (gate, outward) = (bounds.gate_bounds(node), [-1.0, 1.0][end]);
        let get_intervals = |child| [bounds.output(child, class), bounds.slope(child, class)];
        let (a, b) = (get_intervals(left), get_intervals(left + 1));
        let by_gate = &mut self.gradient.gates[node];
        for part in [OUTPUT, SLOPE] {
            let (adjoint, difference) = (adjoint[part][end], b[part][end] - a[part][end]);
            let right_weight = gate.right_weight[usize::from(outward * difference > 0.0)];
            self.adjoints[left][part][end] += adjoint * (1.0 - right_weight);
            self.adjoints[left + 1][part][end] += adjoint * right_weight;
            if let Some(Gate::Step { .. }) = self.tree.gates()[node] {
                by_gate[0] += adjoint * difference;
                by_gate[1] -= adjoint * difference * right_weight;
            }
        }
        let get_jump = |end: usize| b[OUTPUT][end] - a[OUTPUT][1 - end];
        let [down, up] = gate.slope;
        let rises = outward * (up * get_jump(end) - down * get_jump(1 - end)) >= 0.0;
        let (rate, side) = if rises { (up, end) } else { (down, 1 - end) };
        let by_jump = adjoint[SLOPE][end] * rate;
        by_gate[1] -= by_jump * get_jump(side);
        self.adjoints[left + 1][OUTPUT][side] += by_jump;
        self.adjoints[left][OUTPUT][1 - side] -= by_jump;
    }
}
