//! A multilayer perceptron with ReLU and inverted dropout: forward pass and backpropagation.

use std::ops::Range;

use fastrand::Rng;
use lambdafair_model::run_vectorized;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, NdFloat};

const LANES: usize = 16;
/// Up to this many units, the matrix library spends longer arranging a product than computing it.
const MAX_NARROW_UNITS: usize = 3;

/// Training runs in `f32`. The same code runs in `f64`, where gradients can be checked closely.
pub(super) trait Real: NdFloat {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        Self::from(value).unwrap_or_else(Self::nan)
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self.to_f64().unwrap_or(f64::NAN)
    }
}

impl<F: NdFloat> Real for F {}

/// A batch of rows, row by row.
#[derive(Clone, Copy)]
pub(super) struct Features<'a, F> {
    pub len: usize,
    pub numeric: &'a [F],
    /// The indices of the ones among each row's one-hot inputs, which follow the numeric inputs.
    pub one_hot_indices: &'a [u32],
}

/// Where a layer lies among the parameters: a row of weights per input, then a row of biases.
#[derive(Debug, Clone)]
pub(super) struct LayerShape {
    /// The dense inputs. In the first layer, the weights of the one-hot inputs follow theirs.
    pub n_inputs: usize,
    pub n_units: usize,
    pub weights: Range<usize>,
    pub biases: Range<usize>,
}

pub(super) struct Mlp<F> {
    pub shapes: Vec<LayerShape>,
    pub parameters: Vec<F>,
    pub gradients: Vec<F>,
    /// Per layer, what the last forward pass gave.
    outputs: Vec<Vec<F>>,
    /// Per layer, the gradient of the loss with respect to its pre-activations.
    deltas: Vec<Vec<F>>,
    /// What the last forward pass multiplied surviving units by.
    dropout_scale: F,
}

impl<F: Real> Mlp<F> {
    /// `n_one_hot_indices` of the `n_one_hot_inputs` one-hot inputs are 1 in each row.
    pub fn new(
        n_numeric: usize,
        (n_one_hot_indices, n_one_hot_inputs): (usize, usize),
        units: &[usize],
        rng: &mut Rng,
    ) -> Self {
        let (mut shapes, mut parameters) = (Vec::new(), Vec::new());
        let (mut n_inputs, mut n_rows, mut n_active) =
            (n_numeric, n_numeric + n_one_hot_inputs, n_numeric + n_one_hot_indices);
        for &n_units in units {
            let weights = parameters.len()..parameters.len() + n_rows * n_units;
            let biases = weights.end..weights.end + n_units;
            let limit = (n_active as f64).sqrt().recip();
            parameters.resize_with(biases.end, || F::from_f64((2.0 * rng.f64() - 1.0) * limit));
            shapes.push(LayerShape { n_inputs, n_units, weights, biases });
            (n_inputs, n_rows, n_active) = (n_units, n_units, n_units);
        }
        let (gradients, buffers) = (vec![F::zero(); parameters.len()], vec![vec![]; units.len()]);
        Self {
            shapes,
            parameters,
            gradients,
            outputs: buffers.clone(),
            deltas: buffers,
            dropout_scale: F::one(),
        }
    }

    /// The output logits. Each hidden unit is dropped with probability `dropout`.
    pub fn forward(&mut self, batch: Features<F>, dropout: f64, rng: &mut Rng) -> &[F] {
        self.dropout_scale = F::from_f64(1.0 / (1.0 - dropout));
        let (last, n_one_hot_indices) =
            (self.shapes.len() - 1, batch.one_hot_indices.len() / batch.len);
        for (layer, shape) in self.shapes.iter().enumerate() {
            let (before, rest) = self.outputs.split_at_mut(layer);
            let (inputs, sums) = (before.last().map_or(batch.numeric, Vec::as_slice), &mut rest[0]);
            let (weights, width) = (&self.parameters[shape.weights.clone()], shape.n_units);
            sums.resize(batch.len * width, F::zero());
            let multiplied = matrix(weights, shape.n_inputs, width);
            if width <= MAX_NARROW_UNITS {
                multiply_narrow(inputs, multiplied, sums);
            } else {
                multiply(matrix(inputs, batch.len, shape.n_inputs), multiplied, sums);
            }
            let (biases, dropout_scale) =
                (&self.parameters[shape.biases.clone()], self.dropout_scale);
            run_vectorized(
                #[inline(always)]
                || {
                    for row in sums.chunks_exact_mut(width) {
                        add(row, biases);
                    }
                    if layer == 0 {
                        for (index, row) in sums.chunks_exact_mut(width).enumerate() {
                            for &one_hot_index in &batch.one_hot_indices
                                [index * n_one_hot_indices..][..n_one_hot_indices]
                            {
                                add(
                                    row,
                                    &weights[(shape.n_inputs + one_hot_index as usize) * width..],
                                );
                            }
                        }
                    }
                    if layer < last {
                        activate(sums, dropout, dropout_scale, rng.u32(..));
                    }
                },
            );
        }
        &self.outputs[last]
    }

    /// Sets `gradients`, given the gradient of the loss with respect to the last forward pass's
    /// logits.
    pub fn backward(&mut self, batch: Features<F>, output_deltas: &[F]) {
        let n_one_hot_indices = batch.one_hot_indices.len() / batch.len;
        output_deltas.clone_into(&mut self.deltas[self.shapes.len() - 1]);
        for (layer, shape) in self.shapes.iter().enumerate().rev() {
            let (earlier, rest) = self.deltas.split_at_mut(layer);
            let (deltas, width, dropout_scale) = (&rest[0], shape.n_units, self.dropout_scale);
            let inputs = if layer == 0 { batch.numeric } else { &self.outputs[layer - 1] };
            let gradients = &mut self.gradients[shape.weights.start..shape.biases.end];
            let (weight_gradients, rest) = gradients.split_at_mut(shape.n_inputs * width);
            rest.fill(F::zero());
            let (one_hot_gradients, bias_gradients) = rest.split_at_mut(rest.len() - width);

            let by_row = matrix(deltas, batch.len, width);
            multiply(matrix(inputs, batch.len, shape.n_inputs).t(), by_row, weight_gradients);
            if let Some(earlier) = earlier.last_mut() {
                let weights = &self.parameters[shape.weights.clone()];
                earlier.resize(inputs.len(), F::zero());
                multiply(by_row, matrix(weights, shape.n_inputs, width).t(), earlier);
            }
            run_vectorized(
                #[inline(always)]
                || {
                    for row in deltas.chunks_exact(width) {
                        add(bias_gradients, row);
                    }
                    if let Some(earlier) = earlier.last_mut() {
                        backpropagate_activation(earlier, inputs, dropout_scale);
                    } else {
                        for (index, row) in deltas.chunks_exact(width).enumerate() {
                            for &one_hot_index in &batch.one_hot_indices
                                [index * n_one_hot_indices..][..n_one_hot_indices]
                            {
                                add(&mut one_hot_gradients[one_hot_index as usize * width..], row);
                            }
                        }
                    }
                },
            );
        }
    }

    /// After a backward pass, the gradient of the loss with respect to each row's first input.
    pub fn input_gradients(&self) -> impl Iterator<Item = F> {
        let weights = &self.parameters[..self.shapes[0].n_units];
        self.deltas[0].chunks_exact(weights.len()).map(|row| dot(row, weights))
    }
}

impl<'a, F> Features<'a, F> {
    /// One number per row.
    pub fn from_column(numeric: &'a [F]) -> Self {
        Self { len: numeric.len(), numeric, one_hot_indices: &[] }
    }
}

/// ReLU and dropout. The draws hash each position, since a generator's would not vectorise.
#[inline(always)]
fn activate<F: Real>(sums: &mut [F], dropout: f64, dropout_scale: F, seed: u32) {
    let dropped_below = (dropout * f64::from(u32::MAX)) as u32;
    for (position, sum) in sums.iter_mut().enumerate() {
        let kept =
            dropped_below == 0 || hash_u32(seed.wrapping_add(position as u32)) >= dropped_below;
        *sum = if kept & (*sum > F::zero()) { *sum * dropout_scale } else { F::zero() };
    }
}

/// The backward pass of [`activate`].
#[inline(always)]
fn backpropagate_activation<F: Real>(deltas: &mut [F], outputs: &[F], dropout_scale: F) {
    let outputs = &outputs[..deltas.len()];
    for index in 0..deltas.len() {
        deltas[index] *= if outputs[index] > F::zero() { dropout_scale } else { F::zero() };
    }
}

/// The finaliser of Austin Appleby's MurmurHash3.
#[inline(always)]
fn hash_u32(bits: u32) -> u32 {
    let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// Adds as many values as the shorter slice has.
#[inline(always)]
fn add<F: Real>(sums: &mut [F], terms: &[F]) {
    // The compiler's own vector loop needs more values than a layer has before it starts.
    let len = sums.len().min(terms.len());
    let (sums, terms) = (sums[..len].as_chunks_mut::<LANES>(), terms[..len].as_chunks::<LANES>());
    for index in 0..len / LANES {
        let (mut block, other) = (sums.0[index], terms.0[index]);
        for lane in 0..LANES {
            block[lane] += other[lane];
        }
        sums.0[index] = block;
    }
    for index in 0..len % LANES {
        sums.1[index] += terms.1[index];
    }
}

fn matrix<F>(values: &[F], n_rows: usize, n_columns: usize) -> ArrayView2<'_, F> {
    ArrayView2::from_shape((n_rows, n_columns), values).expect("buffers follow the shapes")
}

fn multiply<F: Real>(left: ArrayView2<F>, right: ArrayView2<F>, product: &mut [F]) {
    let shape = (left.nrows(), right.ncols());
    let mut product = ArrayViewMut2::from_shape(shape, product).expect("buffers follow the shapes");
    general_mat_mul(F::one(), &left, &right, F::zero(), &mut product);
}

fn multiply_narrow<F: Real>(rows: &[F], weights: ArrayView2<F>, product: &mut [F]) {
    let (n_inputs, width) = weights.dim();
    for (unit, column) in weights.columns().into_iter().enumerate() {
        let column = column.to_vec();
        for row in 0..product.len() / width {
            product[row * width + unit] = dot(&rows[row * n_inputs..][..n_inputs], &column);
        }
    }
}

/// Several running sums, so that the loop is vectorised.
#[inline(always)]
fn dot<F: Real>(left: &[F], right: &[F]) -> F {
    let (left, right) = (left.as_chunks::<4>(), right[..left.len()].as_chunks::<4>());
    let mut sums = [F::zero(); 4];
    for index in 0..left.0.len() {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum += left.0[index][lane] * right.0[index][lane];
        }
    }
    let whole = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    (0..left.1.len()).fold(whole, |sum, index| sum + left.1[index] * right.1[index])
}
