//! An allocator that tells how much a parser asked for.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::Parser;

struct Counting;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: it only forwards.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What `work` gives, and all the bytes that it allocated.
pub fn counted<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = ALLOCATED.get();
    (work(), ALLOCATED.get() - before)
}

/// The parser's answer, and all the bytes that it allocated.
pub fn read(parser: &Parser, bytes: &[u8]) -> (Result<(), String>, usize) {
    counted(|| (parser.read)(bytes))
}
