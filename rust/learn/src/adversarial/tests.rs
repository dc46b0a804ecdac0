//! Gradients against finite differences of losses that are written out again here.

use fastrand::Rng;
use lambdafair_model::DecisionRule;

use super::design_matrix::DesignMatrix;
use super::metrics::{FoldScores, SelectionRate, compute_auc, compute_p_rule};
use super::mlp::{Features, Mlp};
use super::objective::AdversarialObjective;
use super::{AdversarialParams, ProtectedAttribute, Schedule};
use crate::ProgressMonitor;
use crate::adam::Adam;
use crate::batch::Batch;
use crate::decision::DecisionParams;
use crate::table::{
    CategoricalColumn, ColumnSpec, ColumnValues, ScaleRule, Table, Target, infer_schema,
};

const N_ROWS: usize = 24;
const DROPOUT_SEED: u64 = 7;

fn build_params(dropout: f64, balance_groups: bool) -> AdversarialParams {
    AdversarialParams {
        min_p_rule: None,
        decision: DecisionParams::default(),
        hidden_layer_sizes: vec![41, 6, 5],
        adversary_hidden_layer_sizes: vec![7, 4],
        dropout,
        learning_rate: 1e-3,
        adversary_learning_rate: 1e-3,
        momentum: 0.9,
        weight_decay: 0.0,
        batch_size: N_ROWS,
        schedule: Schedule::Joint,
        pretrain_epochs: (0, 0),
        n_rounds: 0,
        balance_groups,
        n_folds: 1,
        seed: 0,
    }
}

/// Missing values, categories, row weights, and attributes of two and four groups with unknowns.
fn with_dataset(test: impl FnOnce(Table, Target, &[ProtectedAttribute])) {
    let mut rng = Rng::with_seed(1);
    let mut draw = || (0..N_ROWS).map(|_| rng.f64()).collect::<Vec<_>>();
    let (complete, weights) = (draw(), draw());
    let with_missing: Vec<_> =
        draw().iter().map(|&x| if x < 0.3 { f64::NAN } else { x * 50.0 }).collect();
    let cycle = |period: i32| (0..N_ROWS as i32).map(|row| row % period - 1).collect::<Vec<_>>();
    let raw_categories = ["a", "b", "c"].map(String::from);
    let categorical =
        [4, 3].map(|period| CategoricalColumn::new("", &cycle(period), &raw_categories).unwrap());
    let columns = [
        ColumnValues::Categorical(&categorical[0]),
        ColumnValues::Numeric(with_missing.as_slice().into()),
        ColumnValues::Numeric(complete.as_slice().into()),
        ColumnValues::Categorical(&categorical[1]),
    ];
    let specs =
        ["w", "x", "y", "z"].map(|name| ColumnSpec { name: name.into(), scale_or_weight: None });
    let schema =
        infer_schema(&specs, &columns, ScaleRule::Std, 1.0, &ProgressMonitor::default()).unwrap();
    let classes: Vec<_> = draw().iter().map(|&x| u32::from(x < 0.4)).collect();
    let (two, four) = (cycle(3), cycle(5));
    test(
        Table { schema: &schema, columns: &columns },
        Target { classes: &classes, n_classes: 2, weights: Some(&weights) },
        &[
            ProtectedAttribute { groups: &two, n_groups: 2, weight: 200.0 },
            ProtectedAttribute { groups: &four, n_groups: 4, weight: 30.0 },
        ],
    );
}

fn all_rows() -> Vec<u32> {
    (0..N_ROWS as u32).collect()
}

/// The target loss and the group loss, always with the same dropout mask.
fn compute_losses(
    objective: &mut AdversarialObjective<f64>,
    target: Target,
    attributes: &[ProtectedAttribute],
    balance_groups: bool,
) -> [f64; 2] {
    objective.rng = Rng::with_seed(DROPOUT_SEED);
    let scores = objective.score_batch(&all_rows()).to_vec();
    let (mut target_loss, mut total) = (0.0, 0.0);
    for (row, &score) in scores.iter().enumerate() {
        let probability = if target.classes[row] == 1 { score } else { 1.0 - score };
        target_loss -= target.weight(row) * probability.ln();
        total += target.weight(row);
    }
    let logits = objective.adversary.forward(Features::from_column(&scores), 0.0, &mut Rng::new());
    let mut groups = 0.0;
    for (row, logits) in logits.chunks(4).enumerate() {
        for (attribute, head_logits) in attributes.iter().zip([&logits[..1], &logits[1..]]) {
            let Ok(group) = usize::try_from(attribute.groups[row]) else { continue };
            let odds: Vec<_> = [0.0].iter().chain(head_logits).map(|logit| logit.exp()).collect();
            let size = attribute.groups.iter().filter(|&&other| other == group as i32).count();
            let normalizer =
                if balance_groups { (size * attribute.n_groups) as f64 } else { N_ROWS as f64 };
            groups -= attribute.weight * (odds[group] / odds.iter().sum::<f64>()).ln() / normalizer;
        }
    }
    [target_loss / total, groups / attributes.len() as f64]
}

fn assert_gradients<'a>(
    objective: &mut AdversarialObjective<'a, f64>,
    net: for<'b> fn(&'b mut AdversarialObjective<'a, f64>) -> &'b mut Mlp<f64>,
    loss: impl Fn(&mut AdversarialObjective<'a, f64>) -> f64,
) {
    const STEP: f64 = 1e-6;
    let gradients = net(objective).gradients.clone();
    assert!(
        gradients.iter().filter(|gradient| gradient.abs() > 1e-5).count() > gradients.len() / 4
    );
    for (index, gradient) in gradients.into_iter().enumerate() {
        let value = net(objective).parameters[index];
        let [up, down] = [STEP, -STEP].map(|step| {
            net(objective).parameters[index] = value + step;
            loss(objective)
        });
        net(objective).parameters[index] = value;
        let measured = (up - down) / (2.0 * STEP);
        assert!((measured - gradient).abs() < 1e-7, "{index}: {measured} against {gradient}");
    }
}

#[test]
fn gradients_agree_with_finite_differences() {
    for (dropout, balance_groups) in [(0.0, false), (0.2, true)] {
        with_dataset(|table, target, attributes| {
            let design = DesignMatrix::new(table, &ProgressMonitor::default()).unwrap();
            let (params, rng) = (build_params(dropout, balance_groups), Rng::with_seed(2));
            let objective =
                &mut AdversarialObjective::<f64>::new(&design, target, attributes, &params, rng);
            // Fresh weights are so small that little would pass through the adversary.
            objective.adversary.parameters.iter_mut().for_each(|value| *value *= 2.0);
            let evaluate = |objective: &mut AdversarialObjective<f64>| {
                compute_losses(objective, target, attributes, balance_groups)
            };
            for opposed in [false, true] {
                evaluate(objective);
                objective.compute_adversary_gradients(&all_rows());
                objective.compute_classifier_gradients(&all_rows(), opposed);
                let loss =
                    |[target_loss, groups]: [f64; 2]| target_loss - f64::from(opposed) * groups;
                assert_gradients(
                    objective,
                    |objective| &mut objective.classifier,
                    |objective| loss(evaluate(objective)),
                );
            }
            let mean_weight = 115.0;
            assert_gradients(
                objective,
                |objective| &mut objective.adversary,
                |objective| evaluate(objective)[1] / mean_weight,
            );
        });
    }
}

#[test]
fn exported_network_matches_trained_network() {
    with_dataset(|table, target, attributes| {
        let design = DesignMatrix::new(table, &ProgressMonitor::default()).unwrap();
        let (params, rng) = (build_params(0.0, true), Rng::with_seed(3));
        let mut objective =
            AdversarialObjective::<f64>::new(&design, target, attributes, &params, rng);
        let network =
            design.export_network(&objective.classifier.shapes, &objective.classifier.parameters);
        let mut scores = [0.0; 2 * N_ROWS];
        let batch = Batch::new(table.schema, table.columns).unwrap();
        batch
            .fill(&mut scores, &ProgressMonitor::default(), |r, out| network.score(r, 2, out))
            .unwrap();
        for (served, trained) in scores.chunks(2).zip(objective.score_batch(&all_rows())) {
            assert!((served[1] - trained).abs() < 1e-12);
        }
    });
}

#[test]
fn dropout_drops_expected_fraction_and_preserves_mean() {
    let mut rng = Rng::with_seed(4);
    let mut net = Mlp::<f64>::new(1, (0, 0), &[1, 1], &mut rng);
    net.parameters = vec![1.0, 0.0, 1.0, 0.0];
    let outputs = net.forward(Features::from_column(&[1.0; 10_000]), 0.2, &mut rng);
    let dropped = outputs.iter().filter(|&&output| output == 0.0).count();
    assert!((1850..2150).contains(&dropped));
    assert!(outputs.iter().all(|output| [0.0, 1.25].contains(output)));
}

#[test]
fn adam_matches_hand_computed_steps() {
    let mut net = Mlp::<f32>::new(1, (0, 0), &[1], &mut Rng::with_seed(5));
    net.parameters = vec![1.0, 1.0];
    let mut adam = Adam::new(net.parameters.len(), 0.1, 0.9, 0.0);
    for gradients in [[2.0, -4.0], [2.0, 4.0]] {
        net.gradients = gradients.to_vec();
        adam.step(&mut net.parameters, &net.gradients);
    }
    // The second mean is (0.4 - 0.36) / 0.19, and the root mean square is 4.
    let expected = [0.8, 1.1 - 0.1 * (0.04 / 0.19) / 4.0];
    assert!(net.parameters.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn selection_rates_subtract_cross_validated_optimism() {
    // Each network selects the first group's rows only if it trained on them.
    let by_fold = [vec![0.1, 0.9, 0.9, 0.1], vec![0.9, 0.1, 0.9, 0.1]];
    let rules = [DecisionRule::default(); 2];
    let scores = FoldScores { by_fold: &by_fold, rules: &rules, folds: &[0, 1, 0, 1] };
    let rates = scores.compute_selection_rates(ProtectedAttribute {
        groups: &[0, 0, 1, 1],
        n_groups: 2,
        weight: 1.0,
    });
    let to_array = |rate: &SelectionRate| [rate.expected, rate.in_sample, rate.held_out];
    assert_eq!(rates.iter().map(to_array).collect::<Vec<_>>(), [[0.0, 1.0, 0.0], [0.5; 3]]);
    assert_eq!(compute_p_rule(&rates, &[1]), (0.0, 0.0));
    assert_eq!(compute_p_rule(&rates, &[0]).0, 0.5);
}

#[test]
fn p_rule_small_fully_selected_group_has_low_bound() {
    let rate = |size, expected| SelectionRate { size, expected, ..SelectionRate::default() };
    let (p_rule, low) = compute_p_rule(&[rate(12.0, 1.0), rate(1e6, 1.0)], &[1]);
    // Twelve in a row happen one time in twenty at this rate.
    let exact = 0.05_f64.powf(1.0 / 12.0);
    assert!(p_rule == 1.0 && (low - exact).abs() < 0.02, "{low} against {exact}");
}

#[test]
fn auc_counts_ties_as_half() {
    let entries = [(0.1, 0.0, 1.0), (0.5, 0.0, 1.0), (0.5, 1.0, 0.0), (0.9, 1.0, 0.0)];
    assert_eq!(compute_auc(&entries), 3.5 / 4.0);
    assert!(compute_auc(&[(0.5, 1.0, 0.0)]).is_nan());
}
