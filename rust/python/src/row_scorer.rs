//! Scores one dict.

use lambdafair_model::Value;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};

use crate::model::{Model, UnseenCounts};

/// Scores dicts with one model.
#[pyclass(frozen, module = "lambdafair._core")]
pub struct RowScorer {
    model: Py<Model>,
    /// Made once, so that each keeps its hash.
    names: Vec<Py<PyString>>,
    classes: Vec<Py<PyAny>>,
    /// Turns `(name, value)` of any other type into None, a str or a float.
    coerce: Py<PyAny>,
}

#[pymethods]
impl RowScorer {
    #[new]
    fn new(model: Bound<Model>, classes: Vec<Py<PyAny>>, coerce: Py<PyAny>) -> Self {
        let columns = model.get().0.schema().columns().iter();
        let names = columns.map(|c| PyString::intern(model.py(), &c.name).unbind()).collect();
        Self { model: model.unbind(), names, classes, coerce }
    }

    /// The probability of each class, and the columns with unseen labels. None for a row that
    /// cannot be read, so that the table reader reports the error.
    fn score<'py>(
        &self,
        row: &Bound<'py, PyDict>,
    ) -> PyResult<Option<(Bound<'py, PyDict>, UnseenCounts)>> {
        let py = row.py();
        let mut values = Vec::with_capacity(self.names.len());
        for name in &self.names {
            let Some(value) = row.get_item(name)? else { return Ok(None) };
            let is_native = extract_value(&value).is_some();
            values.push(if is_native {
                value
            } else {
                self.coerce.bind(py).call1((name, value))?
            });
        }
        let mut scorer = self.model.get().0.scorer();
        let Ok(scores) = scorer.score_in_order(values.iter().map_while(extract_value)) else {
            return Ok(None);
        };
        let by_class = PyDict::new(py);
        for (class, probability) in self.classes.iter().zip(scores.probabilities()) {
            by_class.set_item(class, probability)?;
        }
        Ok(Some((by_class, scores.unseen().map(|name| (name.to_owned(), 1)).collect())))
    }
}

#[inline]
fn extract_value<'a>(value: &'a Bound<PyAny>) -> Option<Value<'a>> {
    if let Ok(text) = value.cast_exact::<PyString>() {
        text.to_str().ok().map(Value::from)
    } else if value.is_exact_instance_of::<PyInt>() {
        value.extract().ok().map(Value::Integer)
    } else if value.is_none() {
        Some(Value::Missing)
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        Some(flag.is_true().into())
    } else {
        value.cast::<PyFloat>().ok().map(|number| number.value().into())
    }
}
