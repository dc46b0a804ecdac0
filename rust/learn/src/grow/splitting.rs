//! The best split of one node on one column.

use lambdafair_model::Rule;

use super::binning::BinnedColumn;
use super::histogram::Histogram;
use super::penalty::ThresholdPenalties;
use super::{CategoricalSplit, Sample, TreeParams};

/// With up to this many categories in a node, every subset is tried wherever ordering can miss.
pub const MAX_EXHAUSTIVE_CATEGORIES: usize = 10;
/// With fewer rows than this in a node, a category's class fractions are mostly noise.
const MIN_CATEGORY_COUNT: f64 = 20.0;

pub struct SplitInfo {
    /// The impurity decrease minus `selection_bias`; splits are compared by this.
    pub gain: f64,
    pub selection_bias: f64,
    pub rule: Rule,
}

/// A candidate that sends some bins of a histogram left.
struct CategoryPartition {
    gain: f64,
    selection_bias: f64,
    in_left: Vec<bool>,
    /// The class by whose fraction the bins were ordered.
    ordering_class: usize,
}

pub struct Splitter<'a> {
    pub(super) params: &'a TreeParams,
    pub(super) samples: &'a [Sample],
    /// The node's weight sum per class, then its row count.
    pub(super) total: &'a [f64],
    purity: f64,
    /// The expected gain of a random split.
    pub(super) null_gain: f64,
}

impl<'a> Splitter<'a> {
    pub fn new(
        params: &'a TreeParams,
        samples: &'a [Sample],
        total: &'a [f64],
        null_gain: f64,
    ) -> Self {
        let purity = params.criterion.purity(get_class_weights(total).iter().copied());
        Self { params, samples, total, purity, null_gain }
    }

    /// The best split. One whose gain cannot exceed `best_gain` may be missed. No threshold follows
    /// a bin in `blocked_bins`, or has a gain below its entry in `penalties`.
    pub fn find_best_split(
        &self,
        column: &BinnedColumn,
        histogram: &Histogram,
        blocked_bins: &[bool],
        penalties: Option<&ThresholdPenalties>,
        best_gain: f64,
    ) -> Option<SplitInfo> {
        match self.params.categorical_split {
            _ if histogram.bins.len() < 2 => None,
            _ if column.is_numeric() => match penalties {
                None => {
                    self.find_threshold_split(column, histogram, blocked_bins, |_, _, gain| gain)
                }
                Some(penalties) => {
                    self.find_threshold_split(column, histogram, blocked_bins, |end, left, gain| {
                        penalties.penalize_gain(end, get_class_weights(left), gain)
                    })
                }
            },
            CategoricalSplit::Subsets => self.find_subset_split(column, histogram, best_gain),
            CategoricalSplit::Multiway => self.find_multiway_split(histogram),
            CategoricalSplit::OneVsRest => self.find_one_vs_rest_split(histogram),
        }
    }

    #[inline(always)]
    pub(super) fn compute_gain(&self, left: &[f64]) -> f64 {
        let (left, criterion) = (get_class_weights(left), self.params.criterion);
        let totals = self.total[..left.len()].iter();
        let right = totals.zip(left).map(|(total, left)| (total - left).max(0.0));
        criterion.purity(left.iter().copied()) + criterion.purity(right) - self.purity
    }

    #[inline(always)]
    fn meets_min_samples(&self, left: &[f64]) -> bool {
        get_row_count(left).min(get_row_count(self.total) - get_row_count(left))
            >= self.params.min_samples_leaf as f64
    }

    pub(super) fn is_left_lighter(&self, left: &[f64]) -> bool {
        2.0 * total_weight(left) < total_weight(self.total)
    }

    /// The best allowed gain from sending the first few bins of `order` left, and how many.
    pub(super) fn find_best_prefix(
        &self,
        histogram: &Histogram,
        order: impl Iterator<Item = usize>,
        allows: impl Fn(usize, &[f64]) -> bool,
    ) -> Option<(f64, usize)> {
        self.find_best_penalized_prefix(histogram, order, allows, |_, _, gain| gain)
    }

    /// The same, ranked by `penalize(end, left, gain)`, which is at most `gain`; `end` is one past
    /// the last left bin.
    fn find_best_penalized_prefix(
        &self,
        histogram: &Histogram,
        order: impl Iterator<Item = usize>,
        allows: impl Fn(usize, &[f64]) -> bool,
        penalize: impl Fn(usize, &[f64], f64) -> f64,
    ) -> Option<(f64, usize)> {
        // With a length that the compiler knows, the sums stay in registers.
        match self.total.len() {
            3 => self.scan(&mut [0.0; 3], histogram, order, allows, penalize),
            width => self.scan(&mut vec![0.0; width], histogram, order, allows, penalize),
        }
    }

    #[inline(always)]
    fn scan(
        &self,
        left: &mut [f64],
        histogram: &Histogram,
        order: impl Iterator<Item = usize>,
        allows: impl Fn(usize, &[f64]) -> bool,
        penalize: impl Fn(usize, &[f64], f64) -> f64,
    ) -> Option<(f64, usize)> {
        let mut best = (f64::NEG_INFINITY, 0);
        for (index, n_left) in order.zip(1..) {
            add_sums(left, histogram.class_weight_sums(index));
            if allows(n_left, left) {
                let gain = self.compute_gain(left);
                if gain > best.0
                    && let gain = penalize(index + 1, left, gain)
                    && gain > best.0
                {
                    best = (gain, n_left);
                }
            }
        }
        (best.1 > 0).then_some(best)
    }

    fn find_threshold_split(
        &self,
        column: &BinnedColumn,
        histogram: &Histogram,
        blocked_bins: &[bool],
        penalize: impl Fn(usize, &[f64], f64) -> f64 + Copy,
    ) -> Option<SplitInfo> {
        let bins = &histogram.bins;
        let allows = |end: usize, left: &[f64]| {
            self.meets_min_samples(left) && blocked_bins.get(bins[end - 1] as usize) != Some(&true)
        };
        let first = usize::from(bins[0] == 0);
        let allows_missing_right = |n_left, left: &[f64]| allows(first + n_left, left);
        let above = self.find_best_penalized_prefix(
            histogram,
            first..bins.len(),
            allows_missing_right,
            penalize,
        );
        let mut best = above.map(|(gain, n_left)| (gain, first + n_left, true));
        if first == 1 {
            let allows_missing_left = |n_left, left: &[f64]| n_left > 1 && allows(n_left, left);
            if let Some((gain, end)) = self.find_best_penalized_prefix(
                histogram,
                0..bins.len(),
                allows_missing_left,
                penalize,
            ) && best.is_none_or(|best| gain > best.0)
            {
                best = Some((gain, end, false));
            }
        }
        let (gain, end, mut missing_above) = best?;
        if first == 0 {
            // With no missing values in training, they follow the heavier branch.
            missing_above = self.is_left_lighter(&self.sum_bins(histogram, 0..end));
        }
        let at = column.threshold(bins[end - 1], bins.get(end).copied());
        Some(SplitInfo { gain, selection_bias: 0.0, rule: Rule::Threshold { at, missing_above } })
    }

    /// The best binary partition of the categories, with the rare ones separate or pooled.
    fn find_subset_split(
        &self,
        column: &BinnedColumn,
        histogram: &Histogram,
        best_gain: f64,
    ) -> Option<SplitInfo> {
        let n_categories = histogram.bins.len();
        let mut best = self.partition_categories(histogram, best_gain);
        if let Some(CategoryPartition { gain, selection_bias, ordering_class, .. }) = &mut best
            && *selection_bias > gain.max(0.0)
            && *gain + *selection_bias > best_gain
        {
            let regained = (self.cross_validate_gain(column, *ordering_class) - *gain)
                .clamp(0.0, *selection_bias);
            (*gain, *selection_bias) = (*gain + regained, *selection_bias - regained);
        }
        if n_categories > MAX_EXHAUSTIVE_CATEGORIES
            && let Some((pooled, pooled_indices)) = histogram.pool_small_bins(MIN_CATEGORY_COUNT)
            && let Some(mut pooled_best) = self.partition_categories(&pooled, best_gain)
            && best.as_ref().is_none_or(|best| pooled_best.gain > best.gain)
        {
            pooled_best.in_left =
                pooled_indices.iter().map(|&index| pooled_best.in_left[index]).collect();
            best = Some(pooled_best);
        }
        let CategoryPartition { gain, selection_bias, in_left, .. } = best?;
        let (left, right) = (0..n_categories).partition(|&index| in_left[index]);
        Some(SplitInfo {
            gain,
            selection_bias,
            rule: self.build_category_rule(histogram, vec![left, right]),
        })
    }

    fn partition_categories(
        &self,
        histogram: &Histogram,
        best_gain: f64,
    ) -> Option<CategoryPartition> {
        let (n_categories, n_classes) = (histogram.bins.len(), self.total.len() - 1);
        let mut best: Option<(f64, Vec<usize>)> = None;
        let (mut upper_bound, mut ordering_class) = (f64::INFINITY, 0);
        for class in 0..if n_classes == 2 { 1 } else { n_classes } {
            let order = histogram.argsort_by_class(class);
            let in_order = || order.iter().copied();
            if n_classes == 2 {
                // Breiman: with two classes, no subset beats the best prefix of this order.
                upper_bound = self.find_best_prefix(histogram, in_order(), |_, _| true)?.0;
            }
            if let Some((gain, end)) =
                self.find_best_prefix(histogram, in_order(), |_, l| self.meets_min_samples(l))
                && best.as_ref().is_none_or(|best| gain > best.0)
            {
                (best, ordering_class) = (Some((gain, order[..end].to_vec())), class);
            }
        }
        let lower_bound = best.as_ref().map_or(best_gain, |best| best.0.max(best_gain));
        if n_categories <= MAX_EXHAUSTIVE_CATEGORIES && upper_bound > lower_bound {
            best = self.search_all_subsets(histogram);
        }
        let (gain, left) = best?;
        let mut in_left = vec![false; n_categories];
        left.iter().for_each(|&index| in_left[index] = true);
        let selection_bias = self.selection_bias(n_categories);
        Some(CategoryPartition {
            gain: gain - selection_bias,
            selection_bias,
            in_left,
            ordering_class,
        })
    }

    fn search_all_subsets(&self, histogram: &Histogram) -> Option<(f64, Vec<usize>)> {
        let (free, width) = (histogram.bins.len() - 1, self.total.len());
        let mut sums = vec![0.0; width << free];
        let mut best = None;
        for mask in 1usize..1 << free {
            let (earlier, left) = sums.split_at_mut(mask * width);
            let left = &mut left[..width];
            add_sums(left, &earlier[(mask & (mask - 1)) * width..]);
            add_sums(left, histogram.class_weight_sums(mask.trailing_zeros() as usize));
            if self.meets_min_samples(left) {
                let gain = self.compute_gain(left);
                if best.is_none_or(|(best, _)| gain > best) {
                    best = Some((gain, mask));
                }
            }
        }
        best.map(|(gain, mask)| (gain, (0..free).filter(|i| mask >> i & 1 == 1).collect()))
    }

    fn find_one_vs_rest_split(&self, histogram: &Histogram) -> Option<SplitInfo> {
        let categories = 0..histogram.bins.len();
        let allowed = categories
            .clone()
            .filter(|&index| self.meets_min_samples(histogram.class_weight_sums(index)));
        let gains =
            allowed.map(|index| (self.compute_gain(histogram.class_weight_sums(index)), index));
        let (gain, best) = gains.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let rest = categories.filter(|&index| index != best).collect();
        Some(SplitInfo {
            gain,
            selection_bias: 0.0,
            rule: self.build_category_rule(histogram, vec![vec![best], rest]),
        })
    }

    /// One branch per category. Those below `min_samples_leaf` are pooled into one branch, with the
    /// smallest other category if the pool is still too small.
    fn find_multiway_split(&self, histogram: &Histogram) -> Option<SplitInfo> {
        let min_count = self.params.min_samples_leaf as f64;
        let size = |group: &[usize]| {
            group.iter().map(|&i| get_row_count(histogram.class_weight_sums(i))).sum::<f64>()
        };
        let (common, rare): (Vec<_>, Vec<_>) =
            (0..histogram.bins.len()).partition(|&index| size(&[index]) >= min_count);
        let mut groups: Vec<_> = common.into_iter().map(|index| vec![index]).collect();
        if size(&rare) >= min_count {
            groups.push(rare);
        } else {
            let smallest = groups.iter_mut().min_by(|a, b| size(a).total_cmp(&size(b)))?;
            smallest.extend(rare);
            smallest.sort_unstable();
        }
        let purity = |group: &Vec<usize>| {
            let sums = self.sum_bins(histogram, group.iter().copied());
            self.params.criterion.purity(get_class_weights(&sums).iter().copied())
        };
        let gain = groups.iter().map(purity).sum::<f64>() - self.purity;
        (groups.len() > 1).then(|| SplitInfo {
            gain,
            selection_bias: 0.0,
            rule: self.build_category_rule(histogram, groups),
        })
    }

    /// Categories absent from the node follow the heaviest branch.
    fn build_category_rule(&self, histogram: &Histogram, mut groups: Vec<Vec<usize>>) -> Rule {
        let group_weight =
            |group: &Vec<usize>| total_weight(&self.sum_bins(histogram, group.iter().copied()));
        let heaviest =
            groups.iter().map(group_weight).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let otherwise = heaviest.map_or(0, |(branch, _)| branch);
        groups[otherwise].clear();
        let codes = |group: &Vec<usize>| group.iter().map(|&index| histogram.bins[index]).collect();
        Rule::Categories { branches: groups.iter().map(codes).collect(), otherwise }
    }

    pub(super) fn sum_bins(
        &self,
        histogram: &Histogram,
        indices: impl Iterator<Item = usize>,
    ) -> Vec<f64> {
        let mut sum = vec![0.0; self.total.len()];
        indices.for_each(|index| add_sums(&mut sum, histogram.class_weight_sums(index)));
        sum
    }
}

#[inline(always)]
pub fn add_sums(sum: &mut [f64], sums: &[f64]) {
    let sums = &sums[..sum.len()];
    sum.iter_mut().zip(sums).for_each(|(sum, term)| *sum += term);
}

#[inline(always)]
fn get_class_weights(sums: &[f64]) -> &[f64] {
    &sums[..sums.len() - 1]
}

pub fn total_weight(sums: &[f64]) -> f64 {
    get_class_weights(sums).iter().sum()
}

#[inline(always)]
fn get_row_count(sums: &[f64]) -> f64 {
    sums[sums.len() - 1]
}
