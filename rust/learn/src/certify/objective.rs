//! The training loss, as a function of the rows' raw outputs.
//!
//! Two classes have one raw output, the second class's margin; more classes have one each.

use lambdafair_model::certified::Knee;
use lambdafair_model::{Link, run_vectorized};
use rayon::prelude::*;

use crate::table::Target;

/// The rows in one parallel task.
pub const ROWS_PER_TASK: usize = 1 << 15;

/// Bounds how much the recalibrated loss can outweigh the plain one.
const MAX_CALIBRATION: f64 = 10.0;
pub const IDENTITY_CALIBRATION: [f64; 2] = [0.0, 1.0];

/// One raw output, and the loss's derivatives by it, for every row.
#[derive(Debug, Clone)]
pub struct RowState {
    pub margins: Vec<f32>,
    /// The negative gradient.
    pub residuals: Vec<f32>,
    pub hessians: Vec<f32>,
    /// The offset and the factor that would calibrate the margins, were there no certificate.
    pub calibration: [f64; 2],
}

pub trait Objective: Sync {
    /// Per raw output, the best constant under the softmax link.
    fn compute_initial_margins(&self) -> Vec<f64>;

    /// Sets the residuals and hessians from the margins.
    fn compute_gradients(&self, link: Link, outputs: &mut [RowState]);

    /// The total loss of a model with one raw output, in nats.
    fn compute_loss(&self, link: Link, margins: &[f32]) -> f64;

    /// Steps the multipliers of any constraints; returns whether they have converged.
    fn update_multipliers(&self, _link: Link, _rows: &RowState) -> bool {
        true
    }
}

/// The weighted negative log-likelihood; for two classes, mixed with that of recalibrated margins.
///
/// Under a strict policy the scores are flatter than the data, and log loss alone would spend every
/// weak feature's whole budget on widening them, at the expense of their order. The recalibrated
/// loss measures that order alone. Where no bound is active, the two are the same.
pub struct LogLoss<'a> {
    target: Target<'a>,
    /// Scaled to add up to Kish's effective sample size, so that a loss difference is evidence.
    weights: Vec<f32>,
    ranking_weight: f32,
}

impl<'a> LogLoss<'a> {
    pub fn new(target: Target<'a>, ranking_weight: f64) -> Self {
        let weights = || (0..target.classes.len()).map(|row| target.weight(row));
        let max_weight = weights().fold(0.0, f64::max);
        let sum_powers = |power| weights().map(|w| (w / max_weight).powi(power)).sum::<f64>();
        let factor = sum_powers(1) / sum_powers(2) / max_weight;
        let weights = weights().map(|weight| (weight * factor) as f32).collect();
        Self { target, weights, ranking_weight: ranking_weight as f32 }
    }

    /// Sets one task's residuals and hessians. Returns the sums for a Newton step on `calibration`:
    /// of the recalibrated residual, × x, and of its hessian, × x and × x², for x = margin − `center`.
    #[inline(always)]
    fn differentiate_rows(
        &self,
        (link, calibration, center): (BinaryLink, [f64; 2], f32),
        first_row: usize,
        (margins, residuals, hessians): (&[f32], &mut [f32], &mut [f32]),
    ) -> [f64; 5] {
        const LANES: usize = 64;
        let [offset, factor] = calibration.map(|value| value as f32);
        // Shrinkage alone gives a factor just above 1, which is no reason to favour the order.
        let ranking = self.ranking_weight * (1.0 - factor.recip());
        let (plain, ranking) = (1.0 - ranking, ranking * factor);
        let mut sums = [[0f32; LANES]; 5];
        for start in (0..margins.len()).step_by(LANES) {
            let len = LANES.min(margins.len() - start);
            let (margins, weights) =
                (&margins[start..][..len], &self.weights[first_row + start..][..len]);
            let (residuals, hessians) =
                (&mut residuals[start..][..len], &mut hessians[start..][..len]);
            let classes = &self.target.classes[first_row + start..][..len];
            let mut own = [[0f32; LANES]; 2];
            for lane in 0..len {
                [own[0][lane], own[1][lane]] = link.differentiate(margins[lane], classes[lane]);
            }
            let mut other = own;
            if calibration != IDENTITY_CALIBRATION {
                for lane in 0..len {
                    let margin = offset + factor * margins[lane];
                    [other[0][lane], other[1][lane]] = link.differentiate(margin, classes[lane]);
                }
            }
            for lane in 0..len {
                let (r, h) = (weights[lane] * other[0][lane], weights[lane] * other[1][lane]);
                residuals[lane] = plain * weights[lane] * own[0][lane] + ranking * r;
                hessians[lane] = plain * weights[lane] * own[1][lane] + ranking * factor * h;
                let x = margins[lane] - center;
                sums[0][lane] += r;
                sums[1][lane] += r * x;
                sums[2][lane] += h;
                sums[3][lane] += h * x;
                sums[4][lane] += h * x * x;
            }
        }
        sums.map(|lanes| lanes.into_iter().map(f64::from).sum())
    }

    fn compute_multiclass_gradients(&self, outputs: &mut [RowState]) {
        // The classes step together, and each step lowers the others' probabilities.
        const HESSIAN_FACTOR: f32 = 1.5;
        let row_count = self.weights.len();
        let (mut highest, mut totals) = (vec![f32::MIN; row_count], vec![0f32; row_count]);
        run_vectorized(
            #[inline(always)]
            || {
                for output in outputs.iter() {
                    for (highest, &margin) in highest.iter_mut().zip(&output.margins) {
                        *highest = highest.max(margin);
                    }
                }
                for RowState { margins, residuals, .. } in outputs.iter_mut() {
                    let (margins, residuals) = (&margins[..row_count], &mut residuals[..row_count]);
                    for row in 0..row_count {
                        residuals[row] = exp_negative(highest[row] - margins[row]);
                        totals[row] += residuals[row];
                    }
                }
                for (class, RowState { residuals, hessians, .. }) in (0..).zip(outputs) {
                    for row in 0..row_count {
                        let (p, weight) = (residuals[row] / totals[row], self.weights[row]);
                        residuals[row] =
                            weight * (f32::from(self.target.classes[row] == class) - p);
                        hessians[row] = HESSIAN_FACTOR * weight * p * (1.0 - p);
                    }
                }
            },
        );
    }
}

impl Objective for LogLoss<'_> {
    fn compute_initial_margins(&self) -> Vec<f64> {
        let mut totals = vec![0.0; self.target.n_classes];
        for (&class, &weight) in self.target.classes.iter().zip(&self.weights) {
            totals[class as usize] += f64::from(weight);
        }
        let floor = 1e-9 * totals.iter().sum::<f64>();
        let logs = Vec::from_iter(totals.iter().map(|total| libm::log(total.max(floor))));
        match logs[..] {
            [first, second] => vec![second - first],
            _ => logs.iter().map(|log| log - logs[0]).collect(),
        }
    }

    fn compute_gradients(&self, link: Link, outputs: &mut [RowState]) {
        let ([output], 2) = (&mut *outputs, self.target.n_classes) else {
            return self.compute_multiclass_gradients(outputs);
        };
        // Margins under a capped link lie far from 0, where single precision could not square them.
        let constants = (BinaryLink::new(link), output.calibration, output.margins[0]);
        let tasks = (
            output.margins.par_chunks(ROWS_PER_TASK),
            output.residuals.par_chunks_mut(ROWS_PER_TASK),
            output.hessians.par_chunks_mut(ROWS_PER_TASK),
        );
        let parts = tasks.into_par_iter().enumerate().map(|(task, rows)| {
            run_vectorized(
                #[inline(always)]
                || self.differentiate_rows(constants, task * ROWS_PER_TASK, rows),
            )
        });
        let parts: Vec<_> = parts.collect();
        let sums = std::array::from_fn(|part| parts.iter().map(|sums| sums[part]).sum());
        output.calibration = step_calibration(output.calibration, sums, constants.2.into());
    }

    fn compute_loss(&self, link: Link, margins: &[f32]) -> f64 {
        let link = BinaryLink::new(link);
        let rows = margins.iter().zip(self.target.classes).zip(&self.weights);
        let losses = rows.map(|((&margin, &class), &weight)| {
            let error = link.compute_error(margin, class).0.abs();
            -f64::from(weight * libm::logf((1.0 - error).max(1e-7)))
        });
        losses.sum()
    }
}

/// One damped Newton step on the offset and the factor, which stays from 1 to [`MAX_CALIBRATION`].
fn step_calibration(
    [offset, factor]: [f64; 2],
    [r, rx, h, hx, hxx]: [f64; 5],
    center: f64,
) -> [f64; 2] {
    let (h, mean) = (h + 1e-9, hx / (h + 1e-9));
    let step = (rx - mean * r) / ((hxx - mean * hx).max(0.0) + 1.0);
    match (factor + step.clamp(-0.3 * factor, 0.3 * factor)).min(MAX_CALIBRATION) {
        ..1.05 => IDENTITY_CALIBRATION,
        next => [offset + (r / h).clamp(-factor, factor) - (next - factor) * (mean + center), next],
    }
}

/// A link for two classes in single precision, without branches.
#[derive(Debug, Clone, Copy)]
pub struct BinaryLink {
    slope: f32,
    knee: f32,
    tail_offset: f32,
}

impl BinaryLink {
    pub fn new(link: Link) -> Self {
        let slope = get_link_slope(link);
        let Knee { margin, tail_offset } = Knee::new(slope);
        Self { slope: slope as f32, knee: margin as f32, tail_offset: tail_offset as f32 }
    }

    /// The log loss's negative gradient by the margin, and its expected hessian.
    #[inline(always)]
    fn differentiate(self, margin: f32, class: u32) -> [f32; 2] {
        let (error, variance) = self.compute_error(margin, class);
        // The derivative of the log-odds by the margin.
        let gain = self.slope / variance;
        let gain = if gain < 1.0 { gain } else { 1.0 };
        [gain * error, gain * gain * variance]
    }

    /// The class less the probability of class 1, and that probability's p (1 − p).
    #[inline(always)]
    pub fn compute_error(self, margin: f32, class: u32) -> (f32, f32) {
        let odds = exp_negative(margin.abs() - self.tail_offset);
        let is_linear = margin.abs() < self.knee;
        let smaller = if is_linear { 0.5 - self.slope * margin.abs() } else { odds / (1.0 + odds) };
        let size = if (margin > 0.0) == (class == 1) { smaller } else { 1.0 - smaller };
        (if class == 1 { size } else { -size }, smaller * (1.0 - smaller))
    }
}

/// The largest derivative of a probability by a margin.
pub fn get_link_slope(link: Link) -> f64 {
    if let Link::Capped { slope } = link { slope } else { 0.25 }
}

/// `exp(-x)` for `x` clipped to [0, 30], to 1e-6; unlike the system's, it vectorises.
#[inline(always)]
pub fn exp_negative(x: f32) -> f32 {
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let x = if x > 0.0 { x } else { 0.0 };
    let power = -std::f32::consts::LOG2_E * if x < 30.0 { x } else { 30.0 };
    let shifted = power + ROUNDER;
    let r = (power - (shifted - ROUNDER)) * std::f32::consts::LN_2;
    let series = 1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0)));
    (1.0 + r * (1.0 + r * (0.5 + r * series)))
        * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}
