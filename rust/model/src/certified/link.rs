//! The function from raw outputs to probabilities.

use serde::{Deserialize, Serialize};

/// How a row's raw outputs, one per class, become probabilities.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Link {
    /// The raw outputs are the probabilities. The model is one tree.
    Identity,
    /// The raw outputs are log-odds.
    Softmax,
    /// For two classes: logistic in both tails, and linear between the two points at which the
    /// logistic function reaches `slope`. It is symmetric about a margin of 0.
    Capped {
        /// The largest derivative of the probability by the margin; below 1/4.
        slope: f64,
    },
}

/// Where a capped link's linear part ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Knee {
    /// The absolute margin there.
    pub margin: f64,
    /// The absolute margin less the absolute log-odds, anywhere in the tails.
    pub tail_offset: f64,
}

impl Knee {
    /// The knee of the capped link with this slope.
    pub fn new(slope: f64) -> Self {
        let width = (1.0 - 4.0 * slope).sqrt();
        let tail_probability = 2.0 * slope / (1.0 + width);
        let margin = width / (2.0 * slope);
        Self { margin, tail_offset: margin - libm::log(1.0 / tail_probability - 1.0) }
    }
}

/// A link with its constants computed once, for many rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct PreparedLink {
    link: Link,
    slope: f64,
    knee: Knee,
    min_probability: Option<f64>,
}

impl PreparedLink {
    #[inline]
    pub fn new(link: Link, min_probability: Option<f64>) -> Self {
        let (slope, knee) = match link {
            Link::Capped { slope } => (slope, Knee::new(slope)),
            _ => (0.0, Knee { margin: 0.0, tail_offset: 0.0 }),
        };
        Self { link, slope, knee, min_probability }
    }

    /// It uses libm, because the system's `exp` differs between platforms in the last bit.
    #[inline(always)]
    pub fn apply(&self, outputs: &mut [f64]) {
        let Self { link, slope, knee, min_probability } = *self;
        match (link, &mut *outputs) {
            (Link::Identity, outputs) => outputs.iter_mut().for_each(|p| *p = p.clamp(0.0, 1.0)),
            (_, [first, second]) => {
                let margin = *second - *first;
                *second = match margin.abs() < knee.margin {
                    true => 0.5 + slope * margin,
                    false => 1.0 / (1.0 + libm::exp(knee.tail_offset.copysign(margin) - margin)),
                };
                *first = 1.0 - *second;
            }
            (_, outputs) => {
                let highest = outputs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                outputs.iter_mut().for_each(|output| *output = libm::exp(*output - highest));
                let total: f64 = outputs.iter().sum();
                outputs.iter_mut().for_each(|output| *output /= total);
            }
        }
        if let Some(floor) = min_probability {
            outputs.iter_mut().for_each(|score| *score = score.clamp(floor, 1.0 - floor));
        }
    }
}

impl Link {
    /// Turns a row's raw outputs into its probabilities.
    #[inline]
    pub fn apply(self, outputs: &mut [f64]) {
        PreparedLink::new(self, None).apply(outputs);
    }

    /// Of two classes, the second's raw output less the first's at which the second has this
    /// probability.
    pub fn compute_margin(self, probability: f64) -> f64 {
        let log_odds = libm::log(probability / (1.0 - probability));
        match self {
            Self::Identity => 2.0 * probability - 1.0,
            Self::Softmax => log_odds,
            Self::Capped { slope } if probability * (1.0 - probability) > slope => {
                (probability - 0.5) / slope
            }
            Self::Capped { slope } => log_odds + Knee::new(slope).tail_offset.copysign(log_odds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capped_link_is_increasing_invertible_and_within_its_slope() {
        for slope in [0.2499, 0.1, 0.004] {
            let link = Link::Capped { slope };
            let compute_probability = |margin: f64| {
                let mut outputs = [0.0, margin];
                link.apply(&mut outputs);
                outputs[1]
            };
            let step = (Knee::new(slope).margin + 8.0) / 1000.0;
            for margin in (-1000..1000).map(|index| f64::from(index) * step) {
                let (low, high) = (compute_probability(margin), compute_probability(margin + step));
                assert!(low < high && high - low <= slope * step * (1.0 + 1e-9));
                assert!((link.compute_margin(low) - margin).abs() < 1e-7);
            }
        }
    }
}
