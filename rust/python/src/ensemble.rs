//! Imported tree ensembles, their exact probe and their stability.

use std::collections::HashMap;

use lambdafair_learn::ensemble::{
    self, BinarySplit, BinaryTree, Condition, EnsembleLink, FeatureFindings, FeaturePolicy,
    Neighbor, ProbeParams, RowFindings, probe_rows,
};
use lambdafair_learn::stability::verify_ensemble_stability;
use lambdafair_model::OutputMetric;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::error::{BindingError, Result, parse_enum};
use crate::job::Job;
use crate::model::Model;
use crate::stability::encode_statuses;

type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// The attributes of Python's `TreeArrays`.
#[derive(FromPyObject)]
struct TreeArrays<'py> {
    left: PyReadonlyArray1<'py, i64>,
    right: PyReadonlyArray1<'py, i64>,
    features: PyReadonlyArray1<'py, i64>,
    thresholds: PyReadonlyArray1<'py, f64>,
    is_missing_left: PyReadonlyArray1<'py, bool>,
    left_categories: HashMap<usize, Vec<u32>>,
    values: PyReadonlyArray1<'py, f64>,
    first_output: usize,
}

impl TreeArrays<'_> {
    fn into_tree(mut self) -> Result<BinaryTree> {
        let (left, right) = (self.left.as_array(), self.right.as_array());
        let (features, thresholds) = (self.features.as_array(), self.thresholds.as_array());
        let is_missing_left = self.is_missing_left.as_array();
        if [right.len(), features.len(), thresholds.len(), is_missing_left.len()] != [left.len(); 4]
        {
            return Err(BindingError::value("the arrays of a tree differ in length"));
        }
        let build_split = |node: usize| {
            let condition = match self.left_categories.remove(&node) {
                Some(codes) => Condition::OneOf(codes),
                None => Condition::AtMost(thresholds[node]),
            };
            (left[node] >= 0).then(|| BinarySplit {
                feature: features[node] as usize,
                condition,
                is_missing_left: is_missing_left[node],
                children: [left[node] as usize, right[node] as usize],
            })
        };
        let splits = (0..left.len()).map(build_split).collect();
        let values = self.values.as_array().to_vec();
        Ok(BinaryTree { splits, values, first_output: self.first_output })
    }
}

/// The attributes of Python's `Candidates` that define the distance.
#[derive(FromPyObject)]
struct PolicyArrays<'py> {
    numbers: PyReadonlyArray1<'py, f64>,
    is_step_end: PyReadonlyArray1<'py, bool>,
    groups: PyReadonlyArray1<'py, u32>,
    scale: f64,
    weight: f64,
    row_numbers: PyReadonlyArray1<'py, f64>,
}

#[pyclass(frozen, module = "lambdafair._core")]
pub struct Ensemble(ensemble::Ensemble);

#[pymethods]
impl Ensemble {
    #[new]
    fn new(
        trees: Vec<TreeArrays>,
        intercepts: Vec<f64>,
        link: &str,
        missing_intervals: Vec<Vec<[f64; 2]>>,
    ) -> Result<Self> {
        let links = [
            ("identity", EnsembleLink::Identity),
            ("sigmoid", EnsembleLink::Sigmoid),
            ("softmax", EnsembleLink::Softmax),
        ];
        let link = parse_enum("link", link, &links)?;
        let trees = trees.into_iter().map(TreeArrays::into_tree).collect::<Result<_>>()?;
        let ensemble = ensemble::Ensemble { trees, intercepts, link, missing_intervals };
        ensemble.validate()?;
        Ok(Self(ensemble))
    }

    #[staticmethod]
    fn from_model(model: &Model) -> Result<Self> {
        Ok(Self(ensemble::Ensemble::from_model(&model.0)?))
    }

    /// Per feature, its thresholds and the codes that its categorical splits list, with repeats.
    fn list_split_values<'py>(
        &self,
        py: Python<'py>,
    ) -> Vec<(Floats<'py>, Bound<'py, PyArray1<u32>>)> {
        let features = self.0.list_split_values().into_iter();
        features.map(|(cuts, codes)| (cuts.into_pyarray(py), codes.into_pyarray(py))).collect()
    }

    fn compile(
        &self,
        py: Python,
        candidates: Vec<PyReadonlyArray1<f64>>,
        columns: Vec<PyReadonlyArray1<u32>>,
    ) -> Result<CompiledEnsemble> {
        let candidates = candidates.iter().map(|values| Ok(values.as_slice()?));
        let candidates = candidates.collect::<Result<Vec<_>>>()?;
        let columns = columns.iter().map(|column| column.as_array().to_vec()).collect();
        let compiled = py.detach(|| ensemble::CompiledEnsemble::new(&self.0, &candidates, columns));
        Ok(CompiledEnsemble(compiled?))
    }
}

#[pyclass(frozen, module = "lambdafair._core")]
pub struct CompiledEnsemble(ensemble::CompiledEnsemble);

#[pymethods]
impl CompiledEnsemble {
    /// The class probabilities, row by row.
    fn predict<'py>(&self, py: Python<'py>, job: &Job) -> Result<Floats<'py>> {
        Ok(job.run(py, |monitor| self.0.predict(monitor))?.into_pyarray(py))
    }

    /// Four flattened tables, whose columns `_core.pyi` lists.
    fn probe<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        features: Vec<(PolicyArrays<'py>, i8)>,
        output: &str,
        delta: f64,
        cutoff: Option<f64>,
    ) -> Result<[Floats<'py>; 4]> {
        let policies: Vec<_> = features
            .iter()
            .map(|(arrays, direction)| FeaturePolicy {
                numbers: arrays.numbers.as_array().to_vec(),
                is_step_end: arrays.is_step_end.as_array().to_vec(),
                groups: arrays.groups.as_array().to_vec(),
                scale: arrays.scale,
                weight: arrays.weight,
                direction: *direction,
                row_numbers: arrays.row_numbers.as_array(),
            })
            .collect();
        let output_metric: OutputMetric = serde_json::from_value(output.into())?;
        let params = ProbeParams { output_metric, delta, cutoff };
        let (rows, findings) =
            job.run(py, |monitor| probe_rows(&self.0, &policies, params, monitor))?;
        let flatten_neighbors = |select: fn(&RowFindings) -> Option<Neighbor>| {
            let flatten = |n: Neighbor| [n.feature.into(), n.candidate.into(), n.distance, n.gap];
            rows.iter().flat_map(|row| select(row).map_or([-1.0, 0.0, 0.0, 0.0], flatten)).collect()
        };
        let flatten_feature = |f: &FeatureFindings| {
            let counts = [f.changed_count, f.flip_count, f.violation_count, f.reversal_count];
            counts.map(|count| count as f64).into_iter().chain([
                f.max_ratio,
                f.max_gap,
                f.max_reversal,
            ])
        };
        let mut cliffs: Vec<_> = findings.cliffs.into_iter().collect();
        cliffs.sort_unstable_by_key(|(key, _)| *key);
        let cliffs = cliffs.into_iter().flat_map(|(key, cliff)| {
            let values = [cliff.row_count as f64, cliff.row as f64, cliff.distance, cliff.gap];
            key.map(f64::from).into_iter().chain(values)
        });
        let tables: [Vec<f64>; 4] = [
            flatten_neighbors(|row| row.worst),
            flatten_neighbors(|row| row.worst_reversal),
            findings.features.iter().flat_map(flatten_feature).collect(),
            cliffs.collect(),
        ];
        Ok(tables.map(|table| table.into_pyarray(py)))
    }

    /// Per row, its class in `decisions` if that is stable, -1 if not, and -2 if undecided.
    fn verify_stability<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        spans: Vec<[PyReadonlyArray1<'py, u32>; 2]>,
        decisions: PyReadonlyArray1<'py, u32>,
        cutoff: Option<f64>,
        tolerance: f64,
    ) -> Result<Bound<'py, PyArray1<i32>>> {
        let spans: Vec<_> =
            spans.iter().map(|[low, high]| [low.as_array(), high.as_array()]).collect();
        let decisions = decisions.as_slice()?;
        let statuses = job.run(py, |monitor| {
            verify_ensemble_stability(&self.0, &spans, decisions, cutoff, tolerance, monitor)
        })?;
        Ok(encode_statuses(statuses).into_pyarray(py))
    }
}

/// The code of each of `labels` in the categorical feature `name` of `model`.
#[pyfunction]
pub fn encode_labels(model: &Model, name: &str, labels: Vec<String>) -> Result<Vec<u32>> {
    let schema = model.0.schema();
    let feature = schema.position(name).ok_or_else(|| BindingError::value("no such feature"))?;
    Ok(labels.iter().map(|label| schema.code(feature, label)).collect())
}

/// The names of the features that can change a score of `model`.
#[pyfunction]
pub fn list_read_features(model: &Model) -> Vec<String> {
    let columns = model.0.schema().columns();
    let is_read = model.0.predictor().find_read_columns(columns.len());
    columns
        .iter()
        .zip(is_read)
        .filter(|(_, is_read)| *is_read)
        .map(|(c, _)| c.name.clone())
        .collect()
}
