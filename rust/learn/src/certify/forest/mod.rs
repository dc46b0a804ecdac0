//! Boosts soft trees on top of the additive part, for the interactions.
//!
//! A tree may use slope that the additive term holds, at the price of that bound's Lagrange
//! multiplier. The additive term is then refitted within what the trees leave.

mod growth;
mod roots;
mod sampling;
mod significance;
mod splitting;

use lambdafair_model::certified::{LANES, Lanes};
use lambdafair_model::{Link, Node, SoftTree, run_vectorized};
use rayon::prelude::*;

use growth::{SplitInfo, TreeGrower};
use roots::RootQueue;
use sampling::draw_samples;
pub use sampling::sum_terms;
use significance::SplitPrior;

use super::additive::Backfitter;
use super::get_class;
use super::objective::{ROWS_PER_TASK, get_link_slope};
use super::row_blocks::ZEROS;
use crate::error::Result;
use crate::grow::BinCodes;

/// A tree scaled below this would be lost in the rounding of its own proof.
const MIN_TREE_SCALE: f64 = 1e-3;
/// The trees over which progress is averaged.
const RECENT_TREES: usize = 10;

#[derive(Debug, Clone, Copy)]
pub struct ForestParams {
    pub max_trees: usize,
    pub max_leaves: usize,
    pub max_depth: Option<usize>,
    pub min_samples_leaf: usize,
    /// Whether a split on categories takes one category at a time.
    pub is_one_vs_rest: bool,
    /// Whether splits are scored by squared error, as the Gini criterion does, and not by log loss.
    pub uses_squared_error: bool,
    pub learning_rate: f64,
    pub seed: u64,
}

/// Adds trees until there are `max_trees`, no root leads to a significant split, or the loss has
/// stopped falling.
pub fn boost(model: &mut Backfitter, params: &ForestParams) -> Result<Vec<SoftTree>> {
    // Trees are for interactions, which take two splits on a path.
    if params.max_leaves < 3 || params.max_depth == Some(1) || params.learning_rate == 0.0 {
        return Ok(Vec::new());
    }
    let (tuning, monitor) = (model.problem.params, model.problem.monitor);
    let (mut trees, mut roots, mut prior) =
        (Vec::new(), RootQueue::new(model), SplitPrior::new(model));
    let mut rng = fastrand::Rng::with_seed(params.seed);
    let sample_size = tuning.sample_size_factor * (model.rows[0].margins.len() as f64).sqrt();
    let hessians = model.rows.iter().flat_map(|rows| &rows.hessians);
    let min_decrement = tuning.boosting_tolerance * hessians.map(|&h| f64::from(h)).sum::<f64>();
    let mut decrements = Vec::new();
    monitor.begin_stage("boosting", params.max_trees);
    for round in 1..=params.max_trees {
        model.compute_gradients();
        let mut samples = draw_samples(&model.rows, sample_size, rng.u64(..));
        let mut grower = TreeGrower::new(model, params, &prior);
        let mut attempts = 0..tuning.max_failed_roots * model.rows.len().min(4);
        let (mut tree, decrement) = loop {
            let Some((output, root)) = attempts.next().and_then(|_| roots.pop()) else {
                return finish_boosting(model, trees);
            };
            let splits = grower.grow(&mut samples, output, root.clone())?;
            if let Some(partner) = splits.first() {
                let get_chi2 =
                    |split: &SplitInfo| split.excess_chi2 + grower.thresholds[split.feature];
                let findings = splits.iter().map(|split| (split.feature, get_chi2(split)));
                prior.record(findings.chain([(root.feature, get_chi2(partner))]));
                roots.record((output, root), splits);
                break grower.export()?;
            }
        };
        if decrement > 0.0 && spend_budget(model, &mut tree) {
            let columns = find_columns(&tree);
            add_tree(model, &tree, &columns);
            let is_due = round % tuning.trees_per_sweep == 0;
            if is_due {
                model.update_multipliers();
            }
            let constrained =
                Vec::from_iter(columns.into_iter().filter(|&c| model.exceeds_bounds(c)));
            if is_due || !constrained.is_empty() {
                model.sweep(|feature| is_due || constrained.contains(&feature))?;
            }
            trees.push(tree);
        }
        monitor.advance(1)?;
        decrements.push(decrement);
        if let Some(recent) = decrements.last_chunk::<RECENT_TREES>()
            && recent.iter().sum::<f64>()
                < RECENT_TREES as f64 * min_decrement * params.learning_rate
        {
            break;
        }
    }
    finish_boosting(model, trees)
}

fn finish_boosting(model: &mut Backfitter, trees: Vec<SoftTree>) -> Result<Vec<SoftTree>> {
    if !trees.is_empty() {
        model.converge()?;
    }
    Ok(trees)
}

/// The columns that a tree reads, in ascending order.
fn find_columns(tree: &SoftTree) -> Vec<usize> {
    let get_column =
        |node: &Node| if let Node::Branch(split, _) = node { Some(split.column) } else { None };
    let mut columns = Vec::from_iter(tree.tree().nodes().iter().filter_map(get_column));
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// Scales the tree to fit the budgets and enters it there; false if nothing is left of it.
fn spend_budget(model: &mut Backfitter, tree: &mut SoftTree) -> bool {
    let (features, n_classes) = (model.problem.features, model.problem.n_classes);
    let mut segments = Vec::new();
    tree.visit_segments(model.problem.schema, Link::Softmax, |segment, _| segments.push(segment));
    let (mut scale, mut rises) = (1f64, Vec::new());
    for (output, budgets) in model.budgets.iter().enumerate() {
        for segments in segments.chunk_by(|a, b| a.column == b.column) {
            let (column, class) = (segments[0].column, get_class(output, n_classes));
            let bounds = budgets[column].compute_additive_bounds(get_link_slope(model.link));
            for segment in segments {
                for (interval, rise) in
                    budgets[column].convert_segment(&features[column], segment, class)
                {
                    let [low, high] = bounds[interval];
                    // Some is always left, so that rounding cannot close the bounds.
                    scale = scale.min(0.75 * (high - low) / (rise[1] - rise[0]));
                    rises.push((output, column, interval, rise));
                }
            }
        }
    }
    if scale < MIN_TREE_SCALE {
        return false;
    }
    for (output, column, interval, rise) in rises {
        model.budgets[output][column].add_rise(interval, rise.map(|end| end * scale));
    }
    tree.values_mut().iter_mut().for_each(|value| *value *= scale);
    true
}

/// Adds the tree's raw outputs to the margins of all rows.
fn add_tree(model: &mut Backfitter, tree: &SoftTree, columns: &[usize]) {
    let (features, n_classes) = (model.problem.features, model.problem.n_classes);
    let mut tasks = Vec::from_iter(model.rows[0].margins.chunks(ROWS_PER_TASK).map(|_| Vec::new()));
    for output in &mut model.rows {
        let parts = tasks.iter_mut().zip(output.margins.chunks_mut(ROWS_PER_TASK));
        parts.for_each(|(task, margins)| task.push(margins));
    }
    tasks.into_par_iter().enumerate().for_each(|(task, mut outputs)| {
        let (mut block, mut sums, mut stack) =
            (vec![ZEROS; features.len()], vec![ZEROS; n_classes], Vec::new());
        run_vectorized(
            #[inline(always)]
            || {
                for start in (0..outputs[0].len()).step_by(LANES) {
                    let first_row = task * ROWS_PER_TASK + start;
                    for &column in columns {
                        let (values, Lanes(lanes)) =
                            (&features[column].bin_values, &mut block[column]);
                        match &features[column].codes {
                            BinCodes::Narrow(codes) => decode(&codes[first_row..], values, lanes),
                            BinCodes::Wide(codes) => decode(&codes[first_row..], values, lanes),
                        }
                    }
                    sums.fill(ZEROS);
                    tree.add_raw_outputs(&block, &mut stack, &mut sums);
                    for (output, margins) in outputs.iter_mut().enumerate() {
                        let changes = &sums[get_class(output, n_classes)].0;
                        margins[start..].iter_mut().zip(changes).for_each(|(m, c)| *m += *c as f32);
                    }
                }
            },
        );
    });
}

// Out of line, because plain loads are faster here than a vector gather.
#[inline(never)]
fn decode<Code: Copy + Into<u32>>(codes: &[Code], bin_values: &[f64], lanes: &mut [f64; LANES]) {
    for (lane, &code) in lanes.iter_mut().zip(codes) {
        *lane = bin_values[code.into() as usize];
    }
}
