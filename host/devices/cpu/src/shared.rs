//! The plugin's one lock, and what it guards.
//!
//! It is never held across a call to the loader or into a kernel.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};

use crate::image::PrivateCopy;
use crate::indirect::Target;
use crate::workers::Worker;

pub(crate) struct Shared {
    /// By device and library, so that threads that race to load an image open the same file.
    pub(crate) copies: BTreeMap<(usize, u64), Weak<PrivateCopy>>,
    /// By device and host address.
    pub(crate) indirect_targets: BTreeMap<(usize, usize), Target>,
    pub(crate) idle_workers: Vec<&'static Worker>,
}

static SHARED: Mutex<Shared> = Mutex::new(Shared {
    copies: BTreeMap::new(),
    indirect_targets: BTreeMap::new(),
    idle_workers: Vec::new(),
});

pub(crate) fn lock() -> MutexGuard<'static, Shared> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

struct HeldAcrossFork(UnsafeCell<Option<MutexGuard<'static, Shared>>>);

// SAFETY: only the thread that holds `SHARED` touches the cell.
unsafe impl Sync for HeldAcrossFork {}

static HELD: HeldAcrossFork = HeldAcrossFork(UnsafeCell::new(None));

/// Makes `fork` wait for the lock, so that the child never inherits it held.
pub(crate) fn guard_forks() {
    extern "C" fn prepare() {
        let guard = lock();
        // SAFETY: this thread holds `SHARED`.
        unsafe { *HELD.0.get() = Some(guard) };
    }
    extern "C" fn parent() {
        // SAFETY: this thread has held `SHARED` since `prepare`.
        drop(unsafe { (*HELD.0.get()).take() });
    }
    extern "C" fn child() {
        // SAFETY: this thread has held `SHARED` since `prepare`.
        if let Some(mut shared) = unsafe { (*HELD.0.get()).take() } {
            shared.idle_workers.clear();
        }
    }
    // Each of a program's runtimes starts the plugin, and a second handler would wait for the first.
    static IS_GUARDED: AtomicBool = AtomicBool::new(false);
    if !IS_GUARDED.swap(true, Ordering::Relaxed) {
        // SAFETY: the handlers live as long as the process, since a plugin is never unloaded.
        unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
    }
}
