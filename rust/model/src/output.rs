//! The metric between two outputs of a model.

use serde::{Deserialize, Serialize};

/// The metric D of the condition D(f(x), f(y)) ≤ d(x, y). Both are at most 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputMetric {
    /// The total variation distance, ½ Σ |p − q|.
    #[default]
    Probability,
    /// A quarter of the range over the classes of log p − log q, up to 1. For two classes that is
    /// |logit p − logit q| / 4. Probabilities are clipped to [1e-6, 1 − 1e-6] first.
    LogOdds,
}

impl OutputMetric {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// [`LogOdds`](Self::LogOdds) clips probabilities to this distance from 0 and from 1.
    pub const MIN_PROBABILITY: f64 = 1e-6;
    /// The difference in log-odds that is a distance of 1: the inverse of the logistic function's
    /// largest slope.
    pub const LOG_ODDS_SCALE: f64 = 4.0;

    /// The metric's name, as in a model file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probability => "probability",
            Self::LogOdds => "log_odds",
        }
    }

    /// D between two rows of class probabilities. A single value is the second of two classes.
    #[inline]
    pub fn distance(self, first: &[f64], second: &[f64]) -> f64 {
        let pairs = first.iter().zip(second);
        match (self, first, second) {
            (Self::Probability, [p], [q]) => (p - q).abs(),
            (Self::Probability, ..) => pairs.map(|(p, q)| (p - q).abs()).sum::<f64>() * 0.5,
            (Self::LogOdds, [p] | [_, p], [q] | [_, q]) => {
                (Self::scaled_logit(*p) - Self::scaled_logit(*q)).abs().min(1.0)
            }
            (Self::LogOdds, ..) => {
                let (low, high) = pairs
                    .map(|(&p, &q)| Self::scaled_log(p) - Self::scaled_log(q))
                    .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), log_ratio| {
                        (low.min(log_ratio), high.max(log_ratio))
                    });
                (high - low).min(1.0)
            }
        }
    }

    /// The clipped log-odds in units of distance: the coordinate of a score of two classes.
    pub fn scaled_logit(probability: f64) -> f64 {
        let clipped = clip_probability(probability);
        libm::log(clipped / (1.0 - clipped)) / Self::LOG_ODDS_SCALE
    }

    /// The clipped logarithm in units of distance: the coordinate of one of three or more classes.
    pub fn scaled_log(probability: f64) -> f64 {
        libm::log(clip_probability(probability)) / Self::LOG_ODDS_SCALE
    }
}

fn clip_probability(probability: f64) -> f64 {
    probability.clamp(OutputMetric::MIN_PROBABILITY, 1.0 - OutputMetric::MIN_PROBABILITY)
}
