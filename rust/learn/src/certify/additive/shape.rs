//! One shape function, and its Newton step within the slope budget.

use lambdafair_model::certified::Interval;

use super::chain::Chain;
use super::prior::{Hyperprior, Variance};
use crate::certify::features::{Feature, KnotGrid, dot};

/// Keeps the steps defined where a feature has no rows.
const MIN_HESSIAN: f64 = 1e-9;

#[derive(Debug, Clone)]
pub struct ShapeFunction {
    /// Laid out as [`Feature::evaluate_bins`] takes them.
    pub coefficients: Vec<f64>,
    /// Of the trend's factor, or of each category's effect.
    pub effect: Variance,
    /// Of the Brownian motion that is added to the trend.
    pub roughness: Variance,
    /// Of the difference between missing and present numbers.
    pub missing: Variance,
}

/// The quadratic model `Σ (h f² / 2 − b f)` of the loss, per coefficient `f`.
pub struct Quadratic {
    pub hessians: Vec<f64>,
    pub linear_terms: Vec<f64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Hyperpriors {
    pub effect: Hyperprior,
    pub roughness: Hyperprior,
}

impl ShapeFunction {
    pub fn new(feature: &Feature, initial_variance: f64) -> Self {
        let variance = Variance::new(initial_variance);
        let coefficients = vec![0.0; feature.get_coefficient_count()];
        Self { coefficients, effect: variance, roughness: variance, missing: variance }
    }

    /// The quadratic model around the coefficients, from each bin's residual and hessian.
    ///
    /// A row between two knots adds its hessian to both, which can only shorten the step.
    pub fn approximate_loss(&self, feature: &Feature, histogram: &[[f64; 2]]) -> Quadratic {
        let [residuals, mut hessians] =
            [0, 1].map(|part| feature.sum_by_coefficient(histogram.iter().map(|bin| bin[part])));
        hessians.iter_mut().for_each(|hessian| *hessian = hessian.max(MIN_HESSIAN));
        let terms = residuals.iter().zip(&hessians).zip(&self.coefficients);
        Quadratic { linear_terms: terms.map(|((r, h), f)| r + h * f).collect(), hessians }
    }

    /// The best coefficients within `bounds`. Updates the variances, and writes the `multipliers`.
    pub fn solve(
        &mut self,
        feature: &Feature,
        loss: &Quadratic,
        priors: Hyperpriors,
        bounds: &[Interval],
        multipliers: &mut [f64],
    ) -> Vec<f64> {
        let Some(grid) = &feature.grid else {
            return self.solve_categorical(
                loss,
                &feature.design_effects,
                priors.effect,
                bounds[0],
                &mut multipliers[0],
            );
        };
        let (hessians, terms) = (&loss.hessians[1..], &loss.linear_terms[1..]);
        let mut values = self.solve_numeric(grid, [hessians, terms], priors, bounds, multipliers);
        let (present_hessian, missing_hessian) = (hessians.iter().sum::<f64>(), loss.hessians[0]);
        let present_mean = dot(hessians, &values) / present_hessian;
        let missing_fraction = missing_hessian / (present_hessian + missing_hessian);
        let precision = present_hessian * missing_fraction;
        let excess = loss.linear_terms[0] / missing_hessian - present_mean;
        let shrunk = self.missing.shrink(precision * excess, precision, priors.effect);
        let shift = missing_fraction * (excess - shrunk);
        values.iter_mut().for_each(|value| *value += shift);
        values.insert(0, present_mean + shift + shrunk);
        values
    }

    fn solve_numeric(
        &mut self,
        grid: &KnotGrid,
        [hessians, terms]: [&[f64]; 2],
        priors: Hyperpriors,
        bounds: &[Interval],
        multipliers: &mut [f64],
    ) -> Vec<f64> {
        let variances = grid.prior_widths.iter().map(|width| width * self.roughness.value);
        let precisions = Vec::from_iter(variances.map(f64::recip));
        let chain = Chain { hessians, precisions: &precisions };
        // The variances are estimated without the bounds, which then cut the estimate back.
        let weighted_trend = Vec::from_iter(hessians.iter().zip(&grid.trend).map(|(h, u)| h * u));
        let smooth_trend = chain.solve(weighted_trend.iter().copied());
        let contrast = Vec::from_iter(grid.trend.iter().zip(&smooth_trend).map(|(u, s)| u - s));
        let precision = dot(&contrast, &weighted_trend).max(0.0);
        let factor = self.effect.shrink(dot(&contrast, terms), precision, priors.effect);
        let motion = chain.solve(terms.iter().zip(&weighted_trend).map(|(b, u)| b - factor * u));
        let steps = motion.array_windows().zip(&grid.prior_widths);
        let sum_of_squares = steps.map(|([low, high], width)| (high - low).powi(2) / width).sum();
        self.roughness.update(sum_of_squares, chain.compute_degrees_of_freedom(), priors.roughness);

        let values = Vec::from_iter(motion.iter().zip(&grid.trend).map(|(m, u)| m + factor * u));
        multipliers.fill(0.0);
        if is_within(&values, bounds) {
            return values;
        }
        let trend_rises = grid.trend.array_windows().map(|[low, high]| factor * (high - low));
        let means = Vec::from_iter(trend_rises.zip(bounds).map(|(r, b)| r.clamp(b[0], b[1])));
        let values = chain.solve_bounded(terms, &means, bounds);
        let mut flux = 0.0;
        for (index, [low, high]) in bounds.iter().enumerate() {
            flux += hessians[index] * values[index] - terms[index];
            let unbounded = means[index] + flux / precisions[index];
            multipliers[index] = precisions[index] * (unbounded - unbounded.clamp(*low, *high));
        }
        values
    }

    fn solve_categorical(
        &mut self,
        Quadratic { hessians, linear_terms }: &Quadratic,
        design_effects: &[f64],
        prior: Hyperprior,
        [_, max_range]: Interval,
        multiplier: &mut f64,
    ) -> Vec<f64> {
        let precision = self.effect.value.recip();
        let get_effect = |bin: usize| design_effects.get(bin).copied().unwrap_or(1.0);
        let bins = || 0..hessians.len();
        let totals = Vec::from_iter(bins().map(|bin| hessians[bin] + precision * get_effect(bin)));
        let weights = Vec::from_iter(hessians.iter().zip(&totals).map(|(h, total)| h / total));
        let weight_sum: f64 = weights.iter().sum();
        let mean = linear_terms.iter().zip(&totals).map(|(b, t)| b / t).sum::<f64>() / weight_sum;
        let solve = |bin| (linear_terms[bin] + precision * get_effect(bin) * mean) / totals[bin];
        let mut values = Vec::from_iter(bins().map(solve));
        let sum_of_squares = values.iter().map(|value| (value - mean).powi(2)).sum();
        self.effect.update(
            sum_of_squares,
            weight_sum - dot(&weights, &weights) / weight_sum,
            prior,
        );
        *multiplier = clip_range(&mut values, &totals, max_range);
        values
    }

    /// The coefficients, moved into `bounds`.
    pub fn clip(&self, feature: &Feature, bounds: &[Interval]) -> Vec<f64> {
        let mut values = self.coefficients.clone();
        match &feature.grid {
            None => drop(clip_range(&mut values, &feature.bin_weights, bounds[0][1])),
            Some(_) if is_within(&values[1..], bounds) => {}
            Some(grid) => {
                let (before, after) = (&self.coefficients[1..], &mut values[1..]);
                for (index, [low, high]) in bounds.iter().enumerate() {
                    let rise = (before[index + 1] - before[index]).clamp(*low, *high);
                    after[index + 1] = after[index] + rise;
                }
                let shift = dot(&grid.knot_weights, before) - dot(&grid.knot_weights, after);
                after.iter_mut().for_each(|value| *value += shift);
            }
        }
        values
    }
}

fn is_within(values: &[f64], bounds: &[Interval]) -> bool {
    values
        .array_windows()
        .zip(bounds)
        .all(|([a, b], [low, high])| (*low..=*high).contains(&(b - a)))
}

/// Moves `values` into a window of `max_range` by weighted least squares; returns the multiplier.
fn clip_range(values: &mut [f64], weights: &[f64], max_range: f64) -> f64 {
    let (mut low, highest) = crate::table::find_min_max(values);
    let max_range = max_range.max(0.0);
    let mut high = highest - max_range;
    if high <= low {
        return 0.0;
    }
    let sum_excess = |sign: f64, limit: f64| -> f64 {
        values.iter().zip(weights).map(|(value, w)| w * (sign * (value - limit)).max(0.0)).sum()
    };
    for _ in 0..30 {
        let start = low.midpoint(high);
        let should_rise = sum_excess(1.0, start + max_range) > sum_excess(-1.0, start);
        *(if should_rise { &mut low } else { &mut high }) = start;
    }
    let multiplier = sum_excess(1.0, low + max_range);
    values.iter_mut().for_each(|value| *value = value.clamp(low, low + max_range));
    multiplier
}
