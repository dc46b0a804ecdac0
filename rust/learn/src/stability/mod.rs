//! Local robustness: verifies that a decision is constant on an L∞ box around a row, and trains
//! trees for that.
//!
//! The box extends `radius` scales either way in every numeric column at once. Categories are
//! fixed, and a missing value stays missing.

mod branch_and_bound;
mod ensemble;
mod grow;
mod hard_tree;
mod prune;
mod search;

use lambdafair_model::{ColumnType, Model, Predictor, Rows, Schema};

use branch_and_bound::Verifier;
pub use ensemble::verify_ensemble_stability;
pub use grow::grow_stable_tree;
use hard_tree::DecisionTree;

use crate::batch::Batch;
use crate::error::{Error, Result, require};
use crate::progress::ProgressMonitor;

/// The trade-off between accuracy and stability.
#[derive(Debug, Clone, Copy)]
pub struct StabilityParams {
    /// Half the width of the box, in scales.
    pub radius: f64,
    /// The cost of an unstable decision, where a wrong one costs 1.
    pub weight: f64,
    /// Of two classes, the score from which the second is decided, if not the more probable one.
    pub cutoff: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StabilityStatus {
    /// Some input in the box gets another decision.
    Unstable,
    /// With this class as the decision.
    Stable(usize),
    /// The search found neither a proof nor a counterexample. Never returned for a hard tree.
    Undecided,
}

/// The status on each row of a batch. `cutoff` is as in [`StabilityParams`].
pub fn verify_stability(
    model: &Model,
    batch: &Batch,
    radius: f64,
    cutoff: Option<f64>,
    monitor: &ProgressMonitor,
) -> Result<Vec<StabilityStatus>> {
    let (radii, n_classes) = (PerturbationRadii::new(model.schema(), radius)?, model.n_classes());
    check_cutoff(cutoff, n_classes)?;
    let mut statuses = vec![StabilityStatus::Undecided; batch.n_rows()];
    if let Predictor::Certified(certified) = model.predictor() {
        let chains = certified.terms.iter().map(|term| term.to_soft_tree(n_classes));
        let chains = chains.collect::<lambdafair_model::Result<Vec<_>>>()?;
        batch.fill(&mut statuses, monitor, |rows, statuses| {
            let mut scores = vec![0.0; rows.len() * n_classes];
            model.score_encoded(rows, &mut scores);
            let mut verifier = Verifier::new(certified, &chains, cutoff);
            for (row, scores) in scores.chunks(n_classes).enumerate() {
                if monitor.check_cancelled().is_ok() {
                    statuses[row] = verifier
                        .verify_box(&radii.box_around(rows, row), predict_class(scores, cutoff));
                }
            }
        })?;
        return Ok(statuses);
    }
    let unsupported_model =
        || Error::Input("stability is defined for trees and forests only".into());
    let hard = model.predictor().hard_tree().ok_or_else(unsupported_model)?;
    let decisions = DecisionTree::merged(hard, n_classes, cutoff);
    batch.fill(&mut statuses, monitor, |rows, statuses| {
        let mut pending = Vec::new();
        for (row, status) in statuses.iter_mut().enumerate() {
            let interval = |column| radii.interval_around(column, rows.get(row, column));
            let reached = decisions.collect_reachable(0, interval, &mut pending);
            *status = reached
                .unanimous_class()
                .map_or(StabilityStatus::Unstable, StabilityStatus::Stable);
        }
    })?;
    Ok(statuses)
}

fn check_cutoff(cutoff: Option<f64>, n_classes: usize) -> Result<()> {
    let message = format!("a cutoff needs two classes, but there are {n_classes}");
    require(cutoff.is_none() || n_classes == 2, &message)
}

/// Without a cutoff, the most probable class; of equally probable ones, the first.
fn predict_class(scores: &[f64], cutoff: Option<f64>) -> usize {
    if let Some(cutoff) = cutoff {
        return usize::from(scores[1] >= cutoff);
    }
    (0..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

/// The lowest and highest value of one column in a box.
type Interval = [f64; 2];

/// How far each column may move either way, in its own units.
struct PerturbationRadii(Vec<f64>);

impl PerturbationRadii {
    pub fn new(schema: &Schema, radius: f64) -> Result<Self> {
        require(radius >= 0.0 && radius.is_finite(), "the radius must be 0 or more, and finite")?;
        let of_column = |column: &lambdafair_model::Column| match column.kind {
            ColumnType::Numeric { scale, .. } => radius * scale,
            ColumnType::Categorical { .. } => 0.0,
        };
        Ok(Self(schema.columns().iter().map(of_column).collect()))
    }

    /// Both ends are finite, or both are NaN.
    #[inline]
    fn interval_around(&self, column: usize, value: f64) -> Interval {
        [value - self.0[column], value + self.0[column]].map(|end| end.clamp(f64::MIN, f64::MAX))
    }

    fn box_around(&self, rows: Rows, row: usize) -> Vec<Interval> {
        (0..self.0.len())
            .map(|column| self.interval_around(column, rows.get(row, column)))
            .collect()
    }
}
