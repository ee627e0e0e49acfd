//! Device memory on the Rust heap.

use std::alloc::{self, Layout};
use std::ptr::{self, with_exposed_provenance, with_exposed_provenance_mut};

use offramp_core::mapping::BLOCK_ALIGNMENT;
use offramp_plugin::Failure;

use crate::common::Memory;

pub struct Heap;

/// Each block comes after a header that holds its size.
fn layout(size: usize) -> Layout {
    Layout::from_size_align(BLOCK_ALIGNMENT + size, BLOCK_ALIGNMENT).unwrap()
}

impl Memory for Heap {
    const SIZE: u64 = 1 << 30;

    fn allocate(size: usize) -> usize {
        // SAFETY: the layout is not empty, and has room for the header.
        unsafe {
            let header = ptr::NonNull::new(alloc::alloc(layout(size))).unwrap();
            header.cast::<usize>().write(size);
            header.as_ptr().expose_provenance() + BLOCK_ALIGNMENT
        }
    }

    unsafe fn release(address: usize) {
        let header = with_exposed_provenance_mut::<usize>(address - BLOCK_ALIGNMENT);
        // SAFETY: `allocate` made the block with the size in its header.
        unsafe { alloc::dealloc(header.cast(), layout(*header)) }
    }

    unsafe fn copy(to: usize, from: usize, size: usize) -> Result<(), Failure> {
        let from = with_exposed_provenance::<u8>(from);
        // SAFETY: the caller's promise.
        unsafe { ptr::copy(from, with_exposed_provenance_mut(to), size) };
        Ok(())
    }

    unsafe fn increment(word: usize) {
        // SAFETY: the caller's promise.
        unsafe { *with_exposed_provenance_mut::<usize>(word) += 1 }
    }
}
