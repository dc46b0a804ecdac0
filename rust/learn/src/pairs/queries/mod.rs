//! The queries over pairs of rows, each a [`Visitor`](super::Visitor).

pub(super) mod count;
pub(super) mod histogram;
pub(super) mod leaf_violations;
pub(super) mod nearest;
pub(super) mod per_row;
pub(super) mod top_k;
