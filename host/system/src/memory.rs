//! Pages, and the C library's heap.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// The size of a page, which is what can be protected. A signal handler may ask.
#[inline]
pub fn page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(0);

    #[cold]
    fn read() -> usize {
        // SAFETY: `getauxval` takes any key, and Linux always gives this one.
        let size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        SIZE.store(size, Ordering::Relaxed);
        size
    }

    match SIZE.load(Ordering::Relaxed) {
        0 => read(),
        size => size,
    }
}

/// The start of the page that holds `address`.
#[inline]
pub fn page_of(address: usize) -> usize {
    address & !(page_size() - 1)
}

/// The whole pages that hold `range`.
#[inline]
pub fn pages_of(range: &Range<usize>) -> Range<usize> {
    page_of(range.start)..page_of(range.end + (page_size() - 1))
}

/// Whether this process has anything mapped at `address`.
pub fn is_mapped(address: usize) -> bool {
    let page: *mut c_void = ptr::without_provenance_mut(page_of(address));
    // SAFETY: the call takes any address, and with this flag changes nothing.
    unsafe { libc::msync(page, 1, libc::MS_ASYNC) == 0 }
}

/// How much memory the machine has, or 0 if it does not say.
pub fn physical_bytes() -> u64 {
    // SAFETY: `sysconf` takes any name.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).unwrap_or(0).saturating_mul(page_size() as u64)
}

/// The address of `len` zeros that last as long as the process, and take memory only once touched.
pub fn map_zeros(len: usize) -> io::Result<usize> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: this asks for new memory.
    Ok(unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, flags) }?.expose_provenance())
}

/// Runs `write` while the read-only page that holds `address` is writable.
///
/// # Safety
/// The page must be the caller's and hold no code, and no other thread may change its protection meanwhile.
pub unsafe fn with_writable_page(address: usize, write: impl FnOnce()) -> io::Result<()> {
    let page: *mut c_void = ptr::with_exposed_provenance_mut(page_of(address));
    // SAFETY: the caller's promise, and the page stays readable.
    let protect = |flags: MprotectFlags| unsafe { mm::mprotect(page, page_size(), flags) };
    protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
    write();
    Ok(protect(MprotectFlags::READ)?)
}

/// Asks for huge pages behind `len` bytes at `start`, which is the start of a page.
pub fn advise_huge_pages(start: usize, len: usize) {
    // SAFETY: the call takes any range, and this advice changes no contents.
    unsafe { libc::madvise(ptr::without_provenance_mut(start), len, libc::MADV_HUGEPAGE) };
}

/// A block of C's heap, aligned to 16 bytes. Unlike Rust's, it is freed without its size.
#[inline]
pub fn allocate(size: usize) -> Option<NonNull<c_void>> {
    // SAFETY: `malloc` takes any size.
    NonNull::new(unsafe { libc::malloc(size) })
}

/// A block of C's heap, aligned to `alignment`, which is a power of two.
pub fn allocate_aligned(size: usize, alignment: usize) -> Option<NonNull<c_void>> {
    // SAFETY: `memalign` takes any size, and refuses a bad alignment.
    NonNull::new(unsafe { libc::memalign(alignment, size) })
}

/// Gives a block back to C's heap.
///
/// # Safety
/// `block` must be null, or a block of C's heap that nothing uses again.
#[inline]
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { libc::free(block) };
}
