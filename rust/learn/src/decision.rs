//! Resolves the requested cutoff or selection rate into a model's decision rule.

use lambdafair_model::{Cutoff, DecisionRule};

use crate::error::{Result, require};

/// Closer scores are tied: an export that sums in another order could swap them.
const TIE_TOLERANCE: f64 = 1e-12;

/// The decision rule as it is known before the fit.
#[derive(Debug, Clone, Default)]
pub struct DecisionParams {
    /// The final rule, unless `selection_rate` is set.
    pub rule: DecisionRule,
    /// The fraction of training rows that should receive `rule.favourable`.
    pub selection_rate: Option<f64>,
    /// Each row's weight in that fraction; equal if `None`.
    pub row_weights: Option<Vec<f64>>,
}

impl DecisionParams {
    pub fn check(&self, n_rows: usize, n_classes: usize) -> Result<()> {
        self.rule.check(n_classes)?;
        let has_favourable = self.rule.favourable.is_some() && n_classes == 2;
        require(
            self.selection_rate.is_none_or(|rate| has_favourable && (0.0..=1.0).contains(&rate)),
            "selection_rate must be from 0 to 1, and needs two classes and a favourable one",
        )?;
        let has_all_rows = self.row_weights.as_ref().is_none_or(|weights| weights.len() == n_rows);
        require(has_all_rows, "row_weights must have one weight per row")
    }

    /// The rule for a model that gives the training rows these probabilities of the second class.
    ///
    /// Tied rows share a decision. The cutoff is midway between the two adjacent scores that give
    /// the rate nearest to `selection_rate`. Constant scores get no cutoff.
    pub fn resolve<F: Copy + Into<f64>>(&self, scores: &[F]) -> DecisionRule {
        let Some(rate) = self.selection_rate else { return self.rule };
        let get_weight = |row: usize| self.row_weights.as_ref().map_or(1.0, |weights| weights[row]);
        let mut rows: Vec<(f64, f64)> =
            scores.iter().enumerate().map(|(row, &s)| (s.into(), get_weight(row))).collect();
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let first_class_rate = if self.rule.favourable == Some(0) { rate } else { 1.0 - rate };
        let expected_weight = first_class_rate * rows.iter().map(|row| row.1).sum::<f64>();
        let (mut weight_below, mut min_error, mut cutoff) = (0.0, f64::INFINITY, None);
        for &[(low, weight), (high, _)] in rows.array_windows() {
            weight_below += weight;
            let error = (weight_below - expected_weight).abs();
            if high - low > TIE_TOLERANCE && error < min_error {
                min_error = error;
                cutoff = Some(Cutoff { class: 1, probability: low.midpoint(high) });
            }
        }
        DecisionRule { cutoff, ..self.rule }
    }
}
