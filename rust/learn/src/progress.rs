//! How a caller watches and stops a long job from another thread.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub struct ProgressMonitor {
    cancelled: AtomicBool,
    stage: Mutex<(&'static str, usize)>,
    done: AtomicUsize,
}

#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub stage: &'static str,
    pub done: usize,
    pub total: usize,
}

impl ProgressMonitor {
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn progress(&self) -> Progress {
        let (stage, total) = *self.stage.lock().unwrap_or_else(PoisonError::into_inner);
        Progress { stage, done: self.done.load(Relaxed).min(total), total }
    }

    /// Starts a stage of `total` steps.
    pub fn begin_stage(&self, stage: &'static str, total: usize) {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner) = (stage, total);
        self.done.store(0, Relaxed);
    }

    /// Records finished steps, and fails if the job should stop.
    pub fn advance(&self, steps: usize) -> Result<()> {
        self.done.fetch_add(steps, Relaxed);
        self.check_cancelled()
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
