//! Kingma and Ba's Adam, with weight decay added to the gradient.

use lambdafair_model::run_vectorized;

const BETA2: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// Smaller values become 0. A dead unit's would otherwise decay into subnormal numbers, which
/// many processors handle a hundred times more slowly.
const FLUSH_THRESHOLD: f32 = 1e-15;

pub struct Adam {
    pub learning_rate: f32,
    weight_decay: f32,
    momentum: f32,
    first_moments: Vec<f32>,
    second_moments: Vec<f32>,
    /// β₁ and β₂ to the power of the step count.
    beta_powers: (f64, f64),
}

impl Adam {
    pub fn new(n_parameters: usize, learning_rate: f64, momentum: f64, weight_decay: f64) -> Self {
        let zeros = vec![0.0; n_parameters];
        Self {
            learning_rate: learning_rate as f32,
            weight_decay: weight_decay as f32,
            momentum: momentum as f32,
            first_moments: zeros.clone(),
            second_moments: zeros,
            beta_powers: (1.0, 1.0),
        }
    }

    /// Moves the parameters against their gradients.
    pub fn step(&mut self, values: &mut [f32], gradients: &[f32]) {
        let momentum = self.momentum;
        let advance_power =
            |power: f64, beta: f32| (power * f64::from(beta)).max(FLUSH_THRESHOLD.into());
        self.beta_powers =
            (advance_power(self.beta_powers.0, momentum), advance_power(self.beta_powers.1, BETA2));
        let rate = self.learning_rate / (1.0 - self.beta_powers.0) as f32;
        let (bias_correction, decay) =
            ((1.0 - self.beta_powers.1).recip() as f32, self.weight_decay);
        run_vectorized(
            #[inline(always)]
            move || {
                let len = self.first_moments.len();
                let (values, gradients) = (&mut values[..len], &gradients[..len]);
                let (first_moments, second_moments) =
                    (&mut self.first_moments[..len], &mut self.second_moments[..len]);
                for index in 0..len {
                    let gradient =
                        flush_to_zero(gradients[index] + decay * values[index], FLUSH_THRESHOLD);
                    let first_moment =
                        momentum * first_moments[index] + (1.0 - momentum) * gradient;
                    let second_moment =
                        BETA2 * second_moments[index] + (1.0 - BETA2) * gradient * gradient;
                    let step =
                        rate * first_moment / ((second_moment * bias_correction).sqrt() + EPSILON);
                    values[index] = flush_to_zero(values[index] - step, FLUSH_THRESHOLD);
                    first_moments[index] = flush_to_zero(first_moment, FLUSH_THRESHOLD);
                    second_moments[index] =
                        flush_to_zero(second_moment, FLUSH_THRESHOLD * FLUSH_THRESHOLD);
                }
            },
        );
    }
}

#[inline(always)]
fn flush_to_zero(value: f32, threshold: f32) -> f32 {
    if value.abs() < threshold { 0.0 } else { value }
}
