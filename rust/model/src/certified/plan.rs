//! A forest or scorecard compiled for scoring.
//!
//! Each tree adds to one class, so it is evaluated from the leaves up, with one interpolation per
//! branch: half the steps of [`SoftTree::visit_leaf_masses`]. Lanes never mix, so a row's bits do
//! not depend on the batch.

use super::kernel::{Action, GateConsumer, clamp_above, clamp_below};
use super::link::PreparedLink;
use super::{Certified, Gate, LANES, Lanes, Link, Shape, SoftTree, Term};
use crate::limits::MAX_SOFT_LEAVES;
use crate::rows::Rows;
use crate::tree::Node;

/// The larger subtree is evaluated first, so each further slot at least halves the leaf count.
const SLOT_COUNT: usize = MAX_SOFT_LEAVES.ilog2() as usize + 1;
/// Up to this many knots, vector comparisons with all of them are faster than a binary search.
const MAX_COMPARED_KNOTS: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ScoringPlan {
    link: PreparedLink,
    intercept: Vec<f64>,
    terms: Vec<CompiledTerm>,
    /// Per tree, its class and its branches in post-order.
    trees: Vec<(usize, Vec<Branch>)>,
}

#[derive(Debug, Clone, PartialEq)]
struct CompiledTerm {
    column: usize,
    class: usize,
    table: TermTable,
}

#[derive(Debug, Clone, PartialEq)]
enum TermTable {
    Numeric { ends: [f64; 2], inner_knots: Vec<f64>, segments: Vec<Segment>, missing: f64 },
    Categorical(Vec<f64>),
}

/// `value + (x - start) * rate * rise`. A slope in place of the last two could overflow.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Segment {
    start: f64,
    rate: f64,
    value: f64,
    rise: f64,
}

#[derive(Debug, Clone, PartialEq)]
struct Branch {
    action: Action,
    column: usize,
    /// Where the result goes, and where the subtree that was evaluated first has its own.
    slot: usize,
    children: Children,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Children {
    Leaves(f64, f64),
    LeafAndSubtree(f64),
    SubtreeAndLeaf(f64),
    /// With whether the second child was evaluated first.
    Subtrees(bool),
}

impl ScoringPlan {
    /// `None` for a valid model without an intercept, or with a tree that adds to several classes.
    pub fn new(model: &Certified) -> Option<Self> {
        if model.intercept.is_empty() || model.link == Link::Identity {
            return None;
        }
        Some(Self {
            link: model.prepare_link(),
            intercept: model.intercept.clone(),
            terms: model.terms.iter().map(CompiledTerm::new).collect(),
            trees: model.trees.iter().map(compile_tree).collect::<Option<_>>()?,
        })
    }

    pub fn score(&self, rows: Rows, column_count: usize, out: &mut [f64]) {
        let class_count = self.intercept.len();
        let vectorized_count = rows.len() - rows.len() % (LANES / 2);
        let (vectorized, scalar) =
            out[..rows.len() * class_count].split_at_mut(vectorized_count * class_count);
        if !vectorized.is_empty() {
            crate::simd::run_vectorized(
                #[inline(always)]
                || {
                    let full_count = vectorized_count - vectorized_count % LANES;
                    let (full, half) = vectorized.split_at_mut(full_count * class_count);
                    self.score_blocks::<LANES>(rows, 0, column_count, full);
                    self.score_blocks::<{ LANES / 2 }>(rows, full_count, column_count, half);
                },
            );
        }
        let mut slots = [[0.0]; SLOT_COUNT];
        for (index, row) in (vectorized_count..).zip(scalar.chunks_exact_mut(class_count)) {
            let get_values = |column| [rows.get(index, column)];
            self.compute_raw_outputs(get_values, &mut slots, row.as_chunks_mut().0);
            self.link.apply(row);
        }
    }

    /// Scores whole blocks of `N` rows, from row `start` on.
    #[inline(always)]
    fn score_blocks<const N: usize>(
        &self,
        rows: Rows,
        start: usize,
        column_count: usize,
        out: &mut [f64],
    ) {
        if out.is_empty() {
            return;
        }
        let class_count = self.intercept.len();
        let (mut block, mut sums) =
            (vec![Lanes([0.0; N]); column_count], vec![[0.0; N]; class_count]);
        let mut slots = [[0.0; N]; SLOT_COUNT];
        for (start, out) in (start..).step_by(N).zip(out.chunks_exact_mut(N * class_count)) {
            for (column, lanes) in block.iter_mut().enumerate() {
                rows.copy_column(column, start, &mut lanes.0);
            }
            self.compute_raw_outputs(
                #[inline(always)]
                |column| block[column].0,
                &mut slots,
                &mut sums,
            );
            for (lane, row) in out.chunks_exact_mut(class_count).enumerate() {
                row.iter_mut().zip(&sums).for_each(|(output, sums)| *output = sums[lane]);
                self.link.apply(row);
            }
        }
    }

    #[inline(always)]
    fn compute_raw_outputs<const N: usize>(
        &self,
        get_values: impl Fn(usize) -> [f64; N],
        slots: &mut [[f64; N]; SLOT_COUNT],
        sums: &mut [[f64; N]],
    ) {
        for (sum, &intercept) in sums.iter_mut().zip(&self.intercept) {
            *sum = [intercept; N];
        }
        for CompiledTerm { column, class, table } in &self.terms {
            table.add_values(&get_values(*column), &mut sums[*class]);
        }
        for (class, branches) in &self.trees {
            for Branch { action, column, slot, children } in branches {
                let (slots, get_values) = (&mut slots[*slot..], || get_values(*column));
                action.pass_gate(Interpolation { slots, get_values, children: *children });
            }
            let (sum, root) = (&mut sums[*class], slots[0]);
            for lane in 0..N {
                sum[lane] += root[lane];
            }
        }
    }
}

impl CompiledTerm {
    fn new(Term { column, class, shape }: &Term) -> Self {
        let table = match shape {
            Shape::Categorical { values } => TermTable::Categorical(values.clone()),
            Shape::Numeric { knots, values, missing } => {
                let last = knots.len() - 1;
                let build_segment = |index: usize| {
                    let (start, value, next) = (knots[index], values[index], last.min(index + 1));
                    let rate = if last == 0 { 0.0 } else { (knots[next] - start).recip() };
                    Segment { start, rate, value, rise: values[next] - value }
                };
                TermTable::Numeric {
                    ends: [knots[0], knots[last]],
                    inner_knots: knots[1..last.max(1)].to_vec(),
                    segments: (0..last.max(1)).map(build_segment).collect(),
                    missing: *missing,
                }
            }
        };
        Self { column: *column, class: *class, table }
    }
}

impl TermTable {
    #[inline(always)]
    fn add_values<const N: usize>(&self, xs: &[f64; N], sums: &mut [f64; N]) {
        match self {
            Self::Categorical(values) => {
                for lane in 0..N {
                    sums[lane] += values[(xs[lane] as u32 as usize).min(values.len() - 1)];
                }
            }
            Self::Numeric { ends: [low, high], inner_knots, segments, missing } => {
                let (mut clamped, mut indices, mut values) = ([0.0; N], [0; N], [0.0; N]);
                for lane in 0..N {
                    clamped[lane] = clamp_above(*high, clamp_below(*low, xs[lane]));
                }
                if N > 1 && inner_knots.len() <= MAX_COMPARED_KNOTS {
                    for &knot in inner_knots {
                        for lane in 0..N {
                            indices[lane] += usize::from(knot <= clamped[lane]);
                        }
                    }
                } else {
                    indices = clamped.map(|x| inner_knots.partition_point(|&knot| knot <= x));
                }
                for lane in 0..N {
                    let Segment { start, rate, value, rise } = segments[indices[lane]];
                    values[lane] = value + (clamped[lane] - start) * rate * rise;
                }
                for lane in 0..N {
                    sums[lane] += if xs[lane].is_nan() { *missing } else { values[lane] };
                }
            }
        }
    }
}

/// One branch's work, once its gate is known.
struct Interpolation<'a, const N: usize, F> {
    slots: &'a mut [[f64; N]],
    get_values: F,
    children: Children,
}

impl<const N: usize, F: Fn() -> [f64; N]> GateConsumer for Interpolation<'_, N, F> {
    #[inline(always)]
    fn consume(self, gate: impl Fn(f64) -> f64) {
        let Self { slots, get_values, children } = self;
        let xs = get_values();
        slots[0] = match children {
            Children::Leaves(a, b) => interpolate(&xs, gate, |_| (a, b)),
            Children::LeafAndSubtree(a) => interpolate(&xs, gate, |lane| (a, slots[0][lane])),
            Children::SubtreeAndLeaf(b) => interpolate(&xs, gate, |lane| (slots[0][lane], b)),
            Children::Subtrees(is_swapped) => {
                let (a, b) = (&slots[usize::from(is_swapped)], &slots[usize::from(!is_swapped)]);
                interpolate(&xs, gate, |lane| (a[lane], b[lane]))
            }
        };
    }
}

#[inline(always)]
fn interpolate<const N: usize>(
    xs: &[f64; N],
    gate: impl Fn(f64) -> f64,
    get_children: impl Fn(usize) -> (f64, f64),
) -> [f64; N] {
    let mut results = [0.0; N];
    for lane in 0..N {
        let (first, second) = get_children(lane);
        results[lane] = first + gate(xs[lane]) * (second - first);
    }
    results
}

/// The one class that a tree adds to, and its branches in post-order.
fn compile_tree(tree: &SoftTree) -> Option<(usize, Vec<Branch>)> {
    let (nodes, values, class_count) = (tree.tree().nodes(), tree.values(), tree.n_classes());
    let mut classes = (0..values.len()).filter(|&i| values[i] != 0.0).map(|i| i % class_count);
    let class = classes.next().unwrap_or(0);
    if nodes.len() == 1 || classes.any(|other| other != class) {
        return None;
    }
    let sizes = tree.tree().compute_subtree_sizes();
    let get_leaf_value = |index: usize| match nodes[index] {
        Node::Leaf(leaf) => Some(values[leaf * class_count + class]),
        Node::Branch(..) => None,
    };
    // In reverse: each branch, then its smaller subtree, then its larger one.
    let (mut branches, mut pending) = (Vec::new(), vec![(0, 0)]);
    while let Some((index, slot)) = pending.pop() {
        let Node::Branch(split, range) = &nodes[index] else { continue };
        let (first, second) = (range.start, range.start + 1);
        let is_swapped = sizes[second] > sizes[first];
        let (larger, smaller) = if is_swapped { (second, first) } else { (first, second) };
        pending.extend([(larger, slot), (smaller, slot + 1)]);
        let children = match (get_leaf_value(first), get_leaf_value(second)) {
            (Some(a), Some(b)) => Children::Leaves(a, b),
            (Some(a), None) => Children::LeafAndSubtree(a),
            (None, Some(b)) => Children::SubtreeAndLeaf(b),
            (None, None) => Children::Subtrees(is_swapped),
        };
        let action = Action::new(tree.gates()[index].unwrap_or(Gate::HARD), &split.rule);
        branches.push(Branch { action, column: split.column, slot, children });
    }
    branches.reverse();
    Some((class, branches))
}
