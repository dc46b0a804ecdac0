//! Chooses the root of each tree.
//!
//! The additive part leaves no main effect in the residuals, so a greedy search would choose a root
//! by noise. Instead roots are tried in turn, and one is worth what the splits below it gain. An
//! interaction is symmetric, so each such split becomes a root too.

use super::growth::SplitInfo;
use super::splitting::GateShape;
use crate::certify::additive::Backfitter;
use crate::certify::features::Feature;

/// The fraction of a tree's χ² that the same root is expected to find again.
const CHI2_DECAY: f64 = 0.5;

/// A raw output, and a split whose `excess_chi2` is what it is expected to lead to.
pub type Root = (usize, SplitInfo);

pub struct RootQueue {
    /// Roots that were never tried, the next one last.
    untried: Vec<Root>,
    /// Roots that earlier trees suggest: at most one per raw output and feature.
    suggested: Vec<Root>,
    pop_count: usize,
}

impl RootQueue {
    /// Starts with a few gates per feature, those with the strongest main effect first.
    pub fn new(model: &Backfitter) -> Self {
        let mut ranked = Vec::new();
        for output in 0..model.rows.len() {
            for (index, feature) in model.problem.features.iter().enumerate() {
                let importance = model.compute_variance(output, index);
                let gates = list_initial_gates(feature, &model.evaluate_centered(output, index).0);
                ranked.extend(gates.into_iter().enumerate().map(|(round, gate)| {
                    (
                        round,
                        importance,
                        (output, SplitInfo { feature: index, gate, excess_chi2: 0.0 }),
                    )
                }));
            }
        }
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.total_cmp(&b.1)));
        let untried = ranked.into_iter().map(|(.., root)| root).collect();
        Self { untried, suggested: Vec::new(), pop_count: 0 }
    }

    /// Alternates between the best suggested root and an untried one.
    pub fn pop(&mut self) -> Option<Root> {
        self.pop_count += 1;
        let get_chi2 = |index: &usize| self.suggested[*index].1.excess_chi2;
        let best = (0..self.suggested.len()).max_by(|a, b| get_chi2(a).total_cmp(&get_chi2(b)));
        match best {
            Some(best) if self.untried.is_empty() || self.pop_count.is_multiple_of(2) => {
                Some(self.suggested.swap_remove(best))
            }
            _ => self.untried.pop(),
        }
    }

    /// Records the splits that were made below a root.
    pub fn record(&mut self, (output, root): Root, splits: Vec<SplitInfo>) {
        let excess_chi2 =
            CHI2_DECAY * splits.iter().fold(0.0, |max, split| split.excess_chi2.max(max));
        for split in splits.into_iter().chain([SplitInfo { excess_chi2, ..root }]) {
            let is_same = |other: &&mut Root| (other.0, other.1.feature) == (output, split.feature);
            match self.suggested.iter_mut().find(is_same) {
                Some((_, other)) if other.excess_chi2 < split.excess_chi2 => *other = split,
                Some(_) => {}
                None => self.suggested.push((output, split)),
            }
        }
    }
}

/// `effects` are the additive term's centered values, by bin.
fn list_initial_gates(feature: &Feature, effects: &[f64]) -> Vec<GateShape> {
    let weights = &feature.bin_weights;
    let mut gates = match &feature.grid {
        Some(grid) if grid.knots.len() > 1 => {
            let last = grid.knots.len() - 1;
            let ramps = [
                [last / 8, last - last / 8],
                [0, last.div_ceil(3)],
                [last - last.div_ceil(3), last],
            ];
            Vec::from_iter(ramps.map(|knots| GateShape::Ramp { knots, missing_above: false }))
        }
        Some(_) => Vec::new(),
        None => {
            let mut by_weight =
                Vec::from_iter((0..weights.len()).filter(|&bin| weights[bin] > 0.0));
            by_weight.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
            let is_high = effects.iter().zip(weights).map(|(effect, w)| *effect > 0.0 && *w > 0.0);
            let singles = by_weight.iter().take(if by_weight.len() > 2 { 3 } else { 0 });
            let singles =
                singles.map(|&single| (0..weights.len()).map(|bin| bin == single).collect());
            std::iter::once(is_high.collect()).chain(singles).map(GateShape::Subset).collect()
        }
    };
    gates.dedup();
    if feature.grid.is_some() && weights[0] > 0.0 {
        gates.insert(gates.len().min(1), GateShape::IsMissing);
    }
    gates
}
