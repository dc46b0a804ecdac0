//! The metrics of one round, and the criterion for model selection.

use lambdafair_model::DecisionRule;

use super::ProtectedAttribute;
use crate::group_rates::GroupRates;
use crate::table::Target;

/// The metrics of one round's classifier. An undefined metric is NaN.
#[derive(Debug, Clone, PartialEq)]
pub struct RoundMetrics {
    /// Expected on new rows.
    pub accuracy: f64,
    /// On the held-out fold.
    pub auc: f64,
    /// Per attribute.
    pub attributes: Vec<AttributeMetrics>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AttributeMetrics {
    /// Expected on new rows of known group.
    pub p_rule: f64,
    /// Its one-sided 95% bound.
    pub p_rule_low: f64,
    /// On the held-out fold: the mean over groups, each against the rest.
    pub adversary_auc: f64,
    /// The attribute's weight during the round.
    pub weight: f64,
}

impl RoundMetrics {
    pub fn meets_p_rule(&self, min_p_rule: f64) -> bool {
        self.attributes.iter().all(|attribute| attribute.clipped_lower_bound() >= min_p_rule)
    }

    /// Higher is better: rounds that meet the rule by accuracy, then the others by how nearly.
    pub(super) fn selection_key(&self, min_p_rule: f64) -> (bool, f64, f64) {
        let nearest = self
            .attributes
            .iter()
            .map(AttributeMetrics::clipped_lower_bound)
            .fold(min_p_rule, f64::min);
        (self.meets_p_rule(min_p_rule), nearest, self.accuracy)
    }
}

impl AttributeMetrics {
    /// 0 when no row is selected, where `p_rule_low` is NaN.
    fn clipped_lower_bound(&self) -> f64 {
        self.p_rule_low.max(0.0)
    }
}

/// How often one group gets the second class.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SelectionRate {
    pub size: f64,
    /// What the first network should give new rows.
    pub expected: f64,
    /// The mean over all networks, on rows that they trained on.
    pub in_sample: f64,
    /// The same on rows that they did not.
    pub held_out: f64,
}

/// The score of each fold's network for every row.
#[derive(Clone, Copy)]
pub(super) struct FoldScores<'a> {
    pub by_fold: &'a [Vec<f32>],
    /// The decision rule of each fold's network.
    pub rules: &'a [DecisionRule],
    pub folds: &'a [u8],
}

impl FoldScores<'_> {
    /// The rows that the first network never trains on (all, if it is the only one), by its score.
    pub fn held_out_rows(&self) -> Vec<u32> {
        let rows =
            (0_u32..).zip(&self.by_fold[0]).filter(|(row, _)| self.folds[*row as usize] == 0);
        // The bits of numbers that are not negative sort as the numbers do.
        let key = |(row, score): (u32, &f32)| u64::from(score.to_bits()) << 32 | u64::from(row);
        let mut keys: Vec<_> = rows.map(key).collect();
        keys.sort_unstable();
        keys.into_iter().map(|key| key as u32).collect()
    }

    /// Three decisions for the second class: by the first network, by the network that held the row
    /// out, and the mean over all networks.
    #[inline]
    fn get_decisions(&self, row: usize) -> [f64; 3] {
        let decide = |fold: usize| {
            let score = f64::from(self.by_fold[fold][row]);
            self.rules[fold].decide(&[1.0 - score, score]) as f64
        };
        let all = (0..self.by_fold.len()).map(decide).sum::<f64>() / self.by_fold.len() as f64;
        [decide(0), decide(self.folds[row].into()), all]
    }

    pub fn compute_selection_rates(&self, attribute: ProtectedAttribute) -> Vec<SelectionRate> {
        let mut totals = vec![(0.0, [0.0; 3]); attribute.n_groups];
        for row in 0..self.folds.len() {
            if let Some(group) = attribute.group(row as u32) {
                let ((size, sums), entry) = (&mut totals[group], self.get_decisions(row));
                (*size, *sums) =
                    (*size + 1.0, [sums[0] + entry[0], sums[1] + entry[1], sums[2] + entry[2]]);
            }
        }
        let n_others = (self.by_fold.len() - 1).max(1) as f64;
        let rate = |(size, sums): (f64, [f64; 3])| {
            let [first, held_out, all] = sums.map(|sum| sum / size);
            let expected = (first + (held_out - all)).clamp(0.0, 1.0);
            SelectionRate { size, expected, in_sample: all + (all - held_out) / n_others, held_out }
        };
        totals.into_iter().map(rate).collect()
    }

    /// What the first network should reach on new rows.
    pub fn estimate_accuracy(&self, target: Target) -> f64 {
        let (mut correct, mut total) = (0.0, 0.0);
        for (row, &class) in target.classes.iter().enumerate() {
            let [first, held_out, all] = self.get_decisions(row);
            let second_class = first + (held_out - all);
            correct +=
                target.weight(row) * if class == 1 { second_class } else { 1.0 - second_class };
            total += target.weight(row);
        }
        (correct / total).clamp(0.0, 1.0)
    }

    /// The first network's, on rows in the order of its scores.
    pub fn compute_auc(&self, target: Target, rows: &[u32]) -> f64 {
        let build_entry = |&row: &u32| {
            let positive = f64::from(target.classes[row as usize]);
            (self.by_fold[0][row as usize], positive, 1.0 - positive)
        };
        compute_auc(&rows.iter().map(build_entry).collect::<Vec<_>>())
    }
}

/// The worst p%-rule over the `favourable` classes, and its lower bound.
pub(super) fn compute_p_rule(rates: &[SelectionRate], favourable: &[usize]) -> (f64, f64) {
    let estimates = GroupRates {
        rates: rates.iter().map(|rate| rate.expected).collect(),
        effective_sizes: rates.iter().map(|rate| rate.size).collect(),
        correlations: Vec::new(),
    };
    estimates.compute_p_rule(&Vec::from_iter(0..rates.len()), favourable)
}

/// The ROC AUC by the Mann-Whitney statistic, with ties counted as half. `entries` are `(score,
/// positives, negatives)`, in ascending order of score.
pub(super) fn compute_auc(entries: &[(f32, f64, f64)]) -> f64 {
    let (mut wins, mut positives, mut negatives) = (0.0, 0.0, 0.0);
    for tied in entries.chunk_by(|a, b| a.0 == b.0) {
        let (ones, zeros) =
            tied.iter().fold((0.0, 0.0), |sum, entry| (sum.0 + entry.1, sum.1 + entry.2));
        wins += ones * (negatives + zeros / 2.0);
        (positives, negatives) = (positives + ones, negatives + zeros);
    }
    wins / (positives * negatives)
}

/// The mean one-vs-rest AUC of the groups present, given each group's probability in each bin.
pub(super) fn compute_adversary_auc(
    attribute: ProtectedAttribute,
    bins: &[&[u32]],
    probabilities: &[Vec<f32>],
) -> f64 {
    let mut counts = vec![vec![0.0; attribute.n_groups]; bins.len()];
    for (bin, counts) in bins.iter().zip(&mut counts) {
        bin.iter().filter_map(|&row| attribute.group(row)).for_each(|group| counts[group] += 1.0);
    }
    let of_group = |(group, probabilities): (usize, &Vec<f32>)| {
        let build_entry = |(&probability, counts): (&f32, &Vec<f64>)| {
            (probability, counts[group], counts.iter().sum::<f64>() - counts[group])
        };
        let mut entries: Vec<_> = probabilities.iter().zip(&counts).map(build_entry).collect();
        entries.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        compute_auc(&entries)
    };
    let defined: Vec<_> =
        probabilities.iter().enumerate().map(of_group).filter(|auc| !auc.is_nan()).collect();
    defined.iter().sum::<f64>() / defined.len() as f64
}
