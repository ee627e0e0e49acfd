//! Holding back signals, so that a handler that calls `exit` never finds this thread holding a lock.

use std::cell::Cell;
use std::{mem, ptr};

/// A thread's own faults cannot wait.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

thread_local! {
    /// The mask that the program had, while signals are deferred.
    static EARLIER: Cell<Option<libc::sigset_t>> = const { Cell::new(None) };
}

/// Runs `work`, and only then the handlers of the signals that have come meanwhile.
pub fn defer_signals<T>(work: impl FnOnce() -> T) -> T {
    if EARLIER.get().is_some() {
        return work();
    }

    // SAFETY: zeros are valid sets, which are this function's own, and only this thread's mask changes.
    unsafe {
        let [mut deferred, mut earlier]: [libc::sigset_t; 2] = mem::zeroed();
        libc::sigfillset(&mut deferred);
        for fault in FAULTS {
            libc::sigdelset(&mut deferred, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &deferred, &mut earlier);
        EARLIER.set(Some(earlier));
    }
    let result: T = work();
    stop_deferring();
    result
}

/// Lets signals in again at once. Work that may wait for ever calls this, so that it can be interrupted.
pub fn stop_deferring() {
    if let Some(earlier) = EARLIER.take() {
        // SAFETY: the set is one that this thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, ptr::null_mut()) };
    }
}
