//! Removes the knots that hardly bend a shape function, so that a points table is short.
//!
//! A chord's slope is a mean of the slopes that it replaces, so the Lipschitz bound and the
//! monotone directions of a model without trees still hold.

use lambdafair_model::certified::Shape;
use lambdafair_model::{Certified, Term};

use super::features::Feature;

/// The largest change of a shape function, in log-odds: under 0.6 points at 20 to double the odds.
const MAX_ERROR: f64 = 0.02;
/// The same as a fraction of the function's range, which a strict policy makes small.
const MAX_RELATIVE_ERROR: f64 = 0.015;

/// Prunes every numeric term of a scorecard, and centres it again.
pub fn prune_knots(model: &mut Certified, features: &[Feature]) {
    for Term { column, class, shape } in &mut model.terms {
        let Shape::Numeric { knots, values, .. } = shape else { continue };
        let kept = select_knots(knots, values);
        (*knots, *values) = kept.iter().map(|&index| (knots[index], values[index])).unzip();

        let Feature { bin_values, bin_weights, .. } = &features[*column];
        let bins = bin_values.iter().zip(bin_weights);
        let mean: f64 = bins.map(|(&x, weight)| weight * shape.evaluate(x)).sum();
        let Shape::Numeric { values, missing, .. } = shape else { continue };
        values.iter_mut().for_each(|value| *value -= mean);
        if bin_weights[0] > 0.0 {
            *missing -= mean;
        }
        model.intercept[*class] += mean;
    }
}

/// The ascending indices that the Ramer-Douglas-Peucker algorithm keeps, by vertical distance.
fn select_knots(knots: &[f64], values: &[f64]) -> Vec<usize> {
    let (low, high) = crate::table::find_min_max(values);
    let tolerance = MAX_ERROR.min(MAX_RELATIVE_ERROR * (high - low));
    let (mut kept, mut pending) =
        (vec![0], Vec::from_iter((knots.len() > 1).then(|| knots.len() - 1)));
    while let (Some(&start), Some(&end)) = (kept.last(), pending.last()) {
        let width = knots[end] - knots[start];
        let compute_error = |index: usize| {
            let fraction = (knots[index] - knots[start]) / width;
            (values[start] + fraction * (values[end] - values[start]) - values[index]).abs()
        };
        match (start + 1..end).max_by(|&a, &b| compute_error(a).total_cmp(&compute_error(b))) {
            Some(worst) if !width.is_finite() || compute_error(worst) > tolerance => {
                pending.push(worst);
            }
            _ => kept.extend(pending.pop()),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn select_knots_keeps_only_the_ends_and_the_bends() {
        let knots = [0.0, 1.0, 2.0, 3.0, 5.0, 6.0];
        assert_eq!(select_knots(&knots, &[0.0, 0.501, 1.0, 1.0, 1.0, 0.0]), [0, 2, 4, 5]);
        assert_eq!(select_knots(&[3.0], &[1.0]), [0]);
    }
}
