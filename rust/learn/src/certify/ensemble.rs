//! Fits a scorecard, or a forest on top of one.

use super::additive::{Problem, fit_with_best_link};
use super::features::{KnotParams, build_features};
use super::forest::{ForestParams, boost};
use super::knot_pruning::prune_knots;
use super::leaf_statistics::{compute_column_gains, compute_forest_cover};
use super::objective::LogLoss;
use super::params::TuningParams;
use super::parity::{ParityDiagnostics, ParityParams, ParityPenalty, fit_with_parity};
use super::{CertifiedFit, check_max_leaves};
use crate::error::{Result, require};
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

#[derive(Debug, Clone)]
pub struct EnsembleParams {
    pub max_bins: Option<usize>,
    /// Whether a capped link may be chosen, which helps only a certificate on probabilities.
    pub may_cap_link: bool,
    /// Per column, as [`Certified::monotonic`](lambdafair_model::Certified::monotonic).
    pub monotonic: Vec<i8>,
    /// `None` for a scorecard.
    pub forest: Option<ForestParams>,
    pub tuning: TuningParams,
}

pub fn fit_ensemble(
    table: Table,
    target: Target,
    params: &EnsembleParams,
    parity: Option<&ParityParams>,
    monitor: &ProgressMonitor,
) -> Result<(CertifiedFit, ParityDiagnostics)> {
    target.check(table.n_rows())?;
    parity.map_or(Ok(()), |parity| parity.check(table.n_rows(), target.n_classes))?;
    require(params.max_bins.is_none_or(|bins| bins > 1), "max_bins must be at least 2")?;
    params.forest.map_or(Ok(()), |forest| check_max_leaves(forest.max_leaves))?;
    let knot_params = KnotParams {
        max_bins: params.max_bins,
        interval_count: params.tuning.interval_count,
        follows_scale: params.forest.is_some(),
    };
    let features = build_features(table, target, knot_params, monitor)?;
    let problem = Problem {
        schema: table.schema,
        features: &features,
        objective: &LogLoss::new(target, params.tuning.ranking_weight),
        n_classes: target.n_classes,
        monotonic: &params.monotonic,
        params: &params.tuning,
        monitor,
    };
    let mut additive = fit_with_best_link(problem, table.n_rows(), params.may_cap_link)?;
    let (mask, penalty);
    let (mut trees, diagnostics) = match (parity, params.forest.as_ref()) {
        (Some(parity), forest) => {
            mask = vec![1.0; table.n_rows()];
            penalty = ParityPenalty::new(problem.objective, parity, &params.tuning, &mask);
            fit_with_parity(&mut additive, &penalty, target, forest, parity)?
        }
        (None, Some(forest)) if target.n_classes > 1 => {
            (boost(&mut additive, forest)?, ParityDiagnostics::default())
        }
        _ => Default::default(),
    };
    compute_forest_cover(&mut trees, table, target, monitor)?;
    let mut gains = compute_column_gains(&trees, features.len());
    let total_cover = trees.first().map_or(1.0, |tree| tree.weights().iter().sum());
    for (feature, gain) in gains.iter_mut().enumerate() {
        let variances =
            (0..additive.rows.len()).map(|output| additive.compute_variance(output, feature));
        *gain = *gain / total_cover + variances.sum::<f64>();
    }
    let mut model = lambdafair_model::Certified { trees, ..additive.export() };
    if params.forest.is_none() {
        prune_knots(&mut model, &features);
    }
    Ok((CertifiedFit { model, gains }, diagnostics))
}
