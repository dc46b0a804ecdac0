//! The stability of a model's decisions.

use lambdafair_learn::batch::Batch;
use lambdafair_learn::stability::{StabilityStatus, verify_stability};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::error::Result;
use crate::job::Job;
use crate::model::Model;
use crate::table::{BorrowedColumn, view_columns};

/// Per row, its decision's class if that is stable, -1 if not, and -2 if the search could not tell.
#[pyfunction]
#[allow(clippy::type_complexity, reason = "the pair that every call on a batch returns")]
pub fn stable_decisions<'py>(
    py: Python<'py>,
    model: &Model,
    job: &Job,
    columns: Vec<BorrowedColumn<'py>>,
    radius: f64,
    cutoff: Option<f64>,
) -> Result<(Bound<'py, PyArray1<i32>>, Vec<(String, usize)>)> {
    let values = view_columns(&columns);
    let batch = Batch::new(model.0.schema(), &values)?;
    // Even a few rows can take long, so this always runs where Ctrl-C can stop it.
    let statuses =
        job.run(py, |monitor| verify_stability(&model.0, &batch, radius, cutoff, monitor))?;
    let codes = encode_statuses(statuses);
    let unseen = batch.count_unseen().into_iter().map(|(name, n)| (name.to_owned(), n));
    Ok((codes.into_pyarray(py), unseen.collect()))
}

pub fn encode_statuses(statuses: Vec<StabilityStatus>) -> Vec<i32> {
    let encode = |status| match status {
        StabilityStatus::Stable(class) => class as i32,
        StabilityStatus::Unstable => -1,
        StabilityStatus::Undecided => -2,
    };
    statuses.into_iter().map(encode).collect()
}
