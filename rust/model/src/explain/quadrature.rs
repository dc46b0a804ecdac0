//! Gauss-Legendre quadrature on (0, 1).

use std::f64::consts::PI;

/// The first guess at a root has a digit or two right, and each step doubles them.
const NEWTON_STEPS: usize = 5;

/// An abscissa at which to evaluate the integrand, and its weight.
#[derive(Debug, Clone, Copy)]
pub(super) struct QuadratureNode {
    pub abscissa: f64,
    pub weight: f64,
}

/// `count` points, which integrate every polynomial of a degree below `2 * count` exactly.
pub(super) fn gauss_legendre(count: usize) -> Vec<QuadratureNode> {
    let point = |index: usize| {
        // libm, because the last bit of the system's cosine differs between platforms.
        let mut root = libm::cos(PI * (index as f64 + 0.75) / (count as f64 + 0.5));
        for _ in 0..NEWTON_STEPS {
            let (value, derivative) = evaluate_legendre(count, root);
            root -= value / derivative;
        }
        let derivative = evaluate_legendre(count, root).1;
        QuadratureNode {
            abscissa: (1.0 + root) / 2.0,
            weight: 1.0 / ((1.0 - root * root) * derivative * derivative),
        }
    };
    (0..count).map(point).collect()
}

/// The Legendre polynomial of this degree at `x`, and its derivative.
fn evaluate_legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut previous, mut value, mut derivative) = (0.0, 1.0, 0.0);
    for k in (1..=degree).map(|k| k as f64) {
        derivative = k * value + x * derivative;
        (previous, value) = (value, ((2.0 * k - 1.0) * x * value - (k - 1.0) * previous) / k);
    }
    (value, derivative)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::MAX_EXPLAINED_COLUMNS;

    #[test]
    fn gauss_legendre_integrates_monomials_exactly() {
        for count in 1..=MAX_EXPLAINED_COLUMNS / 2 {
            let points = gauss_legendre(count);
            for power in 0..2 * count as i32 {
                let integral: f64 = points.iter().map(|p| p.weight * p.abscissa.powi(power)).sum();
                assert!((integral - 1.0 / f64::from(power + 1)).abs() < 1e-13, "{count}, {power}");
            }
        }
    }
}
