//! Bottom-up pruning of subtrees whose instability costs more than the errors that they avoid.

use lambdafair_model::{HardTree, Node, Split};

use super::hard_tree::{DecisionTree, ReachableDecisions};
use super::{Interval, PerturbationRadii, StabilityParams, predict_class};
use crate::error::Result;
use crate::progress::ProgressMonitor;
use crate::table::{Table, Target};

pub struct Pruning {
    /// Per node of the grown tree, whether it is or has become a leaf.
    pub is_leaf: Vec<bool>,
    /// `error_weight + weight * unstable` on the training rows.
    pub cost: f64,
}

/// Prunes until no single step lowers the cost. `node_sums` begin with each node's class weights.
pub fn prune_tree(
    grown: &HardTree,
    node_sums: &[Vec<f64>],
    (table, target): (Table, Target),
    params: StabilityParams,
    monitor: &ProgressMonitor,
) -> Result<Pruning> {
    let mut pruner = Pruner {
        decisions: DecisionTree::new(grown, target.n_classes, None),
        radii: PerturbationRadii::new(table.schema, params.radius)?,
        reached: Vec::new(),
        correct_weight: vec![0.0; node_sums.len()],
        weight: params.weight,
        node_sums,
        table,
        target,
    };
    pruner.reached = pruner.collect_reachable(0, &(0..table.n_rows() as u32).collect::<Vec<_>>());
    // A cut can leave a subtree elsewhere as the only cause of some rows' instability.
    while pruner.sweep(monitor)? {}
    let unstable = (0..table.n_rows()).filter(|&row| !pruner.reached[row].is_unanimous());
    let unstable: f64 = unstable.map(|row| target.weight(row)).sum();
    let error_weight =
        node_sums[0][..target.n_classes].iter().sum::<f64>() - pruner.correct_weight[0];
    Ok(Pruning {
        is_leaf: pruner.decisions.nodes.iter().map(|node| matches!(node, Node::Leaf(_))).collect(),
        cost: error_weight + params.weight * unstable,
    })
}

struct Pruner<'a> {
    decisions: DecisionTree,
    radii: PerturbationRadii,
    /// Per row, the leaves that its box reaches.
    reached: Vec<ReachableDecisions>,
    /// Per node, the weight of the rows that its subtree classifies correctly.
    correct_weight: Vec<f64>,
    weight: f64,
    node_sums: &'a [Vec<f64>],
    table: Table<'a>,
    target: Target<'a>,
}

impl Pruner<'_> {
    /// Tries to prune each branch in postorder, and returns whether any was pruned.
    fn sweep(&mut self, monitor: &ProgressMonitor) -> Result<bool> {
        monitor.begin_stage("pruning", self.node_sums.len());
        let all_rows = (0..self.table.n_rows() as u32).collect();
        let (mut pending, mut changed) = (vec![(0, all_rows, false)], false);
        while let Some((node, rows, children_done)) = pending.pop() {
            let rows: Vec<u32> = rows;
            match &self.decisions.nodes[node] {
                Node::Leaf(class) => self.correct_weight[node] = self.node_sums[node][*class],
                Node::Branch(_, children) if children_done => {
                    self.correct_weight[node] = self.correct_weight[children.clone()].iter().sum();
                    changed |= self.prune_if_cheaper(node, &rows);
                }
                Node::Branch(split, children) => {
                    let parts = children.clone().zip(self.partition_rows(node, split, &rows));
                    pending.push((node, rows, true));
                    pending.extend(parts.map(|(child, rows)| (child, rows, false)));
                }
            }
            monitor.advance(usize::from(!children_done))?;
        }
        Ok(changed)
    }

    /// `rows` are those whose boxes reach the node.
    fn prune_if_cheaper(&mut self, node: usize, rows: &[u32]) -> bool {
        let class = predict_class(&self.node_sums[node][..self.target.n_classes], None);
        let correct_weight = self.node_sums[node][class];
        let (instability_cost, loss) = (self.weight, self.correct_weight[node] - correct_weight);
        let lowers_cost = |stabilized_weight: f64| {
            stabilized_weight > 0.0 && instability_cost * stabilized_weight > loss
        };
        let unstable =
            rows.iter().map(|&row| row as usize).filter(|&r| !self.reached[r].is_unanimous());
        if !lowers_cost(unstable.map(|row| self.target.weight(row)).sum()) {
            return false;
        }
        let (mut after, mut stabilized_weight) = (self.collect_reachable(node, rows), 0.0);
        for (&row, after) in rows.iter().zip(&mut after) {
            let before = self.reached[row as usize];
            *after = before - *after + ReachableDecisions::leaf(class);
            let change = i32::from(after.is_unanimous()) - i32::from(before.is_unanimous());
            stabilized_weight += f64::from(change) * self.target.weight(row as usize);
        }
        let better = lowers_cost(stabilized_weight);
        if better {
            (self.decisions.nodes[node], self.correct_weight[node]) =
                (Node::Leaf(class), correct_weight);
            rows.iter().zip(after).for_each(|(&row, after)| self.reached[row as usize] = after);
        }
        better
    }

    fn collect_reachable(&self, node: usize, rows: &[u32]) -> Vec<ReachableDecisions> {
        let mut pending = Vec::new();
        let reached = |&row| {
            self.decisions.collect_reachable(node, |c| self.get_interval(row, c), &mut pending)
        };
        rows.iter().map(reached).collect()
    }

    /// The rows whose boxes reach each branch.
    fn partition_rows(&self, node: usize, split: &Split, rows: &[u32]) -> Vec<Vec<u32>> {
        let mut parts = vec![Vec::new(); split.rule.n_branches()];
        for &row in rows {
            self.decisions
                .reachable_branches(node, &split.rule, self.get_interval(row, split.column))
                .for_each(|b| parts[b].push(row));
        }
        parts
    }

    #[inline]
    fn get_interval(&self, row: u32, column: usize) -> Interval {
        self.radii.interval_around(column, self.table.columns[column].get(row as usize))
    }
}
