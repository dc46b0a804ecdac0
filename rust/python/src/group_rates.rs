//! Groups' rates and p%-rules, from known groups or from group probabilities.

use lambdafair_learn::group_rates::{self, GroupRates, RateEstimator};
use lambdafair_learn::p_rule::list_compared_classes;
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::{BindingError, Result};

/// Each row's group and the number of groups, or a matrix of probabilities.
#[derive(FromPyObject)]
pub enum Memberships<'py> {
    Probabilities(PyReadonlyArray2<'py, f64>),
    Known(PyReadonlyArray1<'py, i32>, usize),
}

impl Memberships<'_> {
    pub fn view(&self) -> Result<group_rates::Memberships<'_>> {
        Ok(match self {
            Self::Known(codes, count) => group_rates::Memberships::Known(codes.as_slice()?, *count),
            Self::Probabilities(matrix) => {
                let is_row_major = matrix.is_c_contiguous();
                is_row_major.ok_or_else(|| BindingError::value("expected a row-major matrix"))?;
                group_rates::Memberships::Probabilities(matrix.as_slice()?, matrix.shape()[1])
            }
        })
    }

    fn estimate_rates(&self, values: &[f64], weights: &[f64]) -> Result<(GroupRates, Vec<f64>)> {
        let (memberships, has_all_rows) = (self.view()?, values.len() == weights.len());
        has_all_rows.ok_or_else(|| BindingError::value("expected one weight per value"))?;
        memberships.check(values.len())?;
        Ok(RateEstimator::new(memberships, weights).estimate(|row| values[row]))
    }
}

/// The rates, their effective sample sizes, the correlations of their errors, and their standard errors.
type RatesOutput = (Vec<f64>, Vec<f64>, Vec<Vec<f64>>, Vec<f64>);

/// Each group's weighted mean of `values`.
#[pyfunction]
pub fn estimate_group_rates(
    memberships: Memberships,
    values: PyReadonlyArray1<f64>,
    weights: PyReadonlyArray1<f64>,
) -> Result<RatesOutput> {
    let (rates, errors) = memberships.estimate_rates(values.as_slice()?, weights.as_slice()?)?;
    Ok((rates.rates, rates.effective_sizes, rates.correlations, errors))
}

/// The p%-rule and its lower bound, from each row's decision for the second class.
#[pyfunction]
pub fn estimate_p_rule(
    memberships: Memberships,
    decisions: PyReadonlyArray1<f64>,
    favourable_index: Option<usize>,
) -> Result<(f64, f64)> {
    let (rates, _) =
        memberships.estimate_rates(decisions.as_slice()?, &vec![1.0; decisions.len()])?;
    let groups = Vec::from_iter(0..rates.rates.len());
    Ok(rates.compute_p_rule(&groups, &list_compared_classes(favourable_index, 2)))
}
