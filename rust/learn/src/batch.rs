//! Feeds columns to a model, in blocks of encoded rows small enough to stay in cache.

use lambdafair_model::{ColumnType, Model, Node, Predictor, Rows, Schema, Tree};
use rayon::prelude::*;

use crate::batch_column::BatchColumn;
use crate::error::{Error, Result, require};
use crate::progress::ProgressMonitor;

const BLOCK_VALUES: usize = 1 << 15;
const BLOCKS_PER_TASK: usize = 8;

/// Columns matched to a model's schema.
pub struct Batch<'a> {
    schema: &'a Schema,
    columns: Vec<BatchColumn<'a>>,
    /// Per categorical column, the model's code for each code of the batch.
    recodings: Vec<Vec<f64>>,
    n_rows: usize,
}

impl<'a> Batch<'a> {
    pub fn new(schema: &'a Schema, columns: &[impl Into<BatchColumn<'a>> + Copy]) -> Result<Self> {
        require(columns.len() == schema.columns().len(), "the model reads other columns")?;
        let columns: Vec<BatchColumn> = columns.iter().map(|&column| column.into()).collect();
        let (n_rows, mut recodings) = (columns[0].n_rows(), Vec::new());
        for (index, (column, values)) in schema.columns().iter().zip(&columns).enumerate() {
            require(values.n_rows() == n_rows, "the columns differ in length")?;
            let is_categorical = matches!(column.kind, ColumnType::Categorical { .. });
            if is_categorical != matches!(values, BatchColumn::Dictionary(..)) {
                return Err(Error::column(&column.name, "has another type than it had in fit"));
            }
            recodings.push(values.build_recoding(schema, index));
        }
        Ok(Self { schema, columns, recodings, n_rows })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_values(&self) -> usize {
        self.n_rows * self.columns.len()
    }

    /// The columns with categories that the model never saw, and how many rows hold one.
    pub fn count_unseen(&self) -> Vec<(&str, usize)> {
        let count = |(index, values): (usize, &BatchColumn)| {
            let name = self.schema.columns()[index].name.as_str();
            (name, values.count_unseen(self.schema, index, &self.recodings[index]))
        };
        self.columns.iter().enumerate().map(count).filter(|(_, count)| *count > 0).collect()
    }

    /// Calls `process_block` on each block of rows, with that block's part of `out`, which holds the same
    /// number of items for every row. Uses threads only when called inside a rayon pool.
    pub fn fill<T: Send>(
        &self,
        out: &mut [T],
        monitor: &ProgressMonitor,
        process_block: impl Fn(Rows, &mut [T]) + Sync,
    ) -> Result<()> {
        self.fill_from(&vec![true; self.columns.len()], out, monitor, process_block)
    }

    /// As [`fill`](Self::fill), but columns that are not marked in `is_read` are only validated.
    fn fill_from<T: Send>(
        &self,
        is_read: &[bool],
        out: &mut [T],
        monitor: &ProgressMonitor,
        process_block: impl Fn(Rows, &mut [T]) + Sync,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let width = out.len() / self.n_rows;
        // An odd multiple of 16, because columns a power of two apart compete for cache sets.
        let block_rows = ((BLOCK_VALUES / self.columns.len() / 16).min(128) | 1) * 16;
        let task_rows = block_rows * BLOCKS_PER_TASK;
        let task = |buffer: &mut Vec<f64>, (index, out): (usize, &mut [T])| {
            let starts = (index * task_rows..).step_by(block_rows);
            for (start, out) in starts.zip(out.chunks_mut(block_rows * width)) {
                let len = out.len() / width;
                buffer.resize(len * self.columns.len(), 0.0);
                self.encode(is_read, start, len, buffer)?;
                process_block(Rows::column_major(buffer, len), out);
                monitor.advance(len)?;
            }
            Ok(())
        };
        monitor.begin_stage("scoring", self.n_rows);
        if rayon::current_thread_index().is_some() {
            out.par_chunks_mut(task_rows * width).enumerate().try_for_each_init(Vec::new, task)
        } else {
            let mut buffer = Vec::new();
            out.chunks_mut(task_rows * width).enumerate().try_for_each(|c| task(&mut buffer, c))
        }
    }

    fn encode(&self, is_read: &[bool], start: usize, len: usize, buffer: &mut [f64]) -> Result<()> {
        for (index, out) in buffer.chunks_mut(len).enumerate() {
            let (name, column) = (&self.schema.columns()[index].name, &self.columns[index]);
            if is_read[index] {
                column.encode(name, &self.recodings[index], start, out)?;
            } else if let BatchColumn::Numeric(numeric) = column {
                numeric.check_finite(name, start, out)?;
            }
        }
        Ok(())
    }

    fn find_split_columns(&self, tree: &Tree) -> Vec<bool> {
        let mut is_read = vec![false; self.columns.len()];
        for node in tree.nodes() {
            if let Node::Branch(split, _) = node {
                is_read[split.column] = true;
            }
        }
        is_read
    }

    /// Writes each row's class probabilities.
    pub fn score(
        &self,
        model: &Model,
        scores: &mut [f64],
        monitor: &ProgressMonitor,
    ) -> Result<()> {
        let is_read = match model.predictor() {
            Predictor::Tree(hard) => self.find_split_columns(&hard.tree),
            _ => vec![true; self.columns.len()],
        };
        self.fill_from(&is_read, scores, monitor, |rows, scores| model.score_encoded(rows, scores))
    }

    /// The leaf that each row reaches.
    pub fn find_leaves(&self, tree: &Tree, monitor: &ProgressMonitor) -> Result<Vec<u32>> {
        let mut leaves = vec![0; self.n_rows];
        self.write_leaves(tree, &mut leaves, monitor).map(|()| leaves)
    }

    /// Writes the leaf that each row reaches.
    pub fn write_leaves(
        &self,
        tree: &Tree,
        out: &mut [u32],
        monitor: &ProgressMonitor,
    ) -> Result<()> {
        self.fill_from(&self.find_split_columns(tree), out, monitor, |rows, leaves| {
            tree.route(rows, |row, leaf| leaves[row] = leaf as u32);
        })
    }
}
