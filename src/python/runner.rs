//! Code shared by all bindings: the genotype argument, error conversion and job execution.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;
use rayon::ThreadPool;

use super::{arrays::ArrayIn, bus_error, thread_pool::with_pool};
use crate::error::{Error, Result};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::sample_set::SampleSet;
use crate::kernels::contingency::ClassSets;
use crate::simd::dispatch::select_level;
use crate::{job::Job, require};

pyo3::import_exception!(snpcore.errors, SnpcoreError);

/// One array of class labels for each stratum, or for each fold.
pub type StrataIn<'py> = Vec<ArrayIn<'py, i8>>;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Input(message) => SnpcoreError::new_err(message),
            // PyO3's own conversion drops the errno.
            Error::Io(error) => match error.raw_os_error() {
                Some(code) => PyOSError::new_err((code, error.to_string())),
                None => error.into(),
            },
        }
    }
}

/// The attributes of the Python object that holds packed genotypes.
#[derive(FromPyObject)]
pub struct PackedIn<'py> {
    /// The packed rows of each file, and the index among them of each SNP.
    storage: (Vec<ArrayIn<'py, u8>>, Option<ArrayIn<'py, u32>>),
    n_samples: usize,
    /// Raises if a mapped file has changed. Its argument is whether a page was unreadable.
    check_files: Py<PyAny>,
}

impl PackedIn<'_> {
    /// Borrows the genotypes, whose files `runner` then checks during and after each job.
    pub fn borrow_view(&self, runner: &Runner) -> PyResult<HardCalls<'_>> {
        runner.file_checks.borrow_mut().push(self.check_files.clone_ref(runner.py()));
        let buffers = self.storage.0.iter().map(|array| array.as_slice());
        let buffers = buffers.collect::<std::result::Result<Vec<_>, _>>()?;
        let rows = self.storage.1.as_ref().map(|rows| rows.as_slice()).transpose()?;
        Ok(HardCalls::new(&buffers, self.n_samples, rows)?)
    }

    /// Like [`Self::borrow_view`], restricted to the stored samples at the indices `samples`.
    pub fn select(&self, runner: &Runner, samples: &ArrayIn<u32>) -> PyResult<HardCallMatrix<'_>> {
        Ok(HardCallMatrix::new(self.borrow_view(runner)?, samples.as_array().to_vec())?)
    }

    pub fn split_classes(&self, labels: &ArrayIn<i8>) -> Result<ClassSets> {
        split_classes(self.n_samples, labels)
    }

    pub fn split_partitions(&self, partitions: &StrataIn) -> Result<Vec<ClassSets>> {
        partitions.iter().map(|labels| self.split_classes(labels)).collect()
    }
}

/// Splits the stored samples by `labels`: 0 for a control, 1 for a case and -1 to exclude.
pub fn split_classes(n_stored: usize, labels: &ArrayIn<i8>) -> Result<ClassSets> {
    let (labels, actual) = (labels.as_array(), labels.len());
    require!(actual == n_stored, "expected {n_stored} labels, found {actual}");
    Ok([0, 1].map(|class| SampleSet::from_predicate(actual, |i| labels[i] == class)))
}

/// Runs jobs with the thread count and progress callback of the Python `Runner`.
pub struct Runner<'py> {
    n_threads: usize,
    /// Called with the completed and total units of work. An exception from it cancels the job.
    callback: Bound<'py, PyAny>,
    /// The `check_files` callback of each genotype argument that the job reads.
    file_checks: RefCell<Vec<Py<PyAny>>>,
}

impl<'py> FromPyObject<'_, 'py> for Runner<'py> {
    type Error = PyErr;

    fn extract(runner: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let n_threads = runner.getattr("threads")?.extract()?;
        let callback = runner.getattr("report_progress")?;
        Ok(Self { n_threads, callback, file_checks: RefCell::default() })
    }
}

impl<'py> Runner<'py> {
    pub fn py(&self) -> Python<'py> {
        self.callback.py()
    }

    /// Runs `task` without the GIL, while this thread polls for Ctrl-C and reports progress.
    pub fn run<T: Send>(&self, task: impl FnOnce(&Job) -> Result<T> + Send) -> PyResult<T> {
        let job = &Job::new(select_level()?.1);
        let mut result = Err(Error::Cancelled);
        let mut task = Some(task);
        let task = &mut || result = task.take().map_or(Err(Error::Cancelled), |task| task(job));
        let (file_checks, n_faults) = (&*self.file_checks.borrow(), bus_error::get_fault_count());
        let check_files = &|py: Python| {
            let is_unreadable = bus_error::get_fault_count() != n_faults;
            file_checks.iter().try_for_each(|check| check.call1(py, (is_unreadable,)).map(drop))
        };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            with_pool(self.n_threads, |pool| self.run_and_poll(pool, job, task, check_files))
        }));
        // Checked first, since genotypes that change during a job can also cause a panic.
        check_files(self.py())?;
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))??;
        Ok(result?)
    }

    /// Runs `task` on `pool`. Checks signals and files and reports progress every `POLL_INTERVAL`.
    fn run_and_poll(
        &self,
        pool: &ThreadPool,
        job: &Job,
        task: &mut (dyn FnMut() + Send),
        check_files: &(dyn Fn(Python) -> PyResult<()> + Sync),
    ) -> PyResult<()> {
        let callback = self.callback.as_unbound();
        self.py().detach(|| {
            let (sender, receiver) = mpsc::channel::<()>();
            pool.in_place_scope(|scope| {
                scope.spawn(move |_| {
                    // Dropping the sender ends the polling loop, even if `task` panics.
                    let _sender = sender;
                    task();
                });
                while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    Python::attach(|py| {
                        py.check_signals()?;
                        check_files(py)?;
                        callback.call1(py, job.progress()).map(drop)
                    })
                    .inspect_err(|_| job.cancel())?;
                }
                Ok(())
            })
        })
    }
}
