//! A tree whose branches divide a row between their two children.

use serde::{Deserialize, Serialize};

use super::kernel::Kernel;
use crate::error::{Error, Result, require};
use crate::limits::MAX_SOFT_LEAVES;
use crate::schema::Schema;
use crate::tree::{Node, Rule, Tree};

/// The right weight of a branch: the fraction of a row's mass that goes to its second child.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Gate {
    /// On a threshold: `clamp((x - from) * (1 / (to - from)), 0, 1)`. A missing number takes the
    /// rule's side whole. The rule's `at` plays no part in the score.
    Ramp {
        /// Up to here, the first child takes the whole row.
        from: f64,
        /// From here on, the second child does.
        to: f64,
    },
    /// On categories, or between present and missing numbers: a right weight per branch of the rule.
    Step {
        /// The right weight where the rule picks branch 0.
        low: f64,
        /// The right weight where it picks branch 1; at least `low`.
        high: f64,
    },
}

impl Gate {
    /// The step that follows the rule as a hard tree would.
    pub const HARD: Self = Self::Step { low: 0.0, high: 1.0 };

    /// The right weight of a row with this encoded value.
    pub fn right_weight(&self, rule: &Rule, value: f64) -> f64 {
        match *self {
            Self::Ramp { .. } if value.is_nan() => rule.branch(value) as f64,
            Self::Ramp { from, to } => ((value - from) * (to - from).recip()).clamp(0.0, 1.0),
            Self::Step { low, high } => [low, high][rule.branch(value)],
        }
    }

    fn matches_rule(&self, rule: &Rule) -> bool {
        let needs_ramp =
            matches!(rule, Rule::Threshold { at, .. } if *at != Rule::MISSING_ONLY_THRESHOLD);
        match *self {
            Self::Ramp { from, to } => needs_ramp && from < to && (to - from).is_normal(),
            Self::Step { low, high } => !needs_ramp && 0.0 <= low && low <= high && high <= 1.0,
        }
    }
}

/// A binary tree with a gate on each branch and a number per class in each leaf.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct SoftTree {
    tree: Tree,
    gates: Vec<Option<Gate>>,
    values: Vec<f64>,
    weights: Vec<f64>,
    #[serde(skip)]
    pub(super) kernel: Kernel,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parts {
    tree: Tree,
    gates: Vec<Option<Gate>>,
    values: Vec<f64>,
    weights: Vec<f64>,
}

impl TryFrom<Parts> for SoftTree {
    type Error = Error;

    fn try_from(Parts { tree, gates, values, weights }: Parts) -> Result<Self> {
        Ok(Self { weights, ..Self::new(tree, gates, values)? })
    }
}

impl SoftTree {
    /// Joins the parts, which are laid out as their accessors say. All leaf weights are 1.
    pub fn new(tree: Tree, gates: Vec<Option<Gate>>, values: Vec<f64>) -> Result<Self> {
        require(tree.n_leaves() <= MAX_SOFT_LEAVES, "a certified tree has too many leaves")?;
        let is_consistent = |(node, gate): (&Node, &Option<Gate>)| match (node, gate) {
            (Node::Leaf(_), None) => true,
            (Node::Branch(split, children), Some(gate)) => {
                children.len() == 2 && gate.matches_rule(&split.rule)
            }
            _ => false,
        };
        let has_gates =
            gates.len() == tree.nodes().len() && tree.nodes().iter().zip(&gates).all(is_consistent);
        require(has_gates, "a gate does not match its split")?;
        let has_values = !values.is_empty() && values.len().is_multiple_of(tree.n_leaves());
        require(has_values, "a leaf lacks its values")?;
        let weights = vec![1.0; tree.n_leaves()];
        Ok(Self { kernel: Kernel::new(&tree, &gates), tree, gates, values, weights })
    }

    /// The splits. Every branch has two children.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// One per node of [`Tree::nodes`], with `None` for a leaf.
    pub fn gates(&self) -> &[Option<Gate>] {
        &self.gates
    }

    /// Leaf by leaf, a number per class.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The same, mutably.
    #[cfg(feature = "training")]
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// The training weight that reached each leaf. Only explanations read it.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The same, mutably.
    #[cfg(feature = "training")]
    pub fn weights_mut(&mut self) -> &mut [f64] {
        &mut self.weights
    }

    /// The number of values in a leaf.
    pub fn n_classes(&self) -> usize {
        self.values.len() / self.tree.n_leaves()
    }

    pub(super) fn check(&self, schema: &Schema, n_classes: usize) -> Result<()> {
        self.tree.check(schema)?;
        let has_weights = self.weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0);
        require(
            has_weights && self.weights.len() == self.tree.n_leaves(),
            "a leaf lacks its weight",
        )?;
        let is_finite = self.values.iter().all(|value| value.is_finite());
        require(is_finite && self.n_classes() == n_classes, "a leaf lacks its values")
    }
}
