//! The additive part of a certified model, fitted by backfitting.
//!
//! The certificate is a box constraint on each rise between two knots and on the range of a
//! feature's categories. The penalised loss is convex under every link, so cyclic block Newton
//! steps spend the slope budget optimally.

mod chain;
mod link_search;
mod prior;
mod row_passes;
mod shape;

use lambdafair_model::certified::{Shape, Term};
use lambdafair_model::{Certified, Link, Schema};

pub use link_search::fit_with_best_link;
use prior::Hyperprior;
use row_passes::{add_bin_changes, build_histogram};
use shape::{Hyperpriors, ShapeFunction};

use super::features::{Feature, dot};
use super::lipschitz_budget::LipschitzBudget;
use super::objective::{IDENTITY_CALIBRATION, Objective, RowState, get_link_slope};
use super::params::TuningParams;
use super::{MIN_PROBABILITY, get_class};
use crate::error::Result;
use crate::progress::ProgressMonitor;

/// The longest Newton step of any bin, in log-odds; longer ones overshoot when a class is rare.
const MAX_STEP: f64 = 2.5;

/// What stays fixed during a fit.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub schema: &'a Schema,
    pub features: &'a [Feature],
    pub objective: &'a dyn Objective,
    pub n_classes: usize,
    /// Per feature, as [`Certified::monotonic`].
    pub monotonic: &'a [i8],
    pub params: &'a TuningParams,
    pub monitor: &'a ProgressMonitor,
}

/// The additive part, and the rows' margins under the whole model.
#[derive(Clone)]
pub struct Backfitter<'a> {
    pub problem: Problem<'a>,
    pub link: Link,
    intercept: Vec<f64>,
    /// Per raw output and feature.
    shapes: Vec<Vec<ShapeFunction>>,
    /// Per raw output and feature.
    pub budgets: Vec<Vec<LipschitzBudget>>,
    priors: Hyperpriors,
    /// Per raw output.
    pub rows: Vec<RowState>,
}

impl<'a> Backfitter<'a> {
    fn new(problem: Problem<'a>, row_count: usize) -> Self {
        let Problem { schema, features, params, monotonic, .. } = problem;
        let intercept = problem.objective.compute_initial_margins();
        let shapes = features.iter().map(|feature| ShapeFunction::new(feature, 0.3));
        let budgets = features.iter().enumerate().map(|(index, feature)| {
            let sign = monotonic.get(index).copied().unwrap_or(0);
            LipschitzBudget::new(&schema.columns()[index], feature, sign, intercept.len())
        });
        let rows = intercept.iter().map(|&margin| RowState {
            margins: vec![margin as f32; row_count],
            residuals: vec![0.0; row_count],
            hessians: vec![0.0; row_count],
            calibration: IDENTITY_CALIBRATION,
        });
        let degrees_of_freedom = params.prior_degrees_of_freedom;
        let [effect, roughness] = [params.effect_variance, params.roughness_variance]
            .map(|variance| Hyperprior { variance, degrees_of_freedom });
        Self {
            problem,
            link: Link::Softmax,
            shapes: vec![shapes.collect(); intercept.len()],
            budgets: vec![budgets.collect(); intercept.len()],
            priors: Hyperpriors { effect, roughness },
            rows: rows.collect(),
            intercept,
        }
    }

    /// Sweeps until the loss stops falling and the objective's multipliers have converged.
    pub fn converge(&mut self) -> Result<()> {
        let params = self.problem.params;
        let tolerance = params.loss_tolerance * (self.rows[0].margins.len() as f64 / 2e4).max(1.0);
        let mut decrement = f64::INFINITY;
        for _ in 0..params.max_sweeps {
            if self.update_multipliers() && decrement < tolerance {
                break;
            }
            decrement = self.sweep(|_| true)?;
        }
        Ok(())
    }

    pub fn update_multipliers(&self) -> bool {
        self.problem.objective.update_multipliers(self.link, &self.rows[0])
    }

    pub fn compute_gradients(&mut self) {
        self.problem.objective.compute_gradients(self.link, &mut self.rows);
    }

    /// Steps each feature that `is_selected`; returns the Newton decrement, in nats.
    pub fn sweep(&mut self, is_selected: impl Fn(usize) -> bool) -> Result<f64> {
        self.compute_gradients();
        let mut decrement = 0.0;
        for output in 0..self.rows.len() {
            for feature in (0..self.problem.features.len()).filter(|&index| is_selected(index)) {
                self.problem.monitor.check_cancelled()?;
                decrement += self.step(output, feature);
            }
        }
        let (params, shapes) = (self.problem.params, || self.shapes.iter().flatten());
        let effects = shapes().flat_map(|shape| [shape.effect, shape.missing]);
        self.priors.effect.update(effects, params.effect_variance, params.hyperprior_weight);
        let roughness = shapes().map(|shape| shape.roughness);
        self.priors.roughness.update(
            roughness,
            params.roughness_variance,
            params.hyperprior_weight,
        );
        Ok(decrement)
    }

    fn step(&mut self, output: usize, index: usize) -> f64 {
        let (feature, link_slope) = (&self.problem.features[index], get_link_slope(self.link));
        let (shape, budget) = (&mut self.shapes[output][index], &mut self.budgets[output][index]);
        let loss = shape.approximate_loss(feature, &build_histogram(feature, &self.rows[output]));
        let bounds = budget.compute_additive_bounds(link_slope);
        let mut next = shape.solve(feature, &loss, self.priors, &bounds, &mut budget.multipliers);
        // Trees may have narrowed the bounds, so a shortened step starts from within them.
        let start = shape.clip(feature, &bounds);
        let length = next.iter().zip(&start).fold(0.0, |max, (a, b)| (a - b).abs().max(max));
        let fraction = (MAX_STEP * (0.25 / link_slope).sqrt() / length).min(1.0);
        next.iter_mut()
            .zip(start)
            .for_each(|(next, start)| *next = start + fraction * (*next - start));
        let changes = Vec::from_iter(next.iter().zip(&shape.coefficients).map(|(a, b)| a - b));
        add_bin_changes(feature, &feature.evaluate_bins(&changes), &mut self.rows[output]);
        shape.coefficients = next;
        changes.iter().zip(&loss.hessians).map(|(change, h)| h * change * change / 2.0).sum()
    }

    /// Whether any bound holds an additive term back.
    fn has_active_bounds(&self) -> bool {
        self.budgets.iter().flatten().flat_map(|budget| &budget.multipliers).any(|&m| m != 0.0)
    }

    /// Whether the trees have left a feature's additive terms less than they use.
    pub fn exceeds_bounds(&self, index: usize) -> bool {
        self.shapes.iter().zip(&self.budgets).any(|(shapes, budgets)| {
            let bounds = budgets[index].compute_additive_bounds(get_link_slope(self.link));
            let clipped = shapes[index].clip(&self.problem.features[index], &bounds);
            clipped.iter().zip(&shapes[index].coefficients).any(|(a, b)| (a - b).abs() > 1e-3)
        })
    }

    /// A shape function at each bin, less its mean over the rows; and that mean.
    pub fn evaluate_centered(&self, output: usize, index: usize) -> (Vec<f64>, f64) {
        let feature = &self.problem.features[index];
        let mut values = feature.evaluate_bins(&self.shapes[output][index].coefficients);
        let mean = dot(&values, &feature.bin_weights);
        values.iter_mut().for_each(|value| *value -= mean);
        (values, mean)
    }

    /// The variance of a shape function over the rows.
    pub fn compute_variance(&self, output: usize, index: usize) -> f64 {
        let weights = &self.problem.features[index].bin_weights;
        self.evaluate_centered(output, index).0.iter().zip(weights).map(|(v, w)| w * v * v).sum()
    }

    /// The additive part as a model. A value that training never had adds 0, the mean.
    pub fn export(&self) -> Certified {
        let Problem { schema, features, n_classes, monotonic, .. } = self.problem;
        let (mut intercept, mut terms) = (vec![0.0; n_classes], Vec::new());
        for (output, shapes) in self.shapes.iter().enumerate() {
            let class = get_class(output, n_classes);
            intercept[class] = self.intercept[output];
            for (column, (feature, shape)) in features.iter().zip(shapes).enumerate() {
                let mean = self.evaluate_centered(output, column).1;
                intercept[class] += mean;
                let mut centered = shape.clone();
                centered.coefficients.iter_mut().for_each(|value| *value -= mean);
                let budget = &self.budgets[output][column];
                let bounds = budget.compute_additive_bounds(get_link_slope(self.link));
                let mut values = centered.clip(feature, &bounds);
                if values.iter().all(|value| value.abs() < 1e-12) && feature.grid.is_none() {
                    continue;
                }
                let (low, high) = crate::table::find_min_max(&values);
                let neutral = 0f64.clamp(low, high);
                if feature.bin_weights[0] == 0.0 {
                    values[0] = neutral;
                }
                let shape = match &feature.grid {
                    Some(grid) => {
                        let missing = values.remove(0);
                        Shape::Numeric { knots: grid.knots.clone(), values, missing }
                    }
                    None => {
                        values.resize(schema.unseen_code(column) as usize + 1, neutral);
                        Shape::Categorical { values }
                    }
                };
                terms.push(Term { column, class, shape });
            }
        }
        let monotonic = if monotonic.iter().any(|&sign| sign != 0) { monotonic } else { &[] };
        let min_probability = (n_classes > 1).then_some(MIN_PROBABILITY);
        let (link, trees, monotonic) = (self.link, Vec::new(), monotonic.to_vec());
        Certified { link, trees, intercept, terms, monotonic, min_probability }
    }
}
