//! Locks that a panic does not poison, and a cell whose initialiser no thread waits for.
//!
//! A panic has been reported by the time its lock is free, and the data is no worse than none.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{self, PoisonError, TryLockError};
pub use std::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;
use std::{fmt, ptr};

/// [`std::sync::Mutex`] without poisoning.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lock, if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// The value, which no other thread can have.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// [`std::sync::RwLock`] without poisoning.
#[derive(Debug, Default)]
pub struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    /// Waits for any writer.
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for everyone else.
    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// [`std::sync::Condvar`] without poisoning.
#[derive(Debug, Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    /// A condition with no waiters.
    pub const fn new() -> Self {
        Self(sync::Condvar::new())
    }

    /// Sleeps without the lock until woken, which may be for no reason.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    /// As [`wait`](Self::wait), for at most `patience`.
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        patience: Duration,
    ) -> MutexGuard<'a, T> {
        self.0.wait_timeout(guard, patience).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Sleeps without the lock for as long as `must_wait` says.
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        must_wait: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.0.wait_while(guard, must_wait).unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes one waiter.
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// A value that is set once. Threads that race each make one, and the first is kept.
///
/// It is for initialisers that call the loader: a constructor holds the loader lock, so if it waited for
/// another thread's initialiser, both could wait for ever. Nor can a `fork` leave it half set.
pub struct RaceCell<T>(AtomicPtr<T>, PhantomData<sync::OnceLock<T>>);

impl<T> RaceCell<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// The value, if it is set.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or a box that lives as long as the cell.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// Stores `value`, unless another came first. Then that one is the error, and `value` is dropped.
    pub fn set(&self, value: T) -> Result<&T, &T> {
        let made: *mut T = Box::into_raw(Box::new(value));
        let race =
            self.0.compare_exchange(ptr::null_mut(), made, Ordering::AcqRel, Ordering::Acquire);
        // SAFETY: the box that won lives as long as the cell, and no one else has the one that lost.
        unsafe {
            match race {
                Ok(_) => Ok(&*made),
                Err(first) => {
                    drop(Box::from_raw(made));
                    Err(&*first)
                }
            }
        }
    }

    /// The value, which `make` gives if there is none.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.init(make))
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &T {
        self.set(make()).unwrap_or_else(|first| first)
    }
}

impl<T> Default for RaceCell<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for RaceCell<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(out)
    }
}

impl<T> Drop for RaceCell<T> {
    fn drop(&mut self) {
        let value: *mut T = *self.0.get_mut();
        if !value.is_null() {
            // SAFETY: the box is the cell's own.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}

#[cfg(debug_assertions)]
thread_local! {
    static HOLDS_LEAF: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Marks this thread as holding a leaf lock: one under which it takes no other, the loader's included.
/// Debug builds check that, and in others this is nothing.
pub struct LeafHeld(PhantomData<*const ()>);

impl LeafHeld {
    /// Call this just before taking the lock, and drop it with the guard.
    #[inline]
    #[track_caller]
    pub fn begin() -> Self {
        debug_assert_no_leaf_held();
        #[cfg(debug_assertions)]
        HOLDS_LEAF.set(true);
        Self(PhantomData)
    }
}

impl Drop for LeafHeld {
    #[inline]
    fn drop(&mut self) {
        #[cfg(debug_assertions)]
        HOLDS_LEAF.set(false);
    }
}

/// In a debug build, panics if this thread has a [`LeafHeld`].
#[inline]
#[track_caller]
pub fn debug_assert_no_leaf_held() {
    #[cfg(debug_assertions)]
    assert!(!HOLDS_LEAF.get(), "a runtime lock is held");
}
