//! Turns SIGBUS on a worker thread into an error.
//!
//! Reading a page of a mapped .bed raises SIGBUS once another program has truncated the file.
//! The handler maps zeros over that page so that the read completes, and counts the event.
//! `Runner::run` then discards the result of every job that ran at the time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

static FAULT_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Returns the number of pages that were unreadable since the process started.
pub fn get_fault_count() -> usize {
    FAULT_COUNT.load(SeqCst)
}

/// Handles SIGBUS on the calling thread. Other threads keep the previous handler.
pub fn protect_thread() {
    #[cfg(unix)]
    handler::install_handler();
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod handler {
    use std::cell::Cell;
    use std::sync::OnceLock;
    use std::{mem, ptr};

    use libc::{SIGBUS, c_int, c_void, sigaction, siginfo_t};

    use super::{FAULT_COUNT, SeqCst};

    /// The previous action for SIGBUS, and the page size.
    static HANDLER_STATE: OnceLock<(sigaction, usize)> = OnceLock::new();

    thread_local! {
        static IS_PROTECTED: Cell<bool> = const { Cell::new(false) };
    }

    pub fn install_handler() {
        IS_PROTECTED.set(true);
        // SAFETY: all-zero bytes are a valid `sigaction`, and both pointers outlive the call.
        HANDLER_STATE.get_or_init(|| unsafe {
            let (mut action, mut old_action): (sigaction, sigaction) = mem::zeroed();
            action.sa_sigaction = handle_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            sigaction(SIGBUS, &action, &mut old_action);
            (old_action, libc::sysconf(libc::_SC_PAGESIZE) as usize)
        });
    }

    extern "C" fn handle_signal(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
        // Before `HANDLER_STATE` is set, returning repeats the access and so the signal.
        let Some((old_action, page_size)) = HANDLER_STATE.get() else { return };
        // SAFETY: the kernel passes a valid `info`. The replaced page was unreadable, and jobs
        // only read mapped files, so no data is lost. Each call is a plain system call.
        unsafe {
            if (*info).si_code == libc::BUS_ADRERR && IS_PROTECTED.get() {
                FAULT_COUNT.fetch_add(1, SeqCst);
                let page = (*info).si_addr().map_addr(|address| address & !(page_size - 1));
                let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                if libc::mmap(page, *page_size, libc::PROT_READ, flags, -1, 0) == page {
                    return;
                }
            }
            sigaction(SIGBUS, old_action, ptr::null_mut());
            libc::raise(SIGBUS);
        }
    }
}
