//! The exact worst single-feature neighbor of every row.

use std::sync::{Mutex, PoisonError};

use lambdafair_model::OutputMetric;
use ndarray::ArrayView1;

use super::compiled::CompiledEnsemble;
use super::findings::{Cliff, FeatureFindings, Findings, Neighbor, RowFindings};
use super::sweep::{Steps, Sweep, Window};
use crate::error::{Result, require};
use crate::progress::ProgressMonitor;

/// A gap or an excess up to this is a rounding error.
const TOLERANCE: f64 = 1e-9;
/// Scores this close to the decision boundary lie on it: a forest's votes often tie.
const TIE_TOLERANCE: f64 = 1e-12;

/// The distance along one feature. Its candidates are ascending numbers, and then categories.
/// Missing values are categories.
pub struct FeaturePolicy<'a> {
    pub numbers: Vec<f64>,
    /// Per number, whether it can be an end of a step across which a ratio is measured.
    pub is_step_end: Vec<bool>,
    /// Per category, its group. Categories of one group are at distance 0.
    pub groups: Vec<u32>,
    /// Infinite if all numbers are at distance 0.
    pub scale: f64,
    /// The distance between two groups, and between a category and a number.
    pub weight: f64,
    /// The monotonic constraint: -1, 0 or 1.
    pub direction: i8,
    /// Each row's number; read only if its candidate is a number.
    pub row_numbers: ArrayView1<'a, f64>,
}

#[derive(Debug, Clone, Copy)]
pub struct ProbeParams {
    pub output_metric: OutputMetric,
    pub delta: f64,
    pub cutoff: Option<f64>,
}

pub fn probe_rows(
    ensemble: &CompiledEnsemble,
    policies: &[FeaturePolicy],
    params: ProbeParams,
    monitor: &ProgressMonitor,
) -> Result<(Vec<RowFindings>, Findings)> {
    let counts = policies.iter().map(|policy| policy.numbers.len() + policy.groups.len());
    let has_valid_lengths = |policy: &FeaturePolicy| {
        policy.is_step_end.len() == policy.numbers.len()
            && (policy.numbers.is_empty() || policy.row_numbers.len() == ensemble.n_rows())
    };
    require(
        counts.eq(ensemble.candidate_counts.iter().copied())
            && policies.iter().all(has_valid_lengths),
        "the policies do not match the candidates",
    )?;
    let mut rows = vec![RowFindings::default(); ensemble.n_rows()];
    // Chunks reuse idle probers, whose buffers grow with the ensemble.
    let idle = Mutex::new(Vec::new());
    let lock_idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
    ensemble.map_chunks(&mut rows, "probing", monitor, |indices, rows| {
        let reused = lock_idle().pop();
        let mut prober = reused.unwrap_or_else(|| Prober::new(ensemble, policies, params));
        indices.zip(rows).for_each(|(row, findings)| *findings = prober.probe_row(row));
        lock_idle().push(prober);
    })?;
    let mut findings = Findings::new(policies.len());
    lock_idle().drain(..).for_each(|prober| findings.merge(prober.findings));
    Ok((rows, findings))
}

impl FeaturePolicy<'_> {
    fn measure_numbers(&self, first: f64, second: f64) -> f64 {
        ((first - second).abs() / self.scale).min(1.0)
    }

    /// The distance from `row`, whose own candidate is `own`, to `candidate`.
    #[inline]
    fn measure(&self, row: usize, own: usize, candidate: usize) -> f64 {
        let n_numbers = self.numbers.len();
        match [own.checked_sub(n_numbers), candidate.checked_sub(n_numbers)] {
            [None, None] => self.measure_numbers(self.row_numbers[row], self.numbers[candidate]),
            [Some(first), Some(second)] if self.groups[first] == self.groups[second] => 0.0,
            _ => self.weight,
        }
    }

    /// The step that contains the boundary below the number at `index`.
    #[inline]
    fn find_step(&self, index: usize) -> [usize; 2] {
        let is_end = |index: &usize| self.is_step_end[*index];
        let low = (0..index).rev().find(is_end).unwrap_or(0);
        [low, (index..self.numbers.len()).find(is_end).unwrap_or(self.numbers.len() - 1)]
    }

    /// The candidates that can give `row` a violation, a cliff or a reversal.
    fn find_window(&self, row: usize, own: usize) -> Window {
        let (n_numbers, n_candidates) =
            (self.numbers.len(), self.numbers.len() + self.groups.len());
        let window = if self.weight < 1.0 {
            [0, n_candidates]
        } else if own >= n_numbers {
            [n_numbers, n_candidates]
        } else if self.direction != 0 {
            [0, n_numbers]
        } else {
            let number = self.row_numbers[row];
            let low = self.numbers.partition_point(|&other| other <= number - self.scale);
            let high = self.numbers.partition_point(|&other| other < number + self.scale);
            [self.find_step(low.min(own))[0], self.find_step(high)[1].max(own) + 1]
        };
        window.map(|end| end as u32)
    }
}

struct Prober<'a, 'b> {
    ensemble: &'a CompiledEnsemble,
    policies: &'a [FeaturePolicy<'b>],
    params: ProbeParams,
    sweep: Sweep<'a>,
    steps: Steps,
    own_scores: Vec<f64>,
    findings: Findings,
}

impl<'a, 'b> Prober<'a, 'b> {
    fn new(
        ensemble: &'a CompiledEnsemble,
        policies: &'a [FeaturePolicy<'b>],
        params: ProbeParams,
    ) -> Self {
        let (sweep, steps) = (Sweep::new(ensemble), Steps::default());
        let (own_scores, findings) =
            (vec![0.0; ensemble.n_classes()], Findings::new(policies.len()));
        Self { ensemble, policies, params, sweep, steps, own_scores, findings }
    }

    fn probe_row(&mut self, row: usize) -> RowFindings {
        self.ensemble.load_row(row, &mut self.sweep.candidates);
        for (feature, policy) in self.policies.iter().enumerate() {
            let own = self.sweep.candidates[feature] as usize;
            self.sweep.windows[feature] = policy.find_window(row, own);
        }
        self.sweep.accumulate_trees();
        self.ensemble.apply_link(&self.sweep.outputs, &mut self.own_scores);
        let mut row_findings = RowFindings::default();
        for feature in 0..self.policies.len() {
            if self.sweep.take_steps(feature, &mut self.steps) {
                self.compare_neighbors(row, feature, &mut row_findings);
                self.measure_steps(row, feature);
            }
        }
        row_findings
    }

    /// Compares the row with the nearest number and with every category of each segment.
    fn compare_neighbors(&mut self, row: usize, feature: usize, row_findings: &mut RowFindings) {
        let (policy, own) = (&self.policies[feature], self.sweep.candidates[feature] as usize);
        let (n_numbers, ProbeParams { output_metric, delta, cutoff }) =
            (policy.numbers.len(), self.params);
        let own_decision = decide_class(&self.own_scores, cutoff);
        let mut totals = FeatureFindings::default();
        let scores_by_segment = self.steps.scores.chunks(self.own_scores.len());
        for (ends, scores) in self.steps.starts.array_windows::<2>().zip(scores_by_segment) {
            let (start, end) = (ends[0] as usize, ends[1] as usize);
            let gap = measure_scores(output_metric, &self.own_scores, scores);
            // The log-odds metric clips, so a decision can change at a gap of 0.
            totals.flip_count |= usize::from(decide_class(scores, cutoff) != own_decision);
            if gap <= TOLERANCE {
                continue;
            }
            (totals.changed_count, totals.max_gap) = (1, totals.max_gap.max(gap));
            let nearest_number =
                (start < n_numbers).then(|| own.clamp(start, end.min(n_numbers) - 1));
            for candidate in nearest_number.into_iter().chain(start.max(n_numbers)..end) {
                let distance = policy.measure(row, own, candidate);
                let neighbor = Neighbor {
                    feature: feature as u32,
                    candidate: candidate as u32,
                    distance,
                    gap,
                };
                let worst_excess = row_findings.worst.map_or(TOLERANCE, |n| n.gap - n.distance);
                if gap - distance > worst_excess {
                    row_findings.worst = Some(neighbor);
                }
                totals.violation_count |= usize::from(gap - distance > delta + TOLERANCE);
                if own.max(candidate) >= n_numbers {
                    let ends = [own.min(candidate), own.max(candidate)];
                    record_ratio(&mut self.findings, row, feature, ends, distance, gap);
                    continue;
                }
                let is_increasing = (candidate > own) == (scores[1] > self.own_scores[1]);
                if policy.direction == if is_increasing { -1 } else { 1 } {
                    (totals.reversal_count, totals.max_reversal) =
                        (1, totals.max_reversal.max(gap));
                    if row_findings.worst_reversal.is_none_or(|worst| gap > worst.gap) {
                        row_findings.worst_reversal = Some(neighbor);
                    }
                }
            }
        }
        self.findings.features[feature].merge(&totals);
    }

    /// Measures each step that starts within one scale of the row and contains a change of score.
    fn measure_steps(&mut self, row: usize, feature: usize) {
        let (policy, Steps { starts, scores }) = (&self.policies[feature], &self.steps);
        if self.sweep.candidates[feature] as usize >= policy.numbers.len() {
            return;
        }
        let n_classes = self.own_scores.len();
        let end = policy.numbers.len().min(starts[starts.len() - 1] as usize);
        let mut segment = 0;
        while (starts[segment + 1] as usize) < end {
            let ([low, high], low_segment) =
                (policy.find_step(starts[segment + 1] as usize), segment);
            while segment + 2 < starts.len() && starts[segment + 1] as usize <= high {
                segment += 1;
            }
            let numbers = [policy.numbers[low], policy.numbers[high]];
            let number = policy.row_numbers[row];
            if policy.measure_numbers(number, number.max(numbers[0]).min(numbers[1])) < 1.0 {
                let first = &scores[low_segment * n_classes..][..n_classes];
                let second = &scores[segment * n_classes..][..n_classes];
                let gap = measure_scores(self.params.output_metric, first, second);
                let distance = policy.measure_numbers(numbers[0], numbers[1]);
                record_ratio(&mut self.findings, row, feature, [low, high], distance, gap);
            }
        }
    }
}

#[inline]
fn record_ratio(
    findings: &mut Findings,
    row: usize,
    feature: usize,
    [low, high]: [usize; 2],
    distance: f64,
    gap: f64,
) {
    let is_cliff = gap > distance + TOLERANCE;
    if gap > TOLERANCE {
        let ratio = if is_cliff { gap / distance } else { (gap / distance).min(1.0) };
        let max_ratio = &mut findings.features[feature].max_ratio;
        *max_ratio = max_ratio.max(ratio);
    }
    if is_cliff {
        let key = [feature as u32, low as u32, high as u32];
        findings.add_cliff(key, Cliff { distance, row_count: 1, gap, row });
    }
}

#[inline]
fn decide_class(scores: &[f64], cutoff: Option<f64>) -> usize {
    if let Some(cutoff) = cutoff {
        return usize::from(scores[1] >= cutoff - TIE_TOLERANCE);
    }
    let is_better = |class: usize, best: usize| scores[class] > scores[best] + TIE_TOLERANCE;
    (1..scores.len()).fold(0, |best, class| if is_better(class, best) { class } else { best })
}

#[inline]
fn measure_scores(metric: OutputMetric, first: &[f64], second: &[f64]) -> f64 {
    // Of two classes the second determines the first, which saves two logarithms.
    let start = usize::from(first.len() == 2);
    metric.distance(&first[start..], &second[start..])
}
