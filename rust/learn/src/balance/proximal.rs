//! The proximal operator of one pair constraint's piecewise-linear penalty.
//!
//! Given the unconstrained difference between two variables' scores, these functions return the
//! amount by which the operator shrinks it. `penalty` is already divided by the step size.

use super::constraints::Breakpoint;
use crate::simd::min;

/// The score distance at the proximal point. `threshold_at(distance)` is the soft threshold that
/// reduces `unconstrained` to `distance`, and `distance_at` is its inverse.
#[inline(always)]
fn solve_score_distance(
    unconstrained: f64,
    breakpoints: &[Breakpoint],
    penalty: f64,
    threshold_at: impl Fn(f64) -> f64,
    distance_at: impl Fn(f64) -> f64,
) -> f64 {
    if penalty == f64::INFINITY {
        return min(unconstrained, breakpoints[0].limit);
    }
    let passed = breakpoints.partition_point(|breakpoint| {
        threshold_at(breakpoint.limit) > penalty * breakpoint.pair_count
    });
    let interior =
        breakpoints[..passed].last().map_or(unconstrained, |s| distance_at(penalty * s.pair_count));
    min(interior, breakpoints.get(passed).map_or(f64::INFINITY, |breakpoint| breakpoint.limit))
}

/// The shrinkage for two classes.
#[inline(always)]
pub fn compute_binary_shrinkage(difference: f64, breakpoints: &[Breakpoint], penalty: f64) -> f64 {
    let unconstrained = difference.abs();
    let distance = solve_score_distance(
        unconstrained,
        breakpoints,
        penalty,
        |distance| unconstrained - distance,
        |threshold| unconstrained - threshold,
    );
    (unconstrained - distance).copysign(difference)
}

/// The shrinkage for more classes, in place. Positive and negative entries are soft-thresholded
/// separately, which gives the nearest zero-sum difference of the required total variation.
pub fn shrink_multiclass(
    difference: &mut [f64],
    breakpoints: &[Breakpoint],
    penalty: f64,
    sorted: &mut Vec<f64>,
) {
    let unconstrained = difference.iter().map(|d| d.abs()).sum::<f64>() / 2.0;
    if unconstrained <= breakpoints[0].limit {
        return difference.fill(0.0);
    }
    sorted.clear();
    sorted.extend_from_slice(difference);
    sorted.sort_unstable_by(f64::total_cmp);
    let thresholds_at = |distance| {
        [
            find_simplex_threshold(sorted.iter().map(|d| -d), distance),
            find_simplex_threshold(sorted.iter().rev().copied(), distance),
        ]
    };
    let threshold_at = |distance| {
        thresholds_at(distance)
            .iter()
            .map(|find_simplex_threshold| find_simplex_threshold.0)
            .sum::<f64>()
    };
    let distance_at = |threshold: f64| {
        // The threshold is convex and piecewise linear, so Newton's method takes a step per piece.
        let mut distance = 0.0;
        for _ in 0..sorted.len() {
            let [(negative, n_negative), (positive, n_positive)] = thresholds_at(distance);
            let step =
                (negative + positive - threshold) / (n_negative.recip() + n_positive.recip());
            if step <= 1e-15 {
                break;
            }
            distance += step;
        }
        distance
    };
    let [(negative, _), (positive, _)] = thresholds_at(solve_score_distance(
        unconstrained,
        breakpoints,
        penalty,
        threshold_at,
        distance_at,
    ));
    difference.iter_mut().for_each(|d| *d = d.clamp(-negative, positive));
}

/// The threshold of a projection onto the simplex of size `distance`, and its support size.
fn find_simplex_threshold(descending: impl Iterator<Item = f64>, distance: f64) -> (f64, f64) {
    let (mut sum, mut count, mut level) = (0.0, 0.0, f64::NEG_INFINITY);
    for value in descending {
        if value < level {
            break;
        }
        (sum, count) = (sum + value, count + 1.0);
        level = (sum - distance) / count;
    }
    (level.max(0.0), count)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BREAKPOINTS: [Breakpoint; 2] =
        [Breakpoint { limit: 0.125, pair_count: 1.0 }, Breakpoint { limit: 0.5, pair_count: 4.0 }];

    #[test]
    fn binary_shrinkage_stops_at_or_between_breakpoints() {
        assert_eq!(compute_binary_shrinkage(0.1, &BREAKPOINTS, 1.0), 0.0);
        assert_eq!(compute_binary_shrinkage(-0.75, &BREAKPOINTS, f64::INFINITY), -0.625);
        assert_eq!(compute_binary_shrinkage(0.75, &BREAKPOINTS, 0.375), 0.375);
        assert_eq!(compute_binary_shrinkage(0.75, &BREAKPOINTS, 0.125), 0.25);
        assert_eq!(compute_binary_shrinkage(0.75, &BREAKPOINTS, 0.031_25), 0.125);
    }

    #[test]
    fn multiclass_shrinkage_thresholds_classes_equally() {
        let mut difference = [0.5, 0.25, -0.75];
        shrink_multiclass(&mut difference, &BREAKPOINTS[1..], f64::INFINITY, &mut Vec::new());
        assert_eq!(difference, [0.125, 0.125, -0.25]);
        let mut difference = [0.5, 0.25, -0.75];
        shrink_multiclass(&mut difference, &BREAKPOINTS[1..], 0.046_875, &mut Vec::new());
        assert_eq!(difference, [0.0625, 0.0625, -0.125]);
    }
}
