//! Both gradients, against finite differences.

use lambdafair_model::{Column, ColumnType, Gate, Link, Rule, Schema, SoftTree, Split};
use ndarray::ArrayView1;

use super::calibration::Calibration;
use super::enforce_bound::compute_node_bound;
use super::lipschitz_gradient::compute_lipschitz_gradient;
use super::loss_gradient::{Gradient, SCORE_OFFSET, compute_loss_gradient};
use crate::certify::row_blocks::RowBlocks;
use crate::progress::ProgressMonitor;
use crate::table::{ColumnValues, NumericColumn, Table, Target};

const STEP: f64 = 1e-7;

fn build_schema() -> Schema {
    let kind = ColumnType::Numeric { scale: 1.0, has_missing: true };
    let column = |name: &str| Column::new(name, kind.clone());
    vec![column("a"), column("b"), column("c")].try_into().unwrap()
}

/// A full tree of eight leaves and two classes, with `get_column(node)` as the column of each branch.
fn build_random_tree(random: &mut fastrand::Rng, get_column: fn(usize) -> usize) -> SoftTree {
    let (mut splits, mut gates) = (vec![None; 15], vec![None; 15]);
    for node in 0..7 {
        let (at, half) = (random.f64(), 0.05 + random.f64() / 3.0);
        let rule = Rule::Threshold { at, missing_above: random.bool() };
        splits[node] = Some(Split { column: get_column(node), rule });
        gates[node] = Some(Gate::Ramp { from: at - half, to: at + half });
    }
    let values = (0..8).map(|_| random.f64()).flat_map(|p| [1.0 - p, p]).collect();
    SoftTree::new(splits.try_into().unwrap(), gates, values).unwrap()
}

fn move_ramp(tree: &SoftTree, node: usize, [shift, growth]: [f64; 2]) -> SoftTree {
    let mut gates = tree.gates().to_vec();
    let Some(Gate::Ramp { from, to }) = &mut gates[node] else { unreachable!() };
    let width = *to - *from;
    (*from, *to) = (*from - width * shift, *to + width * (growth - shift));
    SoftTree::new(tree.tree().clone(), gates, tree.values().to_vec()).unwrap()
}

fn assert_gradient(tree: &SoftTree, gradient: &Gradient, loss: impl Fn(&SoftTree) -> f64) {
    let check = |moved: SoftTree, slope: f64| {
        let expected = (loss(&moved) - loss(tree)) / STEP;
        assert!((expected - slope).abs() < 1e-4 * (1.0 + slope.abs()), "{expected} is not {slope}");
    };
    for (leaf, slopes) in gradient.values.chunks(2).enumerate() {
        let mut moved = tree.clone();
        moved.values_mut()[2 * leaf] -= STEP;
        moved.values_mut()[2 * leaf + 1] += STEP;
        check(moved, slopes[1] - slopes[0]);
    }
    for (node, ramp) in gradient.gates[..7].iter().enumerate() {
        check(move_ramp(tree, node, [STEP, 0.0]), ramp[0]);
        check(move_ramp(tree, node, [0.0, STEP]), ramp[1]);
    }
}

#[test]
fn loss_gradient_matches_finite_differences() {
    let (mut random, schema, monitor) =
        (fastrand::Rng::with_seed(1), build_schema(), ProgressMonitor::default());
    let mut value = |_| if random.u8(..10) == 0 { f64::NAN } else { random.f64() };
    let data = [(); 3].map(|()| Vec::from_iter((0..100).map(&mut value)));
    let columns =
        data.each_ref().map(|x| ColumnValues::Numeric(NumericColumn::F64(ArrayView1::from(x))));
    let classes = Vec::from_iter((0..100).map(|_| random.u32(..2)));
    let weights = Vec::from_iter((0..100).map(|_| 0.1 + random.f64()));
    let target = Target { classes: &classes, n_classes: 2, weights: Some(&weights) };
    let table = Table { schema: &schema, columns: &columns };
    let blocks = RowBlocks::new(table, target, &Vec::from_iter(0..100), &monitor).unwrap();
    let calibration =
        Calibration { mean_scores: vec![0.7, 0.3], slope: 1.0, score_factor: 1.0, loss: 0.0 };
    let loss = |tree: &SoftTree, link: Link| {
        let compute_row_loss = |row: usize| {
            let mut masses = [1.0; 15];
            for node in 0..7 {
                let lambdafair_model::Node::Branch(split, _) = &tree.tree().nodes()[node] else {
                    unreachable!()
                };
                let right_weight =
                    tree.gates()[node].unwrap().right_weight(&split.rule, data[split.column][row]);
                masses[2 * node + 1] = masses[node] * (1.0 - right_weight);
                masses[2 * node + 2] = masses[node] * right_weight;
            }
            let compute_output =
                |class| (0..8).map(|l| masses[7 + l] * tree.values()[2 * l + class]).sum();
            let mut scores: [f64; 2] = [0, 1].map(compute_output);
            link.apply(&mut scores);
            let compute_class_loss = |class: usize| {
                let (p, y) = (scores[class], f64::from(classes[row] as usize == class));
                let mean = calibration.mean_scores[class];
                let offset = SCORE_OFFSET * mean;
                match link {
                    Link::Identity => (offset + mean) * (p - (y + offset) * (p + offset).ln()),
                    _ => -y * p.ln(),
                }
            };
            weights[row] * (compute_class_loss(0) + compute_class_loss(1))
        };
        (0..100).map(compute_row_loss).sum::<f64>() / weights.iter().sum::<f64>()
    };
    for link in [Link::Identity, Link::Softmax].repeat(10) {
        let tree = build_random_tree(&mut random, |node| node % 3);
        let gradient = compute_loss_gradient(&tree, link, &calibration, &blocks, &monitor).unwrap();
        assert_gradient(&tree, &gradient, |tree| loss(tree, link));
    }
}

/// Where ramps of one column overlap, the gradient leaves out how their right weights change.
#[test]
fn lipschitz_gradient_without_overlapping_ramps_matches_finite_differences() {
    let (mut random, schema) = (fastrand::Rng::with_seed(2), build_schema());
    for link in [Link::Identity, Link::Softmax].repeat(10) {
        let mut tree = build_random_tree(&mut random, |node| (node + 1).ilog2() as usize);
        let mut gates = tree.gates().to_vec();
        for (node, gate) in gates.iter_mut().enumerate().take(7) {
            let from = node as f64;
            *gate = Some(Gate::Ramp { from, to: from + 0.1 + random.f64() / 2.0 });
        }
        tree = SoftTree::new(tree.tree().clone(), gates, tree.values().to_vec()).unwrap();
        let loss = |tree: &SoftTree| {
            let mut loss = 0.0;
            tree.visit_segments(&schema, link, |_, bounds| {
                loss += (compute_node_bound(bounds, 0, link, 2) - 0.25).max(0.0).powi(2);
            });
            loss
        };
        assert!(loss(&tree) > 0.0);
        assert_gradient(&tree, &compute_lipschitz_gradient(&tree, &schema, link, 0.25), loss);
    }
}
