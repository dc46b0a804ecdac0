//! A multilayer perceptron that reads raw columns and gives the probability of the second class.

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::rows::Rows;
use crate::schema::{ColumnType, Schema};

/// Units summed at once, which is as many as stay in vector registers.
const UNITS_PER_BATCH: usize = 32;
/// No sum in a valid network can exceed this, so no score is ever NaN.
const MAX_PREACTIVATION: f64 = 1e100;

/// Each column adds a vector to `biases`; each layer then reads the ReLU of the sums before it.
/// The last has one unit, whose sigmoid is the score of the second class.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// One per column of the schema.
    pub inputs: Vec<Input>,
    /// One per unit of the first layer.
    pub biases: Vec<f64>,
    /// The layers after the first.
    pub layers: Vec<Layer>,
}

/// What a column adds to the first layer. Every vector has one value per unit of that layer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Input {
    /// Adds `weights` times the [standardised](Network::standardise) number.
    #[serde(rename = "number")]
    Numeric {
        /// The number that adds nothing.
        center: f64,
        /// The step that adds `weights` once.
        scale: f64,
        /// A vector.
        weights: Vec<f64>,
        /// The vector added for a missing number.
        missing: Vec<f64>,
    },
    /// Adds the category's vector.
    #[serde(rename = "labels")]
    Categorical {
        /// Vectors, one after the other.
        vectors: Vec<f64>,
        /// The vector of each code, from the missing category to the unseen one.
        vector_of_code: Vec<u32>,
    },
}

/// A fully connected layer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// A row per unit of the layer before, with a value per unit of this one.
    pub weights: Vec<f64>,
    /// One per unit.
    pub biases: Vec<f64>,
}

impl Network {
    /// How many scales from its center a number can count, so that a typo cannot swamp a score.
    pub const CLIP_LIMIT: f64 = 10.0;

    /// A number as the network reads it; NaN stays NaN.
    #[inline(always)]
    pub fn standardise(value: f64, center: f64, scale: f64) -> f64 {
        ((value - center) / scale).clamp(-Self::CLIP_LIMIT, Self::CLIP_LIMIT)
    }

    /// Writes the probabilities of one or two classes, row by row.
    ///
    /// Each unit's terms are added in order and never fused, so the bits depend on neither the
    /// batch nor the processor.
    pub fn score(&self, rows: Rows, n_classes: usize, scores: &mut [f64]) {
        if n_classes == 1 {
            return scores[..rows.len()].fill(1.0);
        }
        let max_width =
            self.layers.iter().map(|l| l.biases.len()).fold(self.biases.len(), usize::max);
        let mut buffer = vec![0.0; 2 * max_width];
        let scores = &mut scores.as_chunks_mut().0[..rows.len()];
        crate::simd::run_vectorized(
            #[inline(always)]
            || {
                for (row, out) in scores.iter_mut().enumerate() {
                    // libm, because the system's `exp` differs between platforms in the last bit.
                    let probability =
                        1.0 / (1.0 + libm::exp(-self.compute_logit(rows, row, &mut buffer)));
                    *out = [1.0 - probability, probability];
                }
            },
        );
    }

    #[inline(always)]
    fn compute_logit(&self, rows: Rows, row: usize, buffer: &mut [f64]) -> f64 {
        let (mut sums, mut next) = buffer.split_at_mut(buffer.len() / 2);
        let mut width = self.biases.len();
        accumulate(
            &self.biases,
            self.inputs.len(),
            sums,
            #[inline(always)]
            |column| self.inputs[column].term(rows.get(row, column), width),
        );
        for layer in &self.layers {
            for sum in &mut sums[..width] {
                *sum = if *sum > 0.0 { *sum } else { 0.0 };
            }
            let n_units = layer.biases.len();
            accumulate(
                &layer.biases,
                width,
                next,
                #[inline(always)]
                |unit| (sums[unit], &layer.weights[unit * n_units..]),
            );
            (sums, next, width) = (next, sums, layer.biases.len());
        }
        sums[0]
    }

    pub(crate) fn check(&self, schema: &Schema, n_classes: usize) -> Result<()> {
        require(n_classes <= 2, "a network has more than two classes")?;
        require(self.inputs.len() == schema.columns().len(), "a column lacks its weights")?;
        let mut width = self.biases.len();
        require(width > 0, "a layer has no units")?;
        let mut bound = l1_norm(&self.biases);
        for (column, input) in self.inputs.iter().enumerate() {
            bound += input.checked_bound(schema, column, width)?;
        }
        for layer in &self.layers {
            let units = layer.biases.len();
            let fits = units > 0 && width.checked_mul(units) == Some(layer.weights.len());
            require(fits, "a layer does not match the one before")?;
            require(bound <= MAX_PREACTIVATION, "a weight is too large or not a number")?;
            (width, bound) = (units, bound * l1_norm(&layer.weights) + l1_norm(&layer.biases));
        }
        require(bound <= MAX_PREACTIVATION, "a weight is too large or not a number")?;
        require(width == 1, "the last layer has more than one unit")
    }
}

impl Input {
    /// The factor and the vector that an encoded value adds.
    #[inline(always)]
    fn term(&self, value: f64, width: usize) -> (f64, &[f64]) {
        match self {
            Self::Numeric { missing, .. } if value.is_nan() => (1.0, missing),
            Self::Numeric { center, scale, weights, .. } => {
                (Network::standardise(value, *center, *scale), weights)
            }
            Self::Categorical { vectors, vector_of_code } => {
                let vector = vector_of_code[(value as usize).min(vector_of_code.len() - 1)];
                (1.0, &vectors[vector as usize * width..][..width])
            }
        }
    }

    /// A bound on what the input adds, if it suits its column.
    fn checked_bound(&self, schema: &Schema, column: usize, width: usize) -> Result<f64> {
        let (fits, bound) = match (self, &schema.columns()[column].kind) {
            (Self::Numeric { center, scale, weights, missing }, ColumnType::Numeric { .. }) => (
                center.is_finite()
                    && scale.is_normal()
                    && weights.len() == width
                    && missing.len() == width,
                Network::CLIP_LIMIT * l1_norm(weights) + l1_norm(missing),
            ),
            (Self::Categorical { vectors, vector_of_code }, ColumnType::Categorical { .. }) => (
                vectors.len().is_multiple_of(width)
                    && vector_of_code.len() == schema.unseen_code(column) as usize + 1
                    && vector_of_code.iter().all(|&index| (index as usize) < vectors.len() / width),
                l1_norm(vectors),
            ),
            _ => (false, 0.0),
        };
        require(fits, "a column's weights do not match it").map(|()| bound)
    }
}

/// Writes `start` plus `factor * vector` for each term.
#[inline(always)]
fn accumulate<'a>(
    start: &[f64],
    n_terms: usize,
    out: &mut [f64],
    term: impl Fn(usize) -> (f64, &'a [f64]),
) {
    let mut unit = 0;
    while unit + UNITS_PER_BATCH <= start.len() {
        unit += accumulate_units::<UNITS_PER_BATCH>(unit, start, n_terms, out, &term);
    }
    while unit + 8 <= start.len() {
        unit += accumulate_units::<8>(unit, start, n_terms, out, &term);
    }
    while unit < start.len() {
        unit += accumulate_units::<1>(unit, start, n_terms, out, &term);
    }
}

#[inline(always)]
fn accumulate_units<'a, const N: usize>(
    first: usize,
    start: &[f64],
    n_terms: usize,
    out: &mut [f64],
    term: &impl Fn(usize) -> (f64, &'a [f64]),
) -> usize {
    let mut sums = start[first..].as_chunks::<N>().0[0];
    for index in 0..n_terms {
        let (factor, vector) = term(index);
        let vector = vector[first..].as_chunks::<N>().0[0];
        for unit in 0..N {
            sums[unit] += factor * vector[unit];
        }
    }
    out[first..].as_chunks_mut().0[0] = sums;
    N
}

/// The sum of the magnitudes; NaN if any value is.
fn l1_norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value.abs()).sum()
}
