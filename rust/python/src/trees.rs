//! Growing and balancing hard trees.

use lambdafair_learn::balance::FairnessConstraint;
use lambdafair_learn::fair_tree;
use lambdafair_learn::grow::{self, CategoricalSplit, Criterion, TreeParams};
use lambdafair_learn::stability::{StabilityParams, grow_stable_tree};
use lambdafair_model::{self as model, HardTree};
use pyo3::prelude::*;

use crate::audit::parse_output_metric;
use crate::error::{BindingError, Result, parse_enum};
use crate::job::Job;
use crate::model::Predictor;
use crate::table::{Table, Target};

/// The parameters that all trees share.
#[pyclass(frozen, module = "lambdafair._core")]
pub struct GrowerParams {
    pub tree_params: TreeParams,
    /// `None` grows for accuracy alone.
    stability: Option<StabilityParams>,
}

#[pymethods]
impl GrowerParams {
    #[new]
    fn new(
        max_depth: Option<usize>,
        min_samples_leaf: usize,
        criterion: &str,
        max_bins: Option<usize>,
        categorical_split: &str,
    ) -> Result<Self> {
        let criteria = [("gini", Criterion::Gini), ("entropy", Criterion::Entropy)];
        let splits =
            [("subsets", CategoricalSplit::Subsets), ("multiway", CategoricalSplit::Multiway)];
        let tree_params = TreeParams {
            max_depth,
            min_samples_leaf,
            criterion: parse_enum("criterion", criterion, &criteria)?,
            max_bins,
            categorical_split: parse_enum("categorical_split", categorical_split, &splits)?,
            min_chi2: 0.0,
        };
        Ok(Self { tree_params, stability: None })
    }

    /// A copy that rejects splits whose χ² is below `min_chi2`.
    fn with_min_chi2(&self, min_chi2: f64) -> Self {
        Self { tree_params: TreeParams { min_chi2, ..self.tree_params }, ..*self }
    }

    /// A copy with an unstable decision costing `weight` wrong ones.
    fn with_stability(&self, radius: f64, weight: f64, cutoff: Option<f64>) -> Self {
        let stability = Some(StabilityParams { radius, weight, cutoff });
        Self { tree_params: self.tree_params.clone(), stability }
    }
}

/// A CART, and the impurity that each column removed.
#[pyfunction]
pub fn grow_tree(
    py: Python,
    job: &Job,
    table: &Table,
    target: Target,
    params: &GrowerParams,
) -> Result<(Predictor, Vec<f64>)> {
    let target = target.view()?;
    let grown = table.run(py, job, |table, monitor| match params.stability {
        Some(stability) => grow_stable_tree(table, target, &params.tree_params, stability, monitor),
        None => grow::grow_tree(table, target, &params.tree_params, monitor),
    })?;
    Ok((Predictor(model::Predictor::Tree(grown.tree)), grown.gains))
}

/// The tree balanced for each `(min_fairness, delta)`.
#[pyfunction]
pub fn balance_tree(
    py: Python,
    job: &Job,
    table: &Table,
    tree: &Predictor,
    constraints: Vec<(f64, f64)>,
    output: &str,
) -> Result<Vec<Predictor>> {
    let (tree, metric) = (hard_tree(tree)?, parse_output_metric(output)?);
    let constraints: Vec<_> = constraints
        .into_iter()
        .map(|(min_fairness, delta)| FairnessConstraint { min_fairness, delta })
        .collect();
    let trees = table.run_unpooled(py, job, |table, monitor| {
        fair_tree::balance_leaves(tree, table, &constraints, metric, monitor)
    })?;
    Ok(trees.into_iter().map(|tree| Predictor(model::Predictor::Tree(tree))).collect())
}

pub fn hard_tree(predictor: &Predictor) -> Result<&HardTree> {
    predictor.0.hard_tree().ok_or_else(|| BindingError::value("the model is not a hard tree"))
}
