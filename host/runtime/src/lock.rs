//! The runtime's locks, which are leaves.
//!
//! Registration runs under the loader's lock, so a thread that held one of these while it called
//! the loader, a plugin or an observer could deadlock. Debug builds check the rule.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
pub(crate) use std::sync::atomic::Ordering;
#[cfg(not(loom))]
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard, atomic::AtomicU8, atomic::AtomicU64};

#[cfg(loom)]
pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard, atomic::AtomicU8, atomic::AtomicU64};

#[cfg(not(loom))]
pub(crate) use std::thread::sleep as pause;

#[cfg(loom)]
pub(crate) fn pause(_: std::time::Duration) {
    loom::thread::yield_now();
}

/// A number that no other running thread has.
#[cfg(not(loom))]
pub(crate) fn thread_number() -> u32 {
    rustix::thread::gettid().as_raw_pid().cast_unsigned()
}

/// loom's threads all take turns on one of the system's.
#[cfg(loom)]
pub(crate) fn thread_number() -> u32 {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);
    loom::thread_local! {
        static NUMBER: u32 = NEXT.fetch_add(1, Ordering::Relaxed);
    }
    NUMBER.with(|number| *number)
}

#[cfg(all(debug_assertions, not(loom)))]
thread_local! {
    static IS_HOLDING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cfg(all(debug_assertions, loom))]
loom::thread_local! {
    static IS_HOLDING: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

#[inline]
#[track_caller]
pub(crate) fn debug_assert_none_held() {
    #[cfg(debug_assertions)]
    assert!(!IS_HOLDING.with(std::cell::Cell::get), "a runtime lock is held");
}

/// Marks this thread as holding a lock.
struct Holding;

impl Holding {
    #[inline]
    #[track_caller]
    fn begin() -> Self {
        debug_assert_none_held();
        #[cfg(debug_assertions)]
        IS_HOLDING.with(|is_holding| is_holding.set(true));
        Self
    }
}

impl Drop for Holding {
    #[inline]
    fn drop(&mut self) {
        #[cfg(debug_assertions)]
        IS_HOLDING.with(|is_holding| is_holding.set(false));
    }
}

/// Aligned so that taking the lock does not evict its neighbours from other cores' caches.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Lock<T>(Mutex<T>);

pub(crate) struct Guard<'a, T>(MutexGuard<'a, T>, Holding);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        let holding = Holding::begin();
        Guard(self.lock_beside_others(), holding)
    }

    /// For `fork`, which holds every lock at once.
    #[inline]
    pub(crate) fn lock_beside_others(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Guard<'_, T> {
    pub(crate) fn wait(self, condition: &Condvar) -> Self {
        Self(condition.wait(self.0).unwrap_or_else(PoisonError::into_inner), self.1)
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
