//! The rule that turns class probabilities into a decision.

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};

/// A threshold on the probability of one of two classes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cutoff {
    /// The index of the class, 0 or 1.
    pub class: usize,
    /// `class` is decided at this probability or above, and the other class below it.
    pub probability: f64,
}

impl Cutoff {
    /// The second class's probability at which the decision changes, up to rounding.
    pub fn to_second_class_threshold(self) -> f64 {
        if self.class == 1 { self.probability } else { 1.0 - self.probability }
    }
}

/// How a model decides. The default is the most probable class, with no favourable class.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecisionRule {
    /// `None` decides the most probable class.
    pub cutoff: Option<Cutoff>,
    /// The index of the favourable class, if one was declared. It does not affect the decision.
    pub favourable: Option<usize>,
}

impl DecisionRule {
    /// The index of the class that is decided for one row.
    ///
    /// # Panics
    /// If `probabilities` has no entry for the cutoff's class.
    #[inline]
    pub fn decide(&self, probabilities: &[f64]) -> usize {
        match self.cutoff {
            None => argmax(probabilities),
            Some(Cutoff { class, probability }) if probabilities[class] >= probability => class,
            Some(Cutoff { class, .. }) => 1 - class,
        }
    }

    /// Validates the rule for a model of `n_classes` classes.
    ///
    /// # Errors
    /// If a class index or the probability is out of range, or a cutoff has other than two classes.
    pub fn check(&self, n_classes: usize) -> Result<()> {
        let is_class = self.favourable.is_none_or(|class| class < n_classes);
        require(is_class, "decision.favourable is not the index of a class")?;
        let Some(Cutoff { class, probability }) = self.cutoff else { return Ok(()) };
        require(n_classes == 2, "decision.cutoff needs exactly two classes")?;
        require(class < 2, "decision.cutoff.class is not 0 or 1")?;
        require((0.0..=1.0).contains(&probability), "decision.cutoff.probability is outside [0, 1]")
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// The index of the highest probability; of equal ones, the earliest.
pub fn argmax(probabilities: &[f64]) -> usize {
    let better = |best, next| if probabilities[next] > probabilities[best] { next } else { best };
    (1..probabilities.len()).fold(0, better)
}
