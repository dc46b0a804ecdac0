/// Why a job did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A column cannot be used as it is.
    #[error("column {name:?} {problem}")]
    Column { name: String, problem: String },
    /// A parameter or an array is out of range.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Model(#[from] lambdafair_model::Error),
    #[error("cancelled")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn column(name: &str, problem: impl Into<String>) -> Self {
        Self::Column { name: name.to_owned(), problem: problem.into() }
    }
}

pub(crate) fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Input(message.to_owned())) }
}
