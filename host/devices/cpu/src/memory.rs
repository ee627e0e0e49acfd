//! Device memory, which is the host's heap.

use std::ptr;

const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Blocks are cut from `malloc`'s with the original address stored in front, which is several times
/// faster than `posix_memalign`.
#[inline]
pub(crate) fn allocate(size: usize) -> Option<usize> {
    let alignment = if size >= 2 * HUGE_PAGE { HUGE_PAGE } else { ALIGNMENT };
    // No block can be larger, and valgrind reports a request for one.
    let whole = size.checked_add(alignment).filter(|&whole| isize::try_from(whole).is_ok())?;
    // SAFETY: `malloc` takes any size.
    let original = unsafe { libc::malloc(whole) };
    if original.is_null() {
        return None;
    }
    let block = original.map_addr(|address| (address + 1).next_multiple_of(alignment));
    // SAFETY: `malloc` aligns to 16 bytes, so at least that many lie before the block, and `size`
    // lie after it. The advice changes no contents.
    unsafe {
        block.cast::<*mut libc::c_void>().sub(1).write(original);
        if alignment == HUGE_PAGE {
            libc::madvise(block, size - size % HUGE_PAGE, libc::MADV_HUGEPAGE);
        }
    }
    Some(block.expose_provenance())
}

/// # Safety
/// `address` must come from [`allocate`], and not have been released.
pub(crate) unsafe fn release(address: usize) {
    // SAFETY: `allocate` stored the original address in front of the block.
    unsafe { libc::free(ptr::with_exposed_provenance::<*mut libc::c_void>(address).sub(1).read()) };
}

/// # Safety
/// Both ranges must be valid. They may overlap.
#[inline]
pub(crate) unsafe fn copy(to: usize, from: usize, size: usize) {
    let from = ptr::with_exposed_provenance::<u8>(from);
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(from, ptr::with_exposed_provenance_mut(to), size) };
}

pub(crate) fn physical_bytes() -> u64 {
    // SAFETY: `sysconf` takes any name.
    let (pages, page_size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages.saturating_mul(page_size)).unwrap_or(0)
}
