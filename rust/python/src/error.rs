//! The one place where Rust errors become Python exceptions.

use std::io;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub struct BindingError(PyErr);

pub type Result<T> = std::result::Result<T, BindingError>;

impl BindingError {
    pub fn value(message: impl ToString) -> Self {
        Self(PyValueError::new_err(message.to_string()))
    }
}

impl From<BindingError> for PyErr {
    fn from(error: BindingError) -> Self {
        error.0
    }
}

impl From<PyErr> for BindingError {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<lambdafair_model::Error> for BindingError {
    fn from(error: lambdafair_model::Error) -> Self {
        match &error {
            lambdafair_model::Error::Io { cause, .. } => {
                Self(io::Error::new(cause.kind(), error.to_string()).into())
            }
            _ => Self::value(error),
        }
    }
}

impl From<lambdafair_learn::Error> for BindingError {
    fn from(error: lambdafair_learn::Error) -> Self {
        let lambdafair_learn::Error::Column { name, .. } = &error else {
            return Self::value(error);
        };
        let build_column_error = |py: Python| -> PyResult<PyErr> {
            let exceptions = py.import("lambdafair.exceptions")?;
            let fields = (name, "invalid", error.to_string());
            let issue = exceptions.call_method1("ColumnIssue", fields)?;
            Ok(PyErr::from_value(exceptions.call_method1("ColumnError", ([issue],))?))
        };
        Self(Python::attach(build_column_error).unwrap_or_else(|cause| cause))
    }
}

macro_rules! value_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for BindingError {
            fn from(error: $source) -> Self {
                Self::value(error)
            }
        }
    )*};
}

value_errors!(numpy::AsSliceError, rayon::ThreadPoolBuildError, serde_json::Error);

/// The option that a user picked by name.
pub fn parse_enum<T: Copy>(parameter: &str, name: &str, options: &[(&str, T)]) -> Result<T> {
    options.iter().find(|option| option.0 == name).map(|option| option.1).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|option| option.0).collect();
        BindingError::value(format!("{parameter} must be one of {names:?}, not {name:?}"))
    })
}
