//! Fits the certified tree, scorecard and forest.
//!
//! Nothing here is trusted for the guarantee, which the model crate proves again
//! from the finished model.

mod additive;
mod ensemble;
mod features;
mod forest;
mod gates;
mod knot_pruning;
mod leaf_statistics;
mod lipschitz_budget;
mod objective;
mod params;
mod parity;
mod row_blocks;
mod tree;

use lambdafair_model::Certified;
use lambdafair_model::limits::MAX_SOFT_LEAVES;

pub use ensemble::{EnsembleParams, fit_ensemble};
pub use forest::ForestParams;
pub use leaf_statistics::LeafStatistics;
pub use params::TuningParams;
pub use parity::{ParityDiagnostics, ParityParams};
pub use tree::{CertifiedTreeParams, fit_tree};

use crate::error::{Result, require};
use crate::grow::{CategoricalSplit, TreeParams};

/// The largest D / d that a fit aims for, so that rounding cannot take it past 1.
const MAX_LIPSCHITZ: f64 = 1.0 - 1e-6;

/// Keeps a probability from rounding to 0 or 1.
const MIN_PROBABILITY: f64 = 1e-15;

pub struct CertifiedFit {
    pub model: Certified,
    /// The variance of the raw outputs that each column accounts for.
    pub gains: Vec<f64>,
}

/// The class of a raw output. Of two classes, only the second has one.
fn get_class(output: usize, n_classes: usize) -> usize {
    output + usize::from(n_classes == 2)
}

fn with_binary_splits(params: &TreeParams) -> TreeParams {
    let categorical_split = match params.categorical_split {
        CategoricalSplit::Multiway => CategoricalSplit::OneVsRest,
        binary => binary,
    };
    TreeParams { categorical_split, ..*params }
}

fn check_max_leaves(max_leaves: usize) -> Result<()> {
    let range = format!("max_leaf_nodes must be from 2 to {MAX_SOFT_LEAVES}");
    require((2..=MAX_SOFT_LEAVES).contains(&max_leaves), &range)
}
