//! Explains scores.

use std::collections::HashMap;
use std::sync::Mutex;

use lambdafair_learn::batch::Batch;
use lambdafair_model::{Reason, ReasonCodes, Rows, argmax};
use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::arrays::allocate_array;
use crate::error::{BindingError, Result};
use crate::job::Job;
use crate::model::{Model, UnseenCounts, run_on_batch};
use crate::table::{BorrowedColumn, view_columns};

/// The base of each class, every row's scores, and its columns' effects.
type ExplanationArrays<'py> = (Vec<f64>, Bound<'py, PyArray2<f64>>, Bound<'py, PyArray2<f64>>);

/// Explains the probability of one class; with None, of each row's predicted class.
#[pyfunction]
pub fn explain<'py>(
    py: Python<'py>,
    model: &Model,
    position: Option<usize>,
    job: &Job,
    columns: Vec<BorrowedColumn<'py>>,
) -> Result<(ExplanationArrays<'py>, UnseenCounts)> {
    let (model, values) = (&model.0, view_columns(&columns));
    let (width, n_classes) = (values.len(), model.n_classes());
    if position.is_some_and(|position| position >= n_classes) {
        return Err(BindingError::value("no such class"));
    }
    let explainer = py.detach(|| model.explainer())?;
    let batch = Batch::new(model.schema(), &values)?;
    let scores = allocate_array(py, [batch.n_rows(), n_classes])?;
    let effects = allocate_array(py, [batch.n_rows(), width])?;
    let (mut scores_out, mut effects_out) = (scores.readwrite(), effects.readwrite());
    let (scores_out, effects_out) = (scores_out.as_slice_mut()?, effects_out.as_slice_mut()?);
    let ((), unseen) = run_on_batch(py, job, &batch, |monitor| {
        batch.score(model, scores_out, monitor)?;
        batch.fill(effects_out, monitor, |rows, effects| {
            let mut classes = vec![position.unwrap_or(0); rows.len()];
            if position.is_none() {
                let mut scores = vec![0.0; rows.len() * n_classes];
                model.score_encoded(rows, &mut scores);
                classes = scores.chunks(n_classes).map(argmax).collect();
            }
            explainer.explain_encoded(rows, &classes, effects);
        })
    })?;
    Ok(((explainer.base().to_vec(), scores, effects), unseen))
}

/// A reason's code, column, direction and text.
type Wording = (String, String, &'static str, String);
/// The distinct wordings; then by row and rank, the index of the wording or -1, and the effect.
type ReasonArrays<'py> = (Vec<Wording>, Bound<'py, PyArray2<isize>>, Bound<'py, PyArray2<f64>>);

/// Stores each distinct wording once, so that a large table needs few strings.
#[derive(Default)]
struct WordingTable<'m> {
    indices: HashMap<(&'m str, String), isize>,
    wordings: Vec<Wording>,
}

impl<'m> WordingTable<'m> {
    fn intern(&mut self, Reason { code, column, direction, text, .. }: Reason<'m>) -> isize {
        *self.indices.entry((column, text)).or_insert_with_key(|(_, text)| {
            self.wordings.push((code.into(), column.into(), direction.as_str(), text.clone()));
            self.wordings.len() as isize - 1
        })
    }
}

/// Each row's reasons against a class; with `adverse_only`, none for rows that are decided it.
#[pyfunction]
pub fn find_reasons<'py>(
    model: &Bound<'py, Model>,
    class_index: usize,
    reason_codes: Vec<(String, String)>,
    max_count: usize,
    adverse_only: bool,
    job: &Job,
    columns: Vec<BorrowedColumn<'py>>,
) -> Result<ReasonArrays<'py>> {
    let (py, model, values) = (model.py(), &model.get().0, view_columns(&columns));
    let (width, n_classes) = (values.len(), model.n_classes());
    if class_index >= n_classes {
        return Err(BindingError::value("no such class"));
    }
    let codes = ReasonCodes::new(model, reason_codes)?;
    let explainer = py.detach(|| model.explainer())?;
    let batch = Batch::new(model.schema(), &values)?;
    let shape = [batch.n_rows(), max_count.min(width)];
    let mut cells = vec![(-1, 0.0); shape[0] * shape[1]];
    let table = Mutex::new(WordingTable::default());
    let process_block = |rows: Rows, cells: &mut [(isize, f64)]| {
        let mut selected: Vec<_> = (0..rows.len()).collect();
        if adverse_only {
            let mut scores = vec![0.0; rows.len() * n_classes];
            model.score_encoded(rows, &mut scores);
            selected
                .retain(|row| model.decide(&scores[row * n_classes..][..n_classes]) != class_index);
        }
        let get_row = |&row: &usize| (0..width).map(move |column| rows.get(row, column));
        let encoded: Vec<_> = selected.iter().flat_map(get_row).collect();
        let found = explainer
            .find_reasons(Rows::row_major(&encoded, width), class_index, &codes, max_count)
            .expect("the class and the codes are this model's");
        let mut table = table.lock().expect("no holder of the lock panics");
        for (row, reasons) in selected.into_iter().zip(found) {
            for (cell, reason) in cells[row * shape[1]..].iter_mut().zip(reasons) {
                cell.1 = reason.effect;
                cell.0 = table.intern(reason);
            }
        }
    };
    run_on_batch(py, job, &batch, |monitor| batch.fill(&mut cells, monitor, process_block))?;
    let (indices, effects): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
    Ok((
        table.into_inner().expect("no holder of the lock panics").wordings,
        indices.into_pyarray(py).reshape(shape)?,
        effects.into_pyarray(py).reshape(shape)?,
    ))
}
