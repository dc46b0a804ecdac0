//! Queries over the pairs of rows in a table with scores.

use lambdafair_learn::ProgressMonitor;
use lambdafair_learn::pairs::{self, Pair, PairIndex, PointScores, Scores};
use lambdafair_model::OutputMetric;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::{BindingError, Result, parse_enum};
use crate::job::Job;
use crate::table::Table;

/// Two positions, their distance and their score_distance.
type PairTuple = (u64, u64, f64, f64);

fn to_tuples(pairs: Vec<Pair>) -> Vec<PairTuple> {
    pairs
        .iter()
        .map(|pair| (pair.rows[0], pair.rows[1], pair.distance, pair.score_distance))
        .collect()
}

pub fn parse_output_metric(name: &str) -> Result<OutputMetric> {
    let metrics = [OutputMetric::Probability, OutputMetric::LogOdds];
    parse_enum("output", name, &metrics.map(|metric| (metric.name(), metric)))
}

/// A table with its scores, δ and output metric. With a split_row, only the pairs that cross it count.
#[derive(FromPyObject)]
pub struct PairQuery<'py>(
    Bound<'py, Table>,
    PyReadonlyArray2<'py, f64>,
    f64,
    String,
    Option<usize>,
);

impl PairQuery<'_> {
    fn n_rows(&self) -> usize {
        self.1.shape()[0]
    }

    fn run<T: Send>(
        &self,
        job: &Job,
        work: impl FnOnce(
            &PairIndex,
            &PointScores,
            f64,
            &ProgressMonitor,
        ) -> lambdafair_learn::Result<T>
        + Send,
    ) -> Result<T> {
        let Self(table, scores, delta, output, split_row) = self;
        let (n_rows, width) = (self.n_rows(), scores.shape()[1]);
        if !scores.is_c_contiguous() || width == 0 {
            return Err(BindingError::value("scores must be C-contiguous"));
        }
        let scores =
            Scores { values: scores.as_slice()?, width, metric: parse_output_metric(output)? };
        table.get().run(table.py(), job, |table, monitor| {
            if table.n_rows() != n_rows {
                return Err(lambdafair_learn::Error::Input("X and scores differ in length".into()));
            }
            let index = PairIndex::with_split_row(table, Some(scores), *split_row, monitor)?;
            let point_scores =
                PointScores::new(&index, scores, |point| index.rows(point)[0] as usize);
            work(&index, &point_scores, *delta, monitor)
        })
    }
}

/// The similar pairs, the violations, and a candidates for `worst_pairs`.
#[pyfunction]
pub fn count_pairs(
    job: &Job,
    query: PairQuery,
    n_worst: usize,
    positions: PyReadonlyArray1<i64>,
) -> Result<(u64, u64, Vec<PairTuple>)> {
    let positions = positions.as_slice()?;
    let (counts, candidates) = query.run(job, |index, point_scores, delta, monitor| {
        let position = |row: usize| positions[row] as u64;
        pairs::count_with_top_k(index, point_scores, delta, n_worst, position, monitor)
    })?;
    Ok((counts.similar, counts.violations, to_tuples(candidates)))
}

#[pyfunction]
pub fn worst_pairs(candidates: Vec<PairTuple>, n_worst: usize) -> Vec<PairTuple> {
    let pair = |(a, b, distance, score_distance)| Pair { rows: [a, b], distance, score_distance };
    to_tuples(pairs::select_top_k(candidates.into_iter().map(pair).collect(), n_worst))
}

#[pyfunction]
pub fn count_per_person<'py>(
    job: &Job,
    query: PairQuery<'py>,
) -> Result<Bound<'py, PyArray1<u32>>> {
    let n_rows = query.n_rows();
    let counts = query.run(job, |index, point_scores, delta, monitor| {
        pairs::count_per_row(index, point_scores, delta, n_rows, monitor)
    })?;
    Ok(counts.into_flattened().into_pyarray(query.0.py()))
}

#[pyfunction]
pub fn bin_pairs<'py>(
    job: &Job,
    query: PairQuery<'py>,
    bins: [usize; 2],
) -> Result<Bound<'py, PyArray1<u64>>> {
    let counts = query.run(job, |index, point_scores, delta, monitor| {
        pairs::compute_pair_histogram(index, point_scores, delta, bins, monitor)
    })?;
    Ok(counts.into_flattened().into_pyarray(query.0.py()))
}

#[pyfunction]
pub fn distance_terms<'py>(
    py: Python<'py>,
    job: &Job,
    table: &Table,
    first: PyReadonlyArray1<usize>,
    second: PyReadonlyArray1<usize>,
) -> Result<Bound<'py, PyArray1<f64>>> {
    let (first, second) = (first.as_slice()?, second.as_slice()?);
    Ok(table
        .run(py, job, |table, _| pairs::compute_distance_terms(table, first, second))?
        .into_pyarray(py))
}
