//! Size limits. A larger input returns an error before any work starts.

/// Rows in one table held in memory.
pub const MAX_ROWS: usize = 1_000_000_000;
/// Columns that a model or a distance reads.
pub const MAX_COLUMNS: usize = 100_000;
/// Distinct categories in one column.
pub const MAX_CATEGORIES: usize = 1_000_000;
/// Classes of the target.
pub const MAX_CLASSES: usize = 1_000;
/// Leaves of one tree.
pub const MAX_LEAVES: usize = 1_000_000;
/// Leaves of one certified tree, all of which a row may reach.
pub const MAX_SOFT_LEAVES: usize = 4_096;
/// Bytes in a model file: 512 MiB.
pub const MAX_FILE_BYTES: usize = 512 << 20;
/// Distinct columns on one path of a tree that is to be explained.
pub const MAX_EXPLAINED_COLUMNS: usize = 256;
