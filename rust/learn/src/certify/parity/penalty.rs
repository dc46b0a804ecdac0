//! A p%-rule as a penalty on the loss, with its Lagrange multipliers found by dual ascent.
//!
//! The penalty is linear in the groups' selection rates, in which each decision is smoothed to a
//! sigmoid. So it moves the rows near the cutoff, and leaves the order of the others alone.

use std::sync::{Mutex, MutexGuard, PoisonError};

use lambdafair_model::{Link, run_vectorized};

use super::ParityParams;
use crate::certify::forest::sum_terms;
use crate::certify::objective::{Objective, RowState, exp_negative};
use crate::certify::params::TuningParams;
use crate::group_rates::{GroupRates, RateEstimator};
use crate::p_rule::{compute_max_setpoint, list_compared_classes, select_control_groups};

/// A constraint has converged within this many standard errors of its setpoint.
const TOLERANCE: f64 = 0.2;
/// A step's gain grows while the violation keeps its sign, and shrinks when the sign changes.
const GAIN_FACTORS: [f64; 2] = [0.6, 1.3];
const GAIN_RANGE: [f64; 2] = [0.5, 8.0];
/// Where slopes are at their bounds the model lags the multiplier, and a high gain would cycle. So
/// each change of sign also lowers the gain's upper limit, down to this.
const MIN_GAIN_LIMIT: f64 = 1.5;
/// An unattainable rule would raise its multiplier without end. At this bound a tenth of a
/// selection rate already outweighs the whole log loss.
const MAX_MULTIPLIER_PER_ROW: f64 = 7.0;
/// Bounds the steps where few rows are near the cutoff.
const MIN_KERNEL_MEAN: f64 = 0.02;

/// `rate[lower] ≥ setpoint × rate[higher]`, for the rates at which two groups get `class`.
#[derive(Clone, Copy)]
struct Constraint {
    /// The lower group, then the higher.
    groups: [usize; 2],
    class: usize,
    setpoint: f64,
    violation: f64,
    multiplier: f64,
    gain: f64,
    max_gain: f64,
}

/// A logistic kernel around the cutoff's margin.
#[derive(Clone, Copy)]
struct Kernel {
    threshold: f32,
    inverse_width: f32,
}

impl Kernel {
    /// The derivative of the sigmoid, scaled to a maximum of 1.
    #[inline(always)]
    fn evaluate(self, margin: f32) -> f32 {
        let odds = exp_negative(((margin - self.threshold) * self.inverse_width).abs());
        4.0 * odds / ((1.0 + odds) * (1.0 + odds))
    }

    /// The derivative of the smoothed decision by the margin.
    #[inline(always)]
    fn compute_slope(self, margin: f32) -> f32 {
        0.25 * self.inverse_width * self.evaluate(margin)
    }
}

struct State {
    /// Per protected feature.
    constraints: Vec<Vec<Constraint>>,
    /// Per protected feature and group, the rate on new rows less that on the training rows.
    offsets: Vec<Vec<f64>>,
    /// Per row, how much deciding the second class lowers the penalty, in nats.
    rewards: Vec<f32>,
    kernel: Kernel,
}

pub struct ParityPenalty<'a> {
    loss: &'a dyn Objective,
    params: &'a ParityParams<'a>,
    tuning: &'a TuningParams,
    /// 1 for a training row, and 0 for a held-out one.
    mask: &'a [f64],
    estimators: Vec<RateEstimator<'a>>,
    state: Mutex<State>,
}

impl<'a> ParityPenalty<'a> {
    pub fn new(
        loss: &'a dyn Objective,
        params: &'a ParityParams<'a>,
        tuning: &'a TuningParams,
        mask: &'a [f64],
    ) -> Self {
        let estimators = Vec::from_iter(
            params.attributes.iter().map(|&memberships| RateEstimator::new(memberships, mask)),
        );
        let classes = list_compared_classes(params.decision.rule.favourable, 2);
        let list_constraints = |estimator: &RateEstimator| {
            let (groups, mut constraints) = (select_control_groups(&estimator.sizes), Vec::new());
            for &lower in &groups {
                for &higher in groups.iter().filter(|&&higher| higher != lower) {
                    constraints.extend(classes.iter().map(|&class| Constraint {
                        groups: [lower, higher],
                        class,
                        setpoint: 0.0,
                        violation: 0.0,
                        multiplier: 0.0,
                        gain: 1.0,
                        max_gain: GAIN_RANGE[1],
                    }));
                }
            }
            constraints
        };
        let state = Mutex::new(State {
            constraints: estimators.iter().map(list_constraints).collect(),
            offsets: estimators.iter().map(|e| vec![0.0; e.sizes.len()]).collect(),
            rewards: vec![0.0; mask.len()],
            kernel: Kernel { threshold: 0.0, inverse_width: 1.0 },
        });
        Self { loss, params, tuning, mask, estimators, state }
    }

    /// From now on the rule applies to the rates on new rows, as `corrections` predicts them.
    pub fn correct_for_optimism(&self, corrections: &[f64]) {
        let weights = vec![1.0; corrections.len()];
        let estimate = |&memberships| {
            RateEstimator::new(memberships, &weights).estimate(|row| corrections[row]).0.rates
        };
        self.lock_state().offsets = self.params.attributes.iter().map(estimate).collect();
    }

    /// The largest shortfall from a setpoint, in standard errors.
    pub fn compute_max_shortfall(&self, link: Link, margins: &[f32]) -> f64 {
        let (state, threshold) = (self.lock_state(), self.params.find_threshold(link, margins));
        let mut max_shortfall = 0f64;
        for (index, constraints) in state.constraints.iter().enumerate() {
            let rates = self.estimate_rates(index, margins, threshold, &state.offsets[index]);
            for mut constraint in constraints.iter().copied() {
                max_shortfall = max_shortfall.max(self.measure_violation(&mut constraint, &rates));
            }
        }
        max_shortfall
    }

    fn estimate_rates(
        &self,
        index: usize,
        margins: &[f32],
        threshold: f32,
        offsets: &[f64],
    ) -> GroupRates {
        let (mut rates, _) =
            self.estimators[index].estimate(|row| f64::from(margins[row] > threshold));
        rates.rates.iter_mut().zip(offsets).for_each(|(rate, offset)| *rate += offset);
        rates
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn build_kernel(&self, link: Link, margins: &[f32]) -> Kernel {
        let compute_mean = |[sum]: [f64; 1]| sum / margins.len() as f64;
        let mean = compute_mean(sum_terms(margins.len(), |row| [margins[row]])) as f32;
        let deviation = compute_mean(sum_terms(margins.len(), |row| [(margins[row] - mean).abs()]));
        let width = (self.tuning.parity_kernel_width * deviation).max(1e-3);
        let threshold = self.params.find_threshold(link, margins);
        Kernel { threshold, inverse_width: width.recip() as f32 }
    }

    /// Sets the constraint's setpoint, violation and gain; returns the violation in standard
    /// errors, or 0 if the constraint is inactive.
    fn measure_violation(&self, constraint: &mut Constraint, rates: &GroupRates) -> f64 {
        let (min_p_rule, Constraint { groups, class, .. }) = (self.params.min_p_rule, *constraint);
        let [lower, higher] = groups.map(|group| rates.get_selection_rate(group, class));
        let error = rates.compute_log_ratio_error(groups, class);
        constraint.setpoint = (min_p_rule * (self.tuning.parity_margin * error).exp())
            .min(compute_max_setpoint(min_p_rule));
        let violation = constraint.setpoint * higher - lower;
        let product = violation * constraint.violation;
        constraint.violation = violation;
        if !constraint.is_active() {
            return 0.0;
        }
        if product < 0.0 {
            constraint.max_gain = (constraint.max_gain * GAIN_FACTORS[0]).max(MIN_GAIN_LIMIT);
        }
        let factor = GAIN_FACTORS[usize::from(product > 0.0)];
        constraint.gain = (constraint.gain * factor).clamp(GAIN_RANGE[0], constraint.max_gain);
        violation / (error * higher).max(f64::MIN_POSITIVE)
    }
}

impl Constraint {
    fn is_active(&self) -> bool {
        self.violation > 0.0 || self.multiplier > 0.0
    }
}

/// Steps the multipliers of one protected feature; returns the reward per unit of each group's
/// rate. `response` is the change in a rate per unit of reward on each of its rows.
fn step_multipliers(constraints: &mut [Constraint], sizes: &[f64], response: f64) -> Vec<f64> {
    // Constraints on one group move the same rows, so they divide the step.
    let mut active_counts = vec![0.0; sizes.len()];
    for constraint in constraints.iter().filter(|constraint| constraint.is_active()) {
        constraint.groups.iter().for_each(|&group| active_counts[group] += 1.0);
    }
    let max_multiplier = MAX_MULTIPLIER_PER_ROW * sizes.iter().sum::<f64>();
    let mut rewards = vec![0.0; sizes.len()];
    for constraint in constraints.iter_mut().filter(|constraint| constraint.is_active()) {
        let Constraint { groups: [lower, higher], setpoint, gain, violation, .. } = *constraint;
        let [a, b] = [lower, higher].map(|group| active_counts[group] / sizes[group]);
        let step = gain * violation / (response * (a + setpoint * setpoint * b));
        constraint.multiplier = (constraint.multiplier + step).clamp(0.0, max_multiplier);
        let sign = if constraint.class == 1 { 1.0 } else { -1.0 };
        rewards[lower] += sign * constraint.multiplier;
        rewards[higher] -= sign * constraint.multiplier * setpoint;
    }
    rewards
}

impl Objective for ParityPenalty<'_> {
    fn compute_initial_margins(&self) -> Vec<f64> {
        self.loss.compute_initial_margins()
    }

    fn compute_loss(&self, link: Link, margins: &[f32]) -> f64 {
        self.loss.compute_loss(link, margins)
    }

    fn compute_gradients(&self, link: Link, outputs: &mut [RowState]) {
        self.loss.compute_gradients(link, outputs);
        let RowState { margins, residuals, hessians, .. } = &mut outputs[0];
        let (state, len) = (self.lock_state(), margins.len());
        let (kernel, rewards) = (state.kernel, &state.rewards[..len]);
        let (residuals, hessians) = (&mut residuals[..len], &mut hessians[..len]);
        run_vectorized(
            #[inline(always)]
            || {
                for row in 0..len {
                    let slope = kernel.compute_slope(margins[row]);
                    residuals[row] += slope * rewards[row];
                    // The penalty is not convex, so this is the typical size of its curvature.
                    hessians[row] += 0.5 * kernel.inverse_width * slope * rewards[row].abs();
                }
            },
        );
    }

    fn update_multipliers(&self, link: Link, rows: &RowState) -> bool {
        let (margins, row_count) = (&rows.margins[..], rows.margins.len());
        let kernel = self.build_kernel(link, margins);
        let mut densities = vec![0f32; row_count];
        run_vectorized(
            #[inline(always)]
            || densities.iter_mut().zip(margins).for_each(|(d, &m)| *d = kernel.evaluate(m)),
        );
        let [density_sum, hessian_sum] =
            sum_terms(row_count, |row| [densities[row], densities[row] * rows.hessians[row]])
                .map(|sum| sum.max(1e-9));
        // A Newton step of each row alone, which overstates what a model can do. The integral of
        // the squared sigmoid's derivative gives the 24.
        let response = (density_sum / row_count as f64).max(MIN_KERNEL_MEAN)
            * f64::from(kernel.inverse_width).powi(2)
            / (24.0 * hessian_sum / density_sum);

        let (state, mut has_converged) = (&mut *self.lock_state(), true);
        state.kernel = kernel;
        state.rewards.fill(0.0);
        for (index, constraints) in state.constraints.iter_mut().enumerate() {
            let estimator = &self.estimators[index];
            let rates =
                self.estimate_rates(index, margins, kernel.threshold, &state.offsets[index]);
            for constraint in constraints.iter_mut() {
                has_converged &= self.measure_violation(constraint, &rates).abs() <= TOLERANCE;
            }
            let rewards =
                estimator.solve(&step_multipliers(constraints, &estimator.sizes, response));
            for (row, reward) in state.rewards.iter_mut().enumerate() {
                *reward +=
                    (self.mask[row] * estimator.memberships.compute_mean(row, &rewards)) as f32;
            }
        }
        if self.params.decision.selection_rate.is_some() {
            // The cutoff follows the margins, so moving them all together earns nothing.
            let mask = |row: usize| self.mask[row] as f32;
            let [total, weight] = sum_terms(row_count, |row| {
                [densities[row] * state.rewards[row], densities[row] * mask(row)]
            });
            let mean = (total / weight.max(1e-9)) as f32;
            state.rewards.iter_mut().enumerate().for_each(|(row, r)| *r -= mean * mask(row));
        }
        has_converged
    }
}
