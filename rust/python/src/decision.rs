//! Decision rules, and the settings that they are resolved from.

use lambdafair_learn::decision::DecisionParams;
use lambdafair_model::{Cutoff, DecisionRule};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::error::{BindingError, Result};

/// A class index and a probability.
pub type CutoffTuple = (usize, f64);

/// Reads the attributes of Python's `DecisionSettings`.
#[derive(FromPyObject)]
pub struct DecisionSettings<'py> {
    favourable_index: Option<usize>,
    cutoff: Option<CutoffTuple>,
    selection_rate: Option<f64>,
    row_weights: Option<PyReadonlyArray1<'py, f64>>,
}

impl DecisionSettings<'_> {
    pub fn to_params(&self) -> DecisionParams {
        DecisionParams {
            rule: build_rule(self.cutoff, self.favourable_index),
            selection_rate: self.selection_rate,
            row_weights: self.row_weights.as_ref().map(|weights| weights.as_array().to_vec()),
        }
    }
}

pub fn build_rule(cutoff: Option<CutoffTuple>, favourable: Option<usize>) -> DecisionRule {
    let cutoff = cutoff.map(|(class, probability)| Cutoff { class, probability });
    DecisionRule { cutoff, favourable }
}

pub fn view_cutoff(rule: &DecisionRule) -> Option<CutoffTuple> {
    rule.cutoff.map(|cutoff| (cutoff.class, cutoff.probability))
}

/// The cutoff for a model that gives the training rows these probabilities of the second class.
#[pyfunction]
pub fn resolve_cutoff(
    settings: DecisionSettings,
    scores: PyReadonlyArray1<f64>,
) -> Result<Option<CutoffTuple>> {
    let (params, scores) = (settings.to_params(), scores.as_array().to_vec());
    params.check(scores.len(), 2)?;
    Ok(view_cutoff(&params.resolve(&scores)))
}

/// The index of the class that is decided for each row of `probabilities`.
#[pyfunction]
pub fn decide<'py>(
    py: Python<'py>,
    probabilities: PyReadonlyArray2<f64>,
    cutoff: Option<CutoffTuple>,
) -> Result<Bound<'py, PyArray1<isize>>> {
    let (rule, matrix) = (build_rule(cutoff, None), probabilities.as_array());
    rule.check(matrix.ncols())?;
    let row_major = matrix.as_standard_layout();
    let values = row_major.as_slice().filter(|_| matrix.ncols() > 0);
    let values = values.ok_or_else(|| BindingError::value("probabilities has no columns"))?;
    let decisions = values.chunks_exact(matrix.ncols()).map(|row| rule.decide(row) as isize);
    Ok(decisions.collect::<Vec<_>>().into_pyarray(py))
}
