//! The optimisation variables: the scores of a tree's leaves, or of single rows.

use lambdafair_model::OutputMetric;

use crate::error::Result;
use crate::pairs::Scores;

#[derive(Debug, Clone, Copy)]
pub struct Variables<'a> {
    /// The variable of each point of the index, padded.
    pub point_variables: &'a [u32],
    /// What a change to each variable's scores costs; positive.
    pub weights: &'a [f64],
    /// The scores to stay close to.
    pub scores: Scores<'a>,
}

impl Variables<'_> {
    /// Other values for the same variables.
    pub(super) fn view_scores<'v>(&self, values: &'v [f64]) -> Scores<'v> {
        Scores { values, ..self.scores }
    }

    /// The weighted squared change that leads to these scores.
    pub(super) fn compute_cost(&self, values: &[f64]) -> f64 {
        let changes = values.iter().zip(self.scores.values).enumerate();
        changes
            .map(|(i, (new, old))| self.weights[i / self.scores.width] * (new - old).powi(2))
            .sum()
    }

    /// Multiplies each score's deviation from the weighted mean by `factor`.
    pub(super) fn shrink_to_mean(&self, values: &[f64], factor: f64) -> Vec<f64> {
        let (width, total) = (self.scores.width, self.weights.iter().sum::<f64>());
        let mut means = vec![0.0; width];
        for (row, weight) in values.chunks(width).zip(self.weights) {
            means.iter_mut().zip(row).for_each(|(mean, value)| *mean += value * weight / total);
        }
        values
            .iter()
            .zip(means.iter().cycle())
            .map(|(v, mean)| mean + factor * (v - mean))
            .collect()
    }

    /// The feasible scores with the least shrinkage, if they cost less than `incumbent`.
    pub(super) fn find_cheaper_shrinkage(
        &self,
        incumbent: &[f64],
        n_bisections: usize,
        is_feasible: impl Fn(&[f64]) -> Result<bool>,
    ) -> Result<Option<Vec<f64>>> {
        let start = self.scores.values;
        let max_cost = self.compute_cost(&self.shrink_to_mean(start, 0.0));
        let equal_cost = self.shrink_to_mean(
            start,
            (1.0 - (self.compute_cost(incumbent) / max_cost).sqrt()).max(0.0),
        );
        is_feasible(&equal_cost)?
            .then(|| bisect_feasible(start, equal_cost, n_bisections, is_feasible))
            .transpose()
    }

    /// An upper bound on the score distance of any two variables, before or after balancing.
    pub(super) fn max_score_distance(&self) -> f64 {
        if self.scores.metric == OutputMetric::LogOdds {
            return 1.0;
        }
        let width = self.scores.width;
        let class = |class| self.scores.values.iter().skip(class).step_by(width).copied();
        let extremes =
            [f64::min, f64::max].map(|pick| (0..width).filter_map(move |c| class(c).reduce(pick)));
        self.view_scores(&extremes.into_iter().flatten().collect::<Vec<_>>()).score_distance(0, 1)
    }

    /// Corrects rounding error, so that each row is a probability distribution.
    pub(super) fn clip_and_normalize(&self, values: &mut [f64]) {
        for (variable, row) in values.chunks_mut(self.scores.width).enumerate() {
            row.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0));
            if row.len() > 1 && row != self.scores.row(variable) {
                let sum: f64 = row.iter().sum();
                row.iter_mut().for_each(|value| *value /= sum);
            }
        }
    }
}

/// Bisects between infeasible `from` and feasible `to`, and returns the feasible endpoint.
fn bisect_feasible(
    from: &[f64],
    mut to: Vec<f64>,
    n_bisections: usize,
    is_feasible: impl Fn(&[f64]) -> Result<bool>,
) -> Result<Vec<f64>> {
    let mut from = from.to_vec();
    for _ in 0..n_bisections {
        let middle: Vec<_> = from.iter().zip(&to).map(|(from, to)| from.midpoint(*to)).collect();
        if is_feasible(&middle)? { to = middle } else { from = middle }
    }
    Ok(to)
}
