//! The χ² that a split on each feature needs.
//!
//! Interactions are likelier among features that have a main effect or interactions already found,
//! and one interaction makes more of them likely. So an additive table gets few trees, and a table
//! full of weak interactions is boosted well below the level of a single test.

use crate::certify::additive::Backfitter;

/// The χ² of findings at which they weigh as much as the main effects do.
const PRIOR_CHI2: f64 = 30.0;
/// The most that findings multiply a split's prior odds by, less 1.
const MAX_ODDS_GAIN: f64 = 8.0;
/// What is left of the findings after each tree, so that the thresholds rise again.
const DECAY: f64 = 0.98;
/// What the best of a feature's ramps gains by chance.
const CHANCE_CHI2: f64 = 5.0;

pub struct SplitPrior {
    /// Per feature, its prior probability from the main effects alone.
    probabilities: Vec<f64>,
    /// Per feature, the recent splits' χ² beyond chance.
    findings: Vec<f64>,
    min_chi2: f64,
}

impl SplitPrior {
    pub fn new(model: &Backfitter) -> Self {
        let count = model.problem.features.len();
        let compute_effect = |feature: usize| -> f64 {
            (0..model.rows.len()).map(|output| model.compute_variance(output, feature).sqrt()).sum()
        };
        let effects = Vec::from_iter((0..count).map(compute_effect));
        let total = effects.iter().sum::<f64>().max(1e-12);
        let probabilities =
            effects.iter().map(|effect| (effect / total).midpoint(1.0 / count as f64));
        let min_chi2 = model.problem.params.min_chi2;
        Self { probabilities: probabilities.collect(), findings: vec![0.0; count], min_chi2 }
    }

    /// Per feature, `min_chi2` less twice the log of its prior odds.
    pub fn compute_thresholds(&self) -> Vec<f64> {
        let total = PRIOR_CHI2 + self.findings.iter().sum::<f64>();
        let odds_gain = 1.0 + MAX_ODDS_GAIN * (1.0 - PRIOR_CHI2 / total);
        let compute = |(probability, found): (&f64, &f64)| {
            self.min_chi2 - 2.0 * libm::log(odds_gain * (PRIOR_CHI2 * probability + found) / total)
        };
        self.probabilities.iter().zip(&self.findings).map(compute).collect()
    }

    /// Twice the log of the number of features: what choosing among them gains by chance.
    pub fn get_multiplicity(&self) -> f64 {
        2.0 * libm::log(self.findings.len() as f64)
    }

    /// Records one tree's splits, as features and their χ².
    pub fn record(&mut self, splits: impl Iterator<Item = (usize, f64)>) {
        let by_chance = CHANCE_CHI2 + self.get_multiplicity();
        self.findings.iter_mut().for_each(|found| *found *= DECAY);
        splits.for_each(|(feature, chi2)| self.findings[feature] += (chi2 - by_chance).max(0.0));
    }
}
