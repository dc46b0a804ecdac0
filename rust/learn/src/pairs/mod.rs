//! Exact fixed-radius search over pairs of rows, by dual-tree traversal of k-d trees.
//!
//! A [`PairIndex`] merges duplicate rows into points, separates points that cannot be similar into
//! buckets, and builds a k-d tree per bucket. [`PairIndex::search`] passes the pairs that it cannot
//! prune to a [`Visitor`], sixteen distances at a time. The pairs are never materialised.

mod coordinates;
mod deduplicate;
mod distance;
mod index;
mod kd_tree;
mod queries;
mod scores;
mod search;

pub use distance::compute_distance_terms;
pub use index::PairIndex;
pub use kd_tree::KdNode;
pub use queries::count::{PairCounts, count_pairs, count_violations, count_with_top_k};
pub use queries::histogram::compute_pair_histogram;
pub use queries::leaf_violations::count_leaf_violations;
pub use queries::nearest::compute_group_distances;
pub use queries::per_row::count_per_row;
pub use queries::top_k::{Pair, select_top_k};
pub use scores::{PointScores, Scores};
pub use search::Visitor;

/// The absolute tolerance for rounding error in comparisons of distances.
pub const TOLERANCE: f64 = 1e-9;
/// Two rows are similar when their distance is below this.
pub const SIMILARITY_THRESHOLD: f64 = 1.0 - TOLERANCE;

/// Whether a pair is similar and breaks the Lipschitz condition `score_distance <= distance +
/// delta`.
#[inline(always)]
pub fn is_violation(score_distance: f64, distance: f64, delta: f64) -> bool {
    (distance < SIMILARITY_THRESHOLD) & (score_distance > distance + delta + TOLERANCE)
}
