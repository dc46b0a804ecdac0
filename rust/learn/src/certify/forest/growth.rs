//! Grows one soft tree, best split first, below a given root.

use std::collections::VecDeque;

use lambdafair_model::{SoftTree, Split};
use rayon::prelude::*;

use super::ForestParams;
use super::sampling::{Sample, sum_terms};
use super::significance::SplitPrior;
use super::splitting::{
    BinSums, Cost, CostTable, FEATURES_PER_PASS, GateShape, Splitter, build_histograms,
};
use crate::certify::additive::Backfitter;
use crate::certify::features::Feature;
use crate::certify::get_class;
use crate::certify::objective::get_link_slope;
use crate::error::Result;

/// A node with fewer values than this is not worth sharing between threads.
const MIN_PARALLEL_VALUES: usize = 1 << 15;
/// The χ² that a root's partner needs beyond any other split, since many roots are tried.
const ROOT_SEARCH_CHI2: f64 = 1.0;
/// The feature count whose roots `ROOT_SEARCH_CHI2` allows for. More features supply more roots, and
/// without a Bonferroni correction for them, chance findings would keep boosting from stopping.
const ROOT_SEARCH_FEATURE_COUNT: f64 = 64.0;

#[derive(Debug, Clone)]
pub struct SplitInfo {
    pub feature: usize,
    pub gate: GateShape,
    /// Its χ², less its feature's threshold.
    pub excess_chi2: f64,
}

struct GrowingNode {
    samples: Vec<Sample>,
    depth: usize,
    parent: Option<usize>,
    best_split: Option<SplitInfo>,
    /// Set once the split is made: the first child, the gate's mean, and its value at each sample.
    branch: Option<(usize, f32, Vec<f32>)>,
}

pub struct TreeGrower<'a> {
    model: &'a Backfitter<'a>,
    params: &'a ForestParams,
    /// Per raw output and feature.
    costs: Vec<Vec<CostTable>>,
    /// The raw output whose residuals choose the splits.
    guide: usize,
    /// Per feature, the ramps to try, at their cost for `guide`.
    ramps: Vec<Vec<([usize; 2], Cost)>>,
    /// Per feature, the χ² that a split on it needs.
    pub thresholds: Vec<f64>,
    /// The same for a feature of average prior probability, before any finding.
    neutral_threshold: f64,
    nodes: Vec<GrowingNode>,
}

impl<'a> TreeGrower<'a> {
    pub fn new(model: &'a Backfitter<'a>, params: &'a ForestParams, prior: &SplitPrior) -> Self {
        let thresholds = prior.compute_thresholds();
        let neutral_threshold = model.problem.params.min_chi2 + prior.get_multiplicity();
        let fraction = model.problem.params.budget_fraction / params.learning_rate;
        let get_costs = |budget| CostTable::new(budget, get_link_slope(model.link), fraction);
        let costs = model.budgets.iter().map(|all| all.iter().map(get_costs).collect()).collect();
        Self {
            model,
            params,
            costs,
            guide: usize::MAX,
            ramps: Vec::new(),
            thresholds,
            neutral_threshold,
            nodes: Vec::new(),
        }
    }

    /// The splits below the root, its partner first. With none, `samples` can serve the next root.
    pub fn grow(
        &mut self,
        samples: &mut Vec<Sample>,
        guide: usize,
        root: SplitInfo,
    ) -> Result<Vec<SplitInfo>> {
        if std::mem::replace(&mut self.guide, guide) != guide {
            let pairs = self.costs[guide].iter().zip(self.model.problem.features);
            self.ramps = pairs.map(|(costs, feature)| costs.list_ramps(feature)).collect();
            let rows = &self.model.rows[guide];
            for sample in samples.iter_mut() {
                let row = sample.row as usize;
                (sample.residual, sample.hessian) = (rows.residuals[row], rows.hessians[row]);
            }
            if self.params.uses_squared_error {
                let mean = rows.hessians.iter().sum::<f32>() / rows.hessians.len() as f32;
                samples.iter_mut().for_each(|sample| sample.hessian = mean);
            }
        }
        let Some(partner) = self.find_partner(samples, &root) else { return Ok(Vec::new()) };
        self.nodes = vec![GrowingNode {
            samples: std::mem::take(samples),
            depth: 0,
            parent: None,
            best_split: Some(root.clone()),
            branch: None,
        }];
        self.split_node(0, &root, false);
        for child in &mut self.nodes[1..] {
            child.best_split = Some(SplitInfo { excess_chi2: f64::INFINITY, ..partner.clone() });
        }
        let (mut splits, mut leaf_count) = (vec![partner], 2);
        while leaf_count < self.params.max_leaves
            && let Some((index, split)) = self.find_best_node()
        {
            self.model.problem.monitor.check_cancelled()?;
            leaf_count += 1;
            self.split_node(index, &split, leaf_count < self.params.max_leaves);
            splits.extend((self.nodes[index].depth > 1).then_some(split));
        }
        Ok(splits)
    }

    /// The gate whose product with the root's explains most. Both children of the root split on it.
    ///
    /// Searched in one child, it would be mostly a main effect, which is already fitted.
    fn find_partner(&self, samples: &[Sample], root: &SplitInfo) -> Option<SplitInfo> {
        let feature = &self.model.problem.features[root.feature];
        let gates = root.gate.evaluate_rows(feature, samples);
        let totals = sum_terms(samples.len(), |index| {
            let [_, hessian, count, _] = compute_sums(&samples[index]);
            [hessian, hessian * gates[index], count, count * gates[index]]
        });
        let minor_fraction = (totals[3] / totals[2]).min(1.0 - totals[3] / totals[2]) as f32;
        let mean = (totals[1] / totals[0]) as f32;
        let compute_contrast_sums = |(sample, gate): (&Sample, &f32)| {
            let ([residual, hessian, count, variance], contrast) =
                (compute_sums(sample), gate - mean);
            // The count is that of the smaller child, so that its leaves are large enough too.
            let square = contrast * contrast;
            [residual * contrast, hessian * square, count * minor_fraction, variance * square]
        };
        let sums = Vec::from_iter(samples.iter().zip(&gates).map(compute_contrast_sums));
        let root_cost = self.costs[self.guide][root.feature].compute_cost(feature, &root.gate);
        let best =
            self.search(samples, &sums, Cost::FREE.add_ancestor(root_cost), Some(root.feature))?;
        let root_penalty = (self.thresholds[root.feature] - self.neutral_threshold) / 2.0;
        let root_ratio = self.thresholds.len() as f64 / ROOT_SEARCH_FEATURE_COUNT;
        let search_penalty = ROOT_SEARCH_CHI2 + 2.0 * libm::log(root_ratio.max(1.0));
        (best.excess_chi2 >= root_penalty + search_penalty).then_some(best)
    }

    fn find_best_node(&self) -> Option<(usize, SplitInfo)> {
        let open = self.nodes.iter().enumerate().filter(|(_, node)| node.branch.is_none());
        let splits = open.filter_map(|(index, node)| Some((index, node.best_split.as_ref()?)));
        splits
            .max_by(|a, b| a.1.excess_chi2.total_cmp(&b.1.excess_chi2))
            .map(|(index, split)| (index, split.clone()))
    }

    fn split_node(&mut self, index: usize, split: &SplitInfo, may_split_children: bool) {
        let (node, feature) = (&self.nodes[index], &self.model.problem.features[split.feature]);
        let gates = split.gate.evaluate_rows(feature, &node.samples);
        let [r, rg, h, hg, hgg] = sum_terms(gates.len(), |index| {
            let ([r, h, ..], gate) = (compute_sums(&node.samples[index]), gates[index]);
            [r, r * gate, h, h * gate, h * gate * gate]
        });
        let mean = hg / h.max(f64::MIN_POSITIVE);
        let coefficient =
            ((rg - mean * r) / (hgg - mean * hg + self.get_l2_regularization())) as f32;
        let (mean, depth) = (mean as f32, node.depth + 1);
        let children = [false, true].map(|is_second| {
            let (mut samples, mut count) = (node.samples.clone(), 0);
            for (sample, &gate) in node.samples.iter().zip(&gates) {
                let residual =
                    sample.residual - sample.hessian * sample.mass * coefficient * (gate - mean);
                let mass = sample.mass * if is_second { gate } else { 1.0 - gate };
                // Each is written, and kept only if it qualifies, which spares a branch.
                samples[count] = Sample { mass, residual, ..*sample };
                count += usize::from(mass > sample.dropped_mass);
            }
            samples.truncate(count);
            GrowingNode { samples, depth, parent: Some(index), best_split: None, branch: None }
        });
        let first = self.nodes.len();
        self.nodes[index].branch = Some((first, mean, gates));
        self.nodes.extend(children);
        if may_split_children && self.params.max_depth.is_none_or(|max_depth| depth < max_depth) {
            let splits = rayon::join(|| self.find_split(first), || self.find_split(first + 1));
            (self.nodes[first].best_split, self.nodes[first + 1].best_split) = splits;
        }
    }

    /// A flatter link has larger margins, and smaller hessians.
    fn get_l2_regularization(&self) -> f64 {
        self.model.problem.params.l2_regularization * 4.0 * get_link_slope(self.model.link)
    }

    fn compute_gate_cost(&self, output: usize, node: usize) -> Cost {
        self.nodes[node].best_split.as_ref().map_or(
            Cost::FREE,
            |SplitInfo { feature, gate, .. }| {
                self.costs[output][*feature]
                    .compute_cost(&self.model.problem.features[*feature], gate)
            },
        )
    }

    fn compute_inherited_cost(&self, output: usize, node: usize) -> Cost {
        let ancestors = std::iter::successors(self.nodes[node].parent, |&up| self.nodes[up].parent);
        ancestors.map(|up| self.compute_gate_cost(output, up)).fold(Cost::FREE, Cost::add_ancestor)
    }

    fn find_split(&self, node: usize) -> Option<SplitInfo> {
        let samples = &self.nodes[node].samples;
        let sums = Vec::from_iter(samples.iter().map(compute_sums));
        let best = self.search(samples, &sums, self.compute_inherited_cost(self.guide, node), None);
        best.filter(|split| split.excess_chi2 >= 0.0)
    }

    /// The best split, on any feature but that of `root`, whose partner it is to be.
    fn search(
        &self,
        samples: &[Sample],
        sums: &[BinSums],
        inherited_cost: Cost,
        root: Option<usize>,
    ) -> Option<SplitInfo> {
        let features = self.model.problem.features;
        let splitter = Splitter {
            totals: sum_terms(sums.len(), |index| sums[index]),
            inherited_cost,
            is_contrast: root.is_some(),
            l2_regularization: self.get_l2_regularization(),
            min_samples_leaf: self.params.min_samples_leaf as f64,
            is_one_vs_rest: self.params.is_one_vs_rest,
        };
        if splitter.totals[2] < 2.0 * splitter.min_samples_leaf || splitter.totals[1] <= 0.0 {
            return None;
        }
        let rows = Vec::from_iter(samples.iter().map(|sample| sample.row));
        let choose_better =
            |a: SplitInfo, b: SplitInfo| if b.excess_chi2 > a.excess_chi2 { b } else { a };
        let search = |(pass, features): (usize, &[Feature])| {
            let histograms = build_histograms(features, &rows, sums);
            let candidates = (pass * FEATURES_PER_PASS..).zip(features).zip(histograms);
            let splits = candidates.filter_map(|((index, feature), histogram)| {
                let histogram = &histogram[..feature.bin_values.len()];
                let (chi2, gate) = match &feature.grid {
                    _ if root == Some(index) => None,
                    Some(grid) => splitter.find_ramp(grid, &self.ramps[index], histogram),
                    None => splitter.find_subset(&self.costs[self.guide][index], histogram),
                }?;
                Some(SplitInfo { feature: index, gate, excess_chi2: chi2 - self.thresholds[index] })
            });
            splits.reduce(choose_better)
        };
        match samples.len() * features.len() < MIN_PARALLEL_VALUES {
            true => features
                .chunks(FEATURES_PER_PASS)
                .enumerate()
                .filter_map(search)
                .reduce(choose_better),
            false => features
                .par_chunks(FEATURES_PER_PASS)
                .enumerate()
                .filter_map(search)
                .reduce_with(choose_better),
        }
    }

    /// Each node's coefficient for one raw output, by one Gauss-Seidel pass from the root down;
    /// and the fall in the loss.
    fn fit_coefficients(&self, output: usize) -> (Vec<f64>, f64) {
        let rows = &self.model.rows[output];
        let (mut residuals, mut coefficients) =
            (rows.residuals.clone(), vec![0.0; self.nodes.len()]);
        let mut decrement = 0.0;
        // The root adds a main effect, which the additive term fits better.
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            let Some((_, mean, gates)) = &node.branch else { continue };
            let [residual, hessian] = sum_terms(gates.len(), |index| {
                let (sample, centered) = (&node.samples[index], gates[index] - mean);
                let (row, weighted) = (sample.row as usize, sample.get_weighted_mass() * centered);
                [residuals[row] * weighted, rows.hessians[row] * weighted * sample.mass * centered]
            });
            let cost = self
                .compute_gate_cost(output, index)
                .add(self.compute_inherited_cost(output, index));
            let (coefficient, chi2) = cost.solve(residual, hessian + self.get_l2_regularization());
            let confidence = chi2 / (chi2 + self.model.problem.params.shrinkage_chi2);
            // The guide's split has passed its test, on a sharper statistic than this one.
            let confidence = if output == self.guide { confidence.max(0.5) } else { confidence };
            coefficients[index] = self.params.learning_rate * confidence * coefficient;
            let step = self.params.learning_rate * confidence;
            decrement += chi2 * step * (1.0 - step / 2.0);
            for (sample, gate) in node.samples.iter().zip(gates) {
                let change = coefficients[index] as f32 * sample.mass * (gate - mean);
                residuals[sample.row as usize] -= rows.hessians[sample.row as usize] * change;
            }
        }
        (coefficients, decrement)
    }

    /// The tree that was grown last, with its leaves fitted for every raw output; and the fall
    /// in the loss.
    pub fn export(&self) -> Result<(SoftTree, f64)> {
        let (features, n_classes) = (self.model.problem.features, self.model.problem.n_classes);
        let mut node_values = vec![0.0; self.nodes.len() * n_classes];
        let outputs = (0..self.model.rows.len()).into_par_iter();
        let by_output: Vec<_> = outputs.map(|output| self.fit_coefficients(output)).collect();
        for (output, (coefficients, _)) in by_output.iter().enumerate() {
            let class = get_class(output, n_classes);
            for (index, node) in self.nodes.iter().enumerate() {
                let Some((first, mean, _)) = node.branch else { continue };
                for side in 0..2 {
                    node_values[(first + side) * n_classes + class] = node_values
                        [index * n_classes + class]
                        + coefficients[index] * (side as f64 - f64::from(mean));
                }
            }
        }
        let (mut splits, mut gates, mut pending) = (Vec::new(), Vec::new(), VecDeque::from([0]));
        while let Some(index) = pending.pop_front() {
            let branch =
                self.nodes[index].branch.as_ref().zip(self.nodes[index].best_split.as_ref());
            let exported = branch.map(|(&(first, ..), SplitInfo { feature, gate, .. })| {
                pending.extend([first, first + 1]);
                let (rule, gate) = gate.export(&features[*feature]);
                (Split { column: *feature, rule }, gate)
            });
            let (split, gate) = exported.unzip();
            splits.push(split);
            gates.push(gate);
        }
        let (mut values, mut pending) = (Vec::new(), vec![0]);
        while let Some(index) = pending.pop() {
            match self.nodes[index].branch {
                Some((first, ..)) => pending.extend([first + 1, first]),
                None => values.extend(&node_values[index * n_classes..][..n_classes]),
            }
        }
        let decrement = by_output.iter().map(|(_, decrement)| decrement).sum();
        Ok((SoftTree::new(splits.try_into()?, gates, values)?, decrement))
    }
}

#[inline(always)]
fn compute_sums(sample: &Sample) -> BinSums {
    let weighted_mass = sample.get_weighted_mass();
    let residual = sample.residual * weighted_mass;
    [residual, sample.hessian * sample.mass * weighted_mass, weighted_mass, residual * residual]
}
