//! Encodes a table as the network's inputs, and exports a trained network for raw columns.

use std::cmp::Reverse;
use std::ops::Range;

use lambdafair_model::{ColumnType, Input, Layer, Network};

use super::mlp::{Features, LayerShape, Real};
use crate::error::Result;
use crate::progress::ProgressMonitor;
use crate::table::{CategoricalColumn, ColumnValues, NumericColumn, Table};

/// Rarer categories are pooled into one input, which bounds the cost of a step.
const MAX_INPUTS_PER_COLUMN: usize = 1024;

enum Encoding {
    /// One standardised value, followed by a missing indicator if `has_missing`.
    Numeric { center: f64, scale: f64, has_missing: bool },
    /// The one-hot input of each code, and the frequency of each input. The last code is that of
    /// unlisted categories.
    OneHot { input_of_code: Vec<Option<u32>>, frequencies: Vec<f64> },
}

/// Every row's inputs. One-hot inputs are stored as indices, so memory is independent of
/// cardinality.
pub(super) struct DesignMatrix<F = f32> {
    encodings: Vec<Encoding>,
    pub n_rows: usize,
    pub n_numeric: usize,
    pub n_one_hot_indices: usize,
    pub n_one_hot_inputs: usize,
    numeric: Vec<F>,
    one_hot_indices: Vec<u32>,
}

impl<F: Real> DesignMatrix<F> {
    pub fn new(table: Table, monitor: &ProgressMonitor) -> Result<Self> {
        let (mut encodings, mut n_numeric, mut n_one_hot_indices) = (Vec::new(), 0, 0);
        for (column, values) in table.schema.columns().iter().zip(table.columns) {
            monitor.check_cancelled()?;
            encodings.push(match (&column.kind, values) {
                (&ColumnType::Numeric { scale, has_missing }, ColumnValues::Numeric(numeric)) => {
                    n_numeric += 1 + usize::from(has_missing);
                    Encoding::Numeric { center: compute_center(numeric, scale), scale, has_missing }
                }
                (_, ColumnValues::Categorical(categorical)) => {
                    n_one_hot_indices += 1;
                    build_one_hot(categorical)
                }
                _ => unreachable!("the schema was measured from these columns"),
            });
        }
        let n_one_hot_inputs = encodings.iter().map(Encoding::n_one_hot_inputs).sum();
        let mut numeric = Vec::with_capacity(table.n_rows() * n_numeric);
        let mut one_hot_indices = Vec::with_capacity(table.n_rows() * n_one_hot_indices);
        for row in 0..table.n_rows() {
            monitor.check_cancelled()?;
            let mut first = 0;
            for (encoding, values) in encodings.iter().zip(table.columns) {
                let value = values.get(row);
                match encoding {
                    &Encoding::Numeric { center, scale, has_missing } => {
                        let standard = Network::standardise(value, center, scale);
                        numeric.push(F::from_f64(if value.is_nan() { 0.0 } else { standard }));
                        numeric.extend(has_missing.then_some(F::from_f64(value.is_nan().into())));
                    }
                    Encoding::OneHot { input_of_code, .. } => {
                        one_hot_indices.push(first + input_of_code[value as usize].unwrap_or(0));
                    }
                }
                first += encoding.n_one_hot_inputs() as u32;
            }
        }
        Ok(Self {
            encodings,
            n_rows: table.n_rows(),
            n_numeric,
            n_one_hot_indices,
            n_one_hot_inputs,
            numeric,
            one_hot_indices,
        })
    }

    /// Replaces `numeric` and `one_hot_indices` with those of these rows.
    pub fn gather_rows(&self, rows: &[u32], numeric: &mut Vec<F>, one_hot_indices: &mut Vec<u32>) {
        numeric.clear();
        one_hot_indices.clear();
        for row in rows.iter().map(|&row| row as usize) {
            numeric.extend_from_slice(&self.numeric[row * self.n_numeric..][..self.n_numeric]);
            one_hot_indices.extend_from_slice(
                &self.one_hot_indices[row * self.n_one_hot_indices..][..self.n_one_hot_indices],
            );
        }
    }

    /// Consecutive rows, in place.
    pub fn slice(&self, rows: Range<usize>) -> Features<'_, F> {
        Features {
            len: rows.len(),
            numeric: &self.numeric[rows.start * self.n_numeric..rows.end * self.n_numeric],
            one_hot_indices: &self.one_hot_indices
                [rows.start * self.n_one_hot_indices..rows.end * self.n_one_hot_indices],
        }
    }

    /// The classifier as a model that reads raw columns.
    pub fn export_network(&self, shapes: &[LayerShape], parameters: &[F]) -> Network {
        let wide: Vec<f64> = parameters.iter().map(|value| value.as_f64()).collect();
        let (first, width) = (&shapes[0], shapes[0].n_units);
        let (numeric_weights, one_hot_weights) =
            wide[first.weights.clone()].split_at(self.n_numeric * width);
        let (mut numeric_weights, mut one_hot_weights) =
            (numeric_weights.chunks(width), one_hot_weights.chunks(width));
        let mut next_vector = || numeric_weights.next().unwrap_or_default().to_vec();
        let input = |encoding: &Encoding| match encoding {
            &Encoding::Numeric { center, scale, has_missing } => {
                let weights = next_vector();
                let missing = if has_missing { next_vector() } else { vec![0.0; width] };
                Input::Numeric { center, scale, weights, missing }
            }
            Encoding::OneHot { input_of_code, frequencies } => {
                let (mut vectors, mut average) = (Vec::new(), vec![0.0; width]);
                for (frequency, vector) in frequencies.iter().zip(&mut one_hot_weights) {
                    vectors.extend_from_slice(vector);
                    average
                        .iter_mut()
                        .zip(vector)
                        .for_each(|(sum, value)| *sum += frequency * value);
                }
                // A category absent from training has no weights, so it gets the mean vector.
                vectors.append(&mut average);
                let codes = input_of_code.iter();
                let vector_of_code = codes.map(|input| input.unwrap_or(frequencies.len() as u32));
                Input::Categorical { vectors, vector_of_code: vector_of_code.collect() }
            }
        };
        let layers = shapes[1..].iter().map(|shape| Layer {
            weights: wide[shape.weights.clone()].to_vec(),
            biases: wide[shape.biases.clone()].to_vec(),
        });
        Network {
            inputs: self.encodings.iter().map(input).collect(),
            biases: wide[first.biases.clone()].to_vec(),
            layers: layers.collect(),
        }
    }
}

impl Encoding {
    fn n_one_hot_inputs(&self) -> usize {
        match self {
            Self::Numeric { .. } => 0,
            Self::OneHot { frequencies, .. } => frequencies.len(),
        }
    }
}

/// The winsorised mean: values are clipped to [`Network::CLIP_LIMIT`] scales from the median.
fn compute_center(numeric: &NumericColumn, scale: f64) -> f64 {
    let mut present = numeric.to_contiguous().into_owned();
    present.retain(|value| !value.is_nan());
    let count = present.len();
    if count == 0 {
        return 0.0;
    }
    let median = *present.select_nth_unstable_by(count / 2, f64::total_cmp).1;
    let total: f64 = present.iter().map(|&value| Network::standardise(value, median, scale)).sum();
    median + scale * (total / count as f64)
}

fn build_one_hot(categorical: &CategoricalColumn) -> Encoding {
    let counts = categorical.counts();
    let mut used: Vec<_> = (0..counts.len()).filter(|&code| counts[code] > 0).collect();
    used.sort_by_key(|&code| Reverse(counts[code]));
    let mut input_of_code = vec![None; categorical.unpooled_names().len() + 2];
    let mut frequencies = vec![0.0; used.len().min(MAX_INPUTS_PER_COLUMN)];
    for (rank, code) in used.into_iter().enumerate() {
        let input = rank.min(MAX_INPUTS_PER_COLUMN - 1);
        input_of_code[code] = Some(input as u32);
        frequencies[input] += counts[code] as f64 / categorical.codes().len() as f64;
    }
    Encoding::OneHot { input_of_code, frequencies }
}
