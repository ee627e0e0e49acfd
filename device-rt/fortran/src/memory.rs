//! Memory from `malloc`.

use core::ptr::NonNull;

use offramp_device::heap;

unsafe extern "C" {
    pub(crate) safe fn malloc(size: usize) -> *mut u8;
    pub(crate) fn free(allocation: *mut u8);
}

/// Memory that the caller cannot go on without.
#[inline(always)]
pub(crate) fn require(size: usize) -> *mut u8 {
    NonNull::new(malloc(size)).unwrap_or_else(|| heap::exhausted()).as_ptr()
}

/// Bytes that grow at the end. The default is empty.
#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) start: *mut u8,
    pub(crate) len: usize,
    capacity: usize,
}

impl Buffer {
    /// Adds `len` bytes, which the caller is to fill.
    #[inline(never)]
    pub(crate) fn extend(&mut self, len: usize) -> *mut u8 {
        if self.len + len > self.capacity {
            self.capacity = (2 * self.capacity).max(self.len + len).max(112);
            let larger = require(self.capacity);
            // SAFETY: the old block is this buffer's, or is null and empty.
            unsafe {
                larger.copy_from_nonoverlapping(self.start, self.len);
                free(self.start);
            }
            self.start = larger;
        }
        self.len += len;
        self.start.wrapping_add(self.len - len)
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        // SAFETY: `extend` gives that much room.
        unsafe { self.extend(bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}
