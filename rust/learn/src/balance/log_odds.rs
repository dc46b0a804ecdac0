//! The dual update of one pair constraint under the log-odds metric: Bregman's method.
//!
//! The cost is the Kullback-Leibler divergence from the original scores. A squared change in
//! log-odds would let one score of 0 pull all its neighbours toward 0. As in the Euclidean case, a
//! dual variable is probability mass that moves from one variable to the other, so each class keeps
//! its weighted mean.

use lambdafair_model::OutputMetric;

use super::constraints::Breakpoint;

/// Over-relaxation could make a probability negative, so only updates below this size use it.
const MAX_RELAXED_UPDATE: f64 = 0.1;
const MAX_NEWTON_STEPS: usize = 60;
/// The net mass that an update may move, relative to the smaller weight.
const MASS_TOLERANCE: f64 = 1e-14;

/// The state of one constraint and of its two variables.
#[derive(Clone, Copy)]
pub struct DualUpdate<'a> {
    pub scores: [&'a [f64]; 2],
    pub inverse_weights: [f64; 2],
    pub duals: &'a [f64],
    pub breakpoints: &'a [Breakpoint],
    pub penalty: f64,
}

impl DualUpdate<'_> {
    /// Writes the new duals to `duals`, and returns the size of the update in units of distance.
    pub fn propose(&self, relaxation: f64, duals: &mut Vec<f64>) -> f64 {
        let inverse_weights = self.inverse_weights.map(|inverse| inverse / relaxation);
        Self { inverse_weights, ..*self }.solve(duals);
        if relaxation > 1.0 && self.compute_size(duals, f64::MIN_POSITIVE) > MAX_RELAXED_UPDATE {
            self.solve(duals);
        }
        self.compute_size(duals, OutputMetric::MIN_PROBABILITY)
    }

    /// The first-order change in distance, with probabilities of at least `min_probability`.
    fn compute_size(&self, duals: &[f64], min_probability: f64) -> f64 {
        let mut size = 0.0;
        for (scores, inverse_weight) in self.scores.into_iter().zip(self.inverse_weights) {
            for ((new, old), &score) in duals.iter().zip(self.duals).zip(scores) {
                let slope = if duals.len() == 1 { score * (1.0 - score) } else { score };
                size += (new - old).abs() * inverse_weight / slope.max(min_probability);
            }
        }
        size / OutputMetric::LOG_ODDS_SCALE
    }

    fn solve(&self, duals: &mut Vec<f64>) {
        duals.clear();
        if self.duals.len() == 1 {
            duals.push(self.solve_binary());
        } else {
            let bounds = self.solve_multiclass();
            duals.extend(self.iter_masses().map(|masses| compute_excess(masses, bounds)));
        }
    }

    /// The mass that the exceeded breakpoints' penalty moves, and the next limit, which must hold.
    /// `mass_at(limit)` is the mass that reduces the distance to `limit`.
    fn find_segment(&self, mass_at: impl Fn(f64) -> f64) -> (f64, Option<f64>) {
        let slope = |breakpoint: &Breakpoint| self.penalty * breakpoint.pair_count;
        let (exceeded, others) =
            self.breakpoints.split_at(self.breakpoints.partition_point(|point| {
                self.penalty.is_finite() && mass_at(point.limit) > slope(point)
            }));
        (exceeded.last().map_or(0.0, slope), others.first().map(|point| point.limit))
    }

    fn solve_binary(&self) -> f64 {
        let [mut high, mut low] = self.scores.map(|scores| scores[0].clamp(0.0, 1.0));
        let [mut high_step, mut low_step] = self.inverse_weights;
        let sign = (high - low + self.duals[0] * (high_step + low_step)).signum();
        if sign < 0.0 {
            (high, low, high_step, low_step) = (low, high, low_step, high_step);
        }
        let moved = sign * self.duals[0];
        // The odds ratio is a quotient of two quadratics in the mass.
        let mass_at = |limit: f64| {
            let ratio = compute_odds_ratio(limit);
            let constant = high * (1.0 - low) - ratio * low * (1.0 - high);
            let linear =
                high_step * (1.0 - low + ratio * low) + low_step * (high + ratio * (1.0 - high));
            let quadratic = high_step * low_step * (ratio - 1.0);
            let discriminant = (linear * linear + 4.0 * quadratic * constant).max(0.0);
            moved + 2.0 * constant / (linear + discriminant.sqrt())
        };
        let (penalty_mass, limit) = self.find_segment(mass_at);
        // After the penalty falls, a variable cannot return mass that it has passed on.
        let min_mass = moved - (low / low_step).min((1.0 - high) / high_step);
        sign * limit.map_or(0.0, mass_at).max(penalty_mass).max(min_mass)
    }

    /// Per class, the first variable's mass without this constraint, and the mass of both.
    fn iter_masses(&self) -> impl Iterator<Item = [f64; 2]> + Clone {
        self.duals.iter().enumerate().map(|(class, dual)| {
            let [first, second] =
                [0, 1].map(|end| self.scores[end][class].max(0.0) / self.inverse_weights[end]);
            [first + dual, first + second]
        })
    }

    /// The bounds on the first variable's fraction of each class's mass. The logit of that fraction
    /// is log p − log q plus a constant, so the distance is the bounds' difference in logits.
    fn solve_multiclass(&self) -> [f64; 2] {
        let mass_within = |bounds| {
            self.iter_masses().map(|masses| compute_excess(masses, bounds).abs()).sum::<f64>() / 2.0
        };
        let (penalty_mass, limit) = self.find_segment(|limit| mass_within(self.find_bounds(limit)));
        if let Some(bounds) = limit.map(|limit| self.find_bounds(limit))
            && mass_within(bounds) >= penalty_mass
        {
            return bounds;
        }
        let upper = self.iter_masses();
        let lower = self.iter_masses().map(|[first, total]| [total - first, total]);
        let mass = penalty_mass
            .max(sum_above(upper.clone(), 1.0)[0])
            .max(sum_above(lower.clone(), 1.0)[0]);
        [1.0 - find_threshold(lower, mass), find_threshold(upper, mass)]
    }

    /// The bounds at distance `limit` that conserve each variable's mass, by safeguarded Newton.
    fn find_bounds(&self, limit: f64) -> [f64; 2] {
        let (ratio, [first_step, second_step]) = (compute_odds_ratio(limit), self.inverse_weights);
        let to_bounds = |low: f64| [low, ratio * low / (1.0 + (ratio - 1.0) * low)];
        let mut low = second_step / (second_step + first_step * ratio.sqrt());
        let mut bracket = [0.0, 1.0];
        for _ in 0..MAX_NEWTON_STEPS {
            let (bounds, mut net_mass, mut slope) = (to_bounds(low), 0.0, 0.0);
            for masses in self.iter_masses() {
                let excess = compute_excess(masses, bounds);
                net_mass += excess;
                if excess > 0.0 {
                    slope += masses[1] * ratio / (1.0 + (ratio - 1.0) * low).powi(2);
                } else if excess < 0.0 {
                    slope += masses[1];
                }
            }
            let next = low + net_mass / slope;
            if net_mass.abs() * first_step.max(second_step) <= MASS_TOLERANCE || next == low {
                break;
            }
            bracket[usize::from(net_mass < 0.0)] = low;
            let is_inside = bracket[0] < next && next < bracket[1];
            low = if is_inside { next } else { bracket[0].midpoint(bracket[1]) };
        }
        to_bounds(low)
    }
}

fn compute_odds_ratio(distance: f64) -> f64 {
    libm::exp(OutputMetric::LOG_ODDS_SCALE * distance)
}

/// The signed mass that must move for `first / total` to be within the bounds.
fn compute_excess([first, total]: [f64; 2], [low, high]: [f64; 2]) -> f64 {
    first - first.max(total * low).min(total * high)
}

/// The mass above the fraction `threshold`, and the total mass of the classes that exceed it.
fn sum_above(masses: impl Iterator<Item = [f64; 2]>, threshold: f64) -> [f64; 2] {
    masses
        .filter(|[mass, total]| *mass > total * threshold)
        .fold([0.0; 2], |sums, [mass, total]| [sums[0] + mass - total * threshold, sums[1] + total])
}

/// The fraction above which `mass` lies. Newton's method takes at most one step per class.
fn find_threshold(masses: impl Iterator<Item = [f64; 2]> + Clone, mass: f64) -> f64 {
    let mut threshold = 0.0;
    for _ in masses.clone() {
        let [excess, total] = sum_above(masses.clone(), threshold);
        if excess <= mass || total == 0.0 {
            break;
        }
        threshold += (excess - mass) / total;
    }
    threshold
}
