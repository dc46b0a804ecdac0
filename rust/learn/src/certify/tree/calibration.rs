//! How well a tree's scores fit the classes, as they are and after a linear recalibration.
//!
//! Under a strict policy the scores are flatter than the data. The squared error alone would then
//! spend every weak feature's slope on spreading them, at the expense of their order, which the
//! recalibrated error measures.

use lambdafair_model::SoftTree;
use lambdafair_model::certified::Lanes;

use super::TreeProblem;
use crate::certify::leaf_statistics::compute_scores;
use crate::certify::row_blocks::{build_lanes, dot};
use crate::error::Result;

/// The part of the loss that is taken after recalibration.
const RANKING_WEIGHT: f64 = 0.3;
/// Bounds the slope of scores that are nearly constant.
const MAX_SLOPE: f64 = 10.0;

#[derive(Debug, Clone)]
pub struct Calibration {
    /// Per class.
    pub mean_scores: Vec<f64>,
    /// The least-squares slope of the class indicators on the scores, but at least 1.
    pub slope: f64,
    /// The factor of [`rescale_score`](Self::rescale_score); from 1 to `slope`.
    pub score_factor: f64,
    /// The mean squared error, mixed with that of the recalibrated scores.
    pub loss: f64,
}

impl Calibration {
    /// Measures `tree` on `problem.sample`.
    pub fn measure(tree: &SoftTree, problem: &TreeProblem) -> Result<Self> {
        let TreeProblem { link, sample: blocks, monitor, .. } = *problem;
        // Per class, the weighted sums of 1, p, y, p² and p y.
        let sums = blocks.sum(
            5 * tree.n_classes(),
            monitor,
            #[inline(always)]
            |index, (stack, scores): &mut (Vec<Lanes>, Vec<Lanes>), totals| {
                let block = blocks.get(index);
                compute_scores(tree, link, block, stack, scores);
                for (class, totals) in totals.as_chunks_mut::<5>().0.iter_mut().enumerate() {
                    let (p, y) = (&scores[class], &block.get_indicators(class));
                    let weighted = &build_lanes(|lane| p.0[lane] * block.weights.0[lane]);
                    totals[0] += block.weights.0.iter().sum::<f64>();
                    totals[1] += dot(block.weights, p);
                    totals[2] += dot(block.weights, y);
                    totals[3] += dot(weighted, p);
                    totals[4] += dot(weighted, y);
                }
            },
        )?;
        let (mut mean_scores, mut variance, mut covariance, mut error) =
            (Vec::new(), 0.0, 0.0, 0.0);
        for class_sums in sums.as_chunks::<5>().0 {
            let [_, p, y, pp, py] = class_sums.map(|sum| sum / sums[0].max(f64::MIN_POSITIVE));
            mean_scores.push(p);
            variance += pp - p * p;
            covariance += py - p * y;
            error += pp - 2.0 * py + y;
        }
        let slope = (covariance / variance.max(1e-12)).clamp(1.0, MAX_SLOPE);
        let gain = (slope - 1.0) * (2.0 * covariance - (slope + 1.0) * variance);
        let weight = RANKING_WEIGHT * slope / (1.0 - RANKING_WEIGHT + RANKING_WEIGHT * slope);
        let score_factor = 1.0 + weight * (slope - 1.0);
        Ok(Self { mean_scores, slope, score_factor, loss: error - RANKING_WEIGHT * gain })
    }

    /// The score whose residual is proportional to the mixed loss's gradient.
    #[inline(always)]
    pub fn rescale_score(&self, class: usize, score: f64) -> f64 {
        self.mean_scores[class] + self.score_factor * (score - self.mean_scores[class])
    }
}
