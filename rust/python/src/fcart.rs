//! Leaf balancing for FCART.

use lambdafair_learn::balance::FairnessConstraint;
use lambdafair_learn::fcart::{self, BalanceSummary};
use lambdafair_model as model;
use pyo3::prelude::*;

use crate::error::Result;
use crate::job::Job;
use crate::model::Predictor;
use crate::table::Table;
use crate::trees::hard_tree;

/// The balanced tree, its normalized leaf distances, and the outcome of balancing.
#[pyfunction]
pub fn balance_fcart(
    py: Python,
    job: &Job,
    table: &Table,
    tree: &Predictor,
    min_fairness: f64,
    delta: f64,
) -> Result<(Predictor, Vec<f64>, Summary)> {
    let (tree, constraint) = (hard_tree(tree)?, FairnessConstraint { min_fairness, delta });
    let (tree, distances, summary) = table.run_unpooled(py, job, |table, monitor| {
        fcart::balance_tree(tree, table, constraint, monitor)
    })?;
    Ok((Predictor(model::Predictor::Tree(tree)), distances, summary.into()))
}

/// The balancing step alone, on class counts in leaf-major order.
#[pyfunction]
pub fn balance_counts(
    py: Python,
    job: &Job,
    counts: Vec<i64>,
    distances: Vec<f64>,
    min_fairness: f64,
    delta: f64,
) -> Result<Summary> {
    let constraint = FairnessConstraint { min_fairness, delta };
    Ok(job
        .run(py, |monitor| fcart::balance_counts(counts, &distances, constraint, monitor))?
        .into())
}

/// A dict with the keys of the model file, in which an undefined fairness is `None`.
#[derive(IntoPyObject)]
pub struct Summary {
    counts: Vec<i64>,
    largest_emd: f64,
    fairness_before: Option<f64>,
    fairness: Option<f64>,
    strict_fairness: Option<f64>,
    sufficient_delta: Option<f64>,
}

impl From<BalanceSummary> for Summary {
    fn from(summary: BalanceSummary) -> Self {
        let BalanceSummary { counts, largest_emd, sufficient_delta, .. } = summary;
        let [fairness_before, fairness, strict_fairness] =
            [summary.fairness_before, summary.fairness, summary.strict_fairness]
                .map(|value| (!value.is_nan()).then_some(value));
        Self { counts, largest_emd, fairness_before, fairness, strict_fairness, sufficient_delta }
    }
}
