//! Regularisation chosen from the data, by empirical Bayes.
//!
//! Each shape function has Gaussian priors whose variances are re-estimated at every step, by
//! MacKay's update. A Student-t prior ties the features' variances to a common one, which is
//! estimated too: a table with a few strong features gets a sparse model, and one with many weak
//! features a ridge.

/// One prior variance of one shape function.
#[derive(Debug, Clone, Copy)]
pub struct Variance {
    pub value: f64,
    /// The sum of the squared coefficients under this variance.
    sum_of_squares: f64,
    /// How many of them the data determine.
    pub degrees_of_freedom: f64,
}

/// The common variance, and its weight.
#[derive(Debug, Clone, Copy)]
pub struct Hyperprior {
    pub variance: f64,
    pub degrees_of_freedom: f64,
}

impl Variance {
    pub fn new(value: f64) -> Self {
        Self { value, sum_of_squares: 0.0, degrees_of_freedom: 0.0 }
    }

    pub fn update(&mut self, sum_of_squares: f64, degrees_of_freedom: f64, prior: Hyperprior) {
        let value = (sum_of_squares + prior.degrees_of_freedom * prior.variance)
            / (degrees_of_freedom + prior.degrees_of_freedom);
        *self = Self { value, sum_of_squares, degrees_of_freedom };
    }

    /// The posterior mean of one coefficient with this score and precision; updates the variance.
    pub fn shrink(&mut self, score: f64, precision: f64, prior: Hyperprior) -> f64 {
        let posterior_variance = (precision + self.value.recip()).recip();
        let mean = score * posterior_variance;
        self.update(mean * mean, precision * posterior_variance, prior);
        mean
    }
}

impl Hyperprior {
    /// Re-estimates the common variance. `default` counts as `weight` observations of it.
    pub fn update(&mut self, members: impl Iterator<Item = Variance>, default: f64, weight: f64) {
        let (mut observed, mut expected) = (weight * default / self.variance, weight);
        for member in members {
            observed += member.sum_of_squares / member.value;
            expected += member.degrees_of_freedom;
        }
        self.variance *= observed / expected;
    }
}
