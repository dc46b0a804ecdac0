//! The p%-rule's lower confidence bound, which every estimator with a `min_p_rule` must reach.

use crate::group_rates::GroupRates;

/// The normal quantile of a one-sided 95% bound.
const Z_95: f64 = 1.645;
/// Smaller groups count in every metric, but their rates are too noisy to guide training.
const MIN_CONTROL_GROUP_SIZE: f64 = 100.0;

/// The highest p%-rule that training aims for. Small groups may never reach the bound, and
/// pursuing it would end in a constant model.
pub fn compute_max_setpoint(min_p_rule: f64) -> f64 {
    (3.0 + min_p_rule) / 4.0
}

/// The classes whose selection rates are compared: the favourable one, or else all.
pub fn list_compared_classes(favourable: Option<usize>, n_classes: usize) -> Vec<usize> {
    favourable.map_or_else(|| (0..n_classes).collect(), |class| vec![class])
}

/// The groups that guide training, which always include the two largest.
pub fn select_control_groups(sizes: &[f64]) -> Vec<usize> {
    let mut groups = Vec::from_iter((0..sizes.len()).filter(|&group| sizes[group] > 0.0));
    groups.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    groups.truncate(groups.partition_point(|&group| sizes[group] >= MIN_CONTROL_GROUP_SIZE).max(2));
    groups
}

/// Rates of the second class.
impl GroupRates {
    pub fn get_selection_rate(&self, group: usize, class: usize) -> f64 {
        let rate = self.rates[group].clamp(0.0, 1.0);
        if class == 1 { rate } else { 1.0 - rate }
    }

    /// The Agresti-Coull adjusted rate and the variance of its logarithm. Without pseudocounts, a
    /// small group that is always selected would have zero variance.
    fn adjust_rate(&self, group: usize, class: usize) -> (f64, f64) {
        let (added, size) = (Z_95 * Z_95 / 2.0, self.effective_sizes[group]);
        let selected = self.get_selection_rate(group, class) * size + added;
        let all = size + 2.0 * added;
        (selected / all, 1.0 / selected - 1.0 / all)
    }

    /// The standard error of the logarithm of two groups' ratio of rates.
    pub fn compute_log_ratio_error(&self, groups: [usize; 2], class: usize) -> f64 {
        let [a, b] = groups.map(|group| self.adjust_rate(group, class).1);
        (a + b - 2.0 * self.get_correlation(groups) * (a * b).sqrt()).max(0.0).sqrt()
    }

    /// The worst p%-rule among `groups` over `classes`, and its lower bound by Katz's interval for
    /// a ratio of two rates. Both are NaN if a rate is undefined, or no row gets one of `classes`.
    pub fn compute_p_rule(&self, groups: &[usize], classes: &[usize]) -> (f64, f64) {
        let (mut worst, mut low) = (1.0_f64, 1.0_f64);
        let divide = |[a, b]: [f64; 2]| if a == b { 1.0 } else { a.min(b) / a.max(b) };
        for &class in classes {
            let get_rate = |group| self.get_selection_rate(group, class);
            let rates = || groups.iter().copied().map(get_rate);
            if rates().all(|rate| rate == 0.0) || rates().any(f64::is_nan) {
                return (f64::NAN, f64::NAN);
            }
            for (index, &one) in groups.iter().enumerate() {
                for pair in groups[..index].iter().map(|&other| [one, other]) {
                    let observed = divide(pair.map(get_rate));
                    let adjusted = divide(pair.map(|group| self.adjust_rate(group, class).0));
                    let margin = (-Z_95 * self.compute_log_ratio_error(pair, class)).exp();
                    worst = worst.min(observed);
                    low = low.min(observed.min(adjusted) * margin);
                }
            }
        }
        (worst, low)
    }
}
