//! Status codes, the error message, and the boundary that no panic crosses.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use lambdafair_model::Error;

use crate::pointers::to_c_string;

/// The outcome of a call.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LfStatus {
    /// Success.
    Ok = 0,
    /// A NULL pointer, invalid UTF-8, a wrong length, an index out of range or a bad reason code.
    InvalidArgument = 1,
    /// The model file could not be read.
    Io = 2,
    /// The model file is damaged, too large, of a newer format or not a model.
    InvalidModel = 3,
    /// A row lacks a feature, repeats one, or holds a value that its feature cannot take.
    InvalidRow = 4,
    /// The model cannot give what was asked for, such as reasons from a neural network.
    Unsupported = 5,
    /// A bug in the library.
    Internal = 6,
}

pub struct Failure(pub LfStatus, pub String);

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    pub fn invalid_argument(message: String) -> Self {
        Self(LfStatus::InvalidArgument, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Io { .. } => LfStatus::Io,
            Error::Invalid(_)
            | Error::Json(_)
            | Error::Version { .. }
            | Error::Checksum
            | Error::TooLarge => LfStatus::InvalidModel,
            Error::MissingColumn { .. }
            | Error::DuplicateColumn { .. }
            | Error::NotANumber { .. }
            | Error::RowLength { .. }
            | Error::Row { .. } => LfStatus::InvalidRow,
            Error::Unexplainable => LfStatus::Unsupported,
            _ => LfStatus::InvalidArgument,
        };
        Self(status, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function, and turns a failure or a panic into a status.
#[inline]
pub fn run_guarded(body: impl FnOnce() -> Result<()>) -> LfStatus {
    let Failure(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return LfStatus::Ok,
        Ok(Err(failure)) => failure,
        Err(_) => Failure(LfStatus::Internal, "internal error in lambdafair".into()),
    };
    // An exiting thread may have destroyed its storage; the status is still returned.
    _ = LAST_ERROR.try_with(|last_error| last_error.replace(to_c_string(&message)));
    status
}

/// The message of this thread's latest failed call, valid until its next one. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn lf_get_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last_error| last_error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_guarded_panic_returns_internal_status() {
        assert_eq!(run_guarded(|| panic!("a bug")), LfStatus::Internal);
        LAST_ERROR.with_borrow(|message| assert_eq!(message, c"internal error in lambdafair"));
    }
}
