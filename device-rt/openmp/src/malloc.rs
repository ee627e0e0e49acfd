//! C's and C++'s allocation, and the three copies that a code generator may call.
//!
//! Every image has these, so that the images that the JIT joins share one `malloc`.

use core::ptr::{self, NonNull};

use offramp_device::heap;

use crate::allocation;

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> Option<NonNull<u8>> {
    heap::allocate(size)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> Option<NonNull<u8>> {
    let size = count.saturating_mul(size);
    // SAFETY: the allocation has that many bytes.
    heap::allocate(size).inspect(|block| unsafe { block.write_bytes(0, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(allocation: Option<NonNull<u8>>) {
    if let Some(allocation) = allocation {
        // SAFETY: C has it come from `malloc`.
        unsafe { heap::release(allocation) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: Option<NonNull<u8>>, size: usize) -> Option<NonNull<u8>> {
    let new = heap::allocate(size)?;
    if let Some(old) = old {
        // SAFETY: C has it come from `malloc`.
        unsafe {
            new.copy_from_nonoverlapping(old, size.min(heap::size_of_allocation(old)));
            heap::release(old);
        }
    }
    Some(new)
}

/// C++'s `operator new` and `operator delete`, for objects and for arrays.
macro_rules! operators {
    ($($module:ident: $new:literal, $delete:literal;)*) => {$(
        mod $module {
            use super::*;

            #[unsafe(export_name = concat!($new, "m"))]
            extern "C" fn new(size: usize) -> NonNull<u8> {
                heap::require(size)
            }

            #[unsafe(export_name = concat!($delete, "Pv"))]
            unsafe extern "C" fn delete(allocation: Option<NonNull<u8>>) {
                // SAFETY: C++ has it come from `new`.
                unsafe { free(allocation) };
            }

            #[unsafe(export_name = concat!($delete, "Pvm"))]
            unsafe extern "C" fn sized_delete(allocation: Option<NonNull<u8>>, _size: usize) {
                // SAFETY: C++ has it come from `new`.
                unsafe { free(allocation) };
            }

            #[unsafe(export_name = concat!($new, "mSt11align_val_t"))]
            extern "C" fn aligned_new(size: usize, alignment: usize) -> NonNull<u8> {
                let allocation = allocation::omp_aligned_alloc(alignment, size.max(1), 0);
                NonNull::new(allocation).unwrap_or_else(|| heap::exhausted())
            }

            #[unsafe(export_name = concat!($delete, "PvSt11align_val_t"))]
            unsafe extern "C" fn aligned_delete(allocation: *mut u8, _alignment: usize) {
                // SAFETY: C++ has it come from the aligned `new`.
                unsafe { allocation::omp_free(allocation, 0) };
            }

            #[unsafe(export_name = concat!($delete, "PvmSt11align_val_t"))]
            unsafe extern "C" fn sized_aligned_delete(allocation: *mut u8, _size: usize, _alignment: usize) {
                // SAFETY: C++ has it come from the aligned `new`.
                unsafe { allocation::omp_free(allocation, 0) };
            }
        }
    )*};
}

operators! {
    object: "_Znw", "_Zdl";
    array: "_Zna", "_Zda";
}

// A GPU has no library to call, so the code generator expands these three copies into loops.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: C's contract.
    unsafe { ptr::copy_nonoverlapping(from, to, len) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: C's contract.
    unsafe { ptr::copy(from, to, len) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, value: i32, len: usize) -> *mut u8 {
    // SAFETY: C's contract.
    unsafe { to.write_bytes(value as u8, len) };
    to
}
