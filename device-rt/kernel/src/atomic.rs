//! Numbers that any thread may read and change.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};

use bytemuck::{Pod, cast};

mod sealed {
    pub trait Operations: Sized {
        type Storage: Sync;

        fn load(at: &Self::Storage) -> Self;
        fn store(at: &Self::Storage, value: Self);
        fn swap(at: &Self::Storage, value: Self) -> Self;
        fn compare_exchange(at: &Self::Storage, old: Self, new: Self) -> Result<Self, Self>;
        fn add(at: &Self::Storage, value: Self) -> Self;
        fn min(at: &Self::Storage, value: Self) -> Self;
        fn max(at: &Self::Storage, value: Self) -> Self;
    }

    pub trait BitOperations: Operations {
        fn and(at: &Self::Storage, value: Self) -> Self;
        fn or(at: &Self::Storage, value: Self) -> Self;
        fn xor(at: &Self::Storage, value: Self) -> Self;
    }
}

use sealed::{BitOperations, Operations};

/// What an [`Atomic`] can hold: `u32`, `i32`, `u64`, `i64`, `f32` or `f64`.
pub trait Number: Pod + Operations {}

/// The [`Number`]s that are integers.
pub trait Integer: Number + BitOperations {}

/// A number that all threads may read and change, in a buffer or in a block's shared memory.
///
/// Every operation is relaxed: it is indivisible, but only a [barrier](crate::Thread::barrier) or the end
/// of the launch orders it against other threads' work. Each `fetch_` method returns the old value.
#[repr(transparent)]
pub struct Atomic<T: Number>(T::Storage);

impl<T: Number> Atomic<T> {
    /// Reads the value.
    #[inline(always)]
    pub fn load(&self) -> T {
        T::load(&self.0)
    }

    /// Sets the value.
    #[inline(always)]
    pub fn store(&self, value: T) {
        T::store(&self.0, value);
    }

    /// Sets the value, and returns the old one.
    #[inline(always)]
    pub fn swap(&self, value: T) -> T {
        T::swap(&self.0, value)
    }

    /// Sets the value to `new` if it has the bits of `old`. Either way, gives what it was.
    #[inline(always)]
    pub fn compare_exchange(&self, old: T, new: T) -> Result<T, T> {
        T::compare_exchange(&self.0, old, new)
    }

    /// Adds to the value. Integers wrap.
    #[inline(always)]
    pub fn fetch_add(&self, value: T) -> T {
        T::add(&self.0, value)
    }

    /// Keeps the smaller of the two, and a number rather than a NaN.
    #[inline(always)]
    pub fn fetch_min(&self, value: T) -> T {
        T::min(&self.0, value)
    }

    /// Keeps the larger of the two, and a number rather than a NaN.
    #[inline(always)]
    pub fn fetch_max(&self, value: T) -> T {
        T::max(&self.0, value)
    }
}

impl<T: Integer> Atomic<T> {
    /// Clears the bits that `value` lacks.
    #[inline(always)]
    pub fn fetch_and(&self, value: T) -> T {
        T::and(&self.0, value)
    }

    /// Sets the bits of `value`.
    #[inline(always)]
    pub fn fetch_or(&self, value: T) -> T {
        T::or(&self.0, value)
    }

    /// Flips the bits of `value`.
    #[inline(always)]
    pub fn fetch_xor(&self, value: T) -> T {
        T::xor(&self.0, value)
    }
}

impl<T: Number + fmt::Debug> fmt::Debug for Atomic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load().fmt(f)
    }
}

/// The operations that only move bits, and so are the same for integers and floats.
macro_rules! moves {
    ($storage:ty) => {
        type Storage = $storage;

        #[inline(always)]
        fn load(at: &$storage) -> Self {
            cast(at.load(Relaxed))
        }

        #[inline(always)]
        fn store(at: &$storage, value: Self) {
            at.store(cast(value), Relaxed);
        }

        #[inline(always)]
        fn swap(at: &$storage, value: Self) -> Self {
            cast(at.swap(cast(value), Relaxed))
        }

        #[inline(always)]
        fn compare_exchange(at: &$storage, old: Self, new: Self) -> Result<Self, Self> {
            at.compare_exchange(cast(old), cast(new), Relaxed, Relaxed).map(cast).map_err(cast)
        }
    };
}

macro_rules! forward {
    ($($name:ident = $method:ident),*) => {$(
        #[inline(always)]
        fn $name(at: &Self::Storage, value: Self) -> Self {
            at.$method(value, Relaxed)
        }
    )*};
}

macro_rules! integers {
    ($($integer:ty: $storage:ty),*) => {$(
        impl Number for $integer {}

        impl Integer for $integer {}

        impl Operations for $integer {
            moves!($storage);
            forward!(add = fetch_add, min = fetch_min, max = fetch_max);
        }

        impl BitOperations for $integer {
            forward!(and = fetch_and, or = fetch_or, xor = fetch_xor);
        }
    )*};
}

integers!(u32: AtomicU32, i32: AtomicI32, u64: AtomicU64, i64: AtomicI64);

#[inline(always)]
fn update<T: Number>(at: &T::Storage, change: impl Fn(T) -> T) -> T {
    let mut old = T::load(at);
    while let Err(now) = T::compare_exchange(at, old, change(old)) {
        old = now;
    }
    old
}

macro_rules! floats {
    ($($float:ty: $storage:ty = $add:literal),*) => {$(
        impl Number for $float {}

        impl Operations for $float {
            moves!($storage);

            #[cfg(unix)]
            #[inline(always)]
            fn add(at: &$storage, value: Self) -> Self {
                update(at, |old: Self| old + value)
            }

            // GPUs have an instruction for this that Rust cannot ask for, so the build supplies it.
            #[cfg(not(unix))]
            #[inline(always)]
            fn add(at: &$storage, value: Self) -> Self {
                unsafe extern "C" {
                    #[link_name = $add]
                    safe fn add(at: &$storage, value: $float) -> $float;
                }
                add(at, value)
            }

            #[inline(always)]
            fn min(at: &$storage, value: Self) -> Self {
                update(at, |old: Self| old.min(value))
            }

            #[inline(always)]
            fn max(at: &$storage, value: Self) -> Self {
                update(at, |old: Self| old.max(value))
            }
        }
    )*};
}

floats!(f32: AtomicU32 = "__offramp_atomic_add_float", f64: AtomicU64 = "__offramp_atomic_add_double");
