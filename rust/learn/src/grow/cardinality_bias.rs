//! Corrects the selection bias of split gains toward columns with many categories.
//!
//! Uncorrected, a high-cardinality column such as a postal code would win every node by
//! overfitting.

use std::hash::BuildHasher;

use super::binning::BinnedColumn;
use super::histogram::Histogram;
use super::splitting::{MAX_EXHAUSTIVE_CATEGORIES, Splitter, add_sums, total_weight};

/// The χ² up to which two folds may agree under the null hypothesis.
const NULL_AGREEMENT_CHI2: f64 = 6.0;

impl Splitter<'_> {
    /// The gain of the best subset of `n_categories` on pure noise, beyond that of any column. With
    /// uneven weights or many classes this can be a large overestimate.
    pub(super) fn selection_bias(&self, n_categories: usize) -> f64 {
        self.null_gain * n_categories.saturating_sub(MAX_EXHAUSTIVE_CATEGORIES) as f64
    }

    /// The two-fold cross-validated gain above the null: each fold is split by the other fold's
    /// fraction of `class` per category.
    pub(super) fn cross_validate_gain(&self, column: &BinnedColumn, class: usize) -> f64 {
        // By row, since a forest's sample is one of several for its row.
        let hash = foldhash::quality::FixedState::default();
        let mut halves = [Vec::new(), Vec::new()];
        self.samples.iter().for_each(|m| halves[hash.hash_one(m.row) as usize % 2].push(*m));
        let [first, second] = halves.map(|half| {
            Histogram::build_for_columns(&[column], &half, self.total.len() - 1, true).remove(0)
        });
        let mut left = vec![0.0; self.total.len()];
        self.add_left_categories(&first, &second, class, &mut left);
        self.add_left_categories(&second, &first, class, &mut left);
        let agree =
            left[class] * total_weight(self.total) < self.total[class] * total_weight(&left);
        if agree {
            self.compute_gain(&left) - NULL_AGREEMENT_CHI2 * self.null_gain
        } else {
            f64::NEG_INFINITY
        }
    }

    /// Adds to `left` the bins of `validation` whose categories have a low `class` fraction in
    /// `train`.
    fn add_left_categories(
        &self,
        train: &Histogram,
        validation: &Histogram,
        class: usize,
        left: &mut [f64],
    ) {
        let (order, total) =
            (train.argsort_by_class(class), self.sum_bins(train, 0..train.bins.len()));
        let splitter = Splitter::new(self.params, &[], &total, 0.0);
        let ends_early = |taken, _: &[f64]| taken < order.len();
        let Some((_, end)) = splitter.find_best_prefix(train, order.iter().copied(), ends_early)
        else {
            return;
        };
        let mut is_low = vec![false; order.len()];
        order[..end].iter().for_each(|&index| is_low[index] = true);
        let default_is_low =
            !splitter.is_left_lighter(&self.sum_bins(train, order[..end].iter().copied()));
        for (index, bin) in validation.bins.iter().enumerate() {
            if train.bins.binary_search(bin).map_or(default_is_low, |position| is_low[position]) {
                add_sums(left, validation.class_weight_sums(index));
            }
        }
    }
}
