//! The distribution of the training rows over the leaves, which is the explanations' baseline.

use lambdafair_model::certified::{LANES, Lanes};
use lambdafair_model::{Link, Node, SoftTree};
use rayon::prelude::*;

use super::row_blocks::{RowBlock, RowBlocks, ZEROS, build_lanes, dot};
use crate::error::Result;
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

/// A forest's leaves are large, so this many rows estimate their cover well.
const SAMPLED_ROWS: usize = 8192;

/// Gives each leaf the weight that reaches it.
pub fn compute_leaf_cover(
    tree: &mut SoftTree,
    blocks: &RowBlocks,
    monitor: &ProgressMonitor,
) -> Result<()> {
    let weights = blocks.sum(
        tree.tree().n_leaves(),
        monitor,
        #[inline(always)]
        |index, stack: &mut Vec<Lanes>, totals| {
            let block = blocks.get(index);
            tree.visit_leaf_masses(
                block.columns,
                stack,
                #[inline(always)]
                |leaf, mass| totals[leaf] += dot(mass, block.weights),
            );
        },
    )?;
    tree.weights_mut().copy_from_slice(&weights);
    Ok(())
}

/// Turns the raw outputs of a block, one entry per class, into probabilities.
#[inline(always)]
pub fn apply_link(link: Link, outputs: &mut [Lanes]) {
    if link == Link::Identity {
        return;
    }
    let mut scores = vec![0.0; outputs.len()];
    for lane in 0..LANES {
        scores.iter_mut().zip(&*outputs).for_each(|(score, output)| *score = output.0[lane]);
        link.apply(&mut scores);
        scores.iter().zip(&mut *outputs).for_each(|(score, output)| output.0[lane] = *score);
    }
}

/// Writes a block's probabilities to `scores`, one entry per class; `stack` is scratch space.
#[inline(always)]
pub fn compute_scores(
    tree: &SoftTree,
    link: Link,
    block: RowBlock,
    stack: &mut Vec<Lanes>,
    scores: &mut Vec<Lanes>,
) {
    scores.clear();
    scores.resize(tree.n_classes(), ZEROS);
    tree.add_raw_outputs(block.columns, stack, scores);
    apply_link(link, scores);
}

/// The training rows whose values lead to each leaf when the gates are ignored.
pub struct LeafStatistics {
    pub sizes: Vec<u64>,
    /// Per leaf and class. They differ from the leaf's values, since each score is a blend.
    /// For a leaf of size 0, it is the mean over all rows, weighted by their mass in the leaf.
    pub mean_scores: Vec<f64>,
}

/// `leaves` holds each row's leaf, in the order of `blocks`.
pub fn compute_leaf_statistics(
    tree: &SoftTree,
    link: Link,
    blocks: &RowBlocks,
    leaves: &[u32],
    monitor: &ProgressMonitor,
) -> Result<LeafStatistics> {
    let (n, mut sizes) = (tree.n_classes(), vec![0; tree.tree().n_leaves()]);
    leaves.iter().for_each(|&leaf| sizes[leaf as usize] += 1);
    let has_empty_leaf = sizes.contains(&0);
    // Per leaf, the sum of each class's scores.
    let mut mean_scores = blocks.sum(
        sizes.len() * n,
        monitor,
        #[inline(always)]
        |index, (stack, scores): &mut (Vec<Lanes>, Vec<Lanes>), totals| {
            let block = blocks.get(index);
            compute_scores(tree, link, block, stack, scores);
            for (lane, &leaf) in leaves[index * LANES..].iter().take(LANES).enumerate() {
                let totals = totals[leaf as usize * n..].iter_mut();
                totals.zip(&*scores).for_each(|(total, score)| *total += score.0[lane]);
            }
            if has_empty_leaf {
                tree.visit_leaf_masses(block.columns, stack, |leaf, mass| {
                    if sizes[leaf] == 0 {
                        let weights = build_lanes(|lane| mass.0[lane] * block.weights.0[lane]);
                        let totals = totals[leaf * n..].iter_mut();
                        totals.zip(&*scores).for_each(|(sum, p)| *sum += dot(&weights, p));
                    }
                });
            }
        },
    )?;
    // A row's scores add up to 1, so a leaf's sums add up to its count.
    for sums in mean_scores.chunks_mut(n) {
        sums.iter_mut().for_each(|sum| *sum = sum.max(f64::MIN_POSITIVE));
        let count: f64 = sums.iter().sum();
        sums.iter_mut().for_each(|sum| *sum /= count);
    }
    Ok(LeafStatistics { sizes, mean_scores })
}

/// As [`compute_leaf_cover`], for many trees, on a fixed sample of a large table.
pub fn compute_forest_cover(
    trees: &mut [SoftTree],
    table: Table,
    target: Target,
    monitor: &ProgressMonitor,
) -> Result<()> {
    let rows = fastrand::Rng::with_seed(0).choose_multiple(0..table.n_rows() as u32, SAMPLED_ROWS);
    let blocks = RowBlocks::new(table, target, &rows, monitor)?;
    trees.par_iter_mut().try_for_each(|tree| compute_leaf_cover(tree, &blocks, monitor))
}

/// Per column, the variance among the leaves, weighted by cover, that its branches account for.
///
/// The gains of growth are unsuitable: they count splits on noise that the leaves then ignore.
pub fn compute_column_gains(trees: &[SoftTree], n_columns: usize) -> Vec<f64> {
    let mut gains = vec![0.0; n_columns];
    for tree in trees {
        let (nodes, n) = (tree.tree().nodes(), tree.n_classes());
        let (mut weights, mut means) = (vec![0.0; nodes.len()], vec![0.0; nodes.len() * n]);
        for (index, node) in nodes.iter().enumerate().rev() {
            match node {
                Node::Leaf(leaf) => {
                    weights[index] = tree.weights()[*leaf];
                    means[index * n..][..n].copy_from_slice(&tree.values()[leaf * n..][..n]);
                }
                Node::Branch(split, children) => {
                    let (first, second) = (children.start, children.start + 1);
                    weights[index] = weights[first] + weights[second];
                    let right_fraction = weights[second] / weights[index].max(f64::MIN_POSITIVE);
                    for class in 0..n {
                        let jump = means[second * n + class] - means[first * n + class];
                        means[index * n + class] = means[first * n + class] + right_fraction * jump;
                        gains[split.column] += weights[first] * right_fraction * jump * jump;
                    }
                }
            }
        }
    }
    gains
}
