//! Device memory, which is the host's heap.

use std::ffi::c_void;
use std::ptr;

use offramp_system::arch::HUGE_PAGE_SIZE;
use offramp_system::memory as heap;

const ALIGNMENT: usize = 64;

/// Blocks are cut from `malloc`'s with the original address stored in front, which is several times
/// faster than `posix_memalign`.
#[inline]
pub(crate) fn allocate(size: usize) -> Option<usize> {
    let alignment = if size >= 2 * HUGE_PAGE_SIZE { HUGE_PAGE_SIZE } else { ALIGNMENT };
    // No block can be larger, and valgrind reports a request for one.
    let whole = size.checked_add(alignment).filter(|&whole| isize::try_from(whole).is_ok())?;
    let original: *mut c_void = heap::allocate(whole)?.as_ptr();

    let block = original.map_addr(|address| (address + 1).next_multiple_of(alignment));
    // SAFETY: `malloc` aligns to 16 bytes, so at least that many lie before the block.
    unsafe { block.cast::<*mut c_void>().sub(1).write(original) };
    if alignment == HUGE_PAGE_SIZE {
        heap::advise_huge_pages(block.addr(), size - size % HUGE_PAGE_SIZE);
    }
    Some(block.expose_provenance())
}

/// # Safety
/// `address` must come from [`allocate`], and not have been released.
pub(crate) unsafe fn release(address: usize) {
    // SAFETY: `allocate` stored the original address in front of the block.
    unsafe { heap::free(ptr::with_exposed_provenance::<*mut c_void>(address).sub(1).read()) };
}

/// # Safety
/// Both ranges must be valid. They may overlap.
#[inline]
pub(crate) unsafe fn copy(to: usize, from: usize, size: usize) {
    let from = ptr::with_exposed_provenance::<u8>(from);
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(from, ptr::with_exposed_provenance_mut(to), size) };
}
