//! Once-only work that may call foreign code, and so may be re-entered or wait for the loader.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::lock;

const POLL: Duration = Duration::from_micros(100);

/// A `OnceLock` that gives up where that one would deadlock. It holds no lock while it waits, so it
/// is also safe across `fork`.
#[derive(Debug)]
pub(crate) struct Gate<T> {
    result: OnceLock<T>,
    /// The process and thread that took the work on, or 0.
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

    /// The result of `work`, which runs once. It is `None` if the work is in progress further up
    /// this thread's stack, or on another thread that does not finish within `patience`.
    pub(crate) fn pass(&self, patience: Duration, work: impl FnOnce() -> T) -> Option<&T> {
        lock::debug_assert_none_held();
        if let Some(result) = self.get() {
            return Some(result);
        }
        let process = u64::from(std::process::id());
        let me = process << 32 | u64::from(lock::thread_number());
        // Work that a thread of the parent process began will never finish here.
        let take_on = |owner: u64| (owner >> 32 != process).then_some(me);
        match self.owner.fetch_update(Ordering::AcqRel, Ordering::Acquire, take_on) {
            Ok(_) => {
                let result = work();
                return Some(self.result.get_or_init(|| result));
            }
            Err(owner) if owner == me => return None,
            Err(_) => {}
        }
        let start = Instant::now();
        while self.get().is_none() && start.elapsed() < patience {
            lock::pause(POLL);
        }
        self.get()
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
