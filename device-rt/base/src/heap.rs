//! The heap that all of a device's kernels share.
//!
//! It takes no lock, because lanes that run in lock-step cannot wait for each other. Blocks have a
//! power-of-two size and keep it; a freed block goes on the list for its size.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU32, Ordering};

use offramp_device_protocol::HeapHeader;

use crate::{environment, target};

/// The alignment of every allocation, and the unit that blocks are numbered in.
const UNIT: u64 = 16;

/// What lies in front of an allocation.
#[repr(C, align(16))]
struct Block {
    class: u32,
    /// While it is free, the next free block of its class.
    next: AtomicU32,
}

/// A list's head is a block's number, under a count of changes that defeats the ABA problem.
fn next_head(head: u64, block: u32) -> u64 {
    (head | u64::from(u32::MAX)).wrapping_add(1) | u64::from(block)
}

fn block_at(heap: u64, number: u32) -> *mut Block {
    ptr::with_exposed_provenance_mut((heap + u64::from(number) * UNIT) as usize)
}

fn header<'a>(heap: u64) -> Option<&'a HeapHeader> {
    // SAFETY: the host lends the heap for as long as the image is loaded.
    unsafe { ptr::with_exposed_provenance::<HeapHeader>(heap as usize).as_ref() }
}

/// `size` bytes, aligned to 16, unless the heap is full.
#[inline(never)]
pub fn allocate(size: usize) -> Option<NonNull<u8>> {
    let services = environment::services();
    let header = header(services.heap)?;
    let bytes = (size as u64).checked_add(UNIT)?.checked_next_power_of_two()?;
    let class = (bytes / UNIT).trailing_zeros();
    let list = header.free_lists.get(class as usize)?;
    let popped = list.fetch_update(Ordering::Acquire, Ordering::Acquire, |head| {
        let block = Some(head as u32).filter(|&number| number != 0)?;
        // SAFETY: a block that was on a list stays a block, even if another thread has taken it.
        Some(next_head(
            head,
            unsafe { &(*block_at(services.heap, block)).next }.load(Ordering::Relaxed),
        ))
    });
    let number = popped.map(|head| head as u32).ok().or_else(|| {
        let first = size_of::<HeapHeader>() as u64;
        let grow = |used: u64| Some(used + bytes).filter(|end| first + end <= services.heap_size);
        let used = header.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).ok()?;
        u32::try_from((first + used) / UNIT).ok()
    })?;
    let block = block_at(services.heap, number);
    // SAFETY: the block is inside the heap, and is this thread's.
    unsafe {
        (*block).class = class;
        NonNull::new(block.add(1).cast())
    }
}

/// # Safety
/// `allocation` must come from [`allocate`], and not be used again.
#[inline(never)]
pub unsafe fn release(allocation: NonNull<u8>) {
    let heap = environment::services().heap;
    // SAFETY: the caller's promise.
    let block = unsafe { allocation.cast::<Block>().sub(1).as_ref() };
    let number = ((ptr::from_ref(block).addr() as u64).wrapping_sub(heap) / UNIT) as u32;
    let Some(list) = header(heap).and_then(|header| header.free_lists.get(block.class as usize))
    else {
        target::trap()
    };
    // The closure never declines.
    let _ = list.fetch_update(Ordering::Release, Ordering::Relaxed, |head| {
        block.next.store(head as u32, Ordering::Relaxed);
        Some(next_head(head, number))
    });
}
