//! Ensembles of hard trees from any library, and exact queries about the neighbors of a row.
//!
//! An [`Ensemble`] is compiled against the candidate values of each feature. After that every
//! split, whether numeric, categorical or on missing values, is one comparison of indices.

mod compiled;
mod findings;
mod probe;
mod sweep;

use lambdafair_model::{Model, Node, Rule};

pub(crate) use compiled::Child;
pub use compiled::CompiledEnsemble;
pub use findings::{Cliff, FeatureFindings, Findings, Neighbor, RowFindings};
pub use probe::{FeaturePolicy, ProbeParams, probe_rows};

use crate::error::{Error, Result, require};

/// Maps the sum of the trees' outputs to class probabilities.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EnsembleLink {
    Identity,
    Sigmoid,
    Softmax,
}

/// The condition under which a value that is not missing takes the left branch.
#[derive(Debug, Clone)]
pub enum Condition {
    AtMost(f64),
    /// Ascending category codes.
    OneOf(Vec<u32>),
}

#[derive(Debug, Clone)]
pub struct BinarySplit {
    pub feature: usize,
    pub condition: Condition,
    pub is_missing_left: bool,
    pub children: [usize; 2],
}

/// A tree whose root is node 0.
#[derive(Debug, Clone)]
pub struct BinaryTree {
    /// Per node; `None` for a leaf.
    pub splits: Vec<Option<BinarySplit>>,
    /// Per node, what a leaf adds to consecutive outputs from `first_output` on.
    pub values: Vec<f64>,
    pub first_output: usize,
}

#[derive(Debug, Clone)]
pub struct Ensemble {
    pub trees: Vec<BinaryTree>,
    /// One per class; of two classes, only that of the second.
    pub intercepts: Vec<f64>,
    pub link: EnsembleLink,
    /// Per feature, the closed intervals of numbers that the model reads as missing.
    pub missing_intervals: Vec<Vec<[f64; 2]>>,
}

impl Ensemble {
    /// Converts a lambdafair hard tree. A multiway split becomes a chain of binary splits.
    pub fn from_model(model: &Model) -> Result<Self> {
        let hard_tree = model.predictor().hard_tree();
        let hard_tree = hard_tree.ok_or(Error::Input("the model is not a hard tree".into()))?;
        let (nodes, n_classes) = (hard_tree.tree.nodes(), model.n_classes());
        let n_outputs = if n_classes == 2 { 1 } else { n_classes };
        let mut splits = vec![None; nodes.len()];
        let mut values = vec![0.0; nodes.len() * n_outputs];
        for (index, node) in nodes.iter().enumerate() {
            let (split, first_child) = match node {
                Node::Branch(split, children) => (split, children.start),
                Node::Leaf(leaf) => {
                    let end = (leaf + 1) * n_classes;
                    values[index * n_outputs..][..n_outputs]
                        .copy_from_slice(&hard_tree.probabilities[end - n_outputs..end]);
                    continue;
                }
            };
            let build_split = |condition, is_missing_left, children| {
                Some(BinarySplit { feature: split.column, condition, is_missing_left, children })
            };
            splits[index] = match &split.rule {
                Rule::Threshold { at, missing_above } => {
                    let children = [first_child, first_child + 1];
                    build_split(Condition::AtMost(*at), !missing_above, children)
                }
                Rule::Categories { branches, otherwise } => {
                    let mut rest = first_child + otherwise;
                    for (branch, codes) in
                        branches.iter().enumerate().filter(|(i, _)| i != otherwise)
                    {
                        let children = [first_child + branch, rest];
                        rest = splits.len();
                        splits.push(build_split(Condition::OneOf(codes.clone()), false, children));
                    }
                    splits.pop().flatten()
                }
            };
        }
        values.resize(splits.len() * n_outputs, 0.0);
        let list_intervals = |column: &lambdafair_model::Column| {
            let is_numeric = matches!(column.kind, lambdafair_model::ColumnType::Numeric { .. });
            let codes = column.missing_values.iter().filter(|_| is_numeric);
            let numbers = codes.filter_map(|code| lambdafair_model::text::parse_number(code));
            numbers.filter(|number| !number.is_nan()).map(|number| [number; 2]).collect()
        };
        Ok(Self {
            trees: vec![BinaryTree { splits, values, first_output: 0 }],
            intercepts: vec![0.0; n_outputs],
            link: EnsembleLink::Identity,
            missing_intervals: model.schema().columns().iter().map(list_intervals).collect(),
        })
    }

    /// Per feature, each `t` such that the model may tell `x <= t` from `x > t`, with repeats, and
    /// the codes that its categorical splits list.
    pub fn list_split_values(&self) -> Vec<(Vec<f64>, Vec<u32>)> {
        let mut features = vec![(Vec::new(), Vec::new()); self.missing_intervals.len()];
        for split in self.trees.iter().flat_map(|tree| &tree.splits).flatten() {
            match &split.condition {
                Condition::AtMost(threshold) => features[split.feature].0.push(*threshold),
                Condition::OneOf(codes) => features[split.feature].1.extend(codes),
            }
        }
        for (feature, (thresholds, _)) in features.iter_mut().enumerate() {
            if !thresholds.is_empty() {
                thresholds.extend(self.list_missing_thresholds(feature));
            }
        }
        features
    }

    /// Checks every index and length, so that no query can index out of bounds.
    pub fn validate(&self) -> Result<()> {
        let is_valid = |tree: &BinaryTree| {
            let n_nodes = tree.splits.len();
            n_nodes > 0
                && tree.values.len().is_multiple_of(n_nodes)
                && tree.first_output + tree.values.len() / n_nodes <= self.intercepts.len()
                && tree.values.iter().all(|value| value.is_finite())
                && tree.splits.iter().flatten().all(|split| {
                    split.feature < self.missing_intervals.len()
                        && split.children.iter().all(|&child| child < n_nodes)
                })
        };
        require(!self.intercepts.is_empty(), "the ensemble has no outputs")?;
        require(self.trees.iter().all(is_valid), "a tree of the ensemble is malformed")
    }

    fn list_missing_thresholds(&self, feature: usize) -> impl Iterator<Item = f64> {
        self.missing_intervals[feature].iter().flat_map(|[low, high]| [low.next_down(), *high])
    }

    fn is_left(&self, split: &BinarySplit, value: f64) -> bool {
        let intervals = &self.missing_intervals[split.feature];
        if value.is_nan() || intervals.iter().any(|&[low, high]| (low..=high).contains(&value)) {
            return split.is_missing_left;
        }
        match &split.condition {
            Condition::AtMost(threshold) => value <= *threshold,
            Condition::OneOf(codes) => value >= 0.0 && codes.binary_search(&(value as u32)).is_ok(),
        }
    }
}
