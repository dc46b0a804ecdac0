//! Orders a tree's leaves so that the proof of monotonicity passes.
//!
//! The proof compares the output ranges of a branch's two subtrees. So under a ramp on a
//! constrained column, no leaf on one side may exceed any leaf on the other.

use std::ops::Range;

use lambdafair_model::{Node, Rule, Split, Tree};

const BISECTION_STEPS: usize = 30;

/// Pairs of leaf ranges, where no leaf of the first may exceed one of the second; parents first.
pub struct LeafOrder(Vec<[Range<usize>; 2]>);

impl LeafOrder {
    /// `signs` is laid out as `Certified::monotonic`.
    pub fn new(tree: &Tree, signs: &[i8]) -> Self {
        let (mut leaves, mut pairs) = (vec![0..0; tree.nodes().len()], Vec::new());
        for (index, node) in tree.nodes().iter().enumerate().rev() {
            leaves[index] = match node {
                Node::Leaf(leaf) => *leaf..leaf + 1,
                Node::Branch(split, children) => {
                    let [left, right] = [0, 1].map(|side| leaves[children.start + side].clone());
                    match get_required_sign(split, signs) {
                        0 => {}
                        1 => pairs.push([left.clone(), right.clone()]),
                        _ => pairs.push([right.clone(), left.clone()]),
                    }
                    left.start..right.end
                }
            };
        }
        pairs.reverse();
        Self(pairs)
    }

    /// Clips the two sides of each pair at the value that moves them least, by weighted least
    /// squares. It lies within the pair's own values, so earlier pairs stay in order.
    pub fn project(&self, values: &mut [f64], weights: &[f64]) {
        for [lower, upper] in &self.0 {
            let mut high = values[lower.clone()].iter().copied().fold(f64::MIN, f64::max);
            let mut low = values[upper.clone()].iter().copied().fold(f64::MAX, f64::min);
            if high <= low {
                continue;
            }
            let sum_excess = |leaves: &Range<usize>, sign: f64, limit: f64| -> f64 {
                leaves.clone().map(|i| weights[i] * (sign * (values[i] - limit)).max(0.0)).sum()
            };
            for _ in 0..BISECTION_STEPS {
                let limit = low.midpoint(high);
                let should_rise = sum_excess(lower, 1.0, limit) > sum_excess(upper, -1.0, limit);
                *(if should_rise { &mut low } else { &mut high }) = limit;
            }
            values[lower.clone()].iter_mut().for_each(|value| *value = value.min(low));
            values[upper.clone()].iter_mut().for_each(|value| *value = value.max(low));
        }
    }
}

/// The sign that the right subtree's output less the left's must have, or 0 for any.
fn get_required_sign(split: &Split, signs: &[i8]) -> i8 {
    match split.rule {
        Rule::Threshold { at, .. } if at != Rule::MISSING_ONLY_THRESHOLD => {
            signs.get(split.column).copied().unwrap_or(0)
        }
        _ => 0,
    }
}
