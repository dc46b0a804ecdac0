//! One certified tree: grow it, and tune its leaves and gates within the certificate.
//!
//! The structure is CART's. Where the certificate holds that tree back, a soft decision list is
//! grown and tuned too, and the one with the lower loss is kept.

mod calibration;
mod decision_list;
mod enforce_bound;
mod gate_parameters;
mod gate_search;
mod leaf_least_squares;
mod lipschitz_gradient;
mod loss_gradient;
mod monotonic;
mod optimizer;
#[cfg(test)]
mod tests;

use lambdafair_model::{Certified, HardTree, Link, OutputMetric, SoftTree};

use super::gates::GateBuilder;
use super::leaf_statistics::{
    LeafStatistics, compute_column_gains, compute_leaf_cover, compute_leaf_statistics,
};
use super::row_blocks::RowBlocks;
use super::{CertifiedFit, MIN_PROBABILITY, check_max_leaves, with_binary_splits};
use crate::batch::Batch;
use crate::error::Result;
use crate::grow::{BestFirstParams, Grower, TreeParams};
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};
use calibration::Calibration;
use decision_list::grow_decision_list;
use enforce_bound::{shrink_leaves_to_bound, widen_gates};
use leaf_least_squares::Moments;
use optimizer::{Schedule, TreeOptimizer};

/// The χ² that a CART split needs in a table of one column. More columns raise it.
const MIN_CHI2: f64 = 5.0;
/// The ridge penalty on a node's difference from its parent, in rows.
const L2_REGULARIZATION: f64 = 10.0;
/// The part of that which a list takes, since its leaves are meant to be extreme.
const LIST_REGULARIZATION_FACTOR: f64 = 0.3;
const CART_SCHEDULE: Schedule = Schedule { step_count: 40, learning_rate: 0.06 };
const LIST_SCHEDULE: Schedule = Schedule { step_count: 64, learning_rate: 0.06 };
/// Above this [`Calibration::slope`], the certificate counts as holding a tree back.
const MAX_CALIBRATION_SLOPE: f64 = 1.1;
/// The most rows in [`TreeProblem::sample`].
const SAMPLE_SIZE: usize = 8192;
/// The rows in one optimizer step, unless it takes more to see each row once.
const BATCH_SIZE: usize = 1024;
/// The fraction of the class prior in a leaf that is converted to log-odds, which keeps them finite.
const LOG_ODDS_SMOOTHING: f64 = 0.05;

#[derive(Debug, Clone)]
pub struct CertifiedTreeParams {
    pub growth: TreeParams,
    pub max_leaves: usize,
    /// Leaves hold probabilities or log-odds, whichever this metric compares.
    pub output: OutputMetric,
    /// Per column, as [`Certified::monotonic`].
    pub monotonic: Vec<i8>,
}

/// What stays fixed while a tree is tuned.
#[derive(Clone, Copy)]
struct TreeProblem<'a> {
    table: Table<'a>,
    target: Target<'a>,
    params: &'a CertifiedTreeParams,
    link: Link,
    /// The rows on which losses and gains are measured.
    sample: &'a RowBlocks,
    /// A partition of all rows; each optimizer step takes the next.
    batches: &'a [RowBlocks],
    /// Each class's fraction of the weight; never 0.
    class_priors: &'a [f64],
    /// In rows.
    l2_regularization: f64,
    monitor: &'a ProgressMonitor,
}

pub fn fit_tree(
    table: Table,
    target: Target,
    params: &CertifiedTreeParams,
    monitor: &ProgressMonitor,
) -> Result<(CertifiedFit, LeafStatistics)> {
    check_max_leaves(params.max_leaves)?;
    // With more classes, null gains vary less and each row is more informative.
    let class_factor = (target.n_classes.max(2) as f64 - 1.0).sqrt();
    let cart = grow_cart(table, target, params, class_factor, monitor)?;

    // The rows of one leaf reach few other leaves, so blocks of them are the fastest.
    let all_rows = Batch::new(table.schema, table.columns)?;
    let leaves = all_rows.find_leaves(cart.tree(), monitor)?;
    let mut order: Vec<_> = (0..leaves.len() as u32).collect();
    order.sort_by_key(|&row| leaves[row as usize]);
    let select_rows =
        |first, stride| Vec::from_iter(order.iter().copied().skip(first).step_by(stride));
    let sample_rows = select_rows(0, order.len().div_ceil(SAMPLE_SIZE));
    let batch_count = order.len().div_ceil(BATCH_SIZE).min(CART_SCHEDULE.step_count);
    let batches = (0..batch_count)
        .map(|index| RowBlocks::new(table, target, &select_rows(index, batch_count), monitor));
    let link = match params.output {
        OutputMetric::Probability => Link::Identity,
        OutputMetric::LogOdds => Link::Softmax,
    };
    let mut tree = TreeProblem {
        table,
        target,
        params,
        link,
        sample: &RowBlocks::new(table, target, &sample_rows, monitor)?,
        batches: &batches.collect::<Result<Vec<_>>>()?,
        class_priors: &compute_class_priors(target),
        l2_regularization: L2_REGULARIZATION / class_factor,
        monitor,
    }
    .fit_best_tree(cart, &sample_rows)?;

    let blocks = RowBlocks::new(table, target, &order, monitor)?;
    compute_leaf_cover(&mut tree, &blocks, monitor)?;
    let mut model = Certified::from_trees(link, vec![tree]);
    if params.is_monotonic() {
        model.monotonic = params.monotonic.clone();
    }
    let may_saturate = link == Link::Softmax && target.n_classes > 1;
    model.min_probability = may_saturate.then_some(MIN_PROBABILITY);
    shrink_leaves_to_bound(&mut model, table.schema, 0.999);
    // Under gates so steep that rounding counts, only equal leaves pass.
    shrink_leaves_to_bound(&mut model, table.schema, 0.0);
    let gains = compute_column_gains(&model.trees, table.columns.len());
    let leaves = all_rows.find_leaves(model.trees[0].tree(), monitor)?;
    let leaves: Vec<_> = order.iter().map(|&row| leaves[row as usize]).collect();
    let statistics = compute_leaf_statistics(&model.trees[0], link, &blocks, &leaves, monitor)?;
    Ok((CertifiedFit { model, gains }, statistics))
}

/// A CART tree with its initial gates, and the class fractions in its leaves.
fn grow_cart(
    table: Table,
    target: Target,
    params: &CertifiedTreeParams,
    class_factor: f64,
    monitor: &ProgressMonitor,
) -> Result<SoftTree> {
    let growth = &with_binary_splits(&params.growth);
    let grower = &Grower::new(table, target, growth, monitor)?;
    let column_term = (table.columns.len().max(1) as f64).ln() / class_factor;
    let limits = BestFirstParams::new(params.max_leaves, (MIN_CHI2 + column_term) / class_factor);
    let HardTree { tree, probabilities, .. } =
        grower.grow_best_first(&grower.collect_samples(), target.n_classes, limits)?.tree;
    let gates = GateBuilder { table, grower }.build_gates(&tree);
    Ok(SoftTree::new(tree, gates, probabilities)?)
}

fn compute_class_priors(target: Target) -> Vec<f64> {
    let mut totals = vec![0.0; target.n_classes];
    for (row, &class) in target.classes.iter().enumerate() {
        totals[class as usize] += target.weight(row);
    }
    // A class whose rows all have weight 0 stays possible too.
    let floor = 1e-9 * totals.iter().sum::<f64>();
    let sum: f64 = totals.iter().map(|total| total.max(floor)).sum();
    totals.iter().map(|total| total.max(floor) / sum).collect()
}

impl CertifiedTreeParams {
    fn is_monotonic(&self) -> bool {
        self.monotonic.iter().any(|&sign| sign != 0)
    }
}

impl TreeProblem<'_> {
    /// `cart` tuned, or a decision list if that has the lower loss.
    fn fit_best_tree(&self, mut cart: SoftTree, sample_rows: &[u32]) -> Result<SoftTree> {
        self.monitor.begin_stage("tuning ramps", 0);
        let moments = Moments::new(&cart, self.sample, self.monitor)?;
        moments.refit_leaves(&mut cart, self.l2_regularization, self.monitor)?;
        let (cart, cart_fit) = self.tune_tree(cart, CART_SCHEDULE)?;
        if cart_fit.slope <= MAX_CALIBRATION_SLOPE && !self.params.is_monotonic() {
            return Ok(cart);
        }
        let l2_regularization = LIST_REGULARIZATION_FACTOR * self.l2_regularization;
        let problem = Self { l2_regularization, ..*self };
        let list = grow_decision_list(&problem, sample_rows)?;
        let (list, list_fit) = problem.tune_tree(list, LIST_SCHEDULE)?;
        // Each leaf lowers the training loss by about one row's worth by chance.
        let penalize = |tree: &SoftTree, fit: Calibration| {
            fit.loss * (self.table.n_rows() + tree.tree().n_leaves()) as f64
        };
        Ok(if penalize(&list, list_fit) < penalize(&cart, cart_fit) { list } else { cart })
    }

    /// Turns a tree with probabilities in its leaves into a tuned one within the certificate.
    fn tune_tree(&self, mut tree: SoftTree, schedule: Schedule) -> Result<(SoftTree, Calibration)> {
        if self.link == Link::Softmax {
            self.shrink_to_prior(&mut tree, LOG_ODDS_SMOOTHING);
            for leaf in tree.values_mut().chunks_mut(self.target.n_classes) {
                let mean = leaf.iter().map(|&p| libm::log(p)).sum::<f64>() / leaf.len() as f64;
                leaf.iter_mut().for_each(|value| *value = libm::log(*value) - mean);
            }
        }
        let initial = widen_gates(tree, self)?;
        let calibration = Calibration::measure(&initial, self)?;
        let mut tree = TreeOptimizer::new(self, &initial).run(schedule, calibration)?;
        if self.link == Link::Softmax && self.target.n_classes == 2 {
            // A leaf then states the second class's log-odds.
            let leaves = tree.values_mut().as_chunks_mut().0.iter_mut();
            leaves.for_each(|leaf: &mut [f64; 2]| *leaf = [0.0, leaf[1] - leaf[0]]);
        }
        let mut tree = widen_gates(tree, self)?;
        if self.link == Link::Identity {
            // Many values end at exactly 0, which no sample can justify. Mixing in the prior, by
            // less than its standard error, removes them and only lowers the slopes.
            self.shrink_to_prior(&mut tree, 0.25 / (self.table.n_rows() as f64).sqrt());
        }
        let calibration = Calibration::measure(&tree, self)?;
        Ok((tree, calibration))
    }

    /// Moves each leaf's probabilities this `fraction` of the way to the class priors.
    fn shrink_to_prior(&self, tree: &mut SoftTree, fraction: f64) {
        for (value, prior) in tree.values_mut().iter_mut().zip(self.class_priors.iter().cycle()) {
            *value += fraction * (prior - *value);
        }
    }

    /// The Gini impurity of the class priors.
    fn compute_impurity(&self) -> f64 {
        self.class_priors.iter().map(|prior| prior * (1.0 - prior)).sum()
    }
}
