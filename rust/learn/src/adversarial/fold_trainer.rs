//! Trains one classifier and its adversary on the training rows of one fold.

use std::mem::swap;

use fastrand::Rng;
use lambdafair_model::{Cutoff, DecisionRule, Network};

use super::design_matrix::DesignMatrix;
use super::mlp::Mlp;
use super::objective::{AdversarialObjective, sigmoid};
use super::{AdversarialParams, ProtectedAttribute, Schedule};
use crate::adam::Adam;
use crate::error::{Result, require};
use crate::progress::ProgressMonitor;
use crate::table::Target;

/// Rows per forward pass in prediction: few enough to stay in cache.
const PREDICT_BATCH_SIZE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Learner {
    /// With no adversary yet.
    ClassifierAlone,
    Classifier,
    Adversary,
    Both,
}

pub(super) struct FoldTrainer<'a> {
    pub objective: AdversarialObjective<'a, f32>,
    pub rows: Vec<u32>,
    classifier_adam: Adam,
    adversary_adam: Adam,
    /// An exponential moving average of the classifier's parameters, over about one epoch. The
    /// networks oscillate around their equilibrium, and the average is nearer to it than any
    /// iterate.
    average: Vec<f32>,
    /// The weight of the latest step in `average`.
    ema_rate: f32,
    design: &'a DesignMatrix,
    params: &'a AdversarialParams,
}

impl<'a> FoldTrainer<'a> {
    pub fn new(
        rows: Vec<u32>,
        design: &'a DesignMatrix,
        target: Target<'a>,
        attributes: &[ProtectedAttribute<'a>],
        params: &'a AdversarialParams,
        rng: Rng,
    ) -> Self {
        let objective = AdversarialObjective::new(design, target, attributes, params, rng);
        let adam = |net: &Mlp<f32>, rate, decay| {
            Adam::new(net.parameters.len(), rate, params.momentum, decay)
        };
        Self {
            classifier_adam: adam(&objective.classifier, params.learning_rate, params.weight_decay),
            adversary_adam: adam(&objective.adversary, params.adversary_learning_rate, 0.0),
            average: objective.classifier.parameters.clone(),
            ema_rate: 1.0,
            objective,
            rows,
            design,
            params,
        }
    }

    pub fn pretrain(&mut self, monitor: &ProgressMonitor) -> Result<()> {
        let (classifier_epochs, adversary) = self.params.pretrain_epochs;
        (0..classifier_epochs)
            .try_for_each(|_| self.run_epoch(Learner::ClassifierAlone, monitor))?;
        if self.params.decision.rule.cutoff.is_some()
            || self.params.decision.selection_rate.is_some()
        {
            let scores = self.predict_scores(monitor)?;
            self.update_rule(&scores);
        }
        (0..adversary).try_for_each(|_| self.run_epoch(Learner::Adversary, monitor))
    }

    pub fn train_round(&mut self, monitor: &ProgressMonitor) -> Result<()> {
        match self.params.schedule {
            Schedule::Joint => {
                self.ema_rate = (self.rows.len().div_ceil(self.params.batch_size) as f32).recip();
                self.run_epoch(Learner::Both, monitor)
            }
            Schedule::Alternating => {
                self.run_epoch(Learner::Adversary, monitor)?;
                self.objective.rng.shuffle(&mut self.rows);
                self.train_batch(0, Learner::Classifier);
                Ok(())
            }
        }
    }

    /// Resolves the rule for the scores of all rows, and centres the adversary on its cutoff.
    pub fn update_rule(&mut self, scores: &[f32]) -> DecisionRule {
        let rule = self.params.decision.resolve(scores);
        self.objective.set_threshold(rule.cutoff.map_or(0.5, Cutoff::to_second_class_threshold));
        rule
    }

    /// The classifier as it would be served.
    pub fn export_network(&self) -> Network {
        self.design.export_network(&self.objective.classifier.shapes, &self.average)
    }

    /// That network's probability of the second class, for every row.
    pub fn predict_scores(&mut self, monitor: &ProgressMonitor) -> Result<Vec<f32>> {
        let AdversarialObjective { classifier, rng, .. } = &mut self.objective;
        let (n_rows, mut scores) = (self.design.n_rows, Vec::new());
        swap(&mut classifier.parameters, &mut self.average);
        for start in (0..n_rows).step_by(PREDICT_BATCH_SIZE) {
            monitor.check_cancelled()?;
            let batch = self.design.slice(start..n_rows.min(start + PREDICT_BATCH_SIZE));
            scores.extend(classifier.forward(batch, 0.0, rng).iter().map(|&logit| sigmoid(logit)));
        }
        swap(&mut classifier.parameters, &mut self.average);
        let finite = self.average.iter().chain(&scores).all(|value| value.is_finite());
        require(finite, "training diverged; lower the learning rates or adversary_weights")?;
        Ok(scores)
    }

    fn run_epoch(&mut self, learner: Learner, monitor: &ProgressMonitor) -> Result<()> {
        self.objective.rng.shuffle(&mut self.rows);
        let mut starts = (0..self.rows.len()).step_by(self.params.batch_size);
        starts.try_for_each(|start| monitor.advance(self.train_batch(start, learner)))
    }

    /// Learns from the batch at `start`, and returns its size.
    fn train_batch(&mut self, start: usize, learner: Learner) -> usize {
        let rest = &self.rows[start..];
        let rows = &rest[..rest.len().min(self.params.batch_size)];
        let opposed = learner != Learner::ClassifierAlone;
        self.objective.score_batch(rows);
        if opposed {
            self.objective.compute_adversary_gradients(rows);
        }
        if learner != Learner::Adversary {
            self.objective.compute_classifier_gradients(rows, opposed);
            let net = &mut self.objective.classifier;
            self.classifier_adam.step(&mut net.parameters, &net.gradients);
            let ema_rate = self.ema_rate;
            for (mean, value) in self.average.iter_mut().zip(&self.objective.classifier.parameters)
            {
                *mean = (1.0 - ema_rate) * *mean + ema_rate * value;
            }
        }
        if matches!(learner, Learner::Adversary | Learner::Both) {
            let net = &mut self.objective.adversary;
            self.adversary_adam.step(&mut net.parameters, &net.gradients);
        }
        rows.len()
    }
}
