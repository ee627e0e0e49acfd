//! Spreading work over the cores, with helper threads that all launches in a process share.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::{cores, spawn};
use crate::fork::PerProcess;
use crate::sync::{Condvar, Mutex, MutexGuard};

/// How often a thread yields before it sleeps, since launches tend to come in runs.
const YIELDS: u32 = 32;

/// A helper ends after this long without work, so that it never keeps a process alive.
const IDLE_LIFETIME: Duration = Duration::from_secs(1);

/// One call of [`spread`]. It lies on the caller's stack.
struct SharedWork<'a> {
    work: &'a (dyn Fn() + Sync),
    /// How many helpers are in it.
    running: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Work that more helpers may join.
struct OpenWork {
    /// Valid while it is on offer, and then while its `running` is not 0.
    work: *const SharedWork<'static>,
    places: usize,
}

// SAFETY: `SharedWork` is `Sync`, and the pointer is followed only while it is valid.
unsafe impl Send for OpenWork {}

#[derive(Default)]
struct PoolState {
    offers: Vec<OpenWork>,
    helpers: usize,
    busy: usize,
    sleeping: usize,
    /// The callers that sleep until their helpers have finished.
    waiting: usize,
}

#[derive(Default)]
struct HelperPool {
    state: Mutex<PoolState>,
    /// Lets a helper look for work without the lock.
    has_offers: AtomicBool,
    offered: Condvar,
    finished: Condvar,
}

/// Runs `work` on this thread, and on helpers that are or become free meanwhile: at most `most` calls in
/// all, and no more than there are cores. Returns when all have, and passes on any panic.
///
/// No helper need come, so each call should take parts of the whole until none is left.
pub fn spread(most: usize, work: &(dyn Fn() + Sync)) {
    static POOL: PerProcess<HelperPool> = PerProcess::new();
    let places: usize = most.min(cores()).saturating_sub(1);
    if places == 0 {
        return work();
    }

    let pool: &'static HelperPool = POOL.get();
    let shared = SharedWork { work, running: AtomicUsize::new(0), panic: Mutex::new(None) };
    pool.offer(OpenWork { work: ptr::from_ref(&shared).cast(), places });
    shared.run();
    pool.withdraw(&shared);

    if let Some(payload) = shared.panic.into_inner() {
        panic::resume_unwind(payload);
    }
}

impl SharedWork<'_> {
    fn run(&self) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(self.work)) {
            self.panic.lock().get_or_insert(payload);
        }
    }
}

fn yield_until(is_ready: impl Fn() -> bool) {
    (0..YIELDS).take_while(|_| !is_ready()).for_each(|_| std::thread::yield_now());
}

impl HelperPool {
    fn offer(&'static self, offer: OpenWork) {
        let mut state = self.state.lock();
        let to_wake: usize = offer.places.min(state.sleeping);
        state.offers.push(offer);
        self.has_offers.store(true, Ordering::Relaxed);

        let wanted: usize = state.offers.iter().map(|offer| offer.places).sum();
        let to_start: usize = (state.busy + wanted).min(cores() - 1).saturating_sub(state.helpers);
        state.helpers += to_start;
        drop(state);

        (0..to_wake).for_each(|_| self.offered.notify_one());
        for _ in 0..to_start {
            // If a helper cannot start, the others do its share.
            if spawn(|| self.help()).is_err() {
                self.state.lock().helpers -= 1;
            }
        }
    }

    /// Lets no more helpers join `shared`, and waits for those that have.
    fn withdraw(&self, shared: &SharedWork<'_>) {
        let mut state = self.state.lock();
        state.offers.retain(|offer| !ptr::addr_eq(offer.work, shared));
        self.has_offers.store(!state.offers.is_empty(), Ordering::Relaxed);
        drop(state);

        let is_finished = || shared.running.load(Ordering::Acquire) == 0;
        yield_until(is_finished);
        if !is_finished() {
            let mut state = self.state.lock();
            state.waiting += 1;
            self.finished.wait_while(state, |_| !is_finished()).waiting -= 1;
        }
    }

    fn help(&self) {
        // The name is only for debuggers and profilers.
        let _ = rustix::thread::set_name(c"offramp-helper");
        while let Some(shared) = self.join_work() {
            // SAFETY: this thread is counted in `running`, so `withdraw` keeps the work alive.
            unsafe { (*shared).run() };

            let mut state = self.state.lock();
            state.busy -= 1;
            // SAFETY: it is still counted, and does not touch the work afterwards.
            let running: &AtomicUsize = unsafe { &(*shared).running };
            if running.fetch_sub(1, Ordering::Release) == 1 && state.waiting > 0 {
                self.finished.notify_all();
            }
        }
    }

    /// Takes a place in the oldest offer. Gives nothing if this helper should end.
    fn join_work(&self) -> Option<*const SharedWork<'static>> {
        yield_until(|| self.has_offers.load(Ordering::Relaxed));
        let mut state = self.wait_for_offer();
        let Some(offer) = state.offers.first_mut() else {
            state.helpers -= 1;
            return None;
        };

        let shared: *const SharedWork<'static> = offer.work;
        // SAFETY: the work is on offer, and the lock keeps it so.
        unsafe { (*shared).running.fetch_add(1, Ordering::Relaxed) };
        offer.places -= 1;
        if offer.places == 0 {
            state.offers.remove(0);
            self.has_offers.store(!state.offers.is_empty(), Ordering::Relaxed);
        }
        state.busy += 1;
        Some(shared)
    }

    fn wait_for_offer(&self) -> MutexGuard<'_, PoolState> {
        let deadline: Instant = Instant::now() + IDLE_LIFETIME;
        let mut state = self.state.lock();
        while state.offers.is_empty()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            state.sleeping += 1;
            state = self.offered.wait_timeout(state, left);
            state.sleeping -= 1;
        }
        state
    }
}
