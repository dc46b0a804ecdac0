#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    Gini,
    Entropy,
    /// Gini within classes 0 and 1, plus Gini within 2 and 3, and so on.
    PairedGini,
}

impl Criterion {
    /// Minus the weighted impurity of a group, up to a term that no split changes. A split's gain
    /// is the purity of its parts less the purity of the whole.
    #[inline(always)]
    pub fn purity(self, mut class_weights: impl Iterator<Item = f64>) -> f64 {
        let x_log_x = |x: f64| if x > 0.0 { x * x.log2() } else { 0.0 };
        match self {
            Self::Gini => gini(class_weights),
            Self::Entropy => {
                let (total, terms) = sum_weights_and_terms(class_weights, x_log_x);
                terms - x_log_x(total)
            }
            Self::PairedGini => {
                let pairs =
                    std::iter::from_fn(|| Some([class_weights.next()?, class_weights.next()?]));
                pairs.map(|pair| gini(pair.into_iter())).sum()
            }
        }
    }

    /// The weighted impurity of a group.
    pub fn impurity(self, class_weights: &[f64]) -> f64 {
        let when_pure = if self == Self::Entropy { 0.0 } else { class_weights.iter().sum() };
        when_pure - self.purity(class_weights.iter().copied())
    }

    /// The expected gain of a random split. `squares` are the per-class sums of squared sample
    /// weights: a few large weights raise it.
    pub fn null_gain(self, class_weights: &[f64], squares: &[f64]) -> f64 {
        let width = if self == Self::PairedGini { 2 } else { class_weights.len() };
        let compute_part_gain = |(weights, squares): (&[f64], &[f64])| {
            let total: f64 = weights.iter().sum();
            let agreement = gini(weights.iter().copied()) / total;
            let spread = |sums: &[f64]| -> f64 {
                let deviations =
                    weights.iter().map(|weight| 1.0 - 2.0 * weight / total + agreement);
                deviations.zip(sums).map(|(deviation, sum)| deviation * sum).sum()
            };
            // The first holds for large branches; small ones that lack heavy samples gain more.
            let effective_weight =
                (spread(squares) / spread(weights)).max(squares.iter().sum::<f64>() / total);
            Some(self.impurity(weights) / total * effective_weight)
                .filter(|n| n.is_finite())
                .unwrap_or(0.0)
        };
        // A split seldom serves more than one pair of classes.
        let parts = class_weights.chunks(width).zip(squares.chunks(width));
        parts.map(compute_part_gain).sum::<f64>() / (class_weights.len() / width) as f64
    }
}

#[inline(always)]
fn gini(class_weights: impl Iterator<Item = f64>) -> f64 {
    let (total, squares) = sum_weights_and_terms(class_weights, |weight| weight * weight);
    if total > 0.0 { squares / total } else { 0.0 }
}

#[inline(always)]
fn sum_weights_and_terms(
    weights: impl Iterator<Item = f64>,
    term: impl Fn(f64) -> f64,
) -> (f64, f64) {
    weights.fold((0.0, 0.0), |(total, terms), weight| (total + weight, terms + term(weight)))
}
