//! Depth-wise (level by level) growth, and bottom-up pruning by χ².

use lambdafair_model::limits::MAX_LEAVES;
use lambdafair_model::{HardTree, Node, Split};
use rayon::prelude::*;

use super::{Grower, GrownTree, SplitPenalty, SplitSearch, build_hard_tree};
use crate::error::{Error, Result};

/// A tree, and the class weight sums of each of its nodes.
pub struct UnprunedTree {
    pub tree: HardTree,
    pub class_weight_sums: Vec<Vec<f64>>,
}

impl Grower<'_> {
    pub(crate) fn grow_depthwise(&self, penalty: Option<SplitPenalty>) -> Result<UnprunedTree> {
        let mut level = vec![self.collect_samples()];
        let (mut splits, mut node_sums, mut excess_gains) = (Vec::new(), Vec::new(), Vec::new());
        let (mut depth, mut n_leaves, mut root_null_gain) = (0, 1, 0.0);
        self.monitor.begin_stage("growing", self.target.classes.len());
        let search = SplitSearch {
            columns: &Vec::from_iter(0..self.columns.len()),
            blocked_bins: &[],
            n_classes: self.target.n_classes,
            weighted: self.target.weights.is_some(),
            penalty,
        };
        let min_chi2 = self.params.min_chi2;
        while !level.is_empty() {
            let evaluations = level.into_par_iter().with_max_len(1).map(|samples| {
                let evaluation = self.evaluate_node(&samples, depth, search);
                let finished = if evaluation.split.is_none() { samples.len() } else { 0 };
                self.monitor.advance(finished).map(|()| evaluation)
            });
            level = Vec::new();
            for evaluation in evaluations.collect::<Result<Vec<_>>>()? {
                if depth == 0 {
                    root_null_gain = evaluation.null_gain;
                }
                excess_gains.push(evaluation.compute_excess_gain(min_chi2, depth, root_null_gain));
                n_leaves += evaluation.children.len().saturating_sub(1);
                level.extend(evaluation.children);
                node_sums.push(evaluation.class_weight_sums);
                splits
                    .push(evaluation.split.map(|(column, best)| Split { column, rule: best.rule }));
            }
            if n_leaves > MAX_LEAVES {
                let advice = "lower max_depth or raise min_samples_leaf";
                return Err(Error::Input(format!("the limit is {MAX_LEAVES} leaves; {advice}")));
            }
            depth += 1;
        }
        let unpruned = UnprunedTree {
            tree: build_hard_tree(splits.try_into()?, &node_sums),
            class_weight_sums: node_sums,
        };
        if min_chi2 > 0.0 { unpruned.prune_insignificant(excess_gains) } else { Ok(unpruned) }
    }

    /// `class_costs` are factors in the class weights, which are divided out of the leaves.
    pub(crate) fn finalize_tree(
        &self,
        UnprunedTree { tree, class_weight_sums: mut node_sums }: UnprunedTree,
        class_costs: &[f64],
    ) -> GrownTree {
        let purity = |node: usize| {
            self.params.criterion.purity(node_sums[node][..self.target.n_classes].iter().copied())
        };
        let mut gains = vec![0.0; self.columns.len()];
        for (index, node) in tree.tree.nodes().iter().enumerate() {
            if let Node::Branch(split, children) = node {
                let gain = children.clone().map(purity).sum::<f64>() - purity(index);
                gains[split.column] += gain.max(0.0);
            }
        }
        for sums in &mut node_sums {
            sums.iter_mut().zip(class_costs).for_each(|(weight, cost)| *weight /= cost);
        }
        GrownTree { tree: build_hard_tree(tree.tree, &node_sums), gains }
    }
}

impl UnprunedTree {
    /// Prunes each subtree whose total excess gain is negative, so an insignificant split stays if
    /// its descendants compensate for it.
    fn prune_insignificant(self, mut excess_gains: Vec<f64>) -> Result<Self> {
        let mut is_leaf = vec![false; excess_gains.len()];
        for (index, node) in self.tree.tree.nodes().iter().enumerate().rev() {
            if let Node::Branch(_, children) = node {
                let total =
                    excess_gains[index] + excess_gains[children.clone()].iter().sum::<f64>();
                (is_leaf[index], excess_gains[index]) = (total < 0.0, total.max(0.0));
            }
        }
        self.prune(&is_leaf)
    }

    /// The tree without the descendants of the nodes marked in `is_leaf`.
    pub fn prune(&self, is_leaf: &[bool]) -> Result<Self> {
        let (mut kept, mut splits) = (vec![0], Vec::new());
        while let Some(&node) = kept.get(splits.len()) {
            splits.push(match &self.tree.tree.nodes()[node] {
                Node::Branch(split, children) if !is_leaf[node] => {
                    kept.extend(children.clone());
                    Some(split.clone())
                }
                _ => None,
            });
        }
        let node_sums: Vec<_> =
            kept.into_iter().map(|node| self.class_weight_sums[node].clone()).collect();
        Ok(Self {
            tree: build_hard_tree(splits.try_into()?, &node_sums),
            class_weight_sums: node_sums,
        })
    }
}
