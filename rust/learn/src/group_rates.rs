//! Estimates each group's rate from known groups or from group probabilities.
//!
//! The rates are the coefficients of a regression of the decisions on the memberships; for known
//! groups, those are the groups' means. With probabilities the estimate is consistent if they are
//! calibrated and, within each group, independent of the decision.

use crate::error::{Result, require};

/// A pivot below this fraction of its diagonal entry means collinear memberships.
const MIN_PIVOT: f64 = 1e-9;

type Matrix = Vec<Vec<f64>>;

/// One protected feature.
#[derive(Debug, Clone, Copy)]
pub enum Memberships<'a> {
    /// Each row's group, or a negative number if it is unknown; and the number of groups.
    Known(&'a [i32], usize),
    /// A row of probabilities per table row, all 0 if it has none; and the number of groups.
    Probabilities(&'a [f64], usize),
}

impl Memberships<'_> {
    pub fn get_group_count(&self) -> usize {
        let (Self::Known(_, count) | Self::Probabilities(_, count)) = *self;
        count
    }

    pub fn check(&self, row_count: usize) -> Result<()> {
        let is_valid = match *self {
            Self::Known(codes, count) => {
                codes.len() == row_count && codes.iter().all(|&c| i64::from(c) < count as i64)
            }
            Self::Probabilities(values, count) => {
                values.len() == row_count * count && values.iter().all(|p| (0.0..=1.0).contains(p))
            }
        };
        require(is_valid, "each row needs a group, or a probability per group")
    }

    #[inline(always)]
    fn visit_groups(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match *self {
            Self::Known(codes, _) => {
                if let Ok(group) = codes[row].try_into() {
                    visit(group, 1.0);
                }
            }
            Self::Probabilities(values, count) => {
                values[row * count..][..count].iter().enumerate().for_each(|(g, &p)| visit(g, p));
            }
        }
    }

    /// The mean of `by_group` under one row's memberships.
    #[inline(always)]
    pub fn compute_mean(&self, row: usize, by_group: &[f64]) -> f64 {
        let mut mean = 0.0;
        self.visit_groups(row, |group, probability| mean += probability * by_group[group]);
        mean
    }

    /// The sum over the rows of the memberships' outer product, times `get_factor(row)`.
    fn sum_outer_products(&self, row_count: usize, get_factor: impl Fn(usize) -> f64) -> Matrix {
        let mut sums = vec![vec![0.0; self.get_group_count()]; self.get_group_count()];
        for row in 0..row_count {
            let factor = get_factor(row);
            self.visit_groups(row, |a, p| {
                self.visit_groups(row, |b, q| sums[a][b] += factor * p * q)
            });
        }
        sums
    }
}

#[derive(Debug, Clone)]
pub struct GroupRates {
    /// NaN where undefined. Sampling error can take a regression estimate outside [0, 1].
    pub rates: Vec<f64>,
    /// The number of rows of known group that would give each rate the same variance.
    pub effective_sizes: Vec<f64>,
    /// Between the rates' errors; empty if they are independent.
    pub correlations: Matrix,
}

impl GroupRates {
    pub fn get_correlation(&self, [a, b]: [usize; 2]) -> f64 {
        self.correlations.get(a).map_or(0.0, |row| row[b])
    }
}

/// The regression's parts that do not depend on the decisions.
pub struct RateEstimator<'a> {
    pub memberships: Memberships<'a>,
    weights: &'a [f64],
    /// The inverse of the Gram matrix: 0 for an empty group, and everywhere if it is singular.
    inverse: Matrix,
    /// The effective sizes if all rows had equal variance; 0 where the rate is undefined.
    pub sizes: Vec<f64>,
}

impl<'a> RateEstimator<'a> {
    /// `weights` has one entry per row; 0 excludes the row.
    pub fn new(memberships: Memberships<'a>, weights: &'a [f64]) -> Self {
        let inverse = invert(memberships.sum_outer_products(weights.len(), |row| weights[row]));
        let mut estimator = Self { memberships, weights, inverse, sizes: Vec::new() };
        let covariance = estimator.compute_covariance(|_| 1.0);
        let variances = covariance.iter().enumerate().map(|(group, row)| row[group]);
        estimator.sizes = variances.map(|v| if v > 0.0 { v.recip() } else { 0.0 }).collect();
        estimator
    }

    /// The `inverse` Gram matrix times `by_group`.
    pub fn solve(&self, by_group: &[f64]) -> Vec<f64> {
        multiply(&self.inverse, by_group)
    }

    /// The sandwich estimate, from each row's residual.
    fn compute_covariance(&self, get_residual: impl Fn(usize) -> f64) -> Matrix {
        let get_variance = |row| (self.weights[row] * get_residual(row)).powi(2);
        let middle = self.memberships.sum_outer_products(self.weights.len(), get_variance);
        self.inverse.iter().map(|row| self.solve(&multiply(&middle, row))).collect()
    }

    /// The groups' means of `get_value(row)`, which is a decision, 0 or 1, or an estimate of one.
    /// Also returns their standard errors.
    pub fn estimate(&self, get_value: impl Fn(usize) -> f64) -> (GroupRates, Vec<f64>) {
        let groups = 0..self.sizes.len();
        let mut sums = vec![0.0; groups.len()];
        for (row, weight) in self.weights.iter().enumerate() {
            let value = weight * get_value(row);
            self.memberships.visit_groups(row, |group, p| sums[group] += p * value);
        }
        let means = self.solve(&sums);
        let covariance = self
            .compute_covariance(|row| get_value(row) - self.memberships.compute_mean(row, &means));
        let get_size = |group: usize| {
            // The pseudocounts keep a rate of 0 or 1 from having no rows.
            let size = self.sizes[group];
            let rate = (means[group].clamp(0.0, 1.0) * size + 2.0) / (size + 4.0);
            size.min(rate * (1.0 - rate) / covariance[group][group].abs())
        };
        let get_correlation = |a: usize, b: usize| {
            let product = covariance[a][a] * covariance[b][b];
            if product > 0.0 { covariance[a][b] / product.sqrt() } else { 0.0 }
        };
        let get_rate = |group: usize| if self.sizes[group] > 0.0 { means[group] } else { f64::NAN };
        let get_row = |a| groups.clone().map(|b| get_correlation(a, b)).collect();
        let rates = GroupRates {
            rates: groups.clone().map(get_rate).collect(),
            effective_sizes: groups.clone().map(get_size).collect(),
            correlations: groups.clone().map(get_row).collect(),
        };
        (rates, groups.map(|group| covariance[group][group].abs().sqrt()).collect())
    }
}

fn multiply(matrix: &Matrix, vector: &[f64]) -> Vec<f64> {
    matrix.iter().map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
}

/// Gauss-Jordan elimination in place, which needs no row exchanges on a Gram matrix.
fn invert(mut matrix: Matrix) -> Matrix {
    let diagonal = Vec::from_iter(matrix.iter().enumerate().map(|(index, row)| row[index]));
    for index in (0..matrix.len()).filter(|&index| diagonal[index] > 0.0) {
        let pivot = std::mem::replace(&mut matrix[index][index], 1.0);
        if pivot < MIN_PIVOT * diagonal[index] {
            return vec![vec![0.0; diagonal.len()]; diagonal.len()];
        }
        let pivot_row = Vec::from_iter(matrix[index].iter().map(|value| value / pivot));
        for row in &mut matrix {
            let factor = std::mem::take(&mut row[index]);
            row.iter_mut().zip(&pivot_row).for_each(|(value, p)| *value -= factor * p);
        }
        matrix[index] = pivot_row;
    }
    matrix
}
