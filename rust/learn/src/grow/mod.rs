//! Histogram-based CART induction: the parts common to depth-wise and best-first growth.

mod best_first;
mod binning;
mod cardinality_bias;
mod criterion;
mod depthwise;
mod histogram;
mod penalty;
mod splitting;

use lambdafair_model::{HardTree, Node, Rule, Tree};
use rayon::prelude::*;

pub use best_first::BestFirstParams;
pub(crate) use binning::{BinCodes, BinnedColumn};
pub use criterion::Criterion;
use histogram::{COLUMNS_PER_BATCH, Histogram};
pub use penalty::SplitPenalty;
use splitting::{SplitInfo, Splitter};

use crate::error::{Result, require};
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

/// A node with fewer values than this is not worth sharing between threads.
const PARALLEL_VALUES: usize = 1 << 15;
/// Splits this near the root skip the χ² test, since an interaction shows only further down.
const UNTESTED_LEVELS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CategoricalSplit {
    /// The best two subsets of the categories.
    Subsets,
    /// One branch per category.
    Multiway,
    /// The best single category against the rest.
    OneVsRest,
}

#[derive(Debug, Clone)]
pub struct TreeParams {
    pub max_depth: Option<usize>,
    pub min_samples_leaf: usize,
    pub criterion: Criterion,
    /// Columns with more distinct values are binned; `None` splits all of them exactly.
    pub max_bins: Option<usize>,
    pub categorical_split: CategoricalSplit,
    /// As in [`BestFirstParams::min_chi2`], for a tree that grows level by level; 0 keeps all.
    pub min_chi2: f64,
}

/// A row in a node.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub row: u32,
    pub class: u32,
    pub weight: f64,
}

pub struct GrownTree {
    /// Its leaves hold the class fractions of the training rows.
    pub tree: HardTree,
    /// The impurity that each column removed.
    pub gains: Vec<f64>,
}

/// A binned table, from which any number of trees can be grown.
pub struct Grower<'a> {
    table: Table<'a>,
    columns: Vec<BinnedColumn>,
    target: Target<'a>,
    params: &'a TreeParams,
    monitor: &'a ProgressMonitor,
}

/// The columns that a node searches, and the properties of its samples.
#[derive(Clone, Copy)]
struct SplitSearch<'a> {
    columns: &'a [usize],
    /// As in [`BestFirstParams::blocked_bins`].
    blocked_bins: &'a [Vec<bool>],
    n_classes: usize,
    weighted: bool,
    /// The penalty on a threshold for the rows near it.
    penalty: Option<SplitPenalty<'a>>,
}

/// The statistics and best split of a node.
struct NodeEvaluation {
    /// A weight per class, then a row count.
    class_weight_sums: Vec<f64>,
    /// As in [`Criterion::null_gain`], with equal weights within each class. Unequal ones may be
    /// frequency weights, which add no variance.
    null_gain: f64,
    split: Option<(usize, SplitInfo)>,
    children: Vec<Vec<Sample>>,
}

impl NodeEvaluation {
    /// The gain above `min_chi2` times the null gain: this node's, or the root's if that is larger.
    fn compute_excess_gain(&self, min_chi2: f64, depth: usize, root_null_gain: f64) -> f64 {
        let gain = self.split.as_ref().map_or(0.0, |split| split.1.gain);
        match self.split.is_some() && depth >= UNTESTED_LEVELS {
            true => gain - min_chi2 * self.null_gain.max(root_null_gain),
            false => gain.max(0.0),
        }
    }
}

/// A tree on all rows.
pub fn grow_tree(
    table: Table,
    target: Target,
    params: &TreeParams,
    monitor: &ProgressMonitor,
) -> Result<GrownTree> {
    let grower = Grower::new(table, target, params, monitor)?;
    Ok(grower.finalize_tree(grower.grow_depthwise(None)?, &[]))
}

impl<'a> Grower<'a> {
    pub fn new(
        table: Table<'a>,
        target: Target<'a>,
        params: &'a TreeParams,
        monitor: &'a ProgressMonitor,
    ) -> Result<Self> {
        target.check(table.n_rows())?;
        require(params.min_samples_leaf > 0, "min_samples_leaf must be at least 1")?;
        require(params.max_bins.is_none_or(|bins| bins > 1), "max_bins must be at least 2")?;
        monitor.begin_stage("binning", table.columns.len());
        let columns = (table.columns.par_iter().with_max_len(1))
            .map(|values| monitor.advance(1).map(|()| BinnedColumn::new(values, params.max_bins)))
            .collect::<Result<_>>()?;
        Ok(Self { table, columns, target, params, monitor })
    }

    /// All rows, with the classes and weights of the target.
    pub fn collect_samples(&self) -> Vec<Sample> {
        let sample =
            |(&class, row)| Sample { row, class, weight: self.target.weight(row as usize) };
        self.target.classes.iter().zip(0..).map(sample).collect()
    }

    fn evaluate_node(
        &self,
        samples: &[Sample],
        depth: usize,
        search: SplitSearch,
    ) -> NodeEvaluation {
        let mut sums = vec![0.0; search.n_classes];
        let (mut squares, mut counts) = (sums.clone(), sums.clone());
        for &Sample { class, weight, .. } in samples {
            sums[class as usize] += weight;
            squares[class as usize] += weight * weight;
            counts[class as usize] += 1.0;
        }
        let uniform_squares =
            sums.iter().zip(counts).map(|(sum, count)| sum * sum / count.max(1.0));
        let null_gain = self.params.criterion.null_gain(&sums, &Vec::from_iter(uniform_squares));
        let weighted_null_gain = self.params.criterion.null_gain(&sums, &squares);
        let may_split = sums.iter().filter(|&&weight| weight > 0.0).count() > 1
            && samples.len() / 2 >= self.params.min_samples_leaf
            && self.params.max_depth.is_none_or(|max_depth| depth < max_depth);
        sums.push(samples.len() as f64);
        let split = if may_split {
            self.find_best_split(samples, &sums, weighted_null_gain, search)
        } else {
            None
        };
        let children = match &split {
            Some((column, best)) => partition(samples, &self.columns[*column], &best.rule),
            None => Vec::new(),
        };
        NodeEvaluation { class_weight_sums: sums, null_gain, split, children }
    }

    /// Of equal splits, the one on the earliest column of the search wins.
    fn find_best_split(
        &self,
        samples: &[Sample],
        sums: &[f64],
        null_gain: f64,
        search: SplitSearch,
    ) -> Option<(usize, SplitInfo)> {
        let splitter = Splitter::new(self.params, samples, sums, null_gain);
        let better = |a: (usize, SplitInfo), b: (usize, SplitInfo)| {
            if b.1.gain > a.1.gain { b } else { a }
        };
        let best_in = |positions: &[usize]| {
            let columns: Vec<_> = positions.iter().map(|&column| &self.columns[column]).collect();
            let histograms =
                Histogram::build_for_columns(&columns, samples, search.n_classes, search.weighted);
            let mut best_gain = f64::NEG_INFINITY;
            let found = histograms.iter().enumerate().filter_map(|(offset, histogram)| {
                let position = positions[offset];
                let blocked_bins = search.blocked_bins.get(position).map_or(&[][..], Vec::as_slice);
                let penalties = search.penalty.and_then(|t| {
                    self.build_threshold_penalties(t, position, histogram, sums, best_gain)
                });
                let candidate = splitter.find_best_split(
                    columns[offset],
                    histogram,
                    blocked_bins,
                    penalties.as_ref(),
                    best_gain,
                )?;
                // If all thresholds are penalised away, only overfitted category splits remain.
                if search.penalty.is_some() && candidate.gain < 0.0 {
                    return None;
                }
                best_gain = best_gain.max(candidate.gain);
                Some((position, candidate))
            });
            found.reduce(better)
        };
        if samples.len() * search.columns.len() < PARALLEL_VALUES {
            search.columns.chunks(COLUMNS_PER_BATCH).filter_map(best_in).reduce(better)
        } else {
            search.columns.par_chunks(COLUMNS_PER_BATCH).filter_map(best_in).reduce_with(better)
        }
    }
}

fn partition(samples: &[Sample], column: &BinnedColumn, rule: &Rule) -> Vec<Vec<Sample>> {
    let branch_of_bin = |bin| rule.branch(column.representative(bin)) as u32;
    let branches: Vec<_> = if column.n_bins < samples.len() {
        let table: Vec<_> = (0..column.n_bins).map(branch_of_bin).collect();
        samples.iter().map(|sample| table[column.bin(sample.row)]).collect()
    } else {
        samples.iter().map(|sample| branch_of_bin(column.bin(sample.row))).collect()
    };
    if rule.n_branches() > 2 {
        let mut children = vec![Vec::new(); rule.n_branches()];
        samples.iter().zip(branches).for_each(|(&m, branch)| children[branch as usize].push(m));
        return children;
    }
    // Each sample is written to both sides and kept on one, which spares an unpredictable branch.
    let n_right = branches.iter().sum::<u32>() as usize;
    let mut left = vec![Sample::default(); samples.len() - n_right + 1];
    let mut right = vec![Sample::default(); n_right + 1];
    let mut n_moved_right = 0;
    for (index, (&sample, branch)) in samples.iter().zip(branches).enumerate() {
        (left[index - n_moved_right], right[n_moved_right]) = (sample, sample);
        n_moved_right += branch as usize;
    }
    left.pop();
    right.pop();
    vec![left, right]
}

fn build_hard_tree(tree: Tree, node_sums: &[Vec<f64>]) -> HardTree {
    let mut by_leaf = vec![&node_sums[0]; tree.n_leaves()];
    for (node, sums) in tree.nodes().iter().zip(node_sums) {
        if let Node::Leaf(leaf) = node {
            by_leaf[*leaf] = sums;
        }
    }
    let (mut probabilities, mut sizes, mut weights) = (Vec::new(), Vec::new(), Vec::new());
    for (&size, classes) in by_leaf.iter().filter_map(|sums| sums.split_last()) {
        let weight: f64 = classes.iter().sum();
        probabilities.extend(classes.iter().map(|class| class / weight));
        sizes.push(size as u64);
        weights.push(weight);
    }
    let probabilities_before = probabilities.clone();
    HardTree { tree, probabilities, probabilities_before, sizes, weights, fairness_counts: None }
}
