//! State shared between a running computation and the thread that waits for it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fearless_simd::Level;

use crate::error::{Error, Result};

/// The SIMD level, progress counters and cancellation flag of one computation.
pub struct Job {
    pub level: Level,
    is_cancelled: AtomicBool,
    n_completed: AtomicU64,
    n_total: AtomicU64,
}

impl Job {
    pub fn new(level: Level) -> Self {
        Self { level, is_cancelled: false.into(), n_completed: 0.into(), n_total: 0.into() }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// Returns [`Error::Cancelled`] after [`Self::cancel`]. Long loops poll it many times a second.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Adds `n_units` to the total work that progress is measured against.
    pub fn add_work(&self, n_units: usize) {
        self.n_total.fetch_add(n_units as u64, Relaxed);
    }

    /// Records `n_units` of completed work, then checks for cancellation.
    pub fn advance(&self, n_units: usize) -> Result<()> {
        self.n_completed.fetch_add(n_units as u64, Relaxed);
        self.check_cancelled()
    }

    /// The completed and total units of work.
    pub fn progress(&self) -> (u64, u64) {
        (self.n_completed.load(Relaxed), self.n_total.load(Relaxed))
    }
}
