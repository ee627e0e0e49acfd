//! Variables in the memory that a block's threads share.

use core::sync::atomic::AtomicU32;

/// Declares functions that each give one variable of the block. It starts with any bits.
///
/// Rust cannot declare such memory, so the build defines the imported function, and reads the
/// variable's size from its name.
#[macro_export]
macro_rules! team_local {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident: $type:ty = $bytes:literal bytes;)*) => {$(
        $(#[$attribute])*
        #[inline(always)]
        $visibility fn $name() -> $crate::TeamLocal<$type> {
            const { assert!(size_of::<$type>() == $bytes) };
            unsafe extern "C" {
                #[link_name = concat!("__offramp_team_local.", stringify!($name), ".", $bytes)]
                safe fn address() -> *mut u8;
            }
            // SAFETY: the build gives each name that many bytes, aligned for any type of that size.
            unsafe { $crate::TeamLocal::new(address().cast()) }
        }
    )*};
}

/// A variable that each block has one of.
#[derive(Clone, Copy)]
pub struct TeamLocal<T>(*mut T);

impl<T> TeamLocal<T> {
    /// # Safety
    /// `address` must be that of a variable of the block.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn new(address: *mut T) -> Self {
        Self(address)
    }

    /// Its address.
    #[inline(always)]
    pub fn address(self) -> *mut T {
        self.0
    }

    /// # Safety
    /// It must have been set, and a barrier must lie between any change to it and this read.
    #[inline(always)]
    pub unsafe fn get(self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.read() }
    }

    /// # Safety
    /// Until the next barrier, other threads may only set it to the same value, and then read it.
    #[inline(always)]
    pub unsafe fn set(self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.0.write(value) };
    }
}

impl<T, const N: usize> TeamLocal<[T; N]> {
    /// # Safety
    /// `index` must be below `N`.
    #[inline(always)]
    pub unsafe fn at(self, index: u32) -> TeamLocal<T> {
        // SAFETY: the caller's promise.
        TeamLocal(unsafe { self.0.cast::<T>().add(index as usize) })
    }
}

impl TeamLocal<u32> {
    /// # Safety
    /// It must have been set, and not be accessed in any other way until the next barrier.
    #[inline(always)]
    pub unsafe fn atomic<'a>(self) -> &'a AtomicU32 {
        // SAFETY: the caller's promise.
        unsafe { AtomicU32::from_ptr(self.0) }
    }
}
