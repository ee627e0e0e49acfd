//! Waiting for another thread, which is usually about to be ready.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::thread::futex;

/// A few microseconds, about the cost of a sleep.
const SPINS: u32 = 256;

/// These give the core to any thread that wants it, and otherwise take some tens of microseconds.
const YIELDS: u32 = 128;

const NAP: Duration = Duration::from_micros(50);

/// Spins until `is_ready`, for about as long as a sleep would cost. Says whether it is.
///
/// Beside a thread that spins for good, as libomp's do in `taskwait`, a yield would give away a whole time
/// slice. A sleeper that is woken gets the core at once.
#[inline]
pub fn spin(is_ready: impl Fn() -> bool) -> bool {
    let after_pause = |_| {
        std::hint::spin_loop();
        is_ready()
    };
    is_ready() || (0..SPINS).any(after_pause)
}

/// Spins and then yields until `is_ready`, for a thread that may need this one's core. Says whether it is.
#[inline]
pub fn linger(is_ready: impl Fn() -> bool) -> bool {
    let after_yield = |_| {
        std::thread::yield_now();
        is_ready()
    };
    spin(&is_ready) || (0..YIELDS).any(after_yield)
}

/// Waits until `is_ready`, where nothing will wake this thread.
pub fn poll(is_ready: impl Fn() -> bool) {
    if !linger(&is_ready) {
        while !is_ready() {
            std::thread::sleep(NAP);
        }
    }
}

/// Sleeps if `word` holds `value`. It may return for no reason.
pub(super) fn sleep(word: &AtomicU32, value: u32) {
    // An early return only means looking again.
    let _ = futex::wait(word, futex::Flags::PRIVATE, value, None);
}

pub(super) fn wake(word: &AtomicU32, count: i32) {
    // The only errors are for a bad address.
    let _ = futex::wake(word, futex::Flags::PRIVATE, count.cast_unsigned());
}

/// A mutex that is one word of zeros when free, so that it can lie in another language's data.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct WordLock(AtomicU32);

impl WordLock {
    const FREE: u32 = 0;
    const HELD: u32 = 1;
    const CONTENDED: u32 = 2;

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) {
        let take = || {
            self.0
                .compare_exchange(Self::FREE, Self::HELD, Ordering::Acquire, Ordering::Relaxed)
                .is_ok()
        };
        if take() || linger(|| self.0.load(Ordering::Relaxed) == Self::FREE && take()) {
            return;
        }
        while self.0.swap(Self::CONTENDED, Ordering::Acquire) != Self::FREE {
            sleep(&self.0, Self::CONTENDED);
        }
    }

    /// Frees the lock, which this thread has taken.
    #[inline]
    pub fn unlock(&self) {
        if self.0.swap(Self::FREE, Ordering::Release) == Self::CONTENDED {
            wake(&self.0, 1);
        }
    }
}

/// A barrier that can be used again at once. Unlike the standard one, it lingers before it sleeps.
#[derive(Debug, Default)]
pub struct Barrier {
    arrived: AtomicU32,
    /// Twice the rounds that have ended, and [`Self::HAS_SLEEPERS`].
    round: AtomicU32,
}

impl Barrier {
    const HAS_SLEEPERS: u32 = 1;

    /// Waits until `count` threads have called this. They see what the others wrote before.
    pub fn wait(&self, count: u32) {
        let current = || self.round.load(Ordering::Acquire) & !Self::HAS_SLEEPERS;
        let round: u32 = current();

        if self.arrived.fetch_add(1, Ordering::AcqRel) + 1 == count {
            self.arrived.store(0, Ordering::Relaxed);
            let before: u32 = self.round.swap(round.wrapping_add(2), Ordering::Release);
            if before & Self::HAS_SLEEPERS != 0 {
                wake(&self.round, i32::MAX);
            }
        } else if !linger(|| current() != round) {
            let marked: u32 = round | Self::HAS_SLEEPERS;
            while current() == round {
                let _ = self.round.compare_exchange(
                    round,
                    marked,
                    Ordering::Relaxed,
                    Ordering::Relaxed,
                );
                sleep(&self.round, marked);
            }
        }
    }
}
