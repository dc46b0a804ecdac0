//! Adversarial debiasing: a classifier predicts the target while an adversary predicts each row's
//! protected groups from the classifier's score.

mod design_matrix;
mod fold_trainer;
mod metrics;
mod mlp;
mod objective;
#[cfg(test)]
mod tests;
mod trainer;

use lambdafair_model::Network;

pub use metrics::{AttributeMetrics, RoundMetrics};

use crate::decision::DecisionParams;
use crate::error::{Result, require};
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

/// Weights and biases in either network.
pub const MAX_PARAMETERS: usize = 50_000_000;

/// One protected column.
#[derive(Debug, Clone, Copy)]
pub struct ProtectedAttribute<'a> {
    /// Each row's group, or a negative number if it is unknown.
    pub groups: &'a [i32],
    /// At least two, none of them empty.
    pub n_groups: usize,
    /// The weight of the adversary's loss on this attribute; with `min_p_rule`, its first weight.
    pub weight: f64,
}

impl ProtectedAttribute<'_> {
    #[inline]
    fn group(&self, row: u32) -> Option<usize> {
        self.groups[row as usize].try_into().ok()
    }

    fn group_sizes(&self) -> Vec<usize> {
        let mut group_sizes = vec![0; self.n_groups];
        (0..self.groups.len() as u32)
            .filter_map(|row| self.group(row))
            .for_each(|g| group_sizes[g] += 1);
        group_sizes
    }

    fn is_valid(&self, n_rows: usize) -> bool {
        self.groups.len() == n_rows
            && (2..=n_rows).contains(&self.n_groups)
            && self.groups.iter().all(|&group| i64::from(group) < self.n_groups as i64)
            && !self.group_sizes().contains(&0)
    }
}

/// What happens in one round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// One pass over the rows, with both networks learning from every batch.
    Joint,
    /// One pass for the adversary, then one batch for the classifier.
    Alternating,
}

#[derive(Debug, Clone)]
pub struct AdversarialParams {
    /// With `min_p_rule`, weights adapt and the best round is kept; without, the last.
    pub min_p_rule: Option<f64>,
    /// The decisions whose rates are compared; without a favourable class, the worse of the two.
    pub decision: DecisionParams,
    pub hidden_layer_sizes: Vec<usize>,
    pub adversary_hidden_layer_sizes: Vec<usize>,
    pub dropout: f64,
    pub learning_rate: f64,
    pub adversary_learning_rate: f64,
    /// Adam's β₁.
    pub momentum: f64,
    /// For the classifier only.
    pub weight_decay: f64,
    pub batch_size: usize,
    pub schedule: Schedule,
    /// Passes for the classifier alone, then for the adversary alone.
    pub pretrain_epochs: (usize, usize),
    pub n_rounds: usize,
    /// Whether all groups of an attribute count equally in the adversary's loss.
    pub balance_groups: bool,
    /// With 1, a single network trains on all rows, and its metrics are for those rows.
    pub n_folds: u8,
    pub seed: u64,
}

#[derive(Debug, Clone)]
pub struct TrainingResult {
    pub network: Network,
    /// Round 0 is the pretrained classifier.
    pub history: Vec<RoundMetrics>,
    pub selected_round: usize,
}

pub fn train_network(
    table: Table,
    target: Target,
    attributes: &[ProtectedAttribute],
    params: &AdversarialParams,
    monitor: &ProgressMonitor,
) -> Result<TrainingResult> {
    target.check(table.n_rows())?;
    require(target.n_classes <= 2, "a network takes at most two classes")?;
    let valid = attributes.iter().all(|attribute| attribute.is_valid(table.n_rows()));
    require(valid && !attributes.is_empty(), "each protected column needs two groups or more")?;
    let layer_sizes =
        || params.hidden_layer_sizes.iter().chain(&params.adversary_hidden_layer_sizes);
    let in_range = layer_sizes().chain([&params.batch_size]).all(|&size| size > 0)
        && [params.dropout, params.momentum].iter().all(|x| (0.0..1.0).contains(x))
        && (1..=table.n_rows()).contains(&params.n_folds.into());
    params.decision.check(table.n_rows(), target.n_classes)?;
    require(in_range, "a setting is out of range")?;

    monitor.begin_stage("reading rows", 0);
    let design = design_matrix::DesignMatrix::new(table, monitor)?;
    let n_logits = attributes.iter().map(|attribute| attribute.n_groups - 1).sum();
    let largest =
        count_parameters(design.n_numeric + design.n_one_hot_inputs, &params.hidden_layer_sizes, 1)
            .max(count_parameters(1, &params.adversary_hidden_layer_sizes, n_logits));
    let too_many = format!("a network would have {largest} weights; the limit is {MAX_PARAMETERS}");
    require(largest <= MAX_PARAMETERS as f64, &too_many)?;
    trainer::Trainer::new(&design, target, attributes, params, monitor).run()
}

fn count_parameters(n_inputs: usize, hidden: &[usize], n_outputs: usize) -> f64 {
    let group_sizes = [&[n_inputs], hidden, &[n_outputs]].concat();
    group_sizes.windows(2).map(|pair| (pair[0] as f64 + 1.0) * pair[1] as f64).sum()
}
