//! An ensemble whose splits compare indices into each feature's candidate values.

use std::ops::Range;

use rayon::prelude::*;

use super::{BinarySplit, BinaryTree, Condition, Ensemble, EnsembleLink};
use crate::error::{Result, require};
use crate::progress::ProgressMonitor;

/// The rows of one parallel task.
const CHUNK_ROWS: usize = 256;

/// The index of a split, or the offset of a leaf's values with the sign bit set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Child(u32);

impl Child {
    const LEAF_BIT: u32 = 1 << 31;

    #[inline]
    pub fn is_leaf(self) -> bool {
        self.0 & Self::LEAF_BIT != 0
    }
}

/// Candidates below `cut` take the first child. Splits may share children.
#[derive(Debug, Clone, Copy)]
pub(crate) struct IndexSplit {
    pub feature: u32,
    pub cut: u32,
    pub children: [Child; 2],
}

impl IndexSplit {
    #[inline]
    pub fn select_child(&self, candidate: u32) -> Child {
        self.children[usize::from(candidate >= self.cut)]
    }
}

/// An ensemble and a table, in which each value is the index of a candidate that the ensemble
/// cannot tell from it.
pub struct CompiledEnsemble {
    pub(crate) roots: Vec<Child>,
    pub(crate) intercepts: Vec<f64>,
    pub(crate) link: EnsembleLink,
    pub(crate) candidate_counts: Vec<usize>,
    splits: Vec<IndexSplit>,
    leaf_values: Vec<f64>,
    /// Per feature, the candidate of each row.
    columns: Vec<Vec<u32>>,
}

impl CompiledEnsemble {
    /// `candidates` holds each feature's values as the model reads them, with NaN for missing.
    pub fn new(ensemble: &Ensemble, candidates: &[&[f64]], columns: Vec<Vec<u32>>) -> Result<Self> {
        let n_features = ensemble.missing_intervals.len();
        let is_valid = |(column, values): (&Vec<u32>, &&[f64])| {
            column.len() == columns[0].len() && column.iter().all(|&i| (i as usize) < values.len())
        };
        require(
            n_features > 0
                && [candidates.len(), columns.len()] == [n_features; 2]
                && columns.iter().zip(candidates).all(is_valid),
            "the candidates do not match the ensemble's features",
        )?;
        let mut compiled = Self {
            roots: Vec::new(),
            intercepts: ensemble.intercepts.clone(),
            link: ensemble.link,
            candidate_counts: candidates.iter().map(|values| values.len()).collect(),
            splits: Vec::new(),
            leaf_values: Vec::new(),
            columns,
        };
        let sorted_runs: Vec<Vec<_>> =
            candidates.iter().map(|values| values.chunk_by(|a, b| a <= b).collect()).collect();
        for tree in &ensemble.trees {
            compiled.add_tree(tree, |split| {
                let cuts = list_cuts(ensemble, split, &sorted_runs[split.feature]);
                let is_left = |cut: usize| ensemble.is_left(split, candidates[split.feature][cut]);
                cuts.into_iter().map(|cut| (cut as u32, usize::from(!is_left(cut)))).collect()
            })?;
        }
        let size = compiled.splits.len().max(compiled.leaf_values.len());
        require(size < Child::LEAF_BIT as usize, "the ensemble is too large")?;
        Ok(compiled)
    }

    pub fn n_rows(&self) -> usize {
        self.columns[0].len()
    }

    pub fn n_classes(&self) -> usize {
        self.intercepts.len().max(2)
    }

    /// The class probabilities of every row.
    pub fn predict(&self, monitor: &ProgressMonitor) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; self.n_rows() * self.n_classes()];
        self.map_chunks(&mut scores, "scoring", monitor, |rows, scores| {
            let n_outputs = self.intercepts.len();
            let mut outputs = self.intercepts.repeat(rows.len());
            let mut active = Vec::new();
            for &root in &self.roots {
                // All rows descend one level at a time, so that their loads overlap.
                let mut nodes = vec![root; rows.len()];
                active.extend((0..rows.len()).filter(|_| !root.is_leaf()));
                while !active.is_empty() {
                    let mut count = 0;
                    for position in 0..active.len() {
                        let index = active[position];
                        let split = self.get_split(nodes[index]);
                        let candidate = self.columns[split.feature as usize][rows.start + index];
                        nodes[index] = split.select_child(candidate);
                        active[count] = index;
                        count += usize::from(!nodes[index].is_leaf());
                    }
                    active.truncate(count);
                }
                for (outputs, leaf) in outputs.chunks_mut(n_outputs).zip(nodes) {
                    add_values(outputs, self.get_values(leaf));
                }
            }
            let pairs = outputs.chunks(n_outputs).zip(scores.chunks_mut(self.n_classes()));
            pairs.for_each(|(outputs, scores)| self.apply_link(outputs, scores));
        })?;
        Ok(scores)
    }

    /// Calls `work` in parallel on chunks of rows and on their part of `output`.
    pub(crate) fn map_chunks<T: Send>(
        &self,
        output: &mut [T],
        stage: &'static str,
        monitor: &ProgressMonitor,
        work: impl Fn(Range<usize>, &mut [T]) + Sync,
    ) -> Result<()> {
        let width = (output.len() / self.n_rows().max(1)).max(1);
        monitor.begin_stage(stage, self.n_rows());
        output.par_chunks_mut(CHUNK_ROWS * width).enumerate().try_for_each(|(index, chunk)| {
            let (start, row_count) = (index * CHUNK_ROWS, chunk.len() / width);
            work(start..start + row_count, chunk);
            monitor.advance(row_count)
        })
    }

    pub(crate) fn load_row(&self, row: usize, candidates: &mut Vec<u32>) {
        candidates.clear();
        candidates.extend(self.columns.iter().map(|column| column[row]));
    }

    #[inline]
    pub(crate) fn get_split(&self, node: Child) -> &IndexSplit {
        &self.splits[node.0 as usize]
    }

    /// What `leaf` adds to each output.
    #[inline]
    pub(crate) fn get_values(&self, leaf: Child) -> &[f64] {
        &self.leaf_values[(leaf.0 ^ Child::LEAF_BIT) as usize..][..self.intercepts.len()]
    }

    #[inline]
    pub(crate) fn apply_link(&self, outputs: &[f64], scores: &mut [f64]) {
        if let &[output] = outputs {
            let is_identity = self.link == EnsembleLink::Identity;
            scores[1] = if is_identity { output } else { (1.0 + (-output).exp()).recip() };
            scores[0] = 1.0 - scores[1];
            return;
        }
        scores.copy_from_slice(outputs);
        if self.link != EnsembleLink::Identity {
            let largest = outputs.iter().copied().fold(f64::MIN, f64::max);
            scores.iter_mut().for_each(|score| *score = (*score - largest).exp());
            let total: f64 = scores.iter().sum();
            scores.iter_mut().for_each(|score| *score /= total);
        }
    }

    /// `list_branches` gives ascending `(first candidate, branch)` pairs that cover all candidates.
    fn add_tree(
        &mut self,
        tree: &BinaryTree,
        list_branches: impl Fn(&BinarySplit) -> Vec<(u32, usize)>,
    ) -> Result<()> {
        let mut order = vec![0];
        for position in 0..tree.splits.len() {
            let split = order.get(position).and_then(|&node| tree.splits[node].as_ref());
            order.extend(split.into_iter().flat_map(|split| split.children));
        }
        require(order.len() <= tree.splits.len(), "a tree of the ensemble has a cycle")?;
        let width = tree.values.len() / tree.splits.len();
        let mut compiled = vec![Child(Child::LEAF_BIT); tree.splits.len()];
        for &node in order.iter().rev() {
            compiled[node] = if let Some(split) = &tree.splits[node] {
                let to_child =
                    |(cut, branch): (u32, usize)| (cut, compiled[split.children[branch]]);
                let mut ranges: Vec<_> = list_branches(split).into_iter().map(to_child).collect();
                ranges.dedup_by_key(|(_, child)| *child);
                self.add_binary_search(split.feature as u32, &ranges)
            } else {
                let offset = self.leaf_values.len();
                self.leaf_values.resize(offset + self.intercepts.len(), 0.0);
                self.leaf_values[offset + tree.first_output..][..width]
                    .copy_from_slice(&tree.values[node * width..][..width]);
                Child(offset as u32 | Child::LEAF_BIT)
            };
        }
        self.roots.push(compiled[0]);
        Ok(())
    }

    /// Adds the splits that send each of `ranges`, given by its first candidate, to its child.
    fn add_binary_search(&mut self, feature: u32, ranges: &[(u32, Child)]) -> Child {
        if let [(_, child)] = ranges {
            return *child;
        }
        let (left, right) = ranges.split_at(ranges.len() / 2);
        let children = [left, right].map(|half| self.add_binary_search(feature, half));
        self.splits.push(IndexSplit { feature, cut: right[0].0, children });
        Child(self.splits.len() as u32 - 1)
    }
}

/// The ascending candidates, from 0, that may take another branch than their predecessor.
fn list_cuts(ensemble: &Ensemble, split: &BinarySplit, sorted_runs: &[&[f64]]) -> Vec<usize> {
    let Condition::AtMost(threshold) = split.condition else {
        return (0..sorted_runs.iter().map(|run| run.len()).sum()).collect();
    };
    let (mut cuts, mut start) = (Vec::new(), 0);
    for run in sorted_runs {
        let thresholds = ensemble.list_missing_thresholds(split.feature).chain([threshold]);
        let offsets = thresholds.map(|threshold| run.partition_point(|&value| value <= threshold));
        cuts.extend(offsets.chain([0]).filter(|&i| i < run.len()).map(|i| start + i));
        start += run.len();
    }
    cuts.sort_unstable();
    cuts
}

#[inline]
pub(super) fn add_values(totals: &mut [f64], values: &[f64]) {
    totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
}
