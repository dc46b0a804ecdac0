use std::io;
use std::path::PathBuf;

use crate::limits::{MAX_EXPLAINED_COLUMNS, MAX_FILE_BYTES};

/// Why a model could not be built, read or scored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The parts of a model contradict each other.
    #[error("not a valid lambdafair model: {0}")]
    Invalid(String),
    /// The text is not JSON of the model format.
    #[error("not a valid lambdafair model: {0}")]
    Json(#[from] serde_json::Error),
    /// The file's format is not one that this release reads.
    #[error("the model has format version {found}, and this release reads 1 to {supported}")]
    Version {
        /// The file's version.
        found: u64,
        /// The newest version that this release reads.
        supported: u64,
    },
    /// The file's values are not those that were saved.
    #[error("the model file is damaged or was edited: its checksum does not match its content")]
    Checksum,
    /// The file is, or would be, larger than [`MAX_FILE_BYTES`].
    #[error("the model file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// The file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// A row lacks a column that the model reads.
    #[error("the row lacks {column:?}, which the model needs")]
    MissingColumn {
        /// Its name.
        column: String,
    },
    /// A row gives a column twice.
    #[error("the row has more than one column named {column:?}")]
    DuplicateColumn {
        /// Its name.
        column: String,
    },
    /// A numeric column holds a value that is not a finite number.
    #[error("column {column:?} should hold numbers, but {found:?} is not a plain finite number")]
    NotANumber {
        /// Its name.
        column: String,
        /// The start of the value.
        found: String,
    },
    /// A row without names has too few or too many values.
    #[error("the row must have {expected} values")]
    RowLength {
        /// The number of columns that the model reads.
        expected: usize,
    },
    /// One row of a batch could not be read.
    #[error("row {index}: {cause}")]
    Row {
        /// Its position, from 0.
        index: usize,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// A position is past the last class.
    #[error("the model has no class at position {class}")]
    NoSuchClass {
        /// The position.
        class: usize,
    },
    /// An entry of a reason code mapping is invalid.
    #[error("{column:?} in the reason codes {cause}")]
    ReasonCodes {
        /// The entry's column name.
        column: String,
        /// What is wrong with it.
        cause: &'static str,
    },
    /// A reason code mapping belongs to another model.
    #[error("the reason codes were built for a model with other columns")]
    ReasonCodesMismatch,
    /// The model is not made of trees, or a path has more than [`MAX_EXPLAINED_COLUMNS`] columns.
    #[error("only trees with at most {MAX_EXPLAINED_COLUMNS} columns on a path can be explained")]
    Unexplainable,
}

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message.to_owned())) }
}
