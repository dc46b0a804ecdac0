//! The best soft split of one node on one feature.
//!
//! A split adds `coefficient × mass × (gate − its mean in the node)` to the raw output. Its gain is
//! that of a Newton step on the coefficient, less the price of the slope that it takes from the
//! additive term, and the step is limited to a part of the remaining budget. The ends of a ramp are
//! searched with the rest, so a smooth effect gets a wide ramp and a cliff a narrow one.

use lambdafair_model::Rule;

use super::sampling::Sample;
use crate::certify::features::{Feature, KnotGrid};
use crate::certify::lipschitz_budget::LipschitzBudget;
use crate::grow::BinCodes;

/// The χ² that the best subset of categories gains by chance, per category beyond two.
const CHI2_PER_CATEGORY: f64 = 0.8;
/// Added to a category's hessian when the categories are ordered, so that rare ones stay central.
const CATEGORY_SMOOTHING: f64 = 2.0;

/// Their sums are independent, so the processor overlaps them.
pub const FEATURES_PER_PASS: usize = 4;

/// A bin's residual, hessian, row count and the variance of its residual.
pub type BinSums = [f32; 4];

#[derive(Debug, Clone, PartialEq)]
pub enum GateShape {
    /// From one knot to a later one.
    Ramp {
        knots: [usize; 2],
        missing_above: bool,
    },
    IsMissing,
    /// Whether each bin goes to the second child.
    Subset(Vec<bool>),
}

/// What a unit of a split's coefficient costs, and how large it may be.
#[derive(Debug, Clone, Copy)]
pub struct Cost {
    /// For a negative and for a positive coefficient.
    pub prices: [f64; 2],
    pub max_coefficient: f64,
}

impl Cost {
    pub const FREE: Self = Self { prices: [0.0; 2], max_coefficient: f64::INFINITY };

    /// The cost of a split below a gate of this cost, whose jump it widens in both directions.
    pub fn add_ancestor(self, ancestor: Self) -> Self {
        let price = ancestor.prices[0].midpoint(ancestor.prices[1]);
        let max_coefficient = self.max_coefficient.min(ancestor.max_coefficient);
        Self { prices: self.prices.map(|own| own + price), max_coefficient }
    }

    /// The sum of two costs.
    #[inline(always)]
    pub fn add(self, other: Self) -> Self {
        let prices = [self.prices[0] + other.prices[0], self.prices[1] + other.prices[1]];
        Self { prices, max_coefficient: self.max_coefficient.min(other.max_coefficient) }
    }

    /// The best coefficient for this gradient and hessian, and twice the fall in the loss.
    #[inline(always)]
    pub fn solve(&self, residual: f64, hessian: f64) -> (f64, f64) {
        let net = (residual.abs() - self.prices[usize::from(residual > 0.0)]).max(0.0);
        let size = (net / hessian).min(self.max_coefficient);
        (size.copysign(residual), size * (2.0 * net - size * hessian))
    }
}

/// The costs of the gates on one feature, for one raw output.
pub struct CostTable {
    multipliers: Vec<f64>,
    /// Per interval, the largest rise that one split may add.
    max_rises: Vec<f64>,
}

impl CostTable {
    pub fn new(budget: &LipschitzBudget, link_slope: f64, fraction: f64) -> Self {
        let bounds = budget.compute_additive_bounds(link_slope).into_iter();
        let max_rises = bounds.map(|[low, high]| fraction * (high - low)).collect();
        Self { multipliers: budget.multipliers.clone(), max_rises }
    }

    pub fn compute_cost(&self, feature: &Feature, gate: &GateShape) -> Cost {
        match (gate, &feature.grid) {
            (GateShape::Ramp { knots, .. }, Some(grid)) => self.compute_ramp_cost(grid, *knots),
            (GateShape::Subset(_), _) => self.get_subset_cost(),
            _ => Cost::FREE,
        }
    }

    fn get_subset_cost(&self) -> Cost {
        Cost { prices: [self.multipliers[0]; 2], max_coefficient: self.max_rises[0] / 2.0 }
    }

    fn compute_ramp_cost(&self, grid: &KnotGrid, [from, to]: [usize; 2]) -> Cost {
        let mut cost = Cost::FREE;
        for index in from..to {
            let rise =
                (grid.knots[index + 1] - grid.knots[index]) / (grid.knots[to] - grid.knots[from]);
            let multiplier = self.multipliers[index];
            cost.prices[usize::from(multiplier > 0.0)] += multiplier.abs() * rise;
            cost.max_coefficient = cost.max_coefficient.min(self.max_rises[index] / rise);
        }
        cost
    }

    /// The ramps that are tried: a few widths, each at overlapping positions.
    pub fn list_ramps(&self, feature: &Feature) -> Vec<([usize; 2], Cost)> {
        let Some(grid) = &feature.grid else { return Vec::new() };
        let (count, mut ramps, mut width) = (grid.knots.len() - 1, Vec::new(), 1);
        while width <= count {
            let starts = (0..count - width).step_by(width.div_ceil(4)).chain([count - width]);
            let ends = starts.map(|from| [from, from + width]);
            ramps.extend(ends.map(|ends| (ends, self.compute_ramp_cost(grid, ends))));
            width = if width == count { count + 1 } else { (width * 7).div_ceil(4).min(count) };
        }
        ramps
    }
}

/// What the splits of one node must respect.
#[derive(Debug, Clone, Copy)]
pub struct Splitter {
    /// The sums over the node.
    pub totals: [f64; 4],
    /// What the gates above add to the cost.
    pub inherited_cost: Cost,
    /// Whether the split goes in both children of a root, with opposite signs.
    pub is_contrast: bool,
    pub l2_regularization: f64,
    pub min_samples_leaf: f64,
    /// Whether a subset is one category against the rest.
    pub is_one_vs_rest: bool,
}

/// One histogram for each of at most [`FEATURES_PER_PASS`] features.
pub fn build_histograms(features: &[Feature], rows: &[u32], sums: &[BinSums]) -> Vec<Vec<BinSums>> {
    let create = |feature: &Feature| vec![[0.0; 4]; feature.bin_values.len().max(256)];
    let mut histograms = Vec::from_iter(features.iter().map(create));
    let mut narrow = Vec::new();
    for (feature, histogram) in features.iter().zip(&mut histograms) {
        match &feature.codes {
            BinCodes::Narrow(codes) => {
                narrow.push((&codes[..], &mut histogram.as_chunks_mut().0[0]))
            }
            BinCodes::Wide(codes) => rows.iter().zip(sums).for_each(|(&row, terms)| {
                add_sums(&mut histogram[codes[row as usize] as usize], terms);
            }),
        }
    }
    match narrow.len() {
        0 => {}
        1 => fill_narrow::<1>(narrow, rows, sums),
        2 => fill_narrow::<2>(narrow, rows, sums),
        3 => fill_narrow::<3>(narrow, rows, sums),
        _ => fill_narrow::<FEATURES_PER_PASS>(narrow, rows, sums),
    }
    histograms
}

fn fill_narrow<const N: usize>(
    features: Vec<(&[u8], &mut [BinSums; 256])>,
    rows: &[u32],
    sums: &[BinSums],
) {
    let mut features: [_; N] = features.try_into().expect("the caller passes N features");
    for (&row, &terms) in rows.iter().zip(sums) {
        for (codes, histogram) in &mut features {
            add_sums(&mut histogram[usize::from(codes[row as usize])], &terms);
        }
    }
}

#[inline(always)]
fn add_sums(bin: &mut BinSums, terms: &BinSums) {
    *bin = [bin[0] + terms[0], bin[1] + terms[1], bin[2] + terms[2], bin[3] + terms[3]];
}

impl Splitter {
    /// The χ² of a gate `g`, from Σ residual × g, Σ hessian × g and Σ hessian × g².
    #[inline(always)]
    fn compute_chi2(&self, [residual, first, second]: [f64; 3], cost: Cost) -> f64 {
        let [total_residual, total_hessian, _, variance] = self.totals;
        let mean = first / total_hessian;
        let hessian = (second - mean * first).max(0.0) + self.l2_regularization;
        let cost = if self.is_contrast { Cost::FREE.add_ancestor(cost) } else { cost };
        let gain = cost.add(self.inherited_cost).solve(residual - mean * total_residual, hessian).1;
        gain * total_hessian / variance
    }

    fn allows_step(&self, second_count: f64) -> bool {
        second_count.min(self.totals[2] - second_count) >= self.min_samples_leaf
    }

    pub fn find_ramp(
        &self,
        grid: &KnotGrid,
        ramps: &[([usize; 2], Cost)],
        histogram: &[BinSums],
    ) -> Option<(f64, GateShape)> {
        let xs = &grid.unit_knots;
        // Over the bins below each knot: residual, × x, hessian, × x, × x², and the row count.
        let mut below = vec![[0.0; 6]; xs.len() + 1];
        let (mut sums, mut filled) = ([0.0; 6], 0);
        for (bin, &(knot, fraction)) in histogram[1..].iter().zip(&grid.positions) {
            while filled < knot {
                filled += 1;
                below[filled] = sums;
            }
            let x = xs[knot] + fraction * (xs[(knot + 1).min(xs.len() - 1)] - xs[knot]);
            let [r, h, count] = [f64::from(bin[0]), f64::from(bin[1]), f64::from(bin[2])];
            let [a, b, c, d, e, f] = sums;
            sums = [a + r, b + r * x, c + h, d + h * x, e + h * x * x, f + count];
        }
        below[filled + 1..].fill(sums);
        let (all, [missing_r, missing_h, missing_count, _]) =
            (below[xs.len()], histogram[0].map(f64::from));
        let mut best = (0.0, GateShape::IsMissing);
        if self.allows_step(missing_count) {
            best.0 = self.compute_chi2([missing_r, missing_h, missing_h], Cost::FREE);
        }
        for &([from, to], cost) in ramps {
            if below[to][5].min(all[5] - below[from][5]) < self.min_samples_leaf {
                continue;
            }
            let [r, rx, h, hx, hxx, _] =
                std::array::from_fn(|part| below[to][part] - below[from][part]);
            let (start, rate) = (xs[from], (xs[to] - xs[from]).recip());
            let first = ((hx - start * h) * rate).max(0.0).min(h);
            let second =
                ((hxx - 2.0 * start * hx + start * start * h) * rate * rate).max(0.0).min(first);
            let (above_r, above_h) = (all[0] - below[to][0], all[2] - below[to][2]);
            let sums = [(rx - start * r) * rate + above_r, first + above_h, second + above_h];
            let low = self.compute_chi2(sums, cost);
            let (chi2, missing_above) = if missing_count > 0.0 {
                let sums = [sums[0] + missing_r, sums[1] + missing_h, sums[2] + missing_h];
                let high = self.compute_chi2(sums, cost);
                (low.max(high), high > low)
            } else {
                (low, 2.0 * sums[1] > all[2])
            };
            if chi2 > best.0 {
                best = (chi2, GateShape::Ramp { knots: [from, to], missing_above });
            }
        }
        (best.0 > 0.0).then_some(best)
    }

    pub fn find_subset(
        &self,
        costs: &CostTable,
        histogram: &[BinSums],
    ) -> Option<(f64, GateShape)> {
        let mean = self.totals[0] / self.totals[1];
        let get_effect = |bin: usize| {
            let [residual, hessian, ..] = histogram[bin].map(f64::from);
            (residual - mean * hessian) / (hessian + CATEGORY_SMOOTHING)
        };
        let occupied = (0..histogram.len()).filter(|&bin| histogram[bin][2] > 0.0);
        let mut effects = Vec::from_iter(occupied.map(|bin| (get_effect(bin), bin)));
        effects.sort_by(|a, b| a.0.total_cmp(&b.0));
        let order = Vec::from_iter(effects.into_iter().map(|(_, bin)| bin));
        let (mut sums, mut best) = ([0.0; 4], (0.0, 0..0, false));
        for (index, &bin) in order.iter().enumerate() {
            let start = if self.is_one_vs_rest { index } else { 0 };
            let carried = if self.is_one_vs_rest { [0.0; 4] } else { sums };
            sums = std::array::from_fn(|part| carried[part] + f64::from(histogram[bin][part]));
            let chi2 = self.compute_chi2([sums[0], sums[1], sums[1]], costs.get_subset_cost());
            if self.allows_step(sums[2]) && chi2 > best.0 {
                best = (chi2, start..index + 1, 2.0 * sums[2] > self.totals[2]);
            }
        }
        let (chi2, chosen, is_majority) = best;
        // The smaller side is the second child, so categories that the node lacks join the larger.
        let mut is_second = vec![false; histogram.len()];
        for (index, &bin) in order.iter().enumerate() {
            is_second[bin] = chosen.contains(&index) != is_majority;
        }
        let by_chance = match self.is_one_vs_rest {
            true => 2.0 * (order.len().max(1) as f64).ln(),
            false => CHI2_PER_CATEGORY * order.len().saturating_sub(2) as f64,
        };
        (chi2 > by_chance).then_some((chi2 - by_chance, GateShape::Subset(is_second)))
    }
}

impl GateShape {
    /// The gate as a model holds it.
    pub fn export(&self, feature: &Feature) -> (Rule, lambdafair_model::Gate) {
        use lambdafair_model::Gate;
        match (self, &feature.grid) {
            (&Self::Ramp { knots, missing_above }, Some(grid)) => {
                let [from, to] = knots.map(|knot| grid.knots[knot]);
                (Rule::Threshold { at: from.midpoint(to), missing_above }, Gate::Ramp { from, to })
            }
            (Self::Subset(is_second), _) => {
                let codes =
                    (0..).zip(is_second).filter_map(|(code, &is_second)| is_second.then_some(code));
                (
                    Rule::Categories { branches: vec![Vec::new(), codes.collect()], otherwise: 0 },
                    Gate::HARD,
                )
            }
            _ => (
                Rule::Threshold { at: Rule::MISSING_ONLY_THRESHOLD, missing_above: true },
                Gate::HARD,
            ),
        }
    }

    /// The gate's value at each sample.
    pub fn evaluate_rows(&self, feature: &Feature, samples: &[Sample]) -> Vec<f32> {
        let (rule, gate) = self.export(feature);
        let by_bin = feature.bin_values.iter().map(|&value| gate.right_weight(&rule, value) as f32);
        let by_bin = Vec::from_iter(by_bin);
        samples.iter().map(|sample| by_bin[feature.codes.get(sample.row)]).collect()
    }
}
