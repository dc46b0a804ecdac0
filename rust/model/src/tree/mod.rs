//! The structure of a decision tree, without its leaf values.

mod flat;
pub(crate) mod hard_tree;
mod partition;
pub(crate) mod region;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, require};
use crate::limits::{MAX_COLUMNS, MAX_LEAVES};
use crate::rows::Rows;
use crate::schema::{ColumnType, Schema};
use crate::tree::flat::FlatTree;

/// The test at an internal node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// A position in the schema.
    pub column: usize,
    /// How the column's value picks a branch.
    pub rule: Rule,
}

/// How a value picks a branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Rule {
    /// Numbers up to and including `at` take branch 0, and larger ones branch 1.
    Threshold {
        /// [`Rule::MISSING_ONLY_THRESHOLD`] separates present from missing.
        at: f64,
        /// Whether a missing number takes branch 1.
        missing_above: bool,
    },
    /// A category takes the branch that lists its code.
    #[serde(rename = "labels")]
    Categories {
        /// Ascending codes, per branch.
        branches: Vec<Vec<u32>>,
        /// The branch of every code that is not listed. Its own list is empty.
        otherwise: usize,
    },
}

impl Rule {
    /// The threshold that no number exceeds.
    pub const MISSING_ONLY_THRESHOLD: f64 = f64::MAX;

    /// How many branches there are.
    pub fn n_branches(&self) -> usize {
        match self {
            Self::Threshold { .. } => 2,
            Self::Categories { branches, .. } => branches.len(),
        }
    }

    /// The branch that an encoded value takes.
    pub fn branch(&self, value: f64) -> usize {
        match self {
            Self::Threshold { at, missing_above } => {
                usize::from(value > *at || (value.is_nan() && *missing_above))
            }
            Self::Categories { branches, otherwise } => branches
                .iter()
                .position(|codes| codes.binary_search(&(value as u32)).is_ok())
                .unwrap_or(*otherwise),
        }
    }

    fn check(&self) -> Result<()> {
        match self {
            Self::Threshold { at, .. } => require(at.is_finite(), "a threshold is not finite"),
            Self::Categories { branches, otherwise } => {
                let has_default = branches.get(*otherwise).is_some_and(Vec::is_empty);
                require(branches.len() > 1 && has_default, "a categorical split lacks a branch")?;
                let mut codes = branches.concat();
                codes.sort_unstable();
                let distinct = codes.is_sorted_by(|a, b| a < b);
                let ascending = branches.iter().all(|codes| codes.is_sorted());
                require(
                    distinct && ascending,
                    "a split's category codes are repeated or out of order",
                )
            }
        }
    }
}

/// A node of a tree.
#[derive(Debug, Clone, PartialEq)]
pub enum Node {
    /// A leaf, numbered from left to right.
    Leaf(usize),
    /// A split, and the indices of its children.
    Branch(Split, Range<usize>),
}

/// A tree, serialised in breadth-first order with `None` for a leaf. The order determines each
/// node's children, so a cycle cannot be represented.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Option<Split>>", into = "Vec<Option<Split>>")]
pub struct Tree {
    nodes: Vec<Node>,
    n_leaves: usize,
    flat: FlatTree,
}

impl Tree {
    /// The nodes, level by level from the root.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number of nodes in each node's subtree.
    pub(crate) fn compute_subtree_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![1; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Node::Branch(_, children) = node {
                sizes[index] += sizes[children.clone()].iter().sum::<usize>();
            }
        }
        sizes
    }

    /// The number of leaves.
    pub fn n_leaves(&self) -> usize {
        self.n_leaves
    }

    /// The maximum number of splits on a path from the root.
    pub fn depth(&self) -> usize {
        self.flat.depth()
    }

    /// Calls `on_leaf(row, leaf)` for every row, in order.
    #[inline]
    pub fn route(&self, rows: Rows, on_leaf: impl FnMut(usize, usize)) {
        self.flat.route(&self.nodes, rows, on_leaf);
    }

    /// As [`route`](Self::route), in the order that is fastest for these rows.
    #[inline]
    fn route_unordered(&self, rows: Rows, on_leaf: impl FnMut(usize, usize)) {
        if self.flat.prefers_partitioning(rows) {
            self.flat.route_by_partitioning(rows, on_leaf);
        } else {
            self.route(rows, on_leaf);
        }
    }

    pub(crate) fn check(&self, schema: &Schema) -> Result<()> {
        let fits = |split: &Split| match (&split.rule, schema.columns().get(split.column)) {
            (_, None) => false,
            (Rule::Threshold { .. }, Some(column)) => {
                matches!(column.kind, ColumnType::Numeric { .. })
            }
            (Rule::Categories { branches, .. }, Some(column)) => {
                // Pooled categories have training rows, so a split may list their code.
                let code_count = schema.unseen_code(split.column) + u32::from(column.pooled);
                matches!(column.kind, ColumnType::Categorical { .. })
                    && branches.iter().flatten().all(|&code| code < code_count)
            }
        };
        let all_fit = self.nodes.iter().all(|node| match node {
            Node::Leaf(_) => true,
            Node::Branch(split, _) => fits(split),
        });
        require(all_fit, "a split does not match its column")
    }
}

impl TryFrom<Vec<Option<Split>>> for Tree {
    type Error = Error;

    fn try_from(splits: Vec<Option<Split>>) -> Result<Self> {
        require(splits.len() < 2 * MAX_LEAVES, "a tree has too many leaves")?;
        let mut nodes = Vec::with_capacity(splits.len());
        let mut reached = 1;
        for split in splits {
            require(nodes.len() < reached, "a node has no parent")?;
            nodes.push(match split {
                None => Node::Leaf(0),
                Some(split) => {
                    require(split.column < MAX_COLUMNS, "a split does not match its column")?;
                    split.rule.check()?;
                    let children = reached..reached + split.rule.n_branches();
                    reached = children.end;
                    Node::Branch(split, children)
                }
            });
        }
        require(nodes.len() == reached, "a branch has no child node")?;
        let n_leaves = number_leaves(&mut nodes);
        Ok(Self { flat: FlatTree::new(&nodes), nodes, n_leaves })
    }
}

impl From<Tree> for Vec<Option<Split>> {
    fn from(tree: Tree) -> Self {
        let split_of = |node| match node {
            Node::Leaf(_) => None,
            Node::Branch(split, _) => Some(split),
        };
        tree.nodes.into_iter().map(split_of).collect()
    }
}

fn number_leaves(nodes: &mut [Node]) -> usize {
    let mut count = 0;
    let mut pending = vec![0];
    while let Some(index) = pending.pop() {
        match &mut nodes[index] {
            Node::Leaf(number) => {
                *number = count;
                count += 1;
            }
            Node::Branch(_, children) => pending.extend(children.clone().rev()),
        }
    }
    count
}
