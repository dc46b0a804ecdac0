//! Runs work on threads, without the GIL, while the calling thread watches for Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use lambdafair_learn::ProgressMonitor;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A thread count, and a progress callback that receives `(stage, done, total)`.
#[pyclass(frozen, module = "lambdafair._core")]
pub struct Job {
    #[pyo3(get)]
    n_threads: usize,
    on_progress: Option<Py<PyAny>>,
}

#[pymethods]
impl Job {
    #[new]
    fn new(n_threads: usize, on_progress: Option<Py<PyAny>>) -> Self {
        Self { n_threads: n_threads.max(1), on_progress }
    }
}

impl Job {
    /// The pool lives for one call, because a pool that outlives it would hang in a forked child.
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&ProgressMonitor) -> lambdafair_learn::Result<T> + Send,
    ) -> Result<T> {
        let builder = || ThreadPoolBuilder::new().num_threads(self.n_threads);
        py.detach(|| {
            builder().build_scoped(ThreadBuilder::run, |pool| self.run_and_poll(pool, work))
        })?
    }

    fn run_and_poll<T: Send>(
        &self,
        pool: &ThreadPool,
        work: impl FnOnce(&ProgressMonitor) -> lambdafair_learn::Result<T> + Send,
    ) -> Result<T> {
        let monitor = &ProgressMonitor::default();
        let (sender, receiver) = channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(monitor)))))
            });
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(Ok(result)) => return Ok(result?),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| self.poll(py, monitor))
                            .inspect_err(|_| monitor.cancel())?;
                    }
                    // A panic would pass through `except Exception` and take a service down.
                    _ => return Err(PyRuntimeError::new_err("internal error in lambdafair").into()),
                }
            }
        })
    }

    fn poll(&self, py: Python, monitor: &ProgressMonitor) -> PyResult<()> {
        py.check_signals()?;
        if let Some(callback) = &self.on_progress {
            let progress = monitor.progress();
            callback.call1(py, (progress.stage, progress.done, progress.total))?;
        }
        Ok(())
    }
}

/// The cores that this process may use, with affinity and container quotas counted.
#[pyfunction]
pub fn n_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
