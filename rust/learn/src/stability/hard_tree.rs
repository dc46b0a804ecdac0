//! The decisions of a hard tree that a box reaches.

use std::ops::{Add, RangeInclusive, Sub};

use foldhash::HashMap;
use lambdafair_model::{HardTree, Node, Rule, Split};

use super::{Interval, predict_class};

/// A tree's nodes, with each leaf holding its decision instead of its number.
pub struct DecisionTree {
    pub nodes: Vec<Node>,
    /// Per node, each listed category's branch, so that no row searches the branches one by one.
    routes: Vec<HashMap<u32, usize>>,
}

impl DecisionTree {
    pub fn new(hard: &HardTree, n_classes: usize, cutoff: Option<f64>) -> Self {
        let decide = |node: &Node| match node {
            Node::Leaf(leaf) => Node::Leaf(predict_class(
                &hard.probabilities[leaf * n_classes..][..n_classes],
                cutoff,
            )),
            branch => branch.clone(),
        };
        let route = |node: &Node| match node {
            Node::Branch(Split { rule: Rule::Categories { branches, .. }, .. }, _) => {
                let listed = branches.iter().enumerate();
                listed.flat_map(|(branch, codes)| codes.iter().map(move |&c| (c, branch))).collect()
            }
            _ => HashMap::default(),
        };
        let nodes = hard.tree.nodes();
        Self {
            nodes: nodes.iter().map(decide).collect(),
            routes: nodes.iter().map(route).collect(),
        }
    }

    /// The same decisions, without the splits that cannot change them.
    pub fn merged(hard: &HardTree, n_classes: usize, cutoff: Option<f64>) -> Self {
        let Self { mut nodes, routes } = Self::new(hard, n_classes, cutoff);
        for index in (0..nodes.len()).rev() {
            if let Node::Branch(_, children) = &nodes[index]
                && let [first @ Node::Leaf(_), others @ ..] = &nodes[children.clone()]
                && others.iter().all(|other| other == first)
            {
                nodes[index] = first.clone();
            }
        }
        Self { nodes, routes }
    }

    /// The leaves under `root` that a box reaches. `pending` is scratch space.
    ///
    /// Each split can test the whole box: pairwise overlapping intervals have a common point
    /// (Helly).
    #[inline]
    pub fn collect_reachable(
        &self,
        root: usize,
        interval: impl Fn(usize) -> Interval,
        pending: &mut Vec<usize>,
    ) -> ReachableDecisions {
        let (mut reached, mut next) = (ReachableDecisions::default(), Some(root));
        while let Some(index) = next {
            next = match &self.nodes[index] {
                Node::Leaf(class) => {
                    reached = reached + ReachableDecisions::leaf(*class);
                    pending.pop()
                }
                Node::Branch(split, children) => {
                    let (first, last) = self
                        .reachable_branches(index, &split.rule, interval(split.column))
                        .into_inner();
                    if last != first {
                        pending.push(children.start + last);
                    }
                    Some(children.start + first)
                }
            };
        }
        reached
    }

    /// The one or two branches that a interval takes at a node with this rule.
    #[inline]
    pub fn reachable_branches(
        &self,
        node: usize,
        rule: &Rule,
        [low, high]: Interval,
    ) -> RangeInclusive<usize> {
        match rule {
            Rule::Threshold { .. } => rule.branch(low)..=rule.branch(high),
            Rule::Categories { otherwise, .. } => {
                let branch = *self.routes[node].get(&(low as u32)).unwrap_or(otherwise);
                branch..=branch
            }
        }
    }
}

/// The decisions of some leaves, as sums, so that a subtree's part can be taken out again.
#[derive(Debug, Clone, Copy, Default)]
pub struct ReachableDecisions {
    leaves: u64,
    sum: u64,
    squares: u64,
}

impl ReachableDecisions {
    pub fn leaf(class: usize) -> Self {
        Self { leaves: 1, sum: class as u64, squares: (class * class) as u64 }
    }

    /// Whether the decisions have no variance.
    pub fn is_unanimous(self) -> bool {
        self.leaves * self.squares == self.sum * self.sum
    }

    /// The decision, if it is unanimous.
    pub fn unanimous_class(self) -> Option<usize> {
        self.is_unanimous().then(|| (self.sum / self.leaves) as usize)
    }
}

impl Add for ReachableDecisions {
    type Output = Self;

    fn add(self, Self { leaves, sum, squares }: Self) -> Self {
        Self { leaves: self.leaves + leaves, sum: self.sum + sum, squares: self.squares + squares }
    }
}

impl Sub for ReachableDecisions {
    type Output = Self;

    fn sub(self, Self { leaves, sum, squares }: Self) -> Self {
        Self { leaves: self.leaves - leaves, sum: self.sum - sum, squares: self.squares - squares }
    }
}
