//! Keeping other threads' constructs away from libomp while `exit` takes it apart.
//!
//! Every construct asks libomp for the default device. After libomp's destructor that call starts
//! libomp again on what is left of its state, and during it the call reads freed memory.
//!
//! Constructs must work until then, since the program's destructors may wait for them. So other
//! threads are stopped by a destructor that runs just before libomp's.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering, compiler_fence};
use std::time::{Duration, Instant};

use super::Libomp;
use crate::thread::token as this_thread;
use crate::{fork, loader, process};

const POLL: Duration = Duration::from_millis(1);

/// How long `exit` waits for the constructs that are under way. A kernel may never end.
const PATIENCE: Duration = Duration::from_millis(500);

/// How long a thread stays away. The process has ended by then, unless its exit waits for this thread.
const ABSENCE: Duration = Duration::from_secs(5);

/// A thread's flag that it is inside a construct. The flags form a list, and are reused and never freed.
#[repr(align(128))]
pub struct Activity {
    /// The [token](crate::thread::token) of the thread that has it, or 0.
    owner: AtomicU64,
    is_busy: AtomicBool,
    next: AtomicPtr<Activity>,
}

static FIRST: AtomicPtr<Activity> = AtomicPtr::new(ptr::null_mut());

/// The thread that is about to take libomp apart, or 0.
static EXITING: AtomicU64 = AtomicU64::new(0);

/// See [`is_exiting_inside_construct`].
static HAS_EXITED_INSIDE: AtomicBool = AtomicBool::new(false);

/// Whether `exit` was called in the middle of one of its own thread's constructs, as by a signal handler.
/// That construct may hold any lock for ever, so nothing can be tidied up.
pub fn is_exiting_inside_construct() -> bool {
    HAS_EXITED_INSIDE.load(Ordering::Relaxed)
}

fn all() -> impl Iterator<Item = &'static Activity> {
    // SAFETY: each link is null or a leaked box.
    let follow = |link: &AtomicPtr<Activity>| unsafe { link.load(Ordering::Acquire).as_ref() };
    std::iter::successors(follow(&FIRST), move |activity| follow(&activity.next))
}

fn of_other_threads() -> impl Iterator<Item = &'static Activity> {
    all().filter(|activity| ![0, this_thread()].contains(&activity.owner.load(Ordering::Relaxed)))
}

impl Activity {
    /// A flag for this thread, until it is [released](Activity::release).
    ///
    /// # Safety
    /// The calling object must never be unloaded.
    pub unsafe fn claim() -> &'static Self {
        let thread: u64 = this_thread();
        let take = |it: &&Self| {
            it.owner.compare_exchange(0, thread, Ordering::AcqRel, Ordering::Relaxed).is_ok()
        };
        all().find(take).unwrap_or_else(|| Self::add(thread))
    }

    fn add(thread: u64) -> &'static Self {
        let made: &Self = Box::leak(Box::new(Self {
            owner: thread.into(),
            is_busy: false.into(),
            next: AtomicPtr::default(),
        }));
        let earlier = FIRST.fetch_update(Ordering::AcqRel, Ordering::Acquire, |first| {
            made.next.store(first, Ordering::Release);
            Some(ptr::from_ref(made).cast_mut())
        });

        if earlier.is_ok_and(|first| first.is_null()) {
            fork::in_child(forked);
        }

        // Each new thread registers it, since a handler from before `main` runs after libomp's end.
        process::at_exit(prepare);
        made
    }

    /// Gives the flag up, for another thread to claim.
    pub fn release(&self) {
        self.is_busy.store(false, Ordering::Relaxed);
        self.owner.store(0, Ordering::Release);
    }

    /// Marks the start of a construct, and holds the thread up if another is ending the process.
    /// libomp finishes `nowait` constructs before it ends, so those are never held up.
    #[inline]
    pub fn begin(&self, is_nowait: bool) {
        self.is_busy.store(true, Ordering::Relaxed);
        // The exiting thread sleeps before it reads the flag, which spares this one a real fence.
        compiler_fence(Ordering::SeqCst);
        if EXITING.load(Ordering::Relaxed) != 0 && !is_nowait {
            self.stay_away();
        }
    }

    /// Marks the end of a construct.
    #[inline]
    pub fn end(&self) {
        self.is_busy.store(false, Ordering::Release);
    }

    #[cold]
    fn stay_away(&self) {
        if EXITING.load(Ordering::Relaxed) != this_thread() {
            self.end();
            std::thread::sleep(ABSENCE);
            EXITING.store(0, Ordering::Relaxed);
        }
    }
}

/// The child of a `fork` has no other threads.
fn forked() {
    of_other_threads().for_each(Activity::release);
    EXITING.store(0, Ordering::Relaxed);
}

extern "C" fn prepare() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    let is_own = |activity: &&Activity| activity.owner.load(Ordering::Relaxed) == this_thread();
    if all().filter(is_own).any(|activity| activity.is_busy.load(Ordering::Relaxed)) {
        HAS_EXITED_INSIDE.store(true, Ordering::Relaxed);
    }

    if of_other_threads().next().is_none() || IS_PREPARED.swap(true, Ordering::Relaxed) {
        return;
    }
    let Some(name) = super::get().and_then(Libomp::file_name) else { return };

    // If this fails, only a program that goes on offloading is at risk, so nothing is said.
    // SAFETY: libomp is loaded, and `claim` was promised that this object stays so.
    let _ = unsafe { loader::add_destructor_before(&name, before_libomp_ends) };
}

extern "C" fn before_libomp_ends() {
    EXITING.store(this_thread(), Ordering::SeqCst);
    let start = Instant::now();
    loop {
        std::thread::sleep(POLL);
        let is_busy = |activity: &Activity| activity.is_busy.load(Ordering::Acquire);
        if !of_other_threads().any(is_busy) || start.elapsed() > PATIENCE {
            return;
        }
    }
}
