//! Scores raw rows, one at a time or in batches.

use crate::error::{Error, Result};
use crate::explain::{Explanation, Reason, ReasonCodes};
use crate::model::{Class, Model};
use crate::rows::Rows;
use crate::value::{Encoder, Value};

/// Scores rows of named values with one model, from [`Model::scorer`].
///
/// It owns its buffers, so keep one per thread. Once they have grown, a hard tree allocates nothing
/// per row, unless a non-ASCII category needs normalisation.
#[derive(Debug, Clone)]
pub struct Scorer<'m> {
    model: &'m Model,
    encoder: Encoder,
    /// Row-major.
    encoded: Vec<f64>,
    probabilities: Vec<f64>,
}

/// A model's output for one row.
#[derive(Debug, Clone, Copy)]
pub struct Scores<'a> {
    model: &'a Model,
    encoded: &'a [f64],
    probabilities: &'a [f64],
}

/// Marks a column that a row has not given yet. No value is encoded as infinity.
const ABSENT: f64 = f64::INFINITY;

impl Model {
    /// A scorer for rows of named values.
    pub fn scorer(&self) -> Scorer<'_> {
        let (encoded, probabilities) = (Vec::new(), Vec::new());
        Scorer { model: self, encoder: Encoder::default(), encoded, probabilities }
    }
}

impl Scorer<'_> {
    /// Scores one row of `(name, value)` pairs, in any order. Names that the model does not read,
    /// such as protected columns, are ignored.
    ///
    /// # Errors
    /// If a column that the model reads is absent or given twice, or a number cannot be parsed. A
    /// missing value must be [`Value::Missing`], so that a misspelt name is never read as one.
    pub fn score<'v>(
        &mut self,
        row: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value<'v>>)>,
    ) -> Result<Scores<'_>> {
        self.encode(row)?;
        Ok(self.finish_row())
    }

    /// Encodes one row for [`Model::score_encoded`], without scoring it.
    ///
    /// # Errors
    /// As for [`score`](Self::score).
    pub fn encode<'v>(
        &mut self,
        row: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value<'v>>)>,
    ) -> Result<&[f64]> {
        self.encoded.clear();
        self.encode_row(row)?;
        Ok(&self.encoded)
    }

    /// Scores one row whose values follow [`Schema::columns`](crate::Schema::columns), which saves
    /// looking up their names.
    ///
    /// # Errors
    /// If there are too few or too many values, or a number cannot be read.
    pub fn score_in_order<'v>(
        &mut self,
        values: impl IntoIterator<Item = impl Into<Value<'v>>>,
    ) -> Result<Scores<'_>> {
        let schema = self.model.schema();
        let (expected, mut values) = (schema.columns().len(), values.into_iter());
        self.encoded.clear();
        self.encoded.reserve(expected);
        for (position, value) in (0..expected).zip(&mut values) {
            self.encoded.push(self.encoder.encode(schema, position, &value.into())?);
        }
        if self.encoded.len() < expected || values.next().is_some() {
            return Err(Error::RowLength { expected });
        }
        Ok(self.finish_row())
    }

    /// Scores many rows, each as [`score`](Self::score) takes it and with the same result.
    ///
    /// # Errors
    /// [`Error::Row`], for the earliest row that cannot be read.
    pub fn score_batch<'v>(
        &mut self,
        rows: impl IntoIterator<
            Item = impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value<'v>>)>,
        >,
    ) -> Result<impl ExactSizeIterator<Item = Scores<'_>>> {
        self.encoded.clear();
        for (index, row) in rows.into_iter().enumerate() {
            self.encode_row(row).map_err(|cause| Error::Row { index, cause: Box::new(cause) })?;
        }
        self.score_buffer();
        let model = self.model;
        let rows = self.encoded.chunks(model.schema().columns().len());
        let outputs = rows.zip(self.probabilities.chunks(model.n_classes()));
        Ok(outputs.map(move |(encoded, probabilities)| Scores { model, encoded, probabilities }))
    }

    fn encode_row<'v>(
        &mut self,
        row: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value<'v>>)>,
    ) -> Result<()> {
        let (schema, start) = (self.model.schema(), self.encoded.len());
        let name_at = |position: usize| schema.columns()[position].name.clone();
        self.encoded.resize(start + schema.columns().len(), ABSENT);
        let encoded = &mut self.encoded[start..];
        for (name, value) in row {
            let Some(position) = schema.position(name.as_ref()) else { continue };
            if encoded[position] != ABSENT {
                return Err(Error::DuplicateColumn { column: name_at(position) });
            }
            encoded[position] = self.encoder.encode(schema, position, &value.into())?;
        }
        match encoded.iter().position(|&value| value == ABSENT) {
            Some(position) => Err(Error::MissingColumn { column: name_at(position) }),
            None => Ok(()),
        }
    }

    fn score_buffer(&mut self) {
        let rows = Rows::row_major(&self.encoded, self.model.schema().columns().len());
        self.probabilities.resize(rows.len() * self.model.n_classes(), 0.0);
        self.model.score_encoded(rows, &mut self.probabilities);
    }

    fn finish_row(&mut self) -> Scores<'_> {
        self.score_buffer();
        Scores { model: self.model, encoded: &self.encoded, probabilities: &self.probabilities }
    }
}

impl<'a> Scores<'a> {
    /// The probability of each of [`Header::classes`](crate::Header::classes).
    pub fn probabilities(&self) -> &'a [f64] {
        self.probabilities
    }

    /// The decision: by the model's cutoff, or without one the first most probable class.
    pub fn class(&self) -> &'a Class {
        &self.model.header().classes[self.class_index()]
    }

    /// The index of [`class`](Self::class) in the probabilities.
    pub fn class_index(&self) -> usize {
        self.model.decide(self.probabilities)
    }

    /// The columns whose category was not seen in training. Such a row is still scored. A
    /// [`pooled`](crate::Column::pooled) column is never among them.
    pub fn unseen(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let schema = self.model.schema();
        let cells = schema.columns().iter().zip(self.encoded).enumerate();
        cells.filter_map(move |(position, (column, &value))| {
            schema.is_unseen(position, value).then_some(column.name.as_str())
        })
    }

    /// The row as [`Model::score_encoded`] takes it.
    pub fn encoded(&self) -> &'a [f64] {
        self.encoded
    }

    /// How each column moved the probability of the class at this position.
    ///
    /// # Errors
    /// As for [`Model::explainer`], or if there is no such class.
    pub fn explain(&self, class: usize) -> Result<Explanation<'a>> {
        let score = *self.probabilities.get(class).ok_or(Error::NoSuchClass { class })?;
        Ok(self.model.explainer()?.explain(self.encoded, class, score))
    }

    /// Up to `max_count` reasons why the probability of the class at this index is not higher.
    ///
    /// # Errors
    /// As for [`Model::explainer`] and [`Explainer::find_reasons`](crate::Explainer::find_reasons).
    pub fn find_reasons(
        &self,
        class: usize,
        codes: &'a ReasonCodes,
        max_count: usize,
    ) -> Result<Vec<Reason<'a>>> {
        let row = Rows::row_major(self.encoded, self.encoded.len());
        Ok(self.model.explainer()?.find_reasons(row, class, codes, max_count)?.remove(0))
    }
}
