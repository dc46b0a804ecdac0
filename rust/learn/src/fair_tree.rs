//! The λ-fair tree: grow, route, measure, balance.

use lambdafair_model::{FairnessCounts, HardTree, OutputMetric, Tree};

use crate::balance::{BalanceResult, FairnessConstraint, Variables, balance_scores};
use crate::batch::Batch;
use crate::error::Result;
use crate::pairs::{
    PairIndex, PointScores, Scores, compute_group_distances, count_leaf_violations,
};
use crate::progress::ProgressMonitor;
use crate::table::Table;

/// For each fairness constraint, the tree with leaf probabilities that satisfy it on `table`.
pub fn balance_leaves(
    grown: &HardTree,
    table: Table,
    targets: &[FairnessConstraint],
    metric: OutputMetric,
    monitor: &ProgressMonitor,
) -> Result<Vec<HardTree>> {
    let leaves = Batch::new(table.schema, table.columns)?.find_leaves(&grown.tree, monitor)?;
    monitor.begin_stage("indexing rows", 0);
    // Equal rows reach the same leaf, so they can be merged without comparing scores.
    let index = &PairIndex::new(table, None, monitor)?;
    let point_leaves = &index.map_points(|row| leaves[row]);
    let values = &grown.probabilities_before;
    let scores = Scores { values, width: values.len() / grown.tree.n_leaves(), metric };
    let variables = Variables { point_variables: point_leaves, weights: &grown.weights, scores };

    let finish = |(balanced, fairness): (BalanceResult, &FairnessConstraint)| {
        let scores = Scores { values: &balanced.scores, ..scores };
        let point_scores = PointScores::new(index, scores, |point| point_leaves[point] as usize);
        let counts = FairnessCounts {
            min_fairness: fairness.min_fairness,
            delta: fairness.delta,
            similar_pairs: balanced.after.similar,
            violations_before: balanced.before.violations,
            violations: balanced.after.violations,
            unfair_pairs: count_leaf_violations(
                index,
                point_leaves,
                &point_scores,
                fairness.delta,
                monitor,
            )?,
        };
        Ok(HardTree {
            probabilities: balanced.scores,
            fairness_counts: Some(counts),
            ..grown.clone()
        })
    };
    balance_scores(index, variables, targets, monitor)?
        .into_iter()
        .zip(targets)
        .map(finish)
        .collect()
}

/// Each leaf's smallest unclipped distance to a row in another leaf.
pub fn compute_leaf_distances(
    tree: &Tree,
    table: Table,
    monitor: &ProgressMonitor,
) -> Result<Vec<f64>> {
    let leaves = Batch::new(table.schema, table.columns)?.find_leaves(tree, monitor)?;
    let index = PairIndex::unclipped(table, monitor)?;
    compute_group_distances(&index, &index.map_points(|row| leaves[row]), tree.n_leaves(), monitor)
}
