//! Whether a higher or a lower number would raise a row's probability, all else being equal.

use crate::certified::{Certified, Gate, Lanes, Shape};
use crate::model::{Model, Predictor};
use crate::tree::hard_tree::HardTree;
use crate::tree::{Node, Rule, Tree};

/// Values of one column that are scored together: the row's own, and the rest are candidates.
const LANE_COUNT: usize = 32;
/// A smaller gain in probability or margin is rounding error.
const MIN_GAIN: f64 = 1e-9;

/// What a reason says about the row's value.
///
/// `Low` and `High` come from scoring the row with other values in that one column: every
/// threshold of a hard tree, and every knot of a scorecard. Where soft trees read the column, at
/// most 31 knots and ramp ends are scored, evenly spaced in rank from the lowest to the highest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// A higher number raises the probability, and no lower one does.
    Low,
    /// A lower number raises the probability, and no higher one does.
    High,
    /// Numbers on both sides raise the probability, or on neither.
    Neutral,
    /// The value is missing.
    Missing,
    /// The value is a category.
    Category,
}

impl Direction {
    /// The variant's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::High => "high",
            Self::Neutral => "neutral",
            Self::Missing => "missing",
            Self::Category => "category",
        }
    }
}

/// The parts of a predictor that depend on one column.
#[derive(Debug, Clone, Default)]
pub(super) struct ColumnUsage {
    /// Thresholds, ramp ends and knots, strictly ascending.
    pub breakpoints: Vec<f64>,
    tree_indices: Vec<usize>,
    term_indices: Vec<usize>,
}

/// One entry per column of the schema.
pub(super) fn find_column_usage(model: &Model) -> Vec<ColumnUsage> {
    let mut usage = vec![ColumnUsage::default(); model.schema().columns().len()];
    let mut add_tree = |tree_index: usize, tree: &Tree, gates: &[Option<Gate>]| {
        for (node_index, node) in tree.nodes().iter().enumerate() {
            let Node::Branch(split, _) = node else { continue };
            let column = &mut usage[split.column];
            match (gates.get(node_index), &split.rule) {
                (Some(&Some(Gate::Ramp { from, to })), _) => column.breakpoints.extend([from, to]),
                (None, &Rule::Threshold { at, .. }) => column.breakpoints.push(at),
                _ => continue,
            }
            column.tree_indices.push(tree_index);
        }
    };
    match model.predictor() {
        Predictor::Tree(hard) => add_tree(0, &hard.tree, &[]),
        Predictor::Certified(certified) => {
            for (index, soft) in certified.trees.iter().enumerate() {
                add_tree(index, soft.tree(), soft.gates());
            }
            for (index, term) in certified.terms.iter().enumerate() {
                if let Shape::Numeric { knots, .. } = &term.shape {
                    usage[term.column].breakpoints.extend(knots);
                    usage[term.column].term_indices.push(index);
                }
            }
        }
        Predictor::Network(_) => {}
    }
    for column in &mut usage {
        column.breakpoints.sort_by(f64::total_cmp);
        column.breakpoints.dedup();
        column.tree_indices.dedup();
    }
    usage
}

/// Finds the directions of one row after another, reusing its buffers.
pub(super) struct DirectionFinder<'m> {
    model: &'m Model,
    usage: &'m [ColumnUsage],
    class: usize,
    row: Vec<f64>,
    /// `row` in every lane, once `is_block_current`.
    block: Vec<Lanes<LANE_COUNT>>,
    is_block_current: bool,
    stack: Vec<Lanes<LANE_COUNT>>,
    sums: Vec<Lanes<LANE_COUNT>>,
    /// Nodes to visit, each with the interval `(low, high]` of the numbers that reach it.
    pending: Vec<(usize, f64, f64)>,
}

impl<'m> DirectionFinder<'m> {
    pub fn new(model: &'m Model, usage: &'m [ColumnUsage], class: usize) -> Self {
        let (row, block, stack, pending) = Default::default();
        let sums = vec![Lanes([0.0; LANE_COUNT]); model.n_classes()];
        Self { model, usage, class, row, block, is_block_current: false, stack, sums, pending }
    }

    pub fn set_row(&mut self, values: impl Iterator<Item = f64>) {
        self.row.clear();
        self.row.extend(values);
        self.is_block_current = false;
    }

    /// The direction of a numeric `column` whose value is not missing.
    pub fn find_direction(&mut self, column: usize) -> Direction {
        let gains = match self.model.predictor() {
            Predictor::Tree(hard) => self.compute_hard_gains(hard, column),
            Predictor::Certified(certified) => crate::simd::run_vectorized(
                #[inline(always)]
                || self.compute_soft_gains(certified, column),
            ),
            Predictor::Network(_) => [0.0; 2],
        };
        match gains.map(|gain| gain > MIN_GAIN) {
            [false, true] => Direction::Low,
            [true, false] => Direction::High,
            _ => Direction::Neutral,
        }
    }

    /// The largest gain from a lower number, and from a higher one.
    fn compute_hard_gains(&mut self, hard: &HardTree, column: usize) -> [f64; 2] {
        let (value, mut current, mut best) = (self.row[column], 0.0, [0f64; 2]);
        self.pending.push((0, f64::NEG_INFINITY, f64::MAX));
        while let Some((node_index, low, high)) = self.pending.pop() {
            match &hard.tree.nodes()[node_index] {
                _ if low >= high => {}
                Node::Leaf(leaf) => {
                    let probability = hard.probabilities[leaf * self.sums.len() + self.class];
                    if low < value && value <= high {
                        current = probability;
                    } else {
                        let side = usize::from(value <= low);
                        best[side] = best[side].max(probability);
                    }
                }
                Node::Branch(split, children) => match split.rule {
                    Rule::Threshold { at, .. } if split.column == column => {
                        self.pending.push((children.start, low, high.min(at)));
                        self.pending.push((children.start + 1, low.max(at), high));
                    }
                    _ => {
                        let branch = split.rule.branch(self.row[split.column]);
                        self.pending.push((children.start + branch, low, high));
                    }
                },
            }
        }
        best.map(|probability| probability - current)
    }

    /// The same for a certified model.
    #[inline(always)]
    fn compute_soft_gains(&mut self, certified: &Certified, column: usize) -> [f64; 2] {
        let ColumnUsage { breakpoints, tree_indices, .. } = &self.usage[column];
        let (value, mut gains) = (self.row[column], [0f64; 2]);
        let max_count = if tree_indices.is_empty() { usize::MAX } else { LANE_COUNT - 1 };
        let count = breakpoints.len().min(max_count);
        for start in (0..count).step_by(LANE_COUNT - 1) {
            let mut candidates = Lanes([value; LANE_COUNT]);
            for (candidate, rank) in candidates.0[1..].iter_mut().zip(start..count) {
                *candidate = match count == breakpoints.len() {
                    true => breakpoints[rank],
                    false => breakpoints[rank * (breakpoints.len() - 1) / (LANE_COUNT - 2)],
                };
            }
            let scores = self.score_candidates(certified, column, candidates);
            for (candidate, score) in candidates.0.iter().zip(scores) {
                let side = usize::from(*candidate > value);
                gains[side] = gains[side].max(score - scores[0]);
            }
        }
        gains
    }

    /// An increasing function of the class's probability, with `candidates` in `column`.
    #[inline(always)]
    fn score_candidates(
        &mut self,
        certified: &Certified,
        column: usize,
        candidates: Lanes<LANE_COUNT>,
    ) -> [f64; LANE_COUNT] {
        let ColumnUsage { tree_indices, term_indices, .. } = &self.usage[column];
        let is_binary = self.sums.len() == 2;
        self.sums.fill(Lanes([0.0; LANE_COUNT]));
        if !is_binary || !tree_indices.is_empty() {
            if !std::mem::replace(&mut self.is_block_current, true) {
                self.block.clear();
                self.block.extend(self.row.iter().map(|&value| Lanes([value; LANE_COUNT])));
            }
            let original = std::mem::replace(&mut self.block[column], candidates);
            if is_binary {
                for &index in tree_indices {
                    let tree = &certified.trees[index];
                    tree.add_raw_outputs(&self.block, &mut self.stack, &mut self.sums);
                }
            } else {
                certified.compute_raw_outputs(&self.block, &mut self.stack, &mut self.sums);
            }
            self.block[column] = original;
        }
        let mut scores = [0.0; LANE_COUNT];
        if is_binary {
            // The other trees and terms add a constant to the margin, and every link is increasing.
            for term in term_indices.iter().map(|&index| &certified.terms[index]) {
                let values = Lanes(term.shape.evaluate_lanes(&candidates.0));
                self.sums[term.class].add_scaled(&values, 1.0);
            }
            for (lane, score) in scores.iter_mut().enumerate() {
                *score = self.sums[self.class].0[lane] - self.sums[1 - self.class].0[lane];
            }
        } else {
            let mut outputs = vec![0.0; self.sums.len()];
            for (lane, score) in scores.iter_mut().enumerate() {
                outputs.iter_mut().zip(&self.sums).for_each(|(output, sum)| *output = sum.0[lane]);
                certified.link.apply(&mut outputs);
                *score = outputs[self.class];
            }
        }
        scores
    }
}
