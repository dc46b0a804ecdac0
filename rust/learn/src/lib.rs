//! Trains and audits lambdafair models.
//!
//! Data flows one way: [`table`] → [`grow`] → [`pairs`] → [`balance`] → a model → [`batch`].
//! Work runs on the caller's rayon pool, and gives the same bits for any number of threads.

mod adam;
pub mod adversarial;
pub mod balance;
pub mod batch;
pub mod batch_column;
pub mod certify;
pub mod decision;
pub mod ensemble;
mod error;
pub mod fair_tree;
pub mod fcart;
pub mod feature_checks;
pub mod group_rates;
pub mod grow;
pub mod p_rule;
pub mod pairs;
mod progress;
pub mod repair;
mod simd;
pub mod stability;
pub mod table;

pub use error::{Error, Result};
pub use progress::{Progress, ProgressMonitor};
