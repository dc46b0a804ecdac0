//! The classifier's and the adversary's losses, and their gradients on a batch.

use fastrand::Rng;

use super::design_matrix::DesignMatrix;
use super::metrics::SelectionRate;
use super::mlp::{Features, Mlp, Real};
use super::{AdversarialParams, ProtectedAttribute};
use crate::table::Target;

/// A smaller group is weighted as if it had this fraction of the rows, which bounds its weight.
const MIN_GROUP_FRACTION: f64 = 0.02;
/// Smooths both terms of an importance weight, so that a few rows cannot dominate it.
const PSEUDOCOUNT: f64 = 10.0;
/// The weight of the latest round in the moving average of an importance weight.
const IMPORTANCE_EMA_RATE: f64 = 0.3;

/// The adversary's output for one attribute: a softmax in which the first group's logit is 0, so
/// that two groups need one sigmoid.
struct Head<'a> {
    attribute: ProtectedAttribute<'a>,
    first_logit: usize,
    /// The loss weight of a row of each group.
    group_weights: Vec<f64>,
    /// Per group, a further factor for each decision.
    importance_weights: Vec<[f64; 2]>,
}

/// The classifier minimises `target loss - group loss`, and the adversary `group loss`: the mean
/// cross-entropy over rows and attributes, each attribute times its weight.
pub(super) struct AdversarialObjective<'a, F> {
    pub classifier: Mlp<F>,
    pub adversary: Mlp<F>,
    /// Per attribute.
    pub weights: Vec<f64>,
    pub rng: Rng,
    design: &'a DesignMatrix<F>,
    target: Target<'a>,
    mean_row_weight: f64,
    heads: Vec<Head<'a>>,
    dropout: f64,
    numeric: Vec<F>,
    one_hot_indices: Vec<u32>,
    scores: Vec<F>,
    /// The logit at which the decision changes.
    threshold_logit: F,
    /// The adversary's input: the scores, shifted in log-odds so that the cutoff is at 0.5. Its
    /// gradient is then largest for the rows whose decision is nearest to changing.
    centered_scores: Vec<F>,
    deltas: Vec<F>,
}

impl<'a, F: Real> AdversarialObjective<'a, F> {
    pub fn new(
        design: &'a DesignMatrix<F>,
        target: Target<'a>,
        attributes: &[ProtectedAttribute<'a>],
        params: &AdversarialParams,
        mut rng: Rng,
    ) -> Self {
        let (mut heads, mut n_logits) = (Vec::new(), 0);
        for &attribute in attributes {
            let sizes = attribute.group_sizes();
            let mean_size = attribute.groups.len() as f64 / sizes.len() as f64;
            let min_size = attribute.groups.len() as f64 * MIN_GROUP_FRACTION;
            let weight = |&size| {
                if params.balance_groups { mean_size / min_size.max(size as f64) } else { 1.0 }
            };
            let group_weights = sizes.iter().map(weight).collect();
            heads.push(Head {
                attribute,
                first_logit: n_logits,
                group_weights,
                importance_weights: vec![[1.0; 2]; sizes.len()],
            });
            n_logits += attribute.n_groups - 1;
        }
        let one_hot = (design.n_one_hot_indices, design.n_one_hot_inputs);
        let units = |hidden: &[usize], last: usize| [hidden, &[last]].concat();
        let n_rows = target.classes.len();
        Self {
            classifier: Mlp::new(
                design.n_numeric,
                one_hot,
                &units(&params.hidden_layer_sizes, 1),
                &mut rng,
            ),
            adversary: Mlp::new(
                1,
                (0, 0),
                &units(&params.adversary_hidden_layer_sizes, n_logits),
                &mut rng,
            ),
            weights: attributes.iter().map(|attribute| attribute.weight).collect(),
            rng,
            design,
            target,
            mean_row_weight: (0..n_rows).map(|row| target.weight(row)).sum::<f64>() / n_rows as f64,
            heads,
            dropout: params.dropout,
            numeric: Vec::new(),
            one_hot_indices: Vec::new(),
            scores: Vec::new(),
            threshold_logit: F::zero(),
            centered_scores: Vec::new(),
            deltas: Vec::new(),
        }
    }

    /// Sets the second class's probability at which the decision changes.
    pub fn set_threshold(&mut self, threshold: f64) {
        self.threshold_logit = F::from_f64((threshold / (1.0 - threshold)).ln());
    }

    /// Scores a batch, with dropout. The gradients below are for the batch last scored.
    pub fn score_batch(&mut self, rows: &[u32]) -> &[F] {
        self.design.gather_rows(rows, &mut self.numeric, &mut self.one_hot_indices);
        let batch = Features {
            len: rows.len(),
            numeric: &self.numeric,
            one_hot_indices: &self.one_hot_indices,
        };
        let logits = self.classifier.forward(batch, self.dropout, &mut self.rng);
        self.scores.clear();
        self.scores.extend(logits.iter().map(|&logit| sigmoid(logit)));
        self.centered_scores.clear();
        self.centered_scores
            .extend(logits.iter().map(|&logit| sigmoid(logit - self.threshold_logit)));
        &self.scores
    }

    /// Sets the adversary's gradients to those of the group loss, divided by the mean weight so
    /// that Adam's memory of their size survives a change of weights.
    pub fn compute_adversary_gradients(&mut self, rows: &[u32]) {
        let total = self.weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let batch = Features::from_column(&self.centered_scores);
        let logits = self.adversary.forward(batch, 0.0, &mut self.rng);
        logits.clone_into(&mut self.deltas);
        let width = logits.len() / rows.len();
        for (head, weight) in self.heads.iter().zip(&self.weights) {
            let per_row = weight / total / rows.len() as f64;
            for (index, (&row, &score)) in rows.iter().zip(&self.centered_scores).enumerate() {
                let first = index * width + head.first_logit;
                let deltas = &mut self.deltas[first..][..head.attribute.n_groups - 1];
                let Some(group) = head.attribute.group(row) else {
                    deltas.fill(F::zero());
                    continue;
                };
                softmax(deltas);
                if group > 0 {
                    deltas[group - 1] -= F::one();
                }
                let importance_weight =
                    head.importance_weights[group][usize::from(score > F::from_f64(0.5))];
                let factor = F::from_f64(per_row * head.group_weights[group] * importance_weight);
                deltas.iter_mut().for_each(|delta| *delta *= factor);
            }
        }
        self.adversary.backward(batch, &self.deltas);
    }

    /// Sets the classifier's gradients. If `opposed`, they pass through the adversary, whose own
    /// must have been set on this batch.
    pub fn compute_classifier_gradients(&mut self, rows: &[u32], opposed: bool) {
        let per_weight = 1.0 / (self.mean_row_weight * rows.len() as f64);
        self.deltas.clear();
        self.deltas.extend(rows.iter().zip(&self.scores).map(|(&row, &score)| {
            let label = F::from_f64(self.target.classes[row as usize].into());
            (score - label) * F::from_f64(self.target.weight(row as usize) * per_weight)
        }));
        if opposed {
            let mean_weight =
                F::from_f64(self.weights.iter().sum::<f64>() / self.weights.len() as f64);
            let through = self.adversary.input_gradients().zip(&self.centered_scores);
            for (delta, (score_gradient, &score)) in self.deltas.iter_mut().zip(through) {
                *delta -= mean_weight * score_gradient * score * (F::one() - score);
            }
        }
        let batch = Features {
            len: rows.len(),
            numeric: &self.numeric,
            one_hot_indices: &self.one_hot_indices,
        };
        self.classifier.backward(batch, &self.deltas);
    }

    /// Importance weighting, so that the adversary sees each group's decisions at their held-out
    /// rates. Otherwise it would only enforce parity on the training rows.
    pub fn update_importance_weights(&mut self, attribute: usize, rates: &[SelectionRate]) {
        for (importance_weights, rate) in
            self.heads[attribute].importance_weights.iter_mut().zip(rates)
        {
            let prior = PSEUDOCOUNT / rate.size;
            let decision_rates =
                [(1.0 - rate.held_out, 1.0 - rate.in_sample), (rate.held_out, rate.in_sample)];
            for (importance_weight, (held_out, trained_on)) in
                importance_weights.iter_mut().zip(decision_rates)
            {
                *importance_weight += IMPORTANCE_EMA_RATE
                    * ((held_out + prior) / (trained_on + prior) - *importance_weight);
            }
        }
    }

    /// The adversary's probabilities for rows with these scores, per attribute and group.
    pub fn predict_groups(&mut self, scores: &[F]) -> Vec<Vec<Vec<F>>> {
        let empty = |head: &Head| vec![Vec::new(); head.attribute.n_groups];
        let mut probabilities: Vec<_> = self.heads.iter().map(empty).collect();
        let odds = self.threshold_logit.exp();
        let center = |&score: &F| score / (score + (F::one() - score) * odds);
        let centered: Vec<_> = scores.iter().map(center).collect();
        let logits = self.adversary.forward(Features::from_column(&centered), 0.0, &mut self.rng);
        for logits in logits.to_vec().chunks_exact_mut(logits.len() / scores.len()) {
            for (head, by_group) in self.heads.iter().zip(&mut probabilities) {
                let others = &mut logits[head.first_logit..][..by_group.len() - 1];
                by_group[0].push(softmax(others));
                by_group[1..]
                    .iter_mut()
                    .zip(others)
                    .for_each(|(to, probability)| to.push(*probability));
            }
        }
        probabilities
    }
}

pub(super) fn sigmoid<F: Real>(logit: F) -> F {
    (F::one() + (-logit).exp()).recip()
}

/// Turns logits into probabilities, and returns the probability of the group whose logit is 0.
fn softmax<F: Real>(logits: &mut [F]) -> F {
    let highest = logits.iter().copied().fold(F::zero(), F::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - highest).exp());
    let first = (-highest).exp();
    let total = logits.iter().fold(first, |sum, &term| sum + term);
    logits.iter_mut().for_each(|term| *term /= total);
    first / total
}
