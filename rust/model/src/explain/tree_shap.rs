//! Path-dependent TreeSHAP for one tree, in one depth-first traversal (as in Linear TreeSHAP).
//!
//! Given the columns in `S`, a leaf is reached with probability `Π one(c) * Π zero(c)`, over the
//! columns in `S` and outside it. The one fraction is the part of this row that the splits on `c`
//! pass to the leaf, and the zero fraction is that of the training weight. The Shapley value of
//! column `i` in such a product is
//!
//! ```text
//! (one(i) - zero(i)) * ∫₀¹ Π_{c ≠ i} blend(c, t) dt,   blend = zero + t * (one - zero)
//! ```
//!
//! The integrand is a polynomial, so Gauss-Legendre quadrature is exact. Products at its points are
//! propagated down the tree and their sums back up, in time linear in the nodes. A block of rows is
//! traversed together, one per SIMD lane.

use foldhash::HashMap;

use super::ExplainedTree;
use super::quadrature::{QuadratureNode, gauss_legendre};
use crate::certified::Lanes;
use crate::limits::MAX_EXPLAINED_COLUMNS;
use crate::tree::{Node, Rule, Tree};

/// The minimum leaf weight, relative to the largest, which prevents division by 0.
const MIN_LEAF_WEIGHT: f64 = 1e-30;

/// The edge from a node to one of its children.
#[derive(Debug, Clone, Copy)]
struct Edge {
    child: usize,
    /// The child's depth.
    depth: usize,
    column: usize,
    branch: usize,
    /// The depth of the nearest edge above on the same column, or 0.
    previous: usize,
    /// The fraction of the training weight that this edge and those earlier ones pass.
    zero_fraction: f64,
}

/// A tree's edges in preorder.
#[derive(Debug, Clone)]
pub(super) struct TreeShap {
    edges: Vec<Edge>,
    points: Vec<QuadratureNode>,
    /// Each leaf's fraction of the training weight.
    pub leaf_fractions: Vec<f64>,
}

/// One node on the current path.
#[derive(Clone, Copy)]
struct Level<const N: usize> {
    column: usize,
    previous: usize,
    one_fraction: Lanes<N>,
    /// The branch that a row takes from here, and its weight; the other branch has the rest.
    branch: Lanes<N>,
    branch_weight: Lanes<N>,
}

/// The same node, at one point.
#[derive(Clone, Copy)]
struct Terms<const N: usize> {
    /// The point's weight times the blends of all columns so far.
    product: Lanes<N>,
    /// `1 / blend` and `(one - zero) / blend`, for the column of the incoming edge.
    inverse: Lanes<N>,
    log_derivative: Lanes<N>,
    /// The sum of `product * value` over the leaves below.
    subtree_sum: Lanes<N>,
}

/// The traversal's buffers: a level per depth, and terms per depth and point.
#[derive(Default)]
pub(super) struct Stack<const N: usize> {
    levels: Vec<Level<N>>,
    terms: Vec<Terms<N>>,
}

#[inline(always)]
pub(super) fn build_lanes<const N: usize>(value: impl Fn(usize) -> f64) -> Lanes<N> {
    let mut lanes = [0.0; N];
    for (lane, to) in lanes.iter_mut().enumerate() {
        *to = value(lane);
    }
    Lanes(lanes)
}

impl TreeShap {
    /// `None` if a path splits on more than [`MAX_EXPLAINED_COLUMNS`] columns.
    pub fn new(tree: &Tree, leaf_weights: &[f64]) -> Option<Self> {
        let max_weight = leaf_weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let leaves: Vec<_> =
            leaf_weights.iter().map(|w| (w / max_weight).max(MIN_LEAF_WEIGHT)).collect();
        let mut weights = vec![0.0; tree.nodes().len()];
        for (index, node) in tree.nodes().iter().enumerate().rev() {
            weights[index] = match node {
                Node::Leaf(leaf) => leaves[*leaf],
                Node::Branch(_, children) => weights[children.clone()].iter().sum(),
            };
        }
        let (edges, max_columns) = list_edges_preorder(tree, &weights);
        let leaf_fractions = leaves.iter().map(|weight| weight / weights[0]).collect();
        let points = || gauss_legendre(max_columns.div_ceil(2));
        (max_columns <= MAX_EXPLAINED_COLUMNS).then(|| Self {
            edges,
            points: points(),
            leaf_fractions,
        })
    }

    /// Adds each column's Shapley value to `effects`. A leaf's value is `values · rates`.
    #[inline(always)]
    pub fn add_effects<const N: usize>(
        &self,
        explained: &ExplainedTree,
        block: &[Lanes<N>],
        rates: &[Lanes<N>],
        stack: &mut Stack<N>,
        effects: &mut [Lanes<N>],
    ) {
        let n_points = self.points.len();
        stack.reset(&self.points, explained.tree.depth());
        stack.levels[0].evaluate_split(explained, 0, block);
        let mut depth = 0;
        for edge in &self.edges {
            for finished in (edge.depth..=depth).rev() {
                stack.unwind(finished, n_points, effects);
            }
            depth = edge.depth;
            let (parent, previous) = (&stack.levels[depth - 1], &stack.levels[edge.previous]);
            let one_fraction = build_lanes::<N>(|i| {
                let (taken, branch_weight) =
                    (parent.branch.0[i] == edge.branch as f64, parent.branch_weight.0[i]);
                previous.one_fraction.0[i] * if taken { branch_weight } else { 1.0 - branch_weight }
            });
            let level = &mut stack.levels[depth];
            (level.column, level.previous, level.one_fraction) =
                (edge.column, edge.previous, one_fraction);
            level.evaluate_split(explained, edge.child, block);

            let mut leaf_value = Lanes([0.0; N]);
            if let Node::Leaf(leaf) = explained.tree.nodes()[edge.child] {
                for (rate, &value) in rates.iter().zip(&explained.values[leaf * rates.len()..]) {
                    leaf_value.add_scaled(rate, value);
                }
            }
            let fraction_delta = build_lanes::<N>(|i| one_fraction.0[i] - edge.zero_fraction);
            let (above, current) = stack.terms.split_at_mut(depth * n_points);
            let sources =
                above[(depth - 1) * n_points..].iter().zip(&above[edge.previous * n_points..]);
            for ((current, point), (parent, previous)) in
                current.iter_mut().zip(&self.points).zip(sources)
            {
                let blend =
                    build_lanes::<N>(|i| edge.zero_fraction + point.abscissa * fraction_delta.0[i]);
                let inverse = build_lanes::<N>(|i| 1.0 / blend.0[i]);
                let product =
                    build_lanes::<N>(|i| parent.product.0[i] * previous.inverse.0[i] * blend.0[i]);
                let log_derivative = build_lanes(|i| fraction_delta.0[i] * inverse.0[i]);
                *current = Terms {
                    product,
                    inverse,
                    log_derivative,
                    subtree_sum: build_lanes(|i| product.0[i] * leaf_value.0[i]),
                };
            }
        }
        for finished in (1..=depth).rev() {
            stack.unwind(finished, n_points, effects);
        }
    }
}

impl<const N: usize> Level<N> {
    /// Evaluates the split of `node`, if it has one, on the rows of `block`.
    #[inline(always)]
    fn evaluate_split(&mut self, explained: &ExplainedTree, node: usize, block: &[Lanes<N>]) {
        let Node::Branch(split, _) = &explained.tree.nodes()[node] else { return };
        let (values, ones) = (&block[split.column].0, Lanes([1.0; N]));
        (self.branch, self.branch_weight) = match (explained.gates.get(node), &split.rule) {
            (Some(Some(gate)), rule) => (ones, build_lanes(|i| gate.right_weight(rule, values[i]))),
            // Apart, so that the compiler sees which rule it is and uses vector instructions.
            (_, rule @ Rule::Threshold { .. }) => {
                (build_lanes(|i| rule.branch(values[i]) as f64), ones)
            }
            (_, rule) => (build_lanes(|i| rule.branch(values[i]) as f64), ones),
        };
    }
}

impl<const N: usize> Stack<N> {
    /// Initialises the root level, where no column has been split on.
    #[inline(always)]
    fn reset(&mut self, points: &[QuadratureNode], depth: usize) {
        let (zeros, ones) = (Lanes([0.0; N]), Lanes([1.0; N]));
        let level = Level {
            column: 0,
            previous: 0,
            one_fraction: ones,
            branch: zeros,
            branch_weight: ones,
        };
        let terms =
            Terms { product: ones, inverse: ones, log_derivative: zeros, subtree_sum: zeros };
        self.levels.resize(self.levels.len().max(depth + 1), level);
        self.terms.resize(self.terms.len().max((depth + 1) * points.len()), terms);
        for (root, point) in self.terms.iter_mut().zip(points) {
            *root = Terms { product: Lanes([point.weight; N]), ..terms };
        }
    }

    /// Attributes the leaves below a level to its column, replacing the previous edge on that
    /// column, and adds their sum to the parent.
    #[inline(always)]
    fn unwind(&mut self, depth: usize, n_points: usize, effects: &mut [Lanes<N>]) {
        let Level { column, previous, .. } = self.levels[depth];
        let (above, current) = self.terms.split_at_mut(depth * n_points);
        let mut effect = effects[column];
        for (point, current) in current[..n_points].iter().enumerate() {
            let replaced = &above[previous * n_points + point].log_derivative;
            effect = build_lanes(|i| {
                effect.0[i]
                    + current.subtree_sum.0[i] * (current.log_derivative.0[i] - replaced.0[i])
            });
            above[(depth - 1) * n_points + point].subtree_sum.add_scaled(&current.subtree_sum, 1.0);
        }
        effects[column] = effect;
    }
}

/// The edges, each before those below it, and the most distinct columns on any path.
fn list_edges_preorder(tree: &Tree, weights: &[f64]) -> (Vec<Edge>, usize) {
    let root =
        Edge { child: 0, depth: 0, column: usize::MAX, branch: 0, previous: 0, zero_fraction: 1.0 };
    let (mut edges, mut max_columns) = (Vec::new(), 0);
    let (mut path, mut pending) = (Vec::<Edge>::new(), vec![root]);
    // For each column on the path, the depth of its last edge.
    let mut last_depths = HashMap::default();
    while let Some(edge) = pending.pop() {
        for finished in path.drain(edge.depth..).rev() {
            match finished.previous {
                0 => last_depths.remove(&finished.column),
                depth => last_depths.insert(finished.column, depth),
            };
        }
        path.push(edge);
        if edge.depth > 0 {
            edges.push(edge);
            last_depths.insert(edge.column, edge.depth);
            max_columns = max_columns.max(last_depths.len());
        }
        let Node::Branch(split, children) = &tree.nodes()[edge.child] else { continue };
        let (column, depth) = (split.column, edge.depth + 1);
        let previous = last_depths.get(&column).copied().unwrap_or(0);
        for (branch, child) in children.clone().enumerate().rev() {
            let zero_fraction =
                path[previous].zero_fraction * (weights[child] / weights[edge.child]);
            pending.push(Edge { child, depth, column, branch, previous, zero_fraction });
        }
    }
    (edges, max_columns)
}
