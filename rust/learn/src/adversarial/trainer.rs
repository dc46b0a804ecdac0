//! The training loop, with a feedback controller that adapts the adversary weights to a p%-rule.
//!
//! A network reaches better parity on its training rows than on new ones, and one validation set
//! has too few rows of a small group to measure the difference. So one network is trained per
//! cross-validation fold. The first is exported; its metrics are corrected by the mean optimism.

use std::collections::BTreeMap;

use fastrand::Rng;
use rayon::prelude::*;

use super::design_matrix::DesignMatrix;
use super::fold_trainer::FoldTrainer;
use super::metrics::{
    AttributeMetrics, FoldScores, RoundMetrics, SelectionRate, compute_adversary_auc,
    compute_p_rule,
};
use super::{AdversarialParams, ProtectedAttribute, TrainingResult};
use crate::error::Result;
use crate::p_rule::{compute_max_setpoint, list_compared_classes, select_control_groups};
use crate::progress::ProgressMonitor;
use crate::table::Target;

/// A weight's logarithm moves by this many times the logarithm of its p%-rule's shortfall,
const CONTROLLER_GAIN: f64 = 2.0;
/// but by no more than this in a round, so that the adversary keeps up,
const MAX_LOG_STEP: f64 = 0.3;
/// and stays within this factor of where it began.
const MAX_WEIGHT_FACTOR: f64 = 100.0;
/// A setpoint of exactly `min_p_rule` would leave half of the rounds below it.
const SETPOINT_FACTOR: f64 = 1.02;
/// The adversary reads only the score, so its AUC is computed on this many quantile bins.
const N_SCORE_BINS: usize = 256;

pub(super) struct Trainer<'a> {
    fold_trainers: Vec<FoldTrainer<'a>>,
    /// Per row, the fold that holds it out; 0 if there is only one.
    folds: Vec<u8>,
    /// Per attribute, the last round's p%-rule and its lower bound among the large groups.
    controller_inputs: Vec<(f64, f64)>,
    target: Target<'a>,
    attributes: &'a [ProtectedAttribute<'a>],
    params: &'a AdversarialParams,
    monitor: &'a ProgressMonitor,
}

impl<'a> Trainer<'a> {
    pub fn new(
        design: &'a DesignMatrix,
        target: Target<'a>,
        attributes: &'a [ProtectedAttribute<'a>],
        params: &'a AdversarialParams,
        monitor: &'a ProgressMonitor,
    ) -> Self {
        let mut rng = Rng::with_seed(params.seed);
        let folds = assign_stratified_folds(target, attributes, params.n_folds, &mut rng);
        let trainer = |fold| {
            let rows = (0..).zip(&folds).filter(|&(_, &of)| of != fold || params.n_folds == 1);
            let rows = rows.map(|(row, _)| row).collect();
            // The same initial weights, so that the folds differ mainly in their rows.
            FoldTrainer::new(rows, design, target, attributes, params, rng.clone())
        };
        let fold_trainers = (0..params.n_folds).map(trainer).collect();
        Self {
            fold_trainers,
            folds,
            controller_inputs: Vec::new(),
            target,
            attributes,
            params,
            monitor,
        }
    }

    pub fn run(mut self) -> Result<TrainingResult> {
        let AdversarialParams { pretrain_epochs, n_rounds, min_p_rule, .. } = *self.params;
        let monitor = self.monitor;
        let n_rows: usize = self.fold_trainers.iter().map(|trainer| trainer.rows.len()).sum();
        monitor
            .begin_stage("training", (pretrain_epochs.0 + pretrain_epochs.1 + n_rounds) * n_rows);
        self.fold_trainers.par_iter_mut().try_for_each(|trainer| trainer.pretrain(monitor))?;

        let history = vec![self.evaluate_round()?];
        let mut best = TrainingResult {
            network: self.fold_trainers[0].export_network(),
            history,
            selected_round: 0,
        };
        for index in 1..=n_rounds {
            if let Some(min_p_rule) = min_p_rule {
                self.update_adversary_weights(min_p_rule);
            }
            self.fold_trainers
                .par_iter_mut()
                .try_for_each(|trainer| trainer.train_round(monitor))?;
            let round = self.evaluate_round()?;
            let kept = &best.history[best.selected_round];
            if min_p_rule.is_none_or(|min_p_rule| {
                round.selection_key(min_p_rule) >= kept.selection_key(min_p_rule)
            }) {
                (best.network, best.selected_round) =
                    (self.fold_trainers[0].export_network(), index);
            }
            best.history.push(round);
        }
        Ok(best)
    }

    /// Computes the round's metrics and, with `min_p_rule`, updates the importance weights.
    fn evaluate_round(&mut self) -> Result<RoundMetrics> {
        let by_fold =
            self.fold_trainers.par_iter_mut().map(|trainer| trainer.predict_scores(self.monitor));
        let mut by_fold = by_fold.collect::<Result<Vec<_>>>()?;
        if self.target.n_classes == 1 {
            by_fold.iter_mut().for_each(|scores| scores.fill(0.0));
        }
        let folds = self.fold_trainers.par_iter_mut().zip(&by_fold);
        let rules: Vec<_> = folds.map(|(trainer, scores)| trainer.update_rule(scores)).collect();
        let scores = FoldScores { by_fold: &by_fold, rules: &rules, folds: &self.folds };

        let held_out = scores.held_out_rows();
        let bins: Vec<_> = held_out.chunks(held_out.len().div_ceil(N_SCORE_BINS)).collect();
        let middle = |bin: &&[u32]| by_fold[0][bin[bin.len() / 2] as usize];
        let bin_scores: Vec<_> = bins.iter().map(middle).collect();
        let group_probabilities = self.fold_trainers[0].objective.predict_groups(&bin_scores);
        let favourable =
            list_compared_classes(self.params.decision.rule.favourable, self.target.n_classes);
        let mut attribute_metrics = Vec::new();
        self.controller_inputs.clear();
        for (index, &attribute) in self.attributes.iter().enumerate() {
            let rates = scores.compute_selection_rates(attribute);
            self.controller_inputs.push(compute_p_rule(&select_large_groups(&rates), &favourable));
            let (p_rule, p_rule_low) = compute_p_rule(&rates, &favourable);
            if self.params.min_p_rule.is_some() {
                for trainer in &mut self.fold_trainers {
                    trainer.objective.update_importance_weights(index, &rates);
                }
            }
            attribute_metrics.push(AttributeMetrics {
                p_rule,
                p_rule_low,
                adversary_auc: compute_adversary_auc(attribute, &bins, &group_probabilities[index]),
                weight: self.fold_trainers[0].objective.weights[index],
            });
        }
        let (accuracy, auc) =
            (scores.estimate_accuracy(self.target), scores.compute_auc(self.target, &held_out));
        Ok(RoundMetrics { accuracy, auc, attributes: attribute_metrics })
    }

    /// Raises the weights of attributes below `min_p_rule`, and lowers the others.
    fn update_adversary_weights(&mut self, min_p_rule: f64) {
        let mut weights = self.fold_trainers[0].objective.weights.clone();
        for (index, &(p_rule, low)) in self.controller_inputs.iter().enumerate() {
            let ceiling = compute_max_setpoint(min_p_rule);
            let shortfall = (min_p_rule * SETPOINT_FACTOR / low).min(ceiling / p_rule);
            let change =
                if shortfall.is_nan() { -MAX_LOG_STEP } else { CONTROLLER_GAIN * shortfall.ln() };
            let first = self.attributes[index].weight;
            weights[index] = (weights[index] * change.clamp(-MAX_LOG_STEP, MAX_LOG_STEP).exp())
                .clamp(first / MAX_WEIGHT_FACTOR, first * MAX_WEIGHT_FACTOR);
        }
        self.fold_trainers
            .iter_mut()
            .for_each(|trainer| trainer.objective.weights.clone_from(&weights));
    }
}

fn select_large_groups(rates: &[SelectionRate]) -> Vec<SelectionRate> {
    let sizes = Vec::from_iter(rates.iter().map(|rate| rate.size));
    select_control_groups(&sizes).into_iter().map(|group| rates[group]).collect()
}

/// Each row's fold, stratified by the combination of class and groups.
fn assign_stratified_folds(
    target: Target,
    attributes: &[ProtectedAttribute],
    n_folds: u8,
    rng: &mut Rng,
) -> Vec<u8> {
    let mut strata = BTreeMap::<_, Vec<u32>>::new();
    for (row, &class) in (0..).zip(target.classes) {
        let groups: Vec<_> = attributes.iter().map(|attribute| attribute.group(row)).collect();
        strata.entry((groups, class)).or_default().push(row);
    }
    strata.values_mut().for_each(|rows| rng.shuffle(rows));
    let mut folds = vec![0; target.classes.len()];
    for (row, fold) in strata.into_values().flatten().zip((0..n_folds).cycle()) {
        folds[row as usize] = fold;
    }
    folds
}
