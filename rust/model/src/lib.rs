#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod certified;
mod decision;
mod error;
mod explain;
mod format;
pub mod limits;
mod model;
mod network;
mod output;
mod rows;
mod schema;
mod scorer;
mod simd;
pub mod text;
mod tree;
mod validate;
mod value;

pub use certified::{Certified, FeatureBound, Gate, Link, Shape, SoftTree, Term};
pub use decision::{Cutoff, DecisionRule, argmax};
pub use error::{Error, Result};
pub use explain::{
    Contribution, Direction, Explainer, Explanation, Reason, ReasonCodes, rank_reasons,
};
pub use model::{Class, Header, Model, Predictor};
pub use network::{Input, Layer, Network};
pub use output::OutputMetric;
pub use rows::Rows;
pub use schema::{Column, ColumnType, MISSING_CATEGORY, Schema};
pub use scorer::{Scorer, Scores};
#[cfg(feature = "training")]
pub use simd::run_vectorized;
pub use tree::hard_tree::{FairnessCounts, HardTree, UnfairLeafPair};
pub use tree::region::{Constraint, Region};
pub use tree::{Node, Rule, Split, Tree};
pub use value::Value;
