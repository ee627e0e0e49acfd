//! Once-only work that may call foreign code, and so may be re-entered or wait for the loader.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use offramp_system::fork::Generation;

use crate::lock;

const POLL: Duration = Duration::from_micros(100);

/// A `OnceLock` that gives up where that one would deadlock. It holds no lock while it waits, so it
/// is also safe across `fork`.
#[derive(Debug)]
pub(crate) struct Gate<T> {
    result: OnceLock<T>,
    /// The generation of the process and the thread that took the work on, or 0.
    owner: AtomicU64,
}

impl<T> Default for Gate<T> {
    fn default() -> Self {
        Self { result: OnceLock::new(), owner: AtomicU64::new(0) }
    }
}

impl<T> Gate<T> {
    pub(crate) fn get(&self) -> Option<&T> {
        self.result.get()
    }

    /// The result of `work`, which runs once unless it panics. It is `None` if the work is in progress
    /// further up this thread's stack, or on another thread that does not finish within `patience`.
    pub(crate) fn pass(&self, patience: Duration, work: impl FnOnce() -> T) -> Option<&T> {
        lock::debug_assert_none_held();
        if let Some(result) = self.get() {
            return Some(result);
        }
        let (me, start) = (this_thread(), Instant::now());
        // Work that a thread of the parent process began will never finish here.
        let take_on = |owner: u64| (owner >> 32 != me >> 32).then_some(me);
        while let Err(owner) = self.owner.fetch_update(Ordering::AcqRel, Ordering::Acquire, take_on)
        {
            if owner == me || self.get().is_some() || start.elapsed() >= patience {
                return self.get();
            }
            lock::pause(POLL);
        }

        let abandon = Abandon(&self.owner);
        let result = work();
        std::mem::forget(abandon);
        Some(self.result.get_or_init(|| result))
    }

    /// Whether another thread has taken the work on, and has not finished it.
    pub(crate) fn is_busy_elsewhere(&self) -> bool {
        self.get().is_none() && ![0, this_thread()].contains(&self.owner.load(Ordering::Acquire))
    }
}

fn this_thread() -> u64 {
    u64::from(Generation::current().number()) << 32 | u64::from(lock::thread_number())
}

/// Leaves work that panics to whoever passes next.
struct Abandon<'a>(&'a AtomicU64);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_nested_pass_does_not_wait_for_itself() {
        let gate = Gate::default();
        let outer = gate.pass(Duration::MAX, || gate.pass(Duration::MAX, || true).is_some());
        assert_eq!(outer, Some(&false));
    }

    #[test]
    fn work_that_panics_is_left_to_a_thread_that_waits() {
        let (gate, barrier) = (Gate::default(), Barrier::new(2));
        std::thread::scope(|scope| {
            let first = scope.spawn(|| {
                gate.pass(Duration::MAX, || {
                    barrier.wait();
                    panic!("in the work")
                })
            });
            barrier.wait();
            assert_eq!(gate.pass(Duration::from_secs(60), || 2), Some(&2));
            assert!(first.join().is_err());
        });
    }

    #[test]
    fn another_thread_gives_up_or_gets_the_one_result() {
        let (gate, barrier) = (Gate::default(), Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                gate.pass(Duration::MAX, || {
                    barrier.wait();
                    barrier.wait();
                    1
                })
            });
            barrier.wait();
            assert_eq!(gate.pass(Duration::ZERO, || 2), None);
            barrier.wait();
            assert_eq!(gate.pass(Duration::MAX, || 3), Some(&1));
        });
    }
}
