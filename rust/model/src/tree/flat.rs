//! A tree flattened for speed: every node is the same branch-free step.

use std::hint::black_box;

use super::{Node, Rule};
use crate::rows::Rows;

/// Rows that descend together, so that the processor overlaps their loads.
const BATCH_SIZE: usize = 16;
/// The early-exit check, that all rows are at a leaf, is skipped for this many levels.
const MIN_LEVELS_BEFORE_EXIT: usize = 8;
/// Past this many table entries, further category splits search their lists instead.
const MAX_TABLE_ENTRIES: usize = 1 << 22;
/// A split's table may have this many entries, plus some per listed category. Otherwise a few bytes
/// of a file could claim megabytes by naming one high code.
const BASE_TABLE_ENTRIES: usize = 512;
const ENTRIES_PER_CATEGORY: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct FlatNode {
    /// A row goes to `children[1]` if `value * sign > threshold`, which NaN never is. So the sign
    /// chooses the side for missing values, at no cost to the others.
    pub sign: f64,
    pub threshold: f64,
    /// A leaf points at itself, so that stepping on is harmless.
    pub children: [u32; 2],
    pub column: u32,
    pub table: u32,
    pub last_code: u32,
    pub leaf: u32,
    uses_search: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FlatTree {
    pub(super) flat_nodes: Vec<FlatNode>,
    /// The branch of each code, split after split. Entry 0 serves nodes without categories.
    pub(super) tables: Vec<u32>,
    depth: usize,
    has_categories: bool,
    /// Whether every split has two branches, and a table if it is categorical.
    pub(super) is_binary: bool,
}

impl FlatTree {
    pub fn new(nodes: &[Node]) -> Self {
        let mut flat = Self {
            flat_nodes: Vec::new(),
            tables: vec![0],
            depth: 0,
            has_categories: false,
            is_binary: true,
        };
        let mut depths = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            let mut flat_node = FlatNode {
                sign: 1.0,
                threshold: f64::INFINITY,
                column: 0,
                children: [index as u32; 2],
                table: 0,
                last_code: 0,
                leaf: 0,
                uses_search: false,
            };
            match node {
                Node::Leaf(leaf) => flat_node.leaf = *leaf as u32,
                Node::Branch(split, children) => {
                    flat.depth = depths[index] + 1;
                    depths[children.clone()].fill(flat.depth);
                    flat_node.column = split.column as u32;
                    flat_node.children = [children.start as u32, children.start as u32 + 1];
                    flat.compile(&split.rule, &mut flat_node);
                    flat.is_binary &= children.len() == 2 && !flat_node.uses_search;
                }
            }
            flat.flat_nodes.push(flat_node);
        }
        flat
    }

    fn compile(&mut self, rule: &Rule, flat_node: &mut FlatNode) {
        match rule {
            Rule::Threshold { at, missing_above: false } => flat_node.threshold = *at,
            Rule::Threshold { at, missing_above: true } => {
                (flat_node.sign, flat_node.threshold) = (-1.0, (-at).next_down());
                flat_node.children.reverse();
            }
            Rule::Categories { branches, otherwise } => {
                self.has_categories = true;
                let start = self.tables.len();
                let unlisted = branches.iter().flatten().max().map_or(0, |&code| code as usize + 1);
                let listed: usize = branches.iter().map(Vec::len).sum();
                flat_node.uses_search = start + unlisted > MAX_TABLE_ENTRIES
                    || unlisted > BASE_TABLE_ENTRIES + ENTRIES_PER_CATEGORY * listed;
                if !flat_node.uses_search {
                    (flat_node.table, flat_node.last_code) = (start as u32, unlisted as u32);
                    self.tables.resize(start + unlisted + 1, *otherwise as u32);
                    for (branch, codes) in (0..).zip(branches) {
                        codes.iter().for_each(|&code| self.tables[start + code as usize] = branch);
                    }
                }
            }
        }
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline]
    pub fn route(&self, nodes: &[Node], rows: Rows, mut on_leaf: impl FnMut(usize, usize)) {
        let grouped = rows.len() - rows.len() % BATCH_SIZE;
        for start in (0..grouped).step_by(BATCH_SIZE) {
            let get_strided = |rows: Rows, row, column| rows.get(row, column);
            let leaf_nodes = if self.has_categories {
                self.descend::<BATCH_SIZE, true>(nodes, rows, start, get_strided)
            } else if rows.is_column_major() {
                self.descend::<BATCH_SIZE, false>(nodes, rows, start, |rows, row, column| {
                    rows.get_column_major(row, column)
                })
            } else {
                self.descend::<BATCH_SIZE, false>(nodes, rows, start, get_strided)
            };
            (start..).zip(leaf_nodes).for_each(|(row, end)| on_leaf(row, self.leaf(end)));
        }
        for row in grouped..rows.len() {
            on_leaf(row, self.descend_single(nodes, rows, row));
        }
    }

    /// A single row has no loads to overlap, so branch prediction is faster here. `black_box` keeps
    /// the compiler from turning the jumps into conditional moves.
    #[inline]
    fn descend_single(&self, nodes: &[Node], rows: Rows, row: usize) -> usize {
        let mut node_index = 0;
        loop {
            let flat_node = &self.flat_nodes[node_index as usize];
            let [first, second] = flat_node.children;
            if first == second {
                return flat_node.leaf as usize;
            }
            let value = rows.get(row, flat_node.column as usize);
            node_index = if flat_node.table > 0 {
                match self.tables
                    [(flat_node.table + flat_node.last_code.min(value as u32)) as usize]
                {
                    0 => black_box(first),
                    1 => {
                        black_box(());
                        second
                    }
                    branch => first + branch,
                }
            } else if flat_node.uses_search {
                first + search_branch(&nodes[node_index as usize], value)
            } else if value * flat_node.sign > flat_node.threshold {
                black_box(());
                second
            } else {
                first
            };
        }
    }

    #[inline]
    fn leaf(&self, node: u32) -> usize {
        self.flat_nodes[node as usize].leaf as usize
    }

    #[inline]
    fn descend<const N: usize, const HAS_CATEGORIES: bool>(
        &self,
        nodes: &[Node],
        rows: Rows,
        start: usize,
        get: impl Fn(Rows, usize, usize) -> f64,
    ) -> [u32; N] {
        let (mut node_indices, rows) = ([0; N], rows.skip(start));
        for level in 1..=self.depth {
            let before = node_indices;
            for (row, node_index) in node_indices.iter_mut().enumerate() {
                let flat_node = &self.flat_nodes[*node_index as usize];
                let value = get(rows, row, flat_node.column as usize);
                let mut next =
                    flat_node.children[usize::from(value * flat_node.sign > flat_node.threshold)];
                if HAS_CATEGORIES {
                    next += self.tables
                        [(flat_node.table + flat_node.last_code.min(value as u32)) as usize];
                    if flat_node.uses_search {
                        next += search_branch(&nodes[*node_index as usize], value);
                    }
                }
                *node_index = next;
            }
            if level > MIN_LEVELS_BEFORE_EXIT && node_indices == before {
                break;
            }
        }
        node_indices
    }
}

#[cold]
fn search_branch(node: &Node, value: f64) -> u32 {
    match node {
        Node::Branch(split, _) => split.rule.branch(value) as u32,
        Node::Leaf(_) => 0,
    }
}
