//! Training for stable decisions: a penalty on each threshold, then pruning.

use rayon::prelude::*;

use super::prune::prune_tree;
use super::{PerturbationRadii, StabilityParams, check_cutoff};
use crate::error::Result;
use crate::grow::{Grower, GrownTree, SplitPenalty, TreeParams};
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

/// Multiples of [`StabilityParams::weight`]. A higher penalty on large nodes defers a costly split
/// until cheaper ones have reduced the rows that it affects. No entry is best on every table.
const PENALTY_WEIGHTS: [PenaltyWeights; 5] = [
    PenaltyWeights { constant: 0.0, per_row_fraction: 0.0 },
    PenaltyWeights { constant: 0.5, per_row_fraction: 0.0 },
    PenaltyWeights { constant: 1.0, per_row_fraction: 0.0 },
    PenaltyWeights { constant: 0.5, per_row_fraction: 2.0 },
    PenaltyWeights { constant: 0.5, per_row_fraction: 5.0 },
];

/// The factors of the [`SplitPenalty`] fields of the same names.
#[derive(Debug, Clone, Copy)]
struct PenaltyWeights {
    constant: f64,
    per_row_fraction: f64,
}

/// Grows a tree for stable decisions. Its leaves hold class fractions without the cutoff's costs.
///
/// A cutoff implies misclassification costs. Weighting the classes by them moves it to 0.5.
pub fn grow_stable_tree(
    table: Table,
    target: Target,
    tree_params: &TreeParams,
    params: StabilityParams,
    monitor: &ProgressMonitor,
) -> Result<GrownTree> {
    target.check(table.n_rows())?;
    check_cutoff(params.cutoff, target.n_classes)?;
    let class_costs = params.cutoff.map_or(vec![], |c| vec![2.0 * c, 2.0 * (1.0 - c)]);
    let compute_weight =
        |(row, &class): (usize, &u32)| target.weight(row) * class_costs[class as usize];
    let weights: Option<Vec<_>> =
        params.cutoff.map(|_| target.classes.iter().enumerate().map(compute_weight).collect());
    let target = Target { weights: weights.as_deref().or(target.weights), ..target };
    let grower = Grower::new(table, target, tree_params, monitor)?;
    let radii = &PerturbationRadii::new(table.schema, params.radius)?.0;

    // Grows and prunes a tree under each penalty, and keeps the one that costs least.
    let attempt = |PenaltyWeights { constant, per_row_fraction }| {
        let [constant, per_row_fraction] =
            [constant, per_row_fraction].map(|factor| factor * params.weight);
        let unpruned =
            grower.grow_depthwise(Some(SplitPenalty { constant, per_row_fraction, radii }))?;
        let pruning = prune_tree(
            &unpruned.tree,
            &unpruned.class_weight_sums,
            (table, target),
            params,
            monitor,
        )?;
        Ok((pruning.cost, unpruned.prune(&pruning.is_leaf)?))
    };
    let attempts: Vec<_> = PENALTY_WEIGHTS.into_par_iter().map(attempt).collect::<Result<_>>()?;
    let cheapest = attempts.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    Ok(grower.finalize_tree(cheapest.expect("PENALTY_WEIGHTS is not empty").1, &class_costs))
}
