//! What becomes of the workers when their host forks or exits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use offramp_system::fork::{self, ForkMutex};
use offramp_system::{libomp, process, thread};

/// A set of workers that lasts as long as the process.
pub(super) trait ProcessBound: Send + Sync {
    /// Whether this process has started any of them.
    fn is_running(&self) -> bool;
    /// In the child of a `fork`.
    fn abandon(&self);
    /// After the program's destructors.
    fn exit(&self);
}

static BOUND: ForkMutex<Vec<Arc<dyn ProcessBound>>> = ForkMutex::new();
static IS_ANY_BOUND: AtomicBool = AtomicBool::new(false);

/// The thread that is running the process's last destructors, or 0.
static EXITING: AtomicU32 = AtomicU32::new(0);

fn bound() -> Vec<Arc<dyn ProcessBound>> {
    if IS_ANY_BOUND.load(Ordering::Acquire) { BOUND.lock().clone() } else { Vec::new() }
}

pub(super) fn bind(workers: Arc<dyn ProcessBound>) {
    BOUND.lock().push(workers);
    if !IS_ANY_BOUND.swap(true, Ordering::AcqRel) {
        // A child that kept the sockets open would keep the workers alive after their host.
        fork::in_child(|| bound().iter().for_each(|workers| workers.abandon()));
    }
}

/// Holds a thread back for a while if another is ending the process. Ending the workers takes long
/// enough for it to reach libomp, which has shut down by then, and aborts.
#[inline]
pub fn give_way_to_exit() {
    let exiting: u32 = EXITING.load(Ordering::Relaxed);
    if exiting != 0 && exiting != thread::id() {
        std::thread::sleep(Duration::from_secs(2));
        // A destructor must be waiting for this thread.
        EXITING.store(0, Ordering::Relaxed);
    }
}

/// Destructors of any library may launch, and the loader may run this one before them. An exit handler
/// that is added now runs after them all.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn exiting() {
        // Without this, the workers still go when the process does.
        if !libomp::is_exiting_inside_construct()
            && bound().iter().any(|workers| workers.is_running())
        {
            EXITING.store(thread::id(), Ordering::Relaxed);
            // SAFETY: neither the drop-in library nor a plugin is ever unloaded.
            unsafe { process::at_exit_with_status(|_| bound().iter().for_each(|it| it.exit())) };
        }
    }
    exiting
};
