//! A watcher's state, which the child of a `fork` starts afresh.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A value behind a lock, made on first use. The lock is a leaf, like the runtime's.
pub(crate) struct PerProcess<T>(AtomicPtr<Mutex<T>>, PhantomData<Mutex<T>>);

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let mut state = self.0.load(Ordering::Acquire);
        if state.is_null() {
            let made: *mut Mutex<T> = Box::into_raw(Box::default());
            let first = self.0.compare_exchange(state, made, Ordering::AcqRel, Ordering::Acquire);
            state = first.err().unwrap_or(made);
            if state != made {
                // SAFETY: the box lost the race, so no one else has it.
                drop(unsafe { Box::from_raw(made) });
            }
        }
        // SAFETY: a box that has been published is never freed.
        unsafe { &*state }.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Leaks the value, since a thread that the child lacks may have been changing it.
    pub(crate) fn abandon(&self) {
        self.0.store(ptr::null_mut(), Ordering::Release);
    }
}
