//! A tree in which every row reaches exactly one leaf.

use serde::{Deserialize, Serialize};

use super::Tree;
use crate::error::{Result, require};
use crate::output::OutputMetric;
use crate::rows::Rows;
use crate::schema::Schema;

/// A tree with class probabilities in its leaves. Lists run leaf by leaf.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HardTree {
    /// The tree structure.
    pub tree: Tree,
    /// The predicted class probabilities.
    pub probabilities: Vec<f64>,
    /// The class fractions of the training rows, before balancing.
    pub probabilities_before: Vec<f64>,
    /// Training rows.
    pub sizes: Vec<u64>,
    /// Their total weight.
    pub weights: Vec<f64>,
    /// The fairness reached on the training rows, if pairs were measured.
    #[serde(rename = "promise")]
    pub fairness_counts: Option<FairnessCounts>,
}

/// Exact counts over the pairs of training rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FairnessCounts {
    /// λ: the required fraction of similar pairs without a violation.
    pub min_fairness: f64,
    /// δ: how far the score distance may exceed the distance.
    pub delta: f64,
    /// Pairs at a distance below 1.
    pub similar_pairs: u64,
    /// Similar pairs that violated the Lipschitz condition before balancing.
    pub violations_before: u64,
    /// The same after it.
    pub violations: u64,
    /// The remaining violations per pair of leaves, in descending order of count.
    pub unfair_pairs: Vec<UnfairLeafPair>,
}

/// Two leaves with at least one violating pair of rows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnfairLeafPair {
    /// The leaves, the lower number first.
    pub leaves: [u32; 2],
    /// The smallest distance between their rows.
    pub distance: f64,
    /// How many pairs of their rows violate.
    pub violations: u64,
}

impl HardTree {
    pub(crate) fn score(&self, rows: Rows, n_classes: usize, scores: &mut [f64]) {
        if n_classes == 2 {
            // A fixed size turns the copy into one move.
            let (leaves, scores) =
                (self.probabilities.as_chunks::<2>().0, scores.as_chunks_mut().0);
            self.tree.route_unordered(rows, |row, leaf| scores[row] = leaves[leaf]);
        } else {
            self.tree.route_unordered(rows, |row, leaf| {
                scores[row * n_classes..][..n_classes]
                    .copy_from_slice(&self.probabilities[leaf * n_classes..][..n_classes]);
            });
        }
    }

    pub(crate) fn check(
        &self,
        schema: &Schema,
        n_classes: usize,
        output: OutputMetric,
    ) -> Result<()> {
        self.tree.check(schema)?;
        let n_leaves = self.tree.n_leaves();
        check_probabilities(&self.probabilities, n_leaves, n_classes)?;
        check_probabilities(&self.probabilities_before, n_leaves, n_classes)?;
        let sized = self.sizes.len() == n_leaves && self.weights.len() == n_leaves;
        let weighted = self.weights.iter().all(|weight| weight.is_finite() && *weight > 0.0);
        require(sized && weighted, "a leaf lacks its size or weight")?;
        self.check_counts(n_classes, output)
    }
}

pub(crate) fn check_probabilities(values: &[f64], n_leaves: usize, n_classes: usize) -> Result<()> {
    require(values.len() == n_leaves * n_classes, "a leaf lacks its probabilities")?;
    let is_distribution = |leaf: &[f64]| {
        leaf.iter().all(|probability| (0.0..=1.0).contains(probability))
            && (leaf.iter().sum::<f64>() - 1.0).abs() < 1e-9
    };
    require(values.chunks(n_classes).all(is_distribution), "probabilities do not add up to 1")
}
