//! The tuning constants of the scorecard and the forest.

#[derive(Debug, Clone, Copy)]
pub struct TuningParams {
    /// The number of intervals between a numeric feature's knots.
    pub interval_count: f64,
    /// The degrees of freedom of the Student-t prior that ties the features' variances together.
    pub prior_degrees_of_freedom: f64,
    /// The prior variance, in squared log-odds, of a feature's trend or of a category's effect.
    pub effect_variance: f64,
    /// The same for a shape function's departure from its trend, from end to end.
    pub roughness_variance: f64,
    /// How many observations those two variances are worth against the table's own estimates.
    pub hyperprior_weight: f64,
    /// The part of the loss that is taken after recalibration.
    pub ranking_weight: f64,
    /// Backfitting ends when a sweep lowers the loss by less than this; in a table of over 20,000
    /// rows, by less than this per 20,000.
    pub loss_tolerance: f64,
    pub max_sweeps: usize,
    /// The ratio of each link slope that is tried to the one before.
    pub link_slope_ratio: f64,
    /// The χ² that a split needs, before twice its feature's log prior probability is taken off.
    pub min_chi2: f64,
    /// The χ² at which a split's coefficient is halved.
    pub shrinkage_chi2: f64,
    /// The ridge penalty on a split's coefficient, in units of the hessian.
    pub l2_regularization: f64,
    /// A tree samples this many rows per square root of the row count.
    pub sample_size_factor: f64,
    /// The fraction of the remaining slope budget that one split may use.
    pub budget_fraction: f64,
    /// Boosting ends after this many roots in a row, per class, led to no significant split.
    pub max_failed_roots: usize,
    /// Boosting ends when trees lower the loss by less than this part of the total hessian, per
    /// unit of learning rate.
    pub boosting_tolerance: f64,
    /// The additive part is refitted whole after this many trees.
    pub trees_per_sweep: usize,
    /// The width of a smoothed decision, in mean absolute deviations of the margins.
    pub parity_kernel_width: f64,
    /// Training aims this many standard errors above `min_p_rule`. The lower confidence bound takes
    /// 1.645; the rest is for the optimism, and for the sampling error of a later audit.
    pub parity_margin: f64,
    /// The folds that measure the optimism of the p%-rule.
    pub parity_fold_count: usize,
}

impl Default for TuningParams {
    fn default() -> Self {
        Self {
            interval_count: 32.0,
            prior_degrees_of_freedom: 4.0,
            effect_variance: 0.05,
            roughness_variance: 0.05,
            hyperprior_weight: 1.0,
            ranking_weight: 0.25,
            loss_tolerance: 0.3,
            max_sweeps: 40,
            link_slope_ratio: 0.7,
            min_chi2: 4.0,
            shrinkage_chi2: 8.0,
            l2_regularization: 2.0,
            sample_size_factor: 80.0,
            budget_fraction: 0.25,
            max_failed_roots: 30,
            boosting_tolerance: 3e-3,
            trees_per_sweep: 4,
            parity_kernel_width: 0.35,
            parity_margin: 3.5,
            parity_fold_count: 3,
        }
    }
}
