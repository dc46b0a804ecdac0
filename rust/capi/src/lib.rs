//! The C interface of `lambdafair-model`. `include/lambdafair.h` is generated from this crate.
//!
//! # Safety
//!
//! Every function has the same contract: a pointer is null or valid for its stated length, a
//! string is NUL-terminated, a handle has not been freed, and an output overlaps no other argument.

#![warn(missing_docs)]
#![allow(clippy::missing_safety_doc, reason = "the crate's one contract is stated above")]

mod model;
mod pointers;
mod reasons;
mod scoring;
mod status;

pub use model::*;
pub use reasons::*;
pub use scoring::*;
pub use status::{LfStatus, lf_get_last_error};
