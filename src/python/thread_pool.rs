//! Thread pools for jobs. Rayon's global pool would deadlock in a forked child process.

use std::cell::Cell;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::bus_error;
use crate::error::{Error, Result};

struct CachedPool {
    pid: u32,
    n_threads: usize,
    pool: Option<ThreadPool>,
}

impl Drop for CachedPool {
    /// Leaks the pool in a forked child: its threads are gone, so dropping it could deadlock.
    fn drop(&mut self) {
        if self.pid != std::process::id() {
            std::mem::forget(self.pool.take());
        }
    }
}

thread_local! {
    /// The calling thread's last pool. Spawning threads takes longer than a small job.
    static POOL_CACHE: Cell<Option<CachedPool>> = const { Cell::new(None) };
}

/// Calls `task` with a pool of `n_threads` threads, or of one per core if `n_threads` is 0.
pub fn with_pool<T>(n_threads: usize, task: impl FnOnce(&ThreadPool) -> T) -> Result<T> {
    let pid = std::process::id();
    let entry = POOL_CACHE.take().filter(|entry| entry.pid == pid && entry.n_threads == n_threads);
    let pool = match entry.and_then(|mut entry| entry.pool.take()) {
        Some(pool) => pool,
        None => ThreadPoolBuilder::new()
            .num_threads(n_threads)
            .start_handler(|_| bus_error::protect_thread())
            .build()
            .map_err(|error| Error::Input(format!("threads: {error}")))?,
    };
    let result = task(&pool);
    POOL_CACHE.set(Some(CachedPool { pid, n_threads, pool: Some(pool) }));
    Ok(result)
}
