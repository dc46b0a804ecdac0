//! Grows a soft decision list: a tree in which every branch has a leaf as one child.
//!
//! CART relies on the splits above a node to separate the rows, which under a strict policy they
//! cannot. In a list most of a row's mass reaches every gate, so each feature can use its whole
//! slope, and the proofs of the bound and of monotonicity are tight.
//!
//! Each round adds the gate that lowers the loss most by diverting mass to a leaf of one class, and
//! then tunes the list briefly.

use lambdafair_model::certified::LANES;
use lambdafair_model::{Link, Node, SoftTree};
use rayon::prelude::*;

use super::TreeProblem;
use super::calibration::Calibration;
use super::gate_search::{ListItem, RowSums, find_best_item};
use super::optimizer::{Schedule, TreeOptimizer};
use crate::certify::features::{KnotParams, build_features};
use crate::certify::leaf_statistics::compute_scores;
use crate::certify::row_blocks::RowBlocks;
use crate::error::Result;

/// The most gates in a list, whatever `max_depth` allows.
const MAX_LENGTH: usize = 32;
/// The intervals between the points at which a ramp may start. Tuning moves it from there.
const INTERVAL_COUNT: f64 = 12.0;
const ROUND_SCHEDULE: Schedule = Schedule { step_count: 12, learning_rate: 0.04 };

/// A list with probabilities in its leaves. `sample_rows` are the rows of `problem.sample`.
pub fn grow_decision_list(problem: &TreeProblem, sample_rows: &[u32]) -> Result<SoftTree> {
    let problem = &TreeProblem { link: Link::Identity, ..*problem };
    let (growth, monitor) = (&problem.params.growth, problem.monitor);
    let knot_params = KnotParams {
        max_bins: growth.max_bins,
        interval_count: INTERVAL_COUNT,
        follows_scale: false,
    };
    let features = build_features(problem.table, problem.target, knot_params, monitor)?;
    let max_depth = growth.max_depth.unwrap_or(usize::MAX);
    let max_length = (problem.params.max_leaves - 1).min(max_depth).min(MAX_LENGTH);
    let mut list =
        SoftTree::new(vec![None].try_into()?, vec![None], problem.class_priors.to_vec())?;
    let (mut items, mut columns) = (Vec::new(), Vec::from_iter(0..features.len()));
    monitor.begin_stage("growing a decision list", max_length);
    while items.len() < max_length {
        let calibration = Calibration::measure(&list, problem)?;
        let by_class = differentiate_rows(&list, &calibration, problem.sample);
        let search_column = |&column: &usize| {
            let feature = (column, &features[column]);
            (column, find_best_item(problem, &items, feature, sample_rows, &by_class))
        };
        let mut candidates: Vec<_> = columns.par_iter().map(search_column).collect();
        let get_gain = |item: &Option<ListItem>| item.as_ref().map_or(0.0, |item| item.gain);
        candidates.sort_by(|a, b| get_gain(&b.1).total_cmp(&get_gain(&a.1)));
        // A list reads few columns, so those of a wide table with the lowest gains are dropped.
        candidates.truncate((2 * columns.len() / 3).max(3 * max_length / 2));
        columns = candidates.iter().map(|(column, _)| *column).collect();
        let Some((_, Some(item))) = candidates.into_iter().next() else { break };
        // Gates to leaves of one class commute, so the stronger ones can stay nearer the root.
        let depth = items.iter().take_while(|other| other.class == item.class).count();
        list = insert_item(&list, &items[..depth], &item)?;
        items.insert(depth, item);
        list = TreeOptimizer::new(problem, &list).run(ROUND_SCHEDULE, calibration)?;
        monitor.advance(1)?;
    }
    Ok(list)
}

/// Per class and row, the [`RowSums`] of a gate at the root that diverts mass to that class.
fn differentiate_rows(
    list: &SoftTree,
    calibration: &Calibration,
    blocks: &RowBlocks,
) -> Vec<Vec<RowSums>> {
    let n_classes = list.n_classes();
    let (mut by_class, mut stack, mut scores) = (vec![Vec::new(); n_classes], vec![], vec![]);
    let mut residuals = vec![0.0; n_classes];
    for block in (0..blocks.len()).map(|index| blocks.get(index)) {
        compute_scores(list, Link::Identity, block, &mut stack, &mut scores);
        for lane in 0..LANES {
            let (mut product, mut squared_norm) = (0.0, 0.0);
            for (class, residual) in residuals.iter_mut().enumerate() {
                let score = scores[class].0[lane];
                let indicator = f64::from(block.classes.0[lane] == class as f64);
                *residual = indicator - calibration.rescale_score(class, score);
                product += *residual * score;
                squared_norm += score * score;
            }
            let weight = block.weights.0[lane];
            for (class, by_row) in by_class.iter_mut().enumerate() {
                let squared_distance = 1.0 - 2.0 * scores[class].0[lane] + squared_norm;
                let hessian = calibration.score_factor * squared_distance;
                by_row.push([weight * (residuals[class] - product), weight * hessian, 1.0]);
            }
        }
    }
    by_class
}

/// `list` with `item` directly below the items `above`.
fn insert_item(list: &SoftTree, above: &[ListItem], item: &ListItem) -> Result<SoftTree> {
    let get_split = |node: &Node| match node {
        Node::Branch(split, _) => Some(split.clone()),
        Node::Leaf(_) => None,
    };
    let splits = list.tree().nodes().iter().map(get_split);
    let mut nodes = Vec::from_iter(splits.zip(list.gates().iter().copied()));
    // Nodes are stored level by level, and each level below the root has two.
    let index = above.last().map_or(0, |parent| 2 * above.len() - parent.side);
    let rest = std::mem::replace(&mut nodes[index], (Some(item.split.clone()), Some(item.gate)));
    nodes.insert(2 * above.len() + 1, rest);
    nodes.insert(2 * above.len() + 1 + item.side, (None, None));
    // Leaves are numbered from left to right.
    let outer_count = above.iter().filter(|other| other.side == item.side).count();
    let leaf = [outer_count, list.tree().n_leaves() - outer_count][item.side];
    let (n, mut values) = (list.n_classes(), list.values().to_vec());
    values.splice(leaf * n..leaf * n, (0..n).map(|class| f64::from(class == item.class)));
    let (splits, gates): (Vec<_>, _) = nodes.into_iter().unzip();
    Ok(SoftTree::new(splits.try_into()?, gates, values)?)
}
