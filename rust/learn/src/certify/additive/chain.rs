//! Quadratic programs on a chain: values at knots, with a penalty and bounds on each rise.

use lambdafair_model::certified::Interval;

/// Minimises `Σ (h f² / 2 − b f) + Σ λ (rise − mean)² / 2` over the values `f`.
pub struct Chain<'a> {
    /// `h` per knot; positive.
    pub hessians: &'a [f64],
    /// `λ` per interval; positive.
    pub precisions: &'a [f64],
}

impl Chain<'_> {
    /// Per knot, its hessian plus the precision that the knots before it lend it.
    fn eliminate<'b>(
        hessians: impl Iterator<Item = &'b f64>,
        mut precisions: impl Iterator<Item = &'b f64>,
    ) -> Vec<f64> {
        let mut carried = 0.0;
        let add_knot = |hessian: &f64| {
            let total = hessian + carried;
            carried = precisions.next().map_or(0.0, |lambda| total * lambda / (total + lambda));
            total
        };
        hessians.map(add_knot).collect()
    }

    /// The values for these `b`, with means of 0 and no bounds, by Thomas's algorithm.
    pub fn solve(&self, linear_terms: impl Iterator<Item = f64>) -> Vec<f64> {
        let totals = Self::eliminate(self.hessians.iter(), self.precisions.iter());
        let mut values = Vec::from_iter(linear_terms);
        for (index, lambda) in self.precisions.iter().enumerate() {
            values[index + 1] += values[index] * lambda / (totals[index] + lambda);
        }
        values[self.precisions.len()] /= totals[self.precisions.len()];
        for (index, lambda) in self.precisions.iter().enumerate().rev() {
            values[index] = (values[index] + lambda * values[index + 1]) / (totals[index] + lambda);
        }
        values
    }

    /// The trace of the smoother matrix, less 1 for the constant.
    pub fn compute_degrees_of_freedom(&self) -> f64 {
        let forward = Self::eliminate(self.hessians.iter(), self.precisions.iter());
        let backward = Self::eliminate(self.hessians.iter().rev(), self.precisions.iter().rev());
        let knots = self.hessians.iter().zip(forward).zip(backward.iter().rev());
        (knots.map(|((h, before), after)| h / (before + after - h)).sum::<f64>() - 1.0).max(0.0)
    }

    /// The exact minimiser with each rise within its `bounds`, by dynamic programming.
    ///
    /// The derivative of the best cost of the knots so far, by the last one's value, is piecewise
    /// linear. It is kept as points, and each interval adds the two at which a bound takes hold.
    pub fn solve_bounded(
        &self,
        linear_terms: &[f64],
        means: &[f64],
        bounds: &[Interval],
    ) -> Vec<f64> {
        let radius = 1e3 + 2.0 * bounds.iter().map(|[low, high]| high.max(-low)).sum::<f64>();
        let (mut values, mut derivatives) = (vec![-radius, radius], vec![0.0; 2]);
        // Per interval, the best rise for each of some values of its upper knot.
        let mut history = Vec::with_capacity(bounds.len());
        for (knot, (hessian, term)) in self.hessians.iter().zip(linear_terms).enumerate() {
            derivatives.iter_mut().zip(&values).for_each(|(d, value)| *d += hessian * value - term);
            let Some(&[low, high]) = bounds.get(knot) else { break };
            let (mean, precision) = (means[knot], self.precisions[knot]);
            for derivative in [low, high].map(|bound| precision * (bound - mean)) {
                let index = derivatives.partition_point(|&other| other < derivative);
                if (1..derivatives.len()).contains(&index) {
                    values.insert(index, interpolate(&derivatives, &values, derivative));
                    derivatives.insert(index, derivative);
                }
            }
            let variance = precision.recip();
            let rises = derivatives.iter().map(|d| (mean + d * variance).max(low).min(high));
            let rises = Vec::from_iter(rises);
            values.iter_mut().zip(&rises).for_each(|(value, rise)| *value += rise);
            history.push((values.clone(), rises));
        }
        let mut solution = vec![interpolate(&derivatives, &values, 0.0); self.hessians.len()];
        for (index, (values, rises)) in history.iter().enumerate().rev() {
            solution[index] = solution[index + 1] - interpolate(values, rises, solution[index + 1]);
        }
        solution
    }
}

/// The piecewise-linear function through these points, at `x`.
fn interpolate(xs: &[f64], ys: &[f64], x: f64) -> f64 {
    let high = xs.partition_point(|&other| other < x).clamp(1, xs.len() - 1);
    let fraction = (x - xs[high - 1]) / (xs[high] - xs[high - 1]).max(f64::MIN_POSITIVE);
    ys[high - 1] + fraction.clamp(0.0, 1.0) * (ys[high] - ys[high - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solve_bounded_random_chains_meet_the_optimality_conditions() {
        let mut rng = fastrand::Rng::with_seed(0);
        for count in (1..60).cycle().take(300) {
            let mut draw = |count, low: f64, high: f64| {
                Vec::from_iter((0..count).map(|_| low + (high - low) * rng.f64()))
            };
            let hessians = Vec::from_iter(draw(count + 1, -4.0, 6.0).into_iter().map(f64::exp));
            let precisions = Vec::from_iter(draw(count, -2.0, 6.0).into_iter().map(f64::exp));
            let targets = draw(count + 1, -2.0, 2.0);
            let terms = Vec::from_iter(hessians.iter().zip(targets).map(|(h, t)| h * t));
            let (means, lows) = (draw(count, -0.5, 0.5), draw(count, -1.0, 0.1));
            let bounds = Vec::from_iter(lows.iter().map(|low| [*low, low + rng.f64()]));
            let chain = Chain { hessians: &hessians, precisions: &precisions };
            let values = chain.solve_bounded(&terms, &means, &bounds);
            let mut flux = 0.0;
            for (index, [low, high]) in bounds.into_iter().enumerate() {
                flux += hessians[index] * values[index] - terms[index];
                let expected = (means[index] + flux / precisions[index]).clamp(low, high);
                assert!((values[index + 1] - values[index] - expected).abs() < 1e-6);
            }
            assert!((flux + hessians[count] * values[count] - terms[count]).abs() < 1e-6);
        }
    }
}
