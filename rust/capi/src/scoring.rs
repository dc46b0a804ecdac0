//! Encodes, scores and decides rows. Every function takes `row_count` rows, stored row by row.

use std::ffi::c_char;

use lambdafair_model::{Error, Rows, Value};

use crate::model::LfModel;
use crate::pointers::{borrow, borrow_output, borrow_slice, borrow_str, check_length};
use crate::status::{Failure, LfStatus, Result, run_guarded};

/// An `LfValue` without a value.
pub const LF_VALUE_MISSING: u32 = 0;
/// An `LfValue` in `number`. NaN is missing, and infinity is an error.
pub const LF_VALUE_NUMBER: u32 = 1;
/// An `LfValue` in `integer`, which keeps every digit when it is a category.
pub const LF_VALUE_INTEGER: u32 = 2;
/// An `LfValue` that is true unless `integer` is 0.
pub const LF_VALUE_BOOL: u32 = 3;
/// An `LfValue` in `text`: a category, or a plain number.
pub const LF_VALUE_TEXT: u32 = 4;

/// One named value of a raw row. It is read as the Python package reads a table's cell.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct LfValue {
    /// The name of the column.
    pub name: *const c_char,
    /// One of the `LF_VALUE_` constants, which selects the field that is read.
    pub kind: u32,
    /// For `LF_VALUE_NUMBER`.
    pub number: f64,
    /// For `LF_VALUE_INTEGER` and `LF_VALUE_BOOL`.
    pub integer: i64,
    /// For `LF_VALUE_TEXT`.
    pub text: *const c_char,
}

impl LfValue {
    unsafe fn read(&self) -> Result<(&str, Value<'_>)> {
        let name = unsafe { borrow_str("name", self.name) }?;
        let value = match self.kind {
            LF_VALUE_MISSING => Value::Missing,
            LF_VALUE_NUMBER => Value::Number(self.number),
            LF_VALUE_INTEGER => Value::Integer(self.integer),
            LF_VALUE_BOOL => Value::Bool(self.integer != 0),
            LF_VALUE_TEXT => unsafe { borrow_str("text", self.text) }?.into(),
            kind => Err(Failure::invalid_argument(format!("kind is {kind}, but must be 0 to 4")))?,
        };
        Ok((name, value))
    }
}

impl LfModel {
    /// Fills `encoded` with rows from index `start` on, of the `row_count` rows in `values`.
    unsafe fn encode(
        &self,
        values: &[LfValue],
        row_count: usize,
        start: usize,
        encoded: &mut [f64],
    ) -> Result<()> {
        let width = values.len().checked_div(row_count).unwrap_or(0);
        let (mut scorer, mut row) = (self.model.scorer(), Vec::with_capacity(width));
        for (index, output) in (start..).zip(encoded.chunks_mut(self.max_codes.len())) {
            for (value_index, value) in (index * width..).zip(&values[index * width..][..width]) {
                row.push(unsafe { value.read() }.map_err(|Failure(status, message)| {
                    Failure(status, format!("values[{value_index}].{message}"))
                })?);
            }
            let add_index = |cause| Error::Row { index, cause: Box::new(cause) };
            output.copy_from_slice(scorer.encode(row.drain(..)).map_err(add_index)?);
        }
        Ok(())
    }

    /// Borrows encoded rows, and checks that `lf_encode` could have written each value.
    #[inline]
    pub(crate) unsafe fn borrow_rows<'a>(
        &self,
        encoded: *const f64,
        length: usize,
        row_count: usize,
    ) -> Result<Rows<'a>> {
        let (schema, width) = (self.model.schema(), self.max_codes.len());
        check_length("encoded_length", length, row_count, width)?;
        let values = unsafe { borrow_slice("encoded", encoded, length) }?;
        for row in 0..row_count {
            let cells = values[row * width..][..width].iter().zip(&self.max_codes);
            for (column, (&value, max_code)) in cells.enumerate() {
                let is_valid = match *max_code {
                    Some(max_code) => f64::from((value as u32).min(max_code)) == value,
                    None => !value.is_infinite() && !schema.is_missing_number(column, value),
                };
                if !is_valid {
                    return Err(self.describe_invalid_value(row, column, value));
                }
            }
        }
        Ok(Rows::row_major(values, width))
    }

    #[cold]
    fn describe_invalid_value(&self, row: usize, column: usize, value: f64) -> Failure {
        let expected = match self.max_codes[column] {
            Some(max_code) => format!("a category code from 0 to {max_code}"),
            None => "a finite number, or NaN for a missing value or missing-value code".into(),
        };
        let name = &self.model.schema().columns()[column].name;
        let message = format!("row {row}: column {name:?} is {value}, but must be {expected}");
        Failure(LfStatus::InvalidRow, message)
    }

    #[inline]
    unsafe fn borrow_probabilities<'a>(
        &self,
        probabilities: *mut f64,
        length: usize,
        row_count: usize,
    ) -> Result<&'a mut [f64]> {
        check_length("probabilities_length", length, row_count, self.model.n_classes())?;
        unsafe { borrow_output("probabilities", probabilities, length) }
    }
}

unsafe fn borrow_values<'a>(
    values: *const LfValue,
    length: usize,
    row_count: usize,
) -> Result<&'a [LfValue]> {
    if !length.is_multiple_of(row_count) {
        let message = format!("values_length is {length}, but must be a multiple of {row_count}");
        return Err(Failure::invalid_argument(message));
    }
    unsafe { borrow_slice("values", values, length) }
}

/// Writes `row_count` x `class_count` probabilities of rows of named values.
///
/// Each row has `values_length / row_count` values, in any order. Names that the model does not
/// read are ignored. A feature that it reads must be given, as `LF_VALUE_MISSING` if need be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_score(
    model: *const LfModel,
    row_count: usize,
    values: *const LfValue,
    values_length: usize,
    probabilities: *mut f64,
    probabilities_length: usize,
) -> LfStatus {
    /// Rows that are encoded at a time, which bounds the memory of a call.
    const BLOCK_ROW_COUNT: usize = 256;
    run_guarded(|| unsafe {
        let handle = borrow("model", model)?;
        let values = borrow_values(values, values_length, row_count)?;
        let output = handle.borrow_probabilities(probabilities, probabilities_length, row_count)?;
        let (width, class_count) = (handle.max_codes.len(), handle.model.n_classes());
        let mut encoded = vec![0.0; row_count.min(BLOCK_ROW_COUNT) * width];
        for (block, output) in output.chunks_mut(BLOCK_ROW_COUNT * class_count).enumerate() {
            let encoded = &mut encoded[..output.len() / class_count * width];
            handle.encode(values, row_count, block * BLOCK_ROW_COUNT, encoded)?;
            handle.model.score_encoded(Rows::row_major(encoded, width), output);
        }
        Ok(())
    })
}

/// Writes `row_count` x `feature_count` encoded values of rows as `lf_score` takes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_encode(
    model: *const LfModel,
    row_count: usize,
    values: *const LfValue,
    values_length: usize,
    encoded: *mut f64,
    encoded_length: usize,
) -> LfStatus {
    run_guarded(|| unsafe {
        let handle = borrow("model", model)?;
        let values = borrow_values(values, values_length, row_count)?;
        check_length("encoded_length", encoded_length, row_count, handle.max_codes.len())?;
        handle.encode(values, row_count, 0, borrow_output("encoded", encoded, encoded_length)?)
    })
}

/// Writes `row_count` x `class_count` probabilities of encoded rows; see `LfFeature`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_score_encoded(
    model: *const LfModel,
    row_count: usize,
    encoded: *const f64,
    encoded_length: usize,
    probabilities: *mut f64,
    probabilities_length: usize,
) -> LfStatus {
    run_guarded(|| unsafe {
        let handle = borrow("model", model)?;
        let rows = handle.borrow_rows(encoded, encoded_length, row_count)?;
        let output = handle.borrow_probabilities(probabilities, probabilities_length, row_count)?;
        handle.model.score_encoded(rows, output);
        Ok(())
    })
}

/// Writes the index of each row's decided class to `class_indices`, which has `row_count` elements.
///
/// It applies the model's saved cutoff; without one, it picks the most probable class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_decide(
    model: *const LfModel,
    row_count: usize,
    probabilities: *const f64,
    probabilities_length: usize,
    class_indices: *mut usize,
) -> LfStatus {
    run_guarded(|| unsafe {
        let model = &borrow("model", model)?.model;
        check_length("probabilities_length", probabilities_length, row_count, model.n_classes())?;
        let probabilities = borrow_slice("probabilities", probabilities, probabilities_length)?;
        if let Some(value) = probabilities.iter().find(|value| !(0.0..=1.0).contains(*value)) {
            let message = format!("probabilities holds {value}, which is outside [0, 1]");
            return Err(Failure::invalid_argument(message));
        }
        let output = borrow_output("class_indices", class_indices, row_count)?;
        for (class_index, row) in output.iter_mut().zip(probabilities.chunks(model.n_classes())) {
            *class_index = model.decide(row);
        }
        Ok(())
    })
}
