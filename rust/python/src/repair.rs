//! Repairing any model's scores.

use lambdafair_learn::balance::FairnessConstraint;
use lambdafair_learn::pairs::Scores;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::audit::parse_output_metric;
use crate::error::Result;
use crate::job::Job;
use crate::table::Table;

/// `scores` run row after row, `width` to a row; `constraint` is `(min_fairness, delta)`.
#[pyfunction]
pub fn repair_scores<'py>(
    job: &Job,
    table: &Table,
    scores: PyReadonlyArray1<'py, f64>,
    width: usize,
    constraint: (f64, f64),
    output: &str,
) -> Result<(Bound<'py, PyArray1<f64>>, u64)> {
    let metric = parse_output_metric(output)?;
    let (py, scores) = (scores.py(), Scores { values: scores.as_slice()?, width, metric });
    let constraint = FairnessConstraint { min_fairness: constraint.0, delta: constraint.1 };
    let repair = lambdafair_learn::repair::repair_scores;
    let (repaired, similar) =
        table.run(py, job, |table, monitor| repair(table, scores, constraint, monitor))?;
    Ok((repaired.into_pyarray(py), similar))
}
