//! Checks for features that would hide unfairness.
//!
//! They run on the calling thread: on most tables they cost less than starting a pool.

use lambdafair_learn::feature_checks::{self, Stage, ValueIssue};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::error::Result;
use crate::table::{BorrowedColumn, view_columns};

/// The index, code and evidence of each issue among the `checked` (index, name) features.
#[pyfunction]
pub fn find_value_issues(
    py: Python,
    features: Vec<BorrowedColumn>,
    checked: Vec<(usize, String)>,
    outcomes: Option<PyReadonlyArray1<u32>>,
) -> Result<Vec<(usize, &'static str, String)>> {
    let outcomes = outcomes.as_ref().map(|classes| classes.as_slice()).transpose()?;
    let features = view_columns(&features);
    let check = |(index, name): (usize, String)| {
        Some(match feature_checks::find_value_issue(&name, &features, index, outcomes)? {
            ValueIssue::Identifier(evidence) => (index, "identifier", evidence),
            ValueIssue::Date(example) => (index, "date_as_text", example),
            ValueIssue::Quantity(example) => (index, "quantity_as_text", example),
        })
    };
    Ok(py.detach(|| checked.into_iter().filter_map(check).collect()))
}

/// With a `sample` of rows, `protected` holds only those rows, and the result is a screen.
#[pyfunction]
pub fn find_determined_protected(
    py: Python,
    features: Vec<BorrowedColumn>,
    protected: Vec<BorrowedColumn>,
    sample: Option<PyReadonlyArray1<usize>>,
) -> Result<Vec<(usize, Option<usize>)>> {
    let sample = sample.as_ref().map(|rows| rows.as_slice()).transpose()?;
    let stage = sample.map_or(Stage::Confirm, Stage::Screen);
    let (features, protected) = (view_columns(&features), view_columns(&protected));
    Ok(py.detach(|| feature_checks::find_determined_protected(&features, &protected, stage)))
}

/// Those `checked` indices whose feature copies `scores` in the rows of `order`, sorted by score.
#[pyfunction]
pub fn find_score_copies(
    py: Python,
    features: Vec<BorrowedColumn>,
    checked: Vec<usize>,
    scores: BorrowedColumn,
    order: PyReadonlyArray1<usize>,
    is_sample: bool,
    is_only_feature: bool,
) -> Result<Vec<usize>> {
    let (order, scores) = (order.as_slice()?, [scores]);
    let stage = if is_sample { Stage::Screen(order) } else { Stage::Confirm };
    let (features, scores) = (view_columns(&features), view_columns(&scores)[0]);
    let is_copy = |&index: &usize| {
        feature_checks::is_score_copy(&features, index, &scores, order, stage, is_only_feature)
    };
    Ok(py.detach(|| checked.into_iter().filter(is_copy).collect()))
}
