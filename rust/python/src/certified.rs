//! Fits certified models, and reads their proofs and additive terms.

use lambdafair_learn::batch::Batch;
use lambdafair_learn::certify::{
    CertifiedFit, CertifiedTreeParams, EnsembleParams, ForestParams, ParityParams, fit_ensemble,
    fit_tree,
};
use lambdafair_learn::grow::{CategoricalSplit, Criterion};
use lambdafair_model as model;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::arrays::allocate_array;
use crate::decision::DecisionSettings;
use crate::error::{BindingError, Result};
use crate::group_rates::Memberships;
use crate::job::Job;
use crate::model::{Model, Predictor, UnseenCounts, run_on_batch};
use crate::table::{BorrowedColumn, Table, Target, view_columns};
use crate::trees::GrowerParams;

/// The model, and each column's importance.
type CertifiedOutput = (Predictor, Vec<f64>);

fn to_python(fit: CertifiedFit) -> CertifiedOutput {
    (Predictor(model::Predictor::Certified(fit.model)), fit.gains)
}

/// A certified tree, and each leaf's training rows and their mean scores. `growth` holds the
/// grower's parameters and the maximum leaf count.
#[pyfunction]
pub fn fit_certified_tree(
    py: Python,
    job: &Job,
    table: &Table,
    target: Target,
    growth: (PyRef<GrowerParams>, usize),
    monotonic: Vec<i8>,
    is_log_odds: bool,
) -> Result<(CertifiedOutput, Vec<u64>, Vec<f64>)> {
    let target = target.view()?;
    let output =
        if is_log_odds { model::OutputMetric::LogOdds } else { model::OutputMetric::Probability };
    let (growth, max_leaves) = (growth.0.tree_params.clone(), growth.1);
    let params = CertifiedTreeParams { growth, max_leaves, output, monotonic };
    let (fit, statistics) =
        table.run(py, job, |table, monitor| fit_tree(table, target, &params, monitor))?;
    Ok((to_python(fit), statistics.sizes, statistics.mean_scores))
}

/// The grower's parameters, and `max_trees`, `max_leaves`, `learning_rate` and the seed.
#[derive(FromPyObject)]
pub struct BoostingParams<'py>(Bound<'py, GrowerParams>, usize, usize, f64, u64);

/// `min_p_rule`, the protected features, the decision rule, and whether to cross-validate.
#[derive(FromPyObject)]
pub struct ParitySettings<'py>(f64, Vec<Memberships<'py>>, DecisionSettings<'py>, bool);

impl ParitySettings<'_> {
    fn to_params(&self) -> Result<ParityParams<'_>> {
        Ok(ParityParams {
            min_p_rule: self.0,
            attributes: self.1.iter().map(Memberships::view).collect::<Result<_>>()?,
            decision: self.2.to_params(),
            cross_validates: self.3,
        })
    }
}

/// The baseline scores and the decision corrections; empty without `parity`.
type DiagnosticsOutput<'py> = [Bound<'py, PyArray1<f64>>; 2];

/// A certified forest or, without `boosting`, a scorecard.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn fit_certified_ensemble<'py>(
    py: Python<'py>,
    job: &Job,
    table: &Table,
    target: Target,
    monotonic: Vec<i8>,
    may_cap_link: bool,
    boosting: Option<BoostingParams>,
    parity: Option<ParitySettings>,
) -> Result<(CertifiedOutput, DiagnosticsOutput<'py>)> {
    let max_bins =
        boosting.as_ref().map_or(Some(255), |boosting| boosting.0.get().tree_params.max_bins);
    let forest =
        boosting.map(|BoostingParams(growth, max_trees, max_leaves, learning_rate, seed)| {
            let growth = &growth.get().tree_params;
            ForestParams {
                max_trees,
                max_leaves,
                max_depth: growth.max_depth,
                min_samples_leaf: growth.min_samples_leaf,
                is_one_vs_rest: growth.categorical_split != CategoricalSplit::Subsets,
                uses_squared_error: growth.criterion == Criterion::Gini,
                learning_rate,
                seed,
            }
        });
    let params =
        EnsembleParams { max_bins, may_cap_link, monotonic, forest, tuning: Default::default() };
    let target = target.view()?;
    let parity = parity.as_ref().map(ParitySettings::to_params).transpose()?;
    let (fit, diagnostics) = table.run(py, job, |table, monitor| {
        fit_ensemble(table, target, &params, parity.as_ref(), monitor)
    })?;
    let arrays = [diagnostics.baseline_scores, diagnostics.decision_corrections];
    Ok((to_python(fit), arrays.map(|values| values.into_pyarray(py))))
}

/// Per feature: the bound on D / d, and whether the score never decreases and never increases.
#[pyfunction]
pub fn prove_feature_bounds(py: Python, model: &Model) -> Vec<(f64, bool, bool)> {
    let bounds = py.detach(|| model.0.prove_feature_bounds()).unwrap_or_default();
    bounds.iter().map(|b| (b.lipschitz, b.never_decreases, b.never_increases)).collect()
}

/// The margin at which a two-class model gives its second class this probability.
#[pyfunction]
pub fn compute_margin(model: &Model, probability: f64) -> Result<f64> {
    Ok(get_certified(model)?.link.compute_margin(probability))
}

/// Per row and feature, what the additive terms add to the raw outputs.
#[pyfunction]
pub fn evaluate_terms<'py>(
    py: Python<'py>,
    model: &Model,
    job: &Job,
    columns: Vec<BorrowedColumn<'py>>,
) -> Result<(Bound<'py, PyArray2<f64>>, UnseenCounts)> {
    let (terms, values) = (&get_certified(model)?.terms, view_columns(&columns));
    let (batch, width) = (Batch::new(model.0.schema(), &values)?, values.len());
    let array = allocate_array(py, [batch.n_rows(), width])?;
    let mut writable = array.readwrite();
    let out = writable.as_slice_mut()?;
    let ((), unseen) = run_on_batch(py, job, &batch, |monitor| {
        batch.fill(out, monitor, |rows, out| {
            for model::Term { column, shape, .. } in terms {
                for (row, sums) in out.chunks_mut(width).enumerate() {
                    sums[*column] += shape.evaluate(rows.get(row, *column));
                }
            }
        })
    })?;
    Ok((array, unseen))
}

fn get_certified(model: &Model) -> Result<&model::Certified> {
    match model.0.predictor() {
        model::Predictor::Certified(certified) => Ok(certified),
        _ => Err(BindingError::value("the model is not certified")),
    }
}
