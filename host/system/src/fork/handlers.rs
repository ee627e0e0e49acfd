//! The `pthread_atfork` handlers of this shared object.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::{Guarded, Release, Side, generation};
use crate::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use crate::thread;

/// Something that takes part in every `fork`.
pub(super) enum ForkParticipant {
    Static(&'static dyn Guarded),
    Shared(Weak<dyn Guarded>),
    InChild(fn()),
}

static PARTICIPANTS: Mutex<Vec<ForkParticipant>> = Mutex::new(Vec::new());

/// Read by [`postpone`], and written across a `fork`.
static POSTPONED: RwLock<()> = RwLock::new(());

/// All that the forking thread holds.
struct HeldAcrossFork {
    postponed: RwLockWriteGuard<'static, ()>,
    participants: MutexGuard<'static, Vec<ForkParticipant>>,
    releases: Vec<Release<'static>>,
    /// What some of `releases` borrow from.
    kept_alive: Vec<Arc<dyn Guarded>>,
}

/// A thread-local would not do, since its first use may wait for the loader.
struct Forking {
    /// The [`thread::token`] of the thread that has `held`, or 0.
    thread: AtomicU64,
    held: UnsafeCell<Option<HeldAcrossFork>>,
}

// SAFETY: only the thread that holds `PARTICIPANTS` touches the cell.
unsafe impl Sync for Forking {}

static FORKING: Forking = Forking { thread: AtomicU64::new(0), held: UnsafeCell::new(None) };

/// No thread may go on before the handlers are in place, or wait for another that a `fork` could take
/// away. So threads that race here each register them, and the handlers ignore a repeated call.
pub(super) fn register() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.load(Ordering::Acquire) {
        // SAFETY: glibc ties the handlers to this object, and removes them if that is unloaded.
        unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) };
        IS_REGISTERED.store(true, Ordering::Release);
    }
}

pub(super) fn add(participant: ForkParticipant) {
    register();
    let mut participants = PARTICIPANTS.lock();
    participants.retain(|participant| !matches!(participant, ForkParticipant::Shared(weak) if weak.strong_count() == 0));
    participants.push(participant);
}

/// Makes any `fork` wait, while this thread holds a lock of the C library that a child would inherit.
pub(crate) fn postpone() -> RwLockReadGuard<'static, ()> {
    register();
    POSTPONED.read()
}

extern "C" fn prepare() {
    if FORKING.thread.load(Ordering::Relaxed) == thread::token() {
        return;
    }
    let postponed = POSTPONED.write();
    let participants = PARTICIPANTS.lock();

    let mut releases: Vec<Release<'static>> = Vec::new();
    let mut kept_alive: Vec<Arc<dyn Guarded>> = Vec::new();
    for participant in participants.iter() {
        match participant {
            ForkParticipant::Static(value) => releases.push(value.hold()),
            ForkParticipant::Shared(weak) => {
                let Some(value) = weak.upgrade() else { continue };
                // SAFETY: `finish` keeps the value alive until it has run the release.
                releases.push(unsafe { &*Arc::as_ptr(&value) }.hold());
                kept_alive.push(value);
            }
            ForkParticipant::InChild(_) => {}
        }
    }

    // SAFETY: this thread holds `PARTICIPANTS`.
    unsafe {
        *FORKING.held.get() = Some(HeldAcrossFork { postponed, participants, releases, kept_alive })
    };
    FORKING.thread.store(thread::token(), Ordering::Relaxed);
}

extern "C" fn in_parent() {
    finish(Side::Parent);
}

extern "C" fn in_child() {
    finish(Side::Child);
}

fn finish(side: Side) {
    if FORKING.thread.load(Ordering::Relaxed) != thread::token() {
        return;
    }
    FORKING.thread.store(0, Ordering::Relaxed);
    // SAFETY: this thread has held `PARTICIPANTS` since `prepare`.
    let Some(held) = (unsafe { (*FORKING.held.get()).take() }) else { return };

    let mut child_handlers: Vec<fn()> = Vec::new();
    if side == Side::Child {
        generation::end();
        child_handlers.extend(held.participants.iter().filter_map(
            |participant| match participant {
                ForkParticipant::InChild(handler) => Some(handler),
                _ => None,
            },
        ));
    }

    // A release may use anything else in this module, so the module's own locks go first.
    drop((held.participants, held.postponed));
    held.releases.into_iter().rev().for_each(|release| release(side));
    drop(held.kept_alive);
    child_handlers.into_iter().for_each(|handler| handler());
}
