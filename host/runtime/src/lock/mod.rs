//! The runtime's locks, which are leaves, and loom's stand-ins for them.
//!
//! Registration runs under the loader's lock, so a thread that held one of these while it called
//! the loader, a backend or a tool could deadlock. Debug builds check the rule.

#[cfg(loom)]
mod model;

use std::ops::{Deref, DerefMut};
pub(crate) use std::sync::atomic::Ordering;

#[cfg(loom)]
pub(crate) use self::model::{
    AtomicU8, AtomicU64, Condvar, LeafHeld, Mutex, MutexGuard, debug_assert_none_held, pause,
    thread_number,
};
#[cfg(not(loom))]
pub(crate) use {
    offramp_system::sync::debug_assert_no_leaf_held as debug_assert_none_held,
    offramp_system::sync::{Condvar, LeafHeld, Mutex, MutexGuard},
    offramp_system::thread::id as thread_number,
    std::sync::atomic::{AtomicU8, AtomicU64},
    std::thread::sleep as pause,
};

/// Aligned so that taking the lock does not evict its neighbours from other cores' caches.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Lock<T>(Mutex<T>);

pub(crate) struct Guard<'a, T>(MutexGuard<'a, T>, LeafHeld);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        let held = LeafHeld::begin();
        Guard(self.0.lock(), held)
    }

    /// For `fork`, which holds every lock at once.
    pub(crate) fn lock_beside_others(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

impl<T> Guard<'_, T> {
    pub(crate) fn wait(self, condition: &Condvar) -> Self {
        Self(condition.wait(self.0), self.1)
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
