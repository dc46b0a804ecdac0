//! Leaf balancing as in Silva's dissertation (Algorithms 5.1 to 5.3), which moves whole rows
//! between the class counts of leaves.

use std::iter::zip;

use lambdafair_model::HardTree;

use crate::balance::FairnessConstraint;
use crate::error::{Result, require};
use crate::fair_tree::compute_leaf_distances;
use crate::pairs::TOLERANCE;
use crate::progress::ProgressMonitor;
use crate::table::Table;

/// The outcome of balancing. Each fairness is NaN for a single leaf.
#[derive(Debug)]
pub struct BalanceSummary {
    /// The class counts after balancing, in leaf-major order.
    pub counts: Vec<i64>,
    /// The largest earth mover's distance before balancing, by which all others are divided.
    pub largest_emd: f64,
    pub fairness_before: f64,
    pub fairness: f64,
    /// The fairness after balancing, evaluated with δ = 0.
    pub strict_fairness: f64,
    /// If λ was not reached, a δ with which it is.
    pub sufficient_delta: Option<f64>,
}

/// Returns the balanced tree, its leaf distances divided by the largest, and the summary.
pub fn balance_tree(
    grown: &HardTree,
    table: Table,
    constraint: FairnessConstraint,
    monitor: &ProgressMonitor,
) -> Result<(HardTree, Vec<f64>, BalanceSummary)> {
    let mut distances = compute_leaf_distances(&grown.tree, table, monitor)?;
    let largest = distances.iter().copied().fold(0.0, f64::max);
    // The comparison covers a single leaf, whose distance is infinite.
    distances.iter_mut().for_each(|d| *d = if *d == largest { 1.0 } else { *d / largest });
    let n_classes = grown.probabilities_before.len() / distances.len();
    let counts = zip(grown.probabilities_before.chunks(n_classes), &grown.sizes)
        .flat_map(|(leaf, &size)| leaf.iter().map(move |p| (p * size as f64).round() as i64));
    let summary = balance_counts(counts.collect(), &distances, constraint, monitor)?;
    let probabilities = summary.counts.chunks(n_classes).flat_map(|leaf| {
        let size = leaf.iter().sum::<i64>() as f64;
        leaf.iter().map(move |&count| count as f64 / size)
    });
    Ok((HardTree { probabilities: probabilities.collect(), ..grown.clone() }, distances, summary))
}

/// Balances `counts`, in leaf-major order, against each leaf's normalized distance.
pub fn balance_counts(
    counts: Vec<i64>,
    distances: &[f64],
    constraint: FairnessConstraint,
    monitor: &ProgressMonitor,
) -> Result<BalanceSummary> {
    let before = LeafCounts::new(counts, distances, monitor)?;
    let mut after = before.clone();
    let is_met = after.balance(constraint, monitor)?;
    Ok(BalanceSummary {
        largest_emd: before.largest_emd,
        fairness_before: before.compute_fairness(constraint.delta, monitor)?,
        fairness: after.compute_fairness(constraint.delta, monitor)?,
        strict_fairness: after.compute_fairness(0.0, monitor)?,
        sufficient_delta: (!is_met)
            .then(|| before.find_sufficient_delta(constraint, monitor))
            .transpose()?,
        counts: after.counts,
    })
}

/// The class counts of a tree's leaves, and what each leaf's distance allows.
#[derive(Debug, Clone)]
struct LeafCounts<'a> {
    counts: Vec<i64>,
    /// The same counts, ascending within each leaf.
    sorted: Vec<i64>,
    n_classes: usize,
    /// Each leaf's distance to the nearest other, as a fraction of the largest.
    distances: &'a [f64],
    largest_emd: f64,
}

impl<'a> LeafCounts<'a> {
    /// `counts` run leaf by leaf.
    fn new(counts: Vec<i64>, distances: &'a [f64], monitor: &ProgressMonitor) -> Result<Self> {
        let n_classes = counts.len().checked_div(distances.len()).unwrap_or(0);
        let complete = n_classes > 0 && n_classes * distances.len() == counts.len();
        require(complete, "a leaf lacks its class counts")?;
        require(distances.iter().all(|d| *d >= 0.0), "a leaf lacks its distance")?;
        let mut sorted = counts.clone();
        sorted.chunks_mut(n_classes).for_each(<[i64]>::sort_unstable);
        let mut leaves = Self { counts, sorted, n_classes, distances, largest_emd: 0.0 };
        let mut largest = 0.0;
        leaves.for_each_pair(monitor, |a, b| largest = leaves.emd(a, b).max(largest))?;
        leaves.largest_emd = largest;
        Ok(leaves)
    }

    /// The fraction of fair pairs of leaves (Eq. 5.8); NaN for a single leaf.
    fn compute_fairness(&self, delta: f64, monitor: &ProgressMonitor) -> Result<f64> {
        let (mut fair, mut all) = (0u64, 0u64);
        self.for_each_pair(monitor, |a, b| {
            fair += u64::from(self.is_fair(a, b, delta));
            all += 1;
        })?;
        Ok(fair as f64 / all as f64)
    }

    /// Balances in rounds until the constraint is met or nothing can move, and says which. Every move
    /// lowers the sum of the squared counts, so one of the two must happen.
    fn balance(
        &mut self,
        constraint: FairnessConstraint,
        monitor: &ProgressMonitor,
    ) -> Result<bool> {
        while self.compute_fairness(constraint.delta, monitor)? < constraint.min_fairness {
            // The round's unfair pairs are read off a copy, since a list of them could be huge.
            let (start, mut moved) = (self.clone(), false);
            start.for_each_pair(monitor, |a, b| {
                if !start.is_fair(a, b, constraint.delta) {
                    while !self.is_fair(a, b, constraint.delta) && self.move_rows(a, b) {
                        moved = true;
                    }
                }
            })?;
            if !moved {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A δ of two digits, no less than the constraint's, with which balancing meets λ.
    fn find_sufficient_delta(
        &self,
        mut constraint: FairnessConstraint,
        monitor: &ProgressMonitor,
    ) -> Result<f64> {
        // Another δ takes other moves, so each guess is tried from the start.
        loop {
            let mut trial = self.clone();
            if trial.balance(constraint, monitor)? {
                return Ok(constraint.delta);
            }
            while trial.compute_fairness(constraint.delta, monitor)? < constraint.min_fairness {
                let mut min_excess = f64::INFINITY;
                trial.for_each_pair(monitor, |a, b| {
                    if !trial.is_fair(a, b, constraint.delta) {
                        min_excess = min_excess.min(trial.excess(a, b));
                    }
                })?;
                let power = 10f64.powi(1 - min_excess.log10().floor() as i32);
                constraint.delta = (min_excess * power).ceil() / power;
            }
        }
    }

    fn for_each_pair(
        &self,
        monitor: &ProgressMonitor,
        mut visit: impl FnMut(usize, usize),
    ) -> Result<()> {
        let n_leaves = self.distances.len();
        monitor.begin_stage("comparing leaves", n_leaves);
        (0..n_leaves).try_for_each(|a| {
            (a + 1..n_leaves).for_each(|b| visit(a, b));
            monitor.advance(1)
        })
    }

    fn indices(&self, leaf: usize) -> std::ops::Range<usize> {
        leaf * self.n_classes..(leaf + 1) * self.n_classes
    }

    /// The counts are taken as samples rather than as a histogram, as the worked example demands.
    #[inline]
    fn emd(&self, a: usize, b: usize) -> f64 {
        let pairs = zip(&self.sorted[self.indices(a)], &self.sorted[self.indices(b)]);
        pairs.map(|(a, b)| (a - b).abs()).sum::<i64>() as f64 / self.n_classes as f64
    }

    /// The δ from which a pair is fair.
    #[inline]
    fn excess(&self, a: usize, b: usize) -> f64 {
        let relative_emd =
            if self.largest_emd > 0.0 { self.emd(a, b) / self.largest_emd } else { 0.0 };
        relative_emd - self.distances[a].min(self.distances[b])
    }

    #[inline]
    fn is_fair(&self, a: usize, b: usize, delta: f64) -> bool {
        self.excess(a, b) <= delta + TOLERANCE
    }

    /// Evens out the class that differs most (the first of equals), if any row can move.
    fn move_rows(&mut self, a: usize, b: usize) -> bool {
        let indices = zip(self.indices(a), self.indices(b));
        let most_different = indices.min_by_key(|&(i, j)| -(self.counts[i] - self.counts[j]).abs());
        let Some((i, j)) = most_different else { return false };
        let row_count = (self.counts[i] - self.counts[j]) / 2;
        self.counts[i] -= row_count;
        self.counts[j] += row_count;
        for indices in [self.indices(a), self.indices(b)] {
            self.sorted[indices.clone()].copy_from_slice(&self.counts[indices.clone()]);
            self.sorted[indices].sort_unstable();
        }
        row_count != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRICT: FairnessConstraint = FairnessConstraint { min_fairness: 1.0, delta: 0.0 };

    #[test]
    fn balance_chapter_5_example_matches() -> Result<()> {
        let monitor = &ProgressMonitor::default();
        let mut leaves = LeafCounts::new(vec![3, 11, 29, 9], &[0.2, 0.25], monitor)?;
        leaves.largest_emd = 15.0;
        assert_eq!((leaves.emd(0, 1), leaves.compute_fairness(0.0, monitor)?), (12.0, 0.0));
        assert!(leaves.balance(STRICT, monitor)?);
        assert_eq!((&leaves.counts[..], leaves.emd(0, 1)), (&[16, 11, 16, 9][..], 1.0));
        Ok(())
    }

    #[test]
    fn balance_chapter_6_integer_counts_stall() -> Result<()> {
        let monitor = &ProgressMonitor::default();
        let leaves = LeafCounts::new(vec![2, 10, 11, 25], &[0.08, 0.08], monitor)?;
        let mut stalled = leaves.clone();
        assert!(!stalled.balance(STRICT, monitor)?);
        assert_eq!((stalled.largest_emd, stalled.emd(0, 1)), (12.0, 1.0));
        assert_eq!(leaves.find_sufficient_delta(STRICT, monitor)?, 0.0034);
        Ok(())
    }
}
