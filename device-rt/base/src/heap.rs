//! The heap that all of a device's kernels share.

use core::ptr::{self, NonNull};
use core::slice;

use offramp_device_protocol::heap::{Bitmap, Caller, UNIT, bitmap_bytes, word_count};

use crate::{console, environment, target};

/// Marks a block that is in use. Version 0.1.0 reads it as the size class of 16 GiB, so a library with
/// that runtime only loses a block that it frees.
const IN_USE: u64 = 30;

/// What lies in front of an allocation.
#[repr(C, align(16))]
struct Header {
    state: u64,
    size: u64,
}

fn units_for(size: u64) -> u64 {
    size.saturating_add(size_of::<Header>() as u64).div_ceil(UNIT)
}

/// The bitmap, and the address of the first unit.
fn parts<'a>() -> Option<(Bitmap<'a>, u64)> {
    let library = environment::library();
    let start = NonNull::new(ptr::with_exposed_provenance_mut(library.heap as usize))?;
    // SAFETY: the host lends the heap for as long as the image is loaded.
    let words =
        unsafe { slice::from_raw_parts(start.as_ptr(), word_count(library.heap_size) as usize) };
    Some((Bitmap(words), library.heap + bitmap_bytes(library.heap_size)))
}

/// `size` bytes, aligned to 16, unless the heap is full.
#[inline(never)]
pub fn allocate(size: usize) -> Option<NonNull<u8>> {
    // Each thread searches along a path of its own, so one cannot act for the others.
    target::forbid_spmd();
    let (bitmap, units) = parts()?;
    let threads = u64::from(target::threads());
    let caller = Caller {
        number: u64::from(target::block()) * threads + u64::from(target::thread()),
        count: u64::from(target::blocks()) * threads,
    };
    let first = bitmap.claim(units_for(size as u64), caller)?;

    let header = ptr::with_exposed_provenance_mut::<Header>((units + first * UNIT) as usize);
    // SAFETY: the block is inside the heap, and is this thread's.
    unsafe {
        header.write(Header { state: IN_USE, size: size as u64 });
        NonNull::new(header.add(1).cast())
    }
}

/// [`allocate`], for memory that the caller cannot go on without.
#[inline(always)]
pub fn require(size: usize) -> NonNull<u8> {
    allocate(size).unwrap_or_else(|| exhausted())
}

/// Ends the kernel for want of memory.
#[inline(always)]
pub fn exhausted() -> ! {
    console::fail(&[b"the device's heap is full; raise LIBOMPTARGET_HEAP_SIZE"])
}

/// The bytes that were asked for.
///
/// # Safety
/// `allocation` must come from [`allocate`].
pub unsafe fn size_of_allocation(allocation: NonNull<u8>) -> usize {
    // SAFETY: the caller's promise.
    unsafe { allocation.cast::<Header>().sub(1).as_ref() }.size as usize
}

/// # Safety
/// `allocation` must come from [`allocate`], and not be used again.
#[inline(never)]
pub unsafe fn release(allocation: NonNull<u8>) {
    target::forbid_spmd();
    let Some((bitmap, units)) = parts() else { return };
    let header = allocation.as_ptr().cast::<Header>().wrapping_sub(1);
    let offset = (header.addr() as u64).wrapping_sub(units);
    // It may come from a library with version 0.1.0 of the runtime, which has a heap of its own.
    if offset >= environment::library().heap_size {
        return;
    }

    // SAFETY: the caller's promise.
    let header = unsafe { &mut *header };
    if header.state != IN_USE {
        console::fail(&[b"memory was freed twice, or the bytes in front of it were overwritten"]);
    }
    header.state = 0;
    bitmap.release(offset / UNIT, units_for(header.size));
}
