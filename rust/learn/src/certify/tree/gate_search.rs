//! The best gate on one feature to add to a decision list.

use lambdafair_model::{ColumnType, Gate, Rule, Split};

use super::TreeProblem;
use crate::certify::features::Feature;
use crate::certify::gates::build_ramp;
use crate::grow::CategoricalSplit;

/// The fractions of a feature's slope budget that a new gate may take.
const BUDGET_FRACTIONS: [f64; 4] = [1.0, 0.5, 0.25, 0.125];
/// The χ² that a gate needs. It is low because the certificate already limits each gate's effect.
const MIN_CHI2: f64 = 1.0;
/// What a subset needs in addition, per category. By chance, no subset gains more than about 1.
const CHI2_PER_CATEGORY: f64 = 1.25;

/// The loss's negative gradient and its hessian by the diverted fraction; and the row count.
pub type RowSums = [f64; 3];

/// A branch of a decision list, which diverts mass to its leaf.
pub struct ListItem {
    pub split: Split,
    pub gate: Gate,
    /// The class that the leaf holds.
    pub class: usize,
    /// The leaf's index among the branch's children.
    pub side: usize,
    /// The decrease of the loss.
    pub gain: f64,
    /// Per coefficient of the feature, the fraction of its slope budget that the gate takes.
    budget_use: Vec<f64>,
}

/// The best item on `column` to add to `items`. `by_class` holds each class's sums for `rows`.
pub fn find_best_item(
    problem: &TreeProblem,
    items: &[ListItem],
    (column, feature): (usize, &Feature),
    rows: &[u32],
    by_class: &[Vec<RowSums>],
) -> Option<ListItem> {
    let items = &Vec::from_iter(items.iter().filter(|item| item.split.column == column));
    let mut best = None;
    for (class, by_row) in by_class.iter().enumerate() {
        let mut bins = vec![[0.0; 3]; feature.bin_values.len()];
        let mut squared_gradient = 0.0;
        for (&row, terms) in rows.iter().zip(by_row) {
            squared_gradient += terms[0] * terms[0];
            add_scaled(&mut bins[feature.codes.get(row)], terms, [1.0; 3]);
        }
        let parts = [0, 1, 2].map(|i| feature.sum_by_coefficient(bins.iter().map(|bin| bin[i])));
        let sums = (0..parts[0].len()).map(|i| parts.each_ref().map(|part| part[i])).collect();
        let totals: RowSums = parts.map(|part| part.iter().sum());
        let dispersion = squared_gradient / totals[1];
        let mut search =
            GateSearch { problem, items, column, class, sums, totals, dispersion, best };
        match (&problem.table.schema.columns()[column].kind, &feature.grid) {
            (&ColumnType::Numeric { scale, .. }, Some(grid)) => {
                (0..2).for_each(|side| search.search_ramps(&grid.knots, scale, side));
                let at = Rule::MISSING_ONLY_THRESHOLD;
                search.search_steps(&[0], 1.0, MIN_CHI2, |_, _| Rule::Threshold {
                    at,
                    missing_above: true,
                });
            }
            (&ColumnType::Categorical { weight, .. }, _) => search.search_subsets(weight),
            _ => {}
        }
        best = search.best;
    }
    best
}

fn add_scaled(sums: &mut RowSums, terms: &RowSums, factors: [f64; 3]) {
    (0..3).for_each(|part| sums[part] += terms[part] * factors[part]);
}

/// Whether a ramp to a leaf of `class` on this `side` raises the other classes' probability against
/// the first's as the value rises.
fn is_increasing(class: usize, side: usize) -> bool {
    (class == 0) == (side == 0)
}

/// The search on one column for a gate that diverts mass to one class.
struct GateSearch<'a> {
    problem: &'a TreeProblem<'a>,
    /// The list's items on this column.
    items: &'a [&'a ListItem],
    column: usize,
    class: usize,
    /// Per coefficient of the feature: each category, or the missing value and then each knot.
    sums: Vec<RowSums>,
    totals: RowSums,
    /// The variance of the gradient per unit of the hessian.
    dispersion: f64,
    best: Option<ListItem>,
}

impl GateSearch<'_> {
    /// The decrease of the loss, if it is significant and the largest so far.
    ///
    /// `first` holds the gradient and the hessian times the diverted fraction, and the count of the
    /// rows for which that is not 0. `second` is the hessian times its square.
    fn compute_gain(&self, first: RowSums, second: f64, min_chi2: f64) -> Option<f64> {
        let ([gradient, hessian, count], totals) = (first, self.totals);
        let gain = 2.0 * gradient - second;
        if gain <= self.best.as_ref().map_or(0.0, |best| best.gain) {
            return None;
        }
        let sampled_fraction = totals[2] / self.problem.table.n_rows() as f64;
        let min_count = self.problem.params.growth.min_samples_leaf as f64 * sampled_fraction;
        // A shift of all scores is no evidence for the feature.
        let centered_gradient = gradient - totals[0] * hessian / totals[1];
        let variance = (second - hessian * hessian / totals[1]) * self.dispersion;
        let is_significant = centered_gradient > (min_chi2 * variance).sqrt();
        (is_significant && count.min(totals[2] - count) >= min_count).then_some(gain)
    }

    /// Tries the ramps that start at each knot and divert the values on this `side` of it.
    fn search_ramps(&mut self, knots: &[f64], scale: f64, side: usize) {
        let (column, class, direction) = (self.column, self.class, [-1.0, 1.0][side]);
        let increases = is_increasing(class, side);
        let sign = self.problem.params.monotonic.get(column).copied().unwrap_or(0);
        if sign != 0 && (sign > 0) != increases {
            return;
        }
        let mut used = vec![0.0; self.sums.len()];
        for item in self.items.iter().filter(|i| is_increasing(i.class, i.side) == increases) {
            used.iter_mut().zip(&item.budget_use).for_each(|(sum, term)| *sum += term);
        }
        for (start, fraction) in knots.iter().flat_map(|&k| BUDGET_FRACTIONS.map(|f| (k, f))) {
            let width = scale / fraction;
            let get_offset = |knot: f64| direction * (knot - start) / width;
            let (mut first, mut second, mut is_within_budget) = ([0.0; 3], 0.0, true);
            for (index, &knot) in (1..).zip(knots).filter(|(_, k)| direction * (**k - start) > 0.0)
            {
                let diverted = get_offset(knot).min(1.0);
                add_scaled(&mut first, &self.sums[index], [diverted, diverted, 1.0]);
                second += self.sums[index][1] * diverted * diverted;
                is_within_budget &= diverted == 1.0 || used[index] + fraction <= 1.0;
            }
            let gain = self.compute_gain(first, second, MIN_CHI2).filter(|_| is_within_budget);
            let Some(gain) = gain else { continue };
            // The threshold is the middle of the part of the ramp that has data.
            let data_width = (knots[side * (knots.len() - 1)] - start).abs();
            let at = start + direction * data_width.min(width) / 2.0;
            let split = Split { column, rule: Rule::Threshold { at, missing_above: side == 0 } };
            let end = start + direction * width;
            let gate = build_ramp(at, [start.min(end), start.max(end)]);
            let is_covered = knots.iter().map(|&knot| (0.0..=1.0).contains(&get_offset(knot)));
            let by_knot = is_covered.map(|is_covered| fraction * f64::from(is_covered));
            let budget_use = std::iter::once(0.0).chain(by_knot).collect();
            self.best = Some(ListItem { split, gate, class, side, gain, budget_use });
        }
    }

    /// Tries the subsets of the categories with the highest mean gradient.
    fn search_subsets(&mut self, weight: f64) {
        let get_effect = |&code: &usize| self.sums[code][0] / (self.sums[code][1] + 1.0);
        let mut codes = Vec::from_iter((0..self.sums.len()).filter(|&c| self.sums[c][2] > 0.0));
        codes.sort_by(|a, b| get_effect(b).total_cmp(&get_effect(a)));
        let category_count = codes.len() as f64;
        let (max_count, null_chi2) = match self.problem.params.growth.categorical_split {
            CategoricalSplit::Subsets => (codes.len(), CHI2_PER_CATEGORY * (category_count - 2.0)),
            _ => (1, 2.0 * libm::log(category_count)),
        };
        let min_chi2 = MIN_CHI2 + null_chi2.max(0.0);
        self.search_steps(&codes[..max_count], weight.min(1.0), min_chi2, |count, is_majority| {
            // The larger side is the default, which unseen categories take.
            let (listed, otherwise) =
                if is_majority { (&codes[count..], 1) } else { (&codes[..count], 0) };
            let mut branches = vec![Vec::new(); 2];
            branches[1 - otherwise].extend(listed.iter().map(|&code| code as u32));
            branches[1 - otherwise].sort_unstable();
            Rule::Categories { branches, otherwise }
        });
    }

    /// Tries the steps that divert up to `max_step` of the rows of each prefix of `codes`.
    /// `build_rule` takes the prefix's length, and whether it holds most of the rows.
    fn search_steps(
        &mut self,
        codes: &[usize],
        max_step: f64,
        min_chi2: f64,
        build_rule: impl Fn(usize, bool) -> Rule,
    ) {
        let used: f64 = self.items.iter().map(|item| item.budget_use[0]).sum();
        let mut sums = [0.0; 3];
        for (count, &code) in (1..).zip(codes) {
            add_scaled(&mut sums, &self.sums[code], [1.0; 3]);
            for fraction in BUDGET_FRACTIONS.into_iter().filter(|fraction| used + fraction <= 1.0) {
                let high = fraction * max_step;
                let first = [sums[0] * high, sums[1] * high, sums[2]];
                let Some(gain) = self.compute_gain(first, first[1] * high, min_chi2) else {
                    continue;
                };
                let rule = build_rule(count, 2.0 * sums[2] > self.totals[2]);
                self.best = Some(ListItem {
                    split: Split { column: self.column, rule },
                    gate: Gate::Step { low: 0.0, high },
                    class: self.class,
                    side: 1,
                    gain,
                    // A change that adds 1 to the distance has no limit.
                    budget_use: vec![if max_step < 1.0 { fraction } else { 0.0 }],
                });
            }
        }
    }
}
