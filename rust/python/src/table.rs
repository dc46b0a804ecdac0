//! The one place where columns cross from Python.

use std::collections::HashMap;

use lambdafair_learn::batch_column::{BatchColumn, Indices};
use lambdafair_learn::table::{self, ColumnSpec, ColumnValues, NumericColumn, ScaleRule};
use lambdafair_model::text::{self, format_number_category};
use lambdafair_model::{Column, ColumnType, Schema};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::{Result, parse_enum};
use crate::job::Job;
use crate::views::view_features;

/// A categorical column with normalized categories.
#[pyclass(frozen, module = "lambdafair._core")]
pub struct Labels(table::CategoricalColumn);

#[derive(FromPyObject)]
enum RawCategory {
    Text(String),
    Number(f64),
}

/// Raw categories as text.
pub struct RawCategories(Vec<String>);

impl FromPyObject<'_, '_> for RawCategories {
    type Error = PyErr;

    fn extract(list: Borrowed<PyAny>) -> PyResult<Self> {
        let format = |raw_category| match raw_category {
            RawCategory::Text(text) => text,
            RawCategory::Number(number) => format_number_category(number),
        };
        Ok(Self(list.extract::<Vec<RawCategory>>()?.into_iter().map(format).collect()))
    }
}

#[pymethods]
impl Labels {
    #[classattr]
    const MISSING_WORDS: [&str; text::MISSING_TOKENS.len()] = text::MISSING_TOKENS;
    #[classattr]
    const POOLED_NAME: &str = table::POOLED_NAME;

    #[new]
    fn new(
        name: &str,
        indices: PyReadonlyArray1<i32>,
        raw_categories: RawCategories,
    ) -> Result<Self> {
        Ok(Self(table::CategoricalColumn::new(name, indices.as_slice()?, &raw_categories.0)?))
    }

    #[getter]
    fn codes<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
        PyArray1::from_slice(py, self.0.codes())
    }

    #[getter]
    fn names(&self) -> &[String] {
        self.0.names()
    }

    fn look_like_numbers(&self) -> bool {
        self.0.is_mostly_numeric()
    }

    /// Each name as a number: NaN for a missing value, and None if it is not a plain number.
    fn parse_names(&self) -> Vec<Option<f64>> {
        self.0.names().iter().map(|name| text::parse_number(name)).collect()
    }

    /// The column with its rare categories merged into one last category, if it has any.
    fn pool_rare(this: Bound<Self>) -> PyResult<Bound<Self>> {
        let py = this.py();
        this.get().0.pool_rare().map_or(Ok(this), |pooled| Bound::new(py, Self(pooled)))
    }
}

/// The normalized form of a category.
#[pyfunction]
pub fn label_key(label: &str) -> String {
    text::normalize_category(label).into_owned()
}

/// A column, borrowed for the length of a call.
#[derive(FromPyObject)]
pub enum BorrowedColumn<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    Labels(Bound<'py, Labels>),
    F32(PyReadonlyArray1<'py, f32>),
}

impl BorrowedColumn<'_> {
    fn view(&self) -> ColumnValues<'_> {
        match self {
            Self::F64(array) => ColumnValues::Numeric(NumericColumn::F64(array.as_array())),
            Self::F32(array) => ColumnValues::Numeric(NumericColumn::F32(array.as_array())),
            Self::Labels(categories) => ColumnValues::Categorical(&categories.get().0),
        }
    }
}

pub fn view_columns<'a>(columns: &'a [BorrowedColumn]) -> Vec<ColumnValues<'a>> {
    columns.iter().map(BorrowedColumn::view).collect()
}

/// A column to score: contiguous integers or `(indices, raw categories)`, which need no copy, or a
/// [`BorrowedColumn`].
pub enum ScoredColumn<'py> {
    Table(BorrowedColumn<'py>),
    Integer(PyReadonlyArray1<'py, i64>),
    Dictionary8(PyReadonlyArray1<'py, i8>, RawCategories),
    Dictionary16(PyReadonlyArray1<'py, i16>, RawCategories),
    Dictionary32(PyReadonlyArray1<'py, i32>, RawCategories),
}

impl<'py> FromPyObject<'_, 'py> for ScoredColumn<'py> {
    type Error = PyErr;

    /// The derived implementation would build an exception for each variant that it tries.
    fn extract(column: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = column.cast::<PyArray1<i64>>() {
            return Ok(Self::Integer(array.try_readonly()?));
        }
        if !column.is_instance_of::<PyTuple>() {
            return column.extract().map(Self::Table);
        }
        let (indices, categories): (Bound<PyAny>, _) = column.extract()?;
        Ok(if let Ok(indices) = indices.cast::<PyArray1<i8>>() {
            Self::Dictionary8(indices.try_readonly()?, categories)
        } else if let Ok(indices) = indices.cast::<PyArray1<i16>>() {
            Self::Dictionary16(indices.try_readonly()?, categories)
        } else {
            Self::Dictionary32(indices.extract()?, categories)
        })
    }
}

impl ScoredColumn<'_> {
    pub fn view(&self) -> Result<BatchColumn<'_>> {
        let (indices, categories) = match self {
            Self::Table(column) => return Ok(column.view().into()),
            Self::Integer(values) => return Ok(BatchColumn::Integer(values.as_slice()?)),
            Self::Dictionary8(indices, names) => (Indices::I8(indices.as_slice()?), names),
            Self::Dictionary16(indices, names) => (Indices::I16(indices.as_slice()?), names),
            Self::Dictionary32(indices, names) => (Indices::I32(indices.as_slice()?), names),
        };
        Ok(BatchColumn::Dictionary(indices, &categories.0))
    }
}

/// Checked columns, with a scale or weight for each.
#[pyclass(frozen, module = "lambdafair._core")]
pub struct Table {
    pub schema: Schema,
    #[pyo3(get)]
    columns: Py<PyAny>,
    /// The columns before pooling, which are those that the distance compares.
    unpooled_columns: Py<PyAny>,
}

#[pymethods]
impl Table {
    #[new]
    fn new(
        job: &Job,
        columns: Bound<PyAny>,
        column_specs: Vec<(String, Option<f64>)>,
        scale: &str,
        strictness: f64,
    ) -> Result<Self> {
        let rule =
            parse_enum("scale", scale, &[("std", ScaleRule::Std), ("range", ScaleRule::Range)])?;
        let to_spec = |(name, scale_or_weight)| ColumnSpec { name, scale_or_weight };
        let column_specs: Vec<_> = column_specs.into_iter().map(to_spec).collect();
        let borrowed: Vec<BorrowedColumn> = columns.extract()?;
        let values = view_columns(&borrowed);
        let schema = job.run(columns.py(), |monitor| {
            table::infer_schema(&column_specs, &values, rule, strictness, monitor)
        })?;
        Ok(Self { schema, columns: columns.clone().unbind(), unpooled_columns: columns.unbind() })
    }

    /// The table that a learner sees: rare categories are pooled, and the schema holds each
    /// column's `missing_values`, which the columns must already be free of.
    fn prepare_for_fit(&self, py: Python, missing_values: Vec<Vec<String>>) -> Result<Self> {
        let mut columns: Vec<Bound<PyAny>> = self.unpooled_columns.extract(py)?;
        let mut schema = self.schema.columns().to_vec();
        for ((column, values), codes) in schema.iter_mut().zip(&mut columns).zip(missing_values) {
            column.missing_values = codes;
            if let ColumnType::Categorical { categories, .. } = &mut column.kind {
                let pooled = Labels::pool_rare(values.extract().map_err(PyErr::from)?)?;
                *categories = pooled.get().0.unpooled_names().to_vec();
                column.pooled = pooled.get().0.is_pooled();
                *values = pooled.into_any();
            }
        }
        self.rebuild(py, schema, PyTuple::new(py, columns)?.into_any().unbind())
    }

    /// The same table, with these scales for the numeric columns that they name.
    fn replace_scales(&self, py: Python, scales: HashMap<String, f64>) -> Result<Self> {
        let mut schema = self.schema.columns().to_vec();
        for column in &mut schema {
            if let ColumnType::Numeric { scale, .. } = &mut column.kind {
                *scale = scales.get(&column.name).copied().unwrap_or(*scale);
            }
        }
        self.rebuild(py, schema, self.columns.clone_ref(py))
    }

    #[getter]
    fn features(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        view_features(py, &self.schema)
    }
}

impl Table {
    fn rebuild(&self, py: Python, schema: Vec<Column>, columns: Py<PyAny>) -> Result<Self> {
        let unpooled_columns = self.unpooled_columns.clone_ref(py);
        Ok(Self { schema: schema.try_into()?, columns, unpooled_columns })
    }

    /// Runs a job that measures distances, in which two rare categories still differ.
    pub fn run_unpooled<T: Send>(
        &self,
        py: Python,
        job: &Job,
        work: impl FnOnce(
            table::Table,
            &lambdafair_learn::ProgressMonitor,
        ) -> lambdafair_learn::Result<T>
        + Send,
    ) -> Result<T> {
        let columns = self.unpooled_columns.clone_ref(py);
        self.rebuild(py, self.schema.columns().to_vec(), columns)?.run(py, job, work)
    }

    /// Runs a job on the table's columns.
    pub fn run<T: Send>(
        &self,
        py: Python,
        job: &Job,
        work: impl FnOnce(
            table::Table,
            &lambdafair_learn::ProgressMonitor,
        ) -> lambdafair_learn::Result<T>
        + Send,
    ) -> Result<T> {
        let borrowed: Vec<BorrowedColumn> = self.columns.extract(py)?;
        let table = table::Table { schema: &self.schema, columns: &view_columns(&borrowed) };
        job.run(py, |monitor| work(table, monitor))
    }
}

/// Each row's class, the number of classes, and the rows' weights if they have any.
#[derive(FromPyObject)]
pub struct Target<'py>(PyReadonlyArray1<'py, u32>, usize, Option<PyReadonlyArray1<'py, f64>>);

impl Target<'_> {
    pub fn view(&self) -> Result<table::Target<'_>> {
        let weights = self.2.as_ref().map(|weights| weights.as_slice()).transpose()?;
        Ok(table::Target { classes: self.0.as_slice()?, n_classes: self.1, weights })
    }
}
