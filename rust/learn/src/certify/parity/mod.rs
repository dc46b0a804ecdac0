//! Trains a scorecard or a forest to meet a p%-rule, and measures the optimism of that training.
//!
//! The rule is a penalty on the loss, so the certificate's bounds are untouched. A model has better
//! parity on its training rows than on new ones. Cross-validation measures the difference.

mod penalty;

use lambdafair_model::{Link, SoftTree};

pub use penalty::ParityPenalty;

use super::additive::Backfitter;
use super::forest::{ForestParams, boost};
use super::objective::{BinaryLink, LogLoss};
use crate::decision::DecisionParams;
use crate::error::{Result, require};
use crate::group_rates::Memberships;
use crate::table::Target;

/// The optimism, in standard errors, that the setpoint's margin absorbs without further training.
const MAX_SHORTFALL: f64 = 1.0;

#[derive(Debug, Clone)]
pub struct ParityParams<'a> {
    pub min_p_rule: f64,
    pub attributes: Vec<Memberships<'a>>,
    pub decision: DecisionParams,
    /// Whether to measure the optimism, and to train further where it is large.
    pub cross_validates: bool,
}

/// Per training row.
#[derive(Debug, Clone, Default)]
pub struct ParityDiagnostics {
    /// The second class's probability under the additive model without the rule.
    pub baseline_scores: Vec<f64>,
    /// The decision for the second class when the row is held out, less the mean when it is not.
    pub decision_corrections: Vec<f64>,
}

impl ParityParams<'_> {
    pub fn check(&self, row_count: usize, n_classes: usize) -> Result<()> {
        require(n_classes == 2, "min_p_rule needs two classes")?;
        require((0.0..=1.0).contains(&self.min_p_rule), "min_p_rule must be from 0 to 1")?;
        self.decision.check(row_count, n_classes)?;
        self.attributes.iter().try_for_each(|attribute| attribute.check(row_count))
    }

    /// The margin above which the second class is decided.
    fn find_threshold(&self, link: Link, margins: &[f32]) -> f32 {
        // A selection rate is resolved in the unit of the scores that it is given.
        let threshold =
            self.decision.resolve(margins).cutoff.map(|c| c.to_second_class_threshold());
        match self.decision.selection_rate {
            Some(_) => threshold.map_or(margins[0], |margin| margin as f32),
            None => link.compute_margin(threshold.unwrap_or(0.5)) as f32,
        }
    }
}

/// Continues the unconstrained `model` under `penalty`, and returns its trees.
pub fn fit_with_parity<'a>(
    model: &mut Backfitter<'a>,
    penalty: &'a ParityPenalty<'a>,
    target: Target,
    forest: Option<&ForestParams>,
    parity: &ParityParams,
) -> Result<(Vec<SoftTree>, ParityDiagnostics)> {
    let (baseline, tuning, link) =
        (model.clone(), model.problem.params, BinaryLink::new(model.link));
    let compute_score = |&margin: &f32| -f64::from(link.compute_error(margin, 0).0);
    let baseline_scores = Vec::from_iter(baseline.rows[0].margins.iter().map(compute_score));
    let trees = fit_constrained(model, penalty, forest)?;
    if !parity.cross_validates {
        return Ok((trees, ParityDiagnostics::default()));
    }

    // Each fold repeats the constrained fit without its rows' outcomes and groups.
    let (row_count, fold_count) = (baseline_scores.len(), tuning.parity_fold_count);
    let mut folds = Vec::from_iter((0..fold_count).cycle().take(row_count));
    fastrand::Rng::with_seed(forest.map_or(0, |forest| forest.seed)).shuffle(&mut folds);
    let build_mask = |fold| Vec::from_iter(folds.iter().map(|&other| f64::from(other != fold)));
    let masks = Vec::from_iter((0..fold_count).map(build_mask));
    let weights = Vec::from_iter(
        masks
            .iter()
            .map(|mask| Vec::from_iter((0..row_count).map(|row| mask[row] * target.weight(row)))),
    );
    let losses = Vec::from_iter(weights.iter().map(|weights| {
        LogLoss::new(Target { weights: Some(weights), ..target }, tuning.ranking_weight)
    }));
    let penalties = Vec::from_iter(
        losses
            .iter()
            .zip(&masks)
            .map(|(loss, mask)| ParityPenalty::new(loss, parity, tuning, mask)),
    );
    let mut fold_models = vec![baseline; fold_count];
    for (model, penalty) in fold_models.iter_mut().zip(&penalties) {
        fit_constrained(model, penalty, forest)?;
    }
    let mut decision_corrections = compute_corrections(&fold_models, &folds, parity);

    penalty.correct_for_optimism(&decision_corrections);
    if penalty.compute_max_shortfall(model.link, &model.rows[0].margins) > MAX_SHORTFALL {
        // A stronger penalty is more optimistic, so the folds follow and measure it again.
        model.converge()?;
        for (model, penalty) in fold_models.iter_mut().zip(&penalties) {
            penalty.correct_for_optimism(&decision_corrections);
            model.converge()?;
        }
        decision_corrections = compute_corrections(&fold_models, &folds, parity);
    }
    Ok((trees, ParityDiagnostics { baseline_scores, decision_corrections }))
}

fn fit_constrained<'a>(
    model: &mut Backfitter<'a>,
    penalty: &'a ParityPenalty<'a>,
    forest: Option<&ForestParams>,
) -> Result<Vec<SoftTree>> {
    model.problem.objective = penalty;
    model.converge()?;
    forest.map_or(Ok(Vec::new()), |forest| boost(model, forest))
}

/// As [`ParityDiagnostics::decision_corrections`]. `folds` has the fold that holds out each row.
fn compute_corrections(models: &[Backfitter], folds: &[usize], parity: &ParityParams) -> Vec<f64> {
    let mut corrections = vec![0.0; folds.len()];
    for (fold, model) in models.iter().enumerate() {
        let margins = &model.rows[0].margins;
        let threshold = parity.find_threshold(model.link, margins);
        for row in (0..folds.len()).filter(|&row| margins[row] > threshold) {
            corrections[row] +=
                if folds[row] == fold { 1.0 } else { -1.0 / (models.len() - 1) as f64 };
        }
    }
    corrections
}
