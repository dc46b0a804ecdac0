//! Chooses the link's slope.
//!
//! A certificate on probabilities charges every row the link's steepest slope. A flatter link lets
//! the margin be steeper, which pays when the bounds are active, and costs fit where they are not.

use lambdafair_model::Link;

use super::{Backfitter, Problem};
use crate::certify::objective::{BinaryLink, get_link_slope};
use crate::error::Result;

const MIN_LINK_SLOPE: f64 = 2e-3;
/// The fall in Akaike's criterion, in nats, that a flatter link must bring.
const MIN_IMPROVEMENT: f64 = 0.5;
/// The margins under the next link are predicted from about this many rows.
const SAMPLE_SIZE: usize = 4096;

/// Fits under the softmax link and then, if `may_cap`, under flatter links while they fit better.
pub fn fit_with_best_link(problem: Problem, row_count: usize, may_cap: bool) -> Result<Backfitter> {
    problem.monitor.begin_stage("fitting shape functions", 0);
    let mut best = Backfitter::new(problem, row_count);
    best.converge()?;
    if !may_cap || problem.n_classes != 2 {
        return Ok(best);
    }
    let mut best_criterion = best.compute_criterion();
    while best.has_active_bounds() {
        // Three digits, so that the model can state it.
        let slope =
            (get_link_slope(best.link) * problem.params.link_slope_ratio * 1e4).round() / 1e4;
        if slope < MIN_LINK_SLOPE {
            break;
        }
        let mut next = best.clone();
        next.change_link(Link::Capped { slope });
        next.converge()?;
        let criterion = next.compute_criterion();
        if criterion > best_criterion - MIN_IMPROVEMENT {
            break;
        }
        (best, best_criterion) = (next, criterion);
    }
    Ok(best)
}

impl Backfitter<'_> {
    /// Half of Akaike's information criterion.
    fn compute_criterion(&self) -> f64 {
        let variances = self.shapes[0].iter().flat_map(|s| [s.effect, s.roughness, s.missing]);
        let degrees_of_freedom: f64 = variances.map(|variance| variance.degrees_of_freedom).sum();
        self.problem.objective.compute_loss(self.link, &self.rows[0].margins) + degrees_of_freedom
    }

    /// Switches to a flatter link, with the affine map of the margins that best keeps the scores.
    fn change_link(&mut self, link: Link) {
        self.compute_gradients();
        let (rows, old_link) = (&mut self.rows[0], BinaryLink::new(self.link));
        let mut sums = [0.0; 5];
        for row in (0..rows.margins.len()).step_by(rows.margins.len().div_ceil(SAMPLE_SIZE)) {
            let probability = -f64::from(old_link.compute_error(rows.margins[row], 0).0);
            let (x, weight) = (f64::from(rows.margins[row]), f64::from(rows.hessians[row]));
            let y = link.compute_margin(probability.clamp(1e-7, 1.0 - 1e-7));
            sums.iter_mut()
                .zip([1.0, x, y, x * x, x * y])
                .for_each(|(sum, term)| *sum += weight * term);
        }
        let [_, x, y, xx, xy] = sums.map(|sum| sum / sums[0].max(f64::MIN_POSITIVE));
        let max_factor = get_link_slope(self.link) / get_link_slope(link);
        let factor = ((xy - x * y) / (xx - x * x).max(1e-12)).clamp(1.0, max_factor);
        let offset = y - factor * x;
        rows.margins.iter_mut().for_each(|m| *m = (offset + factor * f64::from(*m)) as f32);
        rows.calibration[0] = factor * rows.calibration[0] + offset * (1.0 - rows.calibration[1]);
        self.intercept[0] = offset + factor * self.intercept[0];
        for shape in &mut self.shapes[0] {
            shape.coefficients.iter_mut().for_each(|value| *value *= factor);
            for variance in [&mut shape.effect, &mut shape.roughness, &mut shape.missing] {
                variance.value *= factor * factor;
            }
        }
        self.priors.effect.variance *= factor * factor;
        self.priors.roughness.variance *= factor * factor;
        self.link = link;
    }
}
