//! What the locks are made of under loom, whose threads all take turns on one of the system's.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{AtomicU8, AtomicU64};

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("a panic ends the model")
    }
}

pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(loom::sync::Condvar::new())
    }

    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).expect("a panic ends the model")
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

static NEXT_NUMBER: AtomicU32 = AtomicU32::new(1);

loom::thread_local! {
    static NUMBER: u32 = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
    static HOLDS_LEAF: Cell<bool> = Cell::new(false);
}

pub(crate) fn thread_number() -> u32 {
    NUMBER.with(|number| *number)
}

pub(crate) fn pause(_: Duration) {
    loom::thread::yield_now();
}

#[track_caller]
pub(crate) fn debug_assert_none_held() {
    assert!(!HOLDS_LEAF.with(Cell::get), "a runtime lock is held");
}

pub(crate) struct LeafHeld;

impl LeafHeld {
    #[track_caller]
    pub(crate) fn begin() -> Self {
        debug_assert_none_held();
        HOLDS_LEAF.with(|holds| holds.set(true));
        Self
    }
}

impl Drop for LeafHeld {
    fn drop(&mut self) {
        HOLDS_LEAF.with(|holds| holds.set(false));
    }
}
