//! Trains the adversarial network.

use lambdafair_learn::adversarial::{
    self, AdversarialParams, ProtectedAttribute, RoundMetrics, Schedule,
};
use lambdafair_model as model;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::decision::DecisionSettings;
use crate::error::{Result, parse_enum};
use crate::job::Job;
use crate::model::Predictor;
use crate::table::{Table, Target};

/// Each row's group, the number of groups, and the attribute's weight.
#[derive(FromPyObject)]
pub struct Groups<'py>(PyReadonlyArray1<'py, i32>, usize, f64);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct TrainingParams {
    min_p_rule: Option<f64>,
    hidden: Vec<usize>,
    adversary_hidden: Vec<usize>,
    dropout: f64,
    learning_rate: f64,
    adversary_learning_rate: f64,
    momentum: f64,
    weight_decay: f64,
    batch_size: usize,
    schedule: String,
    pretrain_epochs: (usize, usize),
    n_rounds: usize,
    balance_groups: bool,
    n_folds: u8,
    seed: u64,
}

/// The network; per round the accuracy, the AUC and four metrics per attribute; the best round;
/// and whether it meets `min_p_rule`.
type TrainingOutput = (Predictor, Vec<Vec<f64>>, usize, Option<bool>);

#[pyfunction]
pub fn train_network(
    py: Python,
    job: &Job,
    table: &Table,
    target: Target,
    groups: Vec<Groups>,
    training: TrainingParams,
    decision: DecisionSettings,
) -> Result<TrainingOutput> {
    let schedules = [("joint", Schedule::Joint), ("alternating", Schedule::Alternating)];
    let params = AdversarialParams {
        min_p_rule: training.min_p_rule,
        decision: decision.to_params(),
        hidden_layer_sizes: training.hidden,
        adversary_hidden_layer_sizes: training.adversary_hidden,
        dropout: training.dropout,
        learning_rate: training.learning_rate,
        adversary_learning_rate: training.adversary_learning_rate,
        momentum: training.momentum,
        weight_decay: training.weight_decay,
        batch_size: training.batch_size,
        schedule: parse_enum("schedule", &training.schedule, &schedules)?,
        pretrain_epochs: training.pretrain_epochs,
        n_rounds: training.n_rounds,
        balance_groups: training.balance_groups,
        n_folds: training.n_folds,
        seed: training.seed,
    };
    let attributes = (groups.iter())
        .map(|group| {
            Ok(ProtectedAttribute {
                groups: group.0.as_slice()?,
                n_groups: group.1,
                weight: group.2,
            })
        })
        .collect::<Result<Vec<_>>>()?;
    let target = target.view()?;
    let trained = table.run(py, job, |table, monitor| {
        adversarial::train_network(table, target, &attributes, &params, monitor)
    })?;
    let met = params
        .min_p_rule
        .map(|min_p_rule| trained.history[trained.selected_round].meets_p_rule(min_p_rule));
    let history = trained.history.iter().map(flatten_metrics).collect();
    Ok((
        Predictor(model::Predictor::Network(trained.network)),
        history,
        trained.selected_round,
        met,
    ))
}

fn flatten_metrics(round: &RoundMetrics) -> Vec<f64> {
    let each =
        round.attributes.iter().flat_map(|s| [s.p_rule, s.p_rule_low, s.adversary_auc, s.weight]);
    [round.accuracy, round.auc].into_iter().chain(each).collect()
}
