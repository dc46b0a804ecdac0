//! A fitted model: its header, schema and predictor.

use serde::{Deserialize, Serialize};

use crate::certified::{Certified, ScoringPlan, SoftTree};
use crate::decision::DecisionRule;
use crate::error::Result;
use crate::explain;
use crate::network::Network;
use crate::output::OutputMetric;
use crate::rows::Rows;
use crate::schema::{ColumnType, Schema};
use crate::tree::hard_tree::HardTree;
use crate::tree::{Node, Tree};

/// One class label of the target, as the user gave it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a class is not a boolean, a number or text")]
pub enum Class {
    /// A boolean.
    Bool(bool),
    /// An integer.
    Integer(i64),
    /// A number that was given as a float.
    Float(f64),
    /// A string.
    Text(String),
}

impl Class {
    /// Whether both are the same class, as `1` and `1.0` are.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Integer(a), Self::Float(b)) | (Self::Float(b), Self::Integer(a)) => {
                *a as f64 == *b
            }
            _ => self == other,
        }
    }
}

/// Metadata about the training table, common to all predictors.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    /// The class labels, in the order of the scores.
    pub classes: Vec<Class>,
    /// Every column of the training table in order, whether the model reads it or not.
    pub inputs: Vec<String>,
    /// False if the table had no names, and `inputs` are `x0`, `x1` and so on.
    pub named: bool,
    /// The inputs that were declared protected.
    pub protected: Vec<String>,
    /// The metric between outputs under which the model is certified or balanced.
    #[serde(default, skip_serializing_if = "OutputMetric::is_default")]
    pub output: OutputMetric,
    /// The cutoff and the favourable class.
    #[serde(default, skip_serializing_if = "DecisionRule::is_default")]
    pub decision: DecisionRule,
    /// The class, parameters and summaries of the Python estimator. Scoring never reads them.
    pub estimator: serde_json::Value,
}

/// The part of a model that turns an encoded row into probabilities.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a model holds just one")]
pub enum Predictor {
    /// A decision tree.
    Tree(HardTree),
    /// Soft trees with a certified Lipschitz bound: individually fair for every two inputs.
    Certified(Certified),
    /// A neural network.
    Network(Network),
}

impl Predictor {
    /// The tree, if every row reaches just one leaf.
    pub fn hard_tree(&self) -> Option<&HardTree> {
        match self {
            Self::Tree(hard) => Some(hard),
            _ => None,
        }
    }

    /// For each of `column_count` columns, whether a score can depend on it.
    pub fn find_read_columns(&self, column_count: usize) -> Vec<bool> {
        let mut is_read = vec![false; column_count];
        let trees = match self {
            Self::Tree(hard) => vec![&hard.tree],
            Self::Certified(Certified { trees, terms, .. }) => {
                for term in terms.iter().filter(|term| term.column < column_count) {
                    is_read[term.column] = true;
                }
                trees.iter().map(SoftTree::tree).collect()
            }
            Self::Network(_) => return vec![true; column_count],
        };
        for node in trees.into_iter().flat_map(Tree::nodes) {
            if let Node::Branch(split, _) = node
                && let Some(is_read) = is_read.get_mut(split.column)
            {
                *is_read = true;
            }
        }
        is_read
    }

    /// The tree structure, if the model is a single tree.
    pub fn single_tree(&self) -> Option<&Tree> {
        match self {
            Self::Tree(hard) => Some(&hard.tree),
            Self::Certified(Certified { trees, terms, .. })
                if trees.len() == 1 && terms.is_empty() =>
            {
                Some(trees[0].tree())
            }
            _ => None,
        }
    }
}

impl Schema {
    /// The schema without the categories of the columns that `predictor` never reads.
    ///
    /// # Errors
    /// None for a schema that was valid.
    pub fn drop_unread_categories(&self, predictor: &Predictor) -> Result<Self> {
        let mut columns = self.columns().to_vec();
        let is_read = predictor.find_read_columns(columns.len());
        for (column, is_read) in columns.iter_mut().zip(is_read) {
            if !is_read && let ColumnType::Categorical { categories, .. } = &mut column.kind {
                categories.clear();
                column.pooled = true;
            }
        }
        columns.try_into()
    }
}

/// A validated model, ready to score.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    header: Header,
    schema: Schema,
    predictor: Predictor,
    plan: Option<ScoringPlan>,
    pub(crate) explainer_cache: explain::Cache,
}

impl Model {
    /// Builds a model, and validates that its parts are consistent.
    pub fn new(header: Header, schema: Schema, predictor: Predictor) -> Result<Self> {
        header.check(&schema)?;
        let n_classes = header.classes.len();
        header.decision.check(n_classes)?;
        let mut plan = None;
        match &predictor {
            Predictor::Tree(tree) => tree.check(&schema, n_classes, header.output)?,
            Predictor::Certified(certified) => {
                certified.check(&schema, n_classes, header.output)?;
                plan = ScoringPlan::new(certified);
            }
            Predictor::Network(network) => network.check(&schema, n_classes)?,
        }
        Ok(Self { header, schema, predictor, plan, explainer_cache: explain::Cache::default() })
    }

    /// The classes and the training table's columns.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The columns that the model reads, and its distance.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The tree, forest or network.
    pub fn predictor(&self) -> &Predictor {
        &self.predictor
    }

    /// The number of scores per row.
    pub fn n_classes(&self) -> usize {
        self.header.classes.len()
    }

    /// The index of `class` in the scores.
    pub fn class_position(&self, class: &Class) -> Option<usize> {
        self.header.classes.iter().position(|candidate| candidate.is(class))
    }

    /// The index of the class that the model decides for one row's `probabilities`.
    ///
    /// # Panics
    /// If the model has a cutoff, and `probabilities` is shorter than [`n_classes`](Self::n_classes).
    pub fn decide(&self, probabilities: &[f64]) -> usize {
        self.header.decision.decide(probabilities)
    }

    /// The same model with another decision rule.
    ///
    /// # Errors
    /// As for [`DecisionRule::check`].
    pub fn with_decision_rule(mut self, rule: DecisionRule) -> Result<Self> {
        rule.check(self.n_classes())?;
        self.header.decision = rule;
        Ok(self)
    }

    /// Writes the class probabilities of encoded rows into `scores`, row by row.
    ///
    /// # Panics
    /// If the rows are narrower than the schema, or `scores` is too short.
    pub fn score_encoded(&self, rows: Rows, scores: &mut [f64]) {
        if let Some(plan) = &self.plan {
            return plan.score(rows, self.schema.columns().len(), scores);
        }
        match &self.predictor {
            Predictor::Tree(tree) => tree.score(rows, self.n_classes(), scores),
            Predictor::Certified(certified) => {
                certified.score(rows, self.schema.columns().len(), self.n_classes(), scores);
            }
            Predictor::Network(network) => network.score(rows, self.n_classes(), scores),
        }
    }
}
