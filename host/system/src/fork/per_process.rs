//! A value that the child of a `fork` starts afresh.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{fmt, ptr};

use super::Generation;

struct Owned<T> {
    owner: Generation,
    value: T,
}

/// A value that each process makes on first use. Threads that race each make one, and the first is kept.
///
/// A child leaks its parent's, since a thread that the child lacks may have been changing it.
pub struct PerProcess<T>(AtomicPtr<Owned<T>>, PhantomData<OnceLock<T>>);

impl<T> PerProcess<T> {
    /// No value yet.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// This process's value, if it has made one.
    #[inline]
    pub fn existing(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or a box that lives at least as long as `self`.
        let owned: &Owned<T> = unsafe { self.0.load(Ordering::Acquire).as_ref() }?;
        owned.owner.is_current().then_some(&owned.value)
    }

    /// This process's value, which starts as the default.
    #[inline]
    pub fn get(&self) -> &T
    where
        T: Default,
    {
        self.get_or_init(T::default)
    }

    /// This process's value, which `make` gives if there is none.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try_init(|| Ok::<T, Infallible>(make()));
        value
    }

    /// As [`get_or_init`](Self::get_or_init). After an error there is still no value.
    #[inline]
    pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.existing().map_or_else(|| Ok(self.publish(make()?)), Ok)
    }

    #[cold]
    fn publish(&self, value: T) -> &T {
        let made = Box::into_raw(Box::new(Owned { owner: Generation::current(), value }));
        let replace_foreign = |known: *mut Owned<T>| {
            // SAFETY: a box that has been published lives at least as long as `self`.
            unsafe { known.as_ref() }.is_none_or(|known| !known.owner.is_current()).then_some(made)
        };
        let race = self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, replace_foreign);

        // SAFETY: no one else has a box that lost, and the one that won lives as long as `self`.
        unsafe {
            if race.is_err() {
                drop(Box::from_raw(made));
            }
            &(*race.err().unwrap_or(made)).value
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for PerProcess<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.existing().fmt(out)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.existing().is_some() {
            // SAFETY: the box is this value's own, and was made in this process.
            drop(unsafe { Box::from_raw(*self.0.get_mut()) });
        }
    }
}
