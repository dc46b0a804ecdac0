//! The leaf probabilities that fit the training rows best, once the ramps have spread them.
//!
//! It is least squares on the simplex. Every node, inner ones too, has probabilities, and each is
//! shrunk toward its parent's. So a leaf with little evidence follows its neighbours.

use lambdafair_model::certified::Lanes;
use lambdafair_model::{Node, SoftTree};

use crate::certify::row_blocks::{RowBlocks, build_lanes, dot};
use crate::error::Result;
use crate::progress::ProgressMonitor;

const MAX_SWEEPS: usize = 200;
/// Sweeps end once no probability moves further than this.
const TOLERANCE: f64 = 1e-4;

/// Weighted sums over the rows.
pub struct Moments {
    /// Per two leaves, the product of their masses.
    overlaps: Vec<f64>,
    /// Per leaf and class, the mass.
    class_masses: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    stack: Vec<Lanes>,
    reached: Vec<(usize, Lanes)>,
}

impl Moments {
    /// Blocks of neighbouring rows reach few leaves, and so are the quickest.
    pub fn new(tree: &SoftTree, blocks: &RowBlocks, monitor: &ProgressMonitor) -> Result<Self> {
        let (n_leaves, n_classes) = (tree.tree().n_leaves(), tree.n_classes());
        let mut overlaps = blocks.sum(
            n_leaves * (n_leaves + n_classes),
            monitor,
            #[inline(always)]
            |index, Scratch { stack, reached }, totals| {
                let block = blocks.get(index);
                let (overlaps, class_masses) = totals.split_at_mut(n_leaves * n_leaves);
                reached.clear();
                tree.visit_leaf_masses(
                    block.columns,
                    stack,
                    #[inline(always)]
                    |leaf, mass| {
                        if mass.is_zero() {
                            return;
                        }
                        reached.push((leaf, *mass));
                        let weighted = build_lanes(|lane| mass.0[lane] * block.weights.0[lane]);
                        for (other, mass) in reached.iter() {
                            overlaps[leaf * n_leaves + other] += dot(&weighted, mass);
                        }
                        for class in 0..n_classes {
                            let labels = block.get_indicators(class);
                            class_masses[leaf * n_classes + class] += dot(&weighted, &labels);
                        }
                    },
                );
            },
        )?;
        let class_masses = overlaps.split_off(n_leaves * n_leaves);
        for (leaf, other) in (0..n_leaves).flat_map(|leaf| (0..leaf).map(move |o| (leaf, o))) {
            overlaps[other * n_leaves + leaf] = overlaps[leaf * n_leaves + other];
        }
        Ok(Self { overlaps, class_masses })
    }

    /// Improves the tree's values, a node at a time. `l2_regularization` is in rows.
    pub fn refit_leaves(
        &self,
        tree: &mut SoftTree,
        l2_regularization: f64,
        monitor: &ProgressMonitor,
    ) -> Result<()> {
        let (nodes, n_leaves, n) = (tree.tree().nodes(), tree.tree().n_leaves(), tree.n_classes());
        let (mut values, mut parents) = (compute_node_values(tree), vec![0; nodes.len()]);
        // Class by class, each leaf's mass-weighted sum of residuals.
        let mut residuals: Vec<_> =
            (0..n * n_leaves).map(|i| self.class_masses[i % n_leaves * n + i / n_leaves]).collect();
        let update_residuals = |residuals: &mut [f64], leaf: usize, class: usize, change: f64| {
            let pairs = residuals[class * n_leaves..][..n_leaves].iter_mut();
            pairs.zip(&self.overlaps[leaf * n_leaves..]).for_each(|(r, o)| *r -= o * change);
        };
        for (index, node) in nodes.iter().enumerate() {
            match node {
                Node::Leaf(leaf) => (0..n).for_each(|class| {
                    update_residuals(&mut residuals, *leaf, class, values[index * n + class])
                }),
                Node::Branch(_, children) => parents[children.clone()].fill(index),
            }
        }
        let (mut next, mut fitted) = (vec![0.0; n], tree.values().to_vec());
        for _ in 0..MAX_SWEEPS {
            let mut max_change = 0f64;
            for (index, node) in nodes.iter().enumerate() {
                let at = |node: usize, class: usize| values[node * n + class];
                match node {
                    Node::Branch(_, children) => {
                        let neighbours = [children.start, children.start + 1, parents[index]];
                        for (class, next) in next.iter_mut().enumerate() {
                            *next =
                                neighbours.iter().map(|&node| at(node, class)).sum::<f64>() / 3.0;
                        }
                    }
                    &Node::Leaf(leaf) => {
                        monitor.check_cancelled()?;
                        let diagonal = self.overlaps[leaf * n_leaves + leaf] + l2_regularization;
                        for (class, next) in next.iter_mut().enumerate() {
                            let prior_term =
                                l2_regularization * (at(parents[index], class) - at(index, class));
                            *next = at(index, class)
                                + (residuals[class * n_leaves + leaf] + prior_term) / diagonal;
                        }
                        project_onto_simplex(&mut next);
                        for (class, next) in next.iter().enumerate() {
                            max_change = max_change.max((next - at(index, class)).abs());
                            update_residuals(&mut residuals, leaf, class, next - at(index, class));
                        }
                        fitted[leaf * n..][..n].copy_from_slice(&next);
                    }
                }
                values[index * n..][..n].copy_from_slice(&next);
            }
            if max_change < TOLERANCE {
                break;
            }
        }
        tree.values_mut().copy_from_slice(&fitted);
        Ok(())
    }
}

/// Per node and class: a leaf's own value, or the mean of a branch's children.
pub fn compute_node_values(tree: &SoftTree) -> Vec<f64> {
    let (nodes, n) = (tree.tree().nodes(), tree.n_classes());
    let mut values = vec![0.0; nodes.len() * n];
    for (index, node) in nodes.iter().enumerate().rev() {
        for class in 0..n {
            values[index * n + class] = match node {
                Node::Leaf(leaf) => tree.values()[leaf * n + class],
                Node::Branch(_, children) => {
                    children.clone().map(|child| values[child * n + class]).sum::<f64>() / 2.0
                }
            };
        }
    }
    values
}

/// The nearest probabilities, by Michelot's method.
pub fn project_onto_simplex(values: &mut [f64]) {
    let mut cut = f64::NEG_INFINITY;
    loop {
        let above = values.iter().filter(|&&value| value > cut);
        let (sum, count) = above.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        let next = (sum - 1.0) / count;
        if next <= cut {
            break;
        }
        cut = next;
    }
    values.iter_mut().for_each(|value| *value = (*value - cut).clamp(0.0, 1.0));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn project_onto_simplex_subtracts_one_constant_from_every_class() {
        let mut values = [1.0, 0.5, -1.0];
        project_onto_simplex(&mut values);
        assert_eq!(values, [0.75, 0.25, 0.0]);
    }
}
