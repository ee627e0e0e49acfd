//! Plain values that any thread may read and replace.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use core::{fmt, slice};

use bytemuck::Pod;

/// A value of any [`Pod`] type that all threads may read and replace, in a buffer or in a block's shared memory.
///
/// It moves a word at a time, and each word is a relaxed atomic. So a thread that reads while another
/// writes may get parts of both values, which is a mistake but is never undefined. Put a
/// [barrier](crate::Thread::barrier) between the two.
#[repr(transparent)]
pub struct SharedCell<T: Pod>(UnsafeCell<T>);

// SAFETY: every safe access is atomic and of the same width, and any bits are valid for `T`.
unsafe impl<T: Pod> Sync for SharedCell<T> {}

/// Evaluates the body with the cell as a slice of the widest atomics that its alignment allows.
macro_rules! by_words {
    ($cell:expr, |$words:ident| $body:expr) => {
        match align_of::<T>() {
            1 => by_words!(@as AtomicU8, $cell, $words, $body),
            2 => by_words!(@as AtomicU16, $cell, $words, $body),
            4 => by_words!(@as AtomicU32, $cell, $words, $body),
            _ => by_words!(@as AtomicU64, $cell, $words, $body),
        }
    };
    (@as $atomic:ty, $cell:expr, $words:ident, $body:expr) => {{
        let count: usize = size_of::<T>() / size_of::<$atomic>();
        // SAFETY: the cell is aligned for these words, and is a whole number of them.
        let $words: &[$atomic] = unsafe { slice::from_raw_parts($cell.as_ptr().cast(), count) };
        $body
    }};
}

impl<T: Pod> SharedCell<T> {
    /// Reads the value.
    #[inline(always)]
    pub fn get(&self) -> T {
        let mut value: [T; 1] = [T::zeroed()];
        by_words!(self, |words| {
            for (part, word) in bytemuck::cast_slice_mut(&mut value).iter_mut().zip(words) {
                *part = word.load(Relaxed);
            }
        });
        value[0]
    }

    /// Replaces the value.
    #[inline(always)]
    pub fn set(&self, value: T) {
        by_words!(self, |words| {
            for (&part, word) in bytemuck::cast_slice(&[value]).iter().zip(words) {
                word.store(part, Relaxed);
            }
        });
    }

    /// The value's address.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }

    /// The cells as plain values, which the compiler may keep in registers or load several at a time.
    ///
    /// # Safety
    /// No thread may write to them while the result is in use, and a barrier must lie between other
    /// threads' writes and this. No type can check that, since threads may meet at different barriers.
    #[inline(always)]
    pub unsafe fn as_plain(cells: &[Self]) -> &[T] {
        // SAFETY: the caller's promise, and a cell has the layout of its value.
        unsafe { slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for SharedCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
