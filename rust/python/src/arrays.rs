//! The one place where output arrays are allocated.

use numpy::ndarray::IntoDimension;
use numpy::{Element, PyArray, dtype};
use pyo3::prelude::*;

/// A C-contiguous array of zeros. Where `PyArray::zeros` would panic and `vec!` would abort the
/// process, this raises NumPy's `MemoryError`.
pub fn allocate_array<T: Element, const N: usize>(
    py: Python<'_>,
    shape: [usize; N],
) -> PyResult<Bound<'_, PyArray<T, <[usize; N] as IntoDimension>::Dim>>>
where
    [usize; N]: IntoDimension,
{
    Ok(py.import("numpy")?.call_method1("zeros", (shape, dtype::<T>(py)))?.cast_into()?)
}
