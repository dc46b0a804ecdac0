//! A fitted model, as Python holds it.

use std::path::PathBuf;

use lambdafair_learn::ProgressMonitor;
use lambdafair_learn::batch::Batch;
use lambdafair_model::{self as model, Class, Tree};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::allocate_array;
use crate::decision::{CutoffTuple, build_rule, view_cutoff};
use crate::error::{BindingError, Result};
use crate::job::Job;
use crate::table::{BorrowedColumn, ScoredColumn, Table, view_columns};
use crate::views::{view_constraint, view_features, view_predictor};

/// Below this many values, starting threads costs more than they save.
const MIN_PARALLEL_VALUES: usize = 1 << 14;

/// The result of a fit, before it is joined with its header.
#[pyclass(frozen, module = "lambdafair._core")]
pub struct Predictor(pub model::Predictor);

#[pymethods]
impl Predictor {
    #[staticmethod]
    fn from_json(text: &str) -> Result<Self> {
        Ok(Self(serde_json::from_str(text)?))
    }
}

#[pyclass(frozen, module = "lambdafair._core")]
pub struct Model(pub model::Model);

/// The columns that held unseen categories, with the number of rows.
pub type UnseenCounts = Vec<(String, usize)>;

#[pymethods]
impl Model {
    #[new]
    fn new(header_json: &str, table: &Table, predictor: &Predictor) -> Result<Self> {
        let header = serde_json::from_str(header_json)?;
        let schema = table.schema.drop_unread_categories(&predictor.0)?;
        Ok(Self(model::Model::new(header, schema, predictor.0.clone())?))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> Result<Self> {
        Ok(Self(py.detach(|| model::Model::load(path))?))
    }

    #[staticmethod]
    fn from_json(py: Python, text: &str) -> Result<Self> {
        Ok(Self(py.detach(|| model::Model::from_json(text))?))
    }

    fn to_json(&self, py: Python) -> Result<String> {
        Ok(py.detach(|| self.0.to_json())?)
    }

    /// The one part of the header whose structure only Python knows.
    fn estimator_json(&self) -> String {
        self.0.header().estimator.to_string()
    }

    #[getter]
    fn classes(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let convert = |class: &Class| match class {
            Class::Bool(value) => value.into_py_any(py),
            Class::Integer(value) => value.into_py_any(py),
            Class::Float(value) => value.into_py_any(py),
            Class::Text(value) => value.into_py_any(py),
        };
        self.0.header().classes.iter().map(convert).collect()
    }

    #[getter]
    fn input_names(&self) -> &[String] {
        &self.0.header().inputs
    }

    #[getter]
    fn output(&self) -> &'static str {
        self.0.header().output.name()
    }

    #[getter]
    fn has_input_names(&self) -> bool {
        self.0.header().named
    }

    #[getter]
    fn protected_columns(&self) -> &[String] {
        &self.0.header().protected
    }

    #[getter]
    fn cutoff(&self) -> Option<CutoffTuple> {
        view_cutoff(&self.0.header().decision)
    }

    #[getter]
    fn favourable_index(&self) -> Option<usize> {
        self.0.header().decision.favourable
    }

    fn with_decision_rule(
        &self,
        cutoff: Option<CutoffTuple>,
        favourable_index: Option<usize>,
    ) -> Result<Self> {
        Ok(Self(self.0.clone().with_decision_rule(build_rule(cutoff, favourable_index))?))
    }

    fn decide_row(&self, probabilities: Vec<f64>) -> Result<usize> {
        let is_complete = probabilities.len() == self.0.n_classes();
        is_complete.ok_or_else(|| BindingError::value("expected one probability per class"))?;
        Ok(self.0.decide(&probabilities))
    }

    #[getter]
    fn features(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        view_features(py, self.0.schema())
    }

    #[getter]
    fn predictor(&self, py: Python) -> PyResult<Py<PyAny>> {
        view_predictor(py, &self.0)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Result<(Bound<'py, PyAny>, (String,))> {
        Ok((this.get_type().getattr("from_json")?, (this.get().to_json(this.py())?,)))
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        columns: Vec<ScoredColumn<'py>>,
    ) -> Result<(Bound<'py, PyArray2<f64>>, UnseenCounts)> {
        let values = columns.iter().map(ScoredColumn::view).collect::<Result<Vec<_>>>()?;
        let batch = Batch::new(self.0.schema(), &values)?;
        let scores = allocate_array(py, [batch.n_rows(), self.0.n_classes()])?;
        let mut writable = scores.readwrite();
        let out = writable.as_slice_mut()?;
        let ((), unseen) =
            run_on_batch(py, job, &batch, |monitor| batch.score(&self.0, out, monitor))?;
        Ok((scores, unseen))
    }

    fn apply<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        columns: Vec<BorrowedColumn<'py>>,
    ) -> Result<(Bound<'py, PyArray1<u32>>, UnseenCounts)> {
        let (values, tree) = (view_columns(&columns), self.tree()?);
        let batch = Batch::new(self.0.schema(), &values)?;
        let leaves = allocate_array(py, [batch.n_rows()])?;
        let mut writable = leaves.readwrite();
        let out = writable.as_slice_mut()?;
        let ((), unseen) =
            run_on_batch(py, job, &batch, |monitor| batch.write_leaves(tree, out, monitor))?;
        Ok((leaves, unseen))
    }

    fn leaf_regions(&self, py: Python) -> Result<Vec<Vec<Py<PyAny>>>> {
        let convert = |(column, constraint)| Ok(view_constraint(py, column, constraint)?);
        let regions = self.tree()?.leaf_regions().into_iter();
        regions.map(|region| region.into_iter().map(convert).collect()).collect()
    }
}

impl Model {
    fn tree(&self) -> Result<&Tree> {
        self.0
            .predictor()
            .single_tree()
            .ok_or_else(|| BindingError::value("the model is not one tree"))
    }
}

/// Runs work on a batch, on threads only if it is large.
pub fn run_on_batch<T: Send>(
    py: Python,
    job: &Job,
    batch: &Batch,
    work: impl FnOnce(&ProgressMonitor) -> lambdafair_learn::Result<T> + Send,
) -> Result<(T, UnseenCounts)> {
    let result = match batch.n_values() < MIN_PARALLEL_VALUES {
        true => py.detach(|| work(&ProgressMonitor::default()))?,
        false => job.run(py, work)?,
    };
    Ok((result, batch.count_unseen().into_iter().map(|(name, n)| (name.to_owned(), n)).collect()))
}
