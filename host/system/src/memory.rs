//! Pages, and the C library's heap.

use std::ffi::c_void;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use crate::sync::RaceCell;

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

/// How much memory this process may use: the machine's, `ulimit -v` or its control group's limit.
pub fn usable_bytes() -> u64 {
    static BYTES: RaceCell<u64> = RaceCell::new();
    let read = || {
        let groups: String = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let of_group: u64 = group_limit(&groups, Path::new("/sys/fs/cgroup"));
        physical_bytes().min(crate::process::address_space_limit()).min(of_group)
    };
    *BYTES.get_or_init(read)
}

/// The lowest limit of the `groups` that `/proc` lists, and of those above them, in either version's files.
fn group_limit(groups: &str, mount: &Path) -> u64 {
    let places =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => Some((mount.into(), group, "memory.max")),
            ("memory", group) => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
            _ => None,
        });
    let files = places.flat_map(|(root, group, name): (PathBuf, &str, &str)| {
        Path::new(group).ancestors().map(move |group| root.join(group).join(name))
    });
    files
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
        .unwrap_or(u64::MAX)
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

/// Sets `len` bytes to zero, and gives the whole pages among them back to the system.
///
/// # Safety
/// The bytes must be the caller's to write, and be from [`map_zeros`].
pub unsafe fn zero(start: *mut u8, len: usize) {
    let lead: usize = start.align_offset(page_size()).min(len);
    let whole: usize = page_of(len - lead);
    // SAFETY: the caller's promise. Private pages that are given back read as zeros.
    unsafe {
        start.write_bytes(0, lead);
        if mm::madvise(start.add(lead).cast(), whole, mm::Advice::LinuxDontNeed).is_err() {
            start.add(lead).write_bytes(0, whole);
        }
        start.add(lead + whole).write_bytes(0, len - lead - whole);
    }
}

/// Has the child of a `fork` see zeros in these pages, if the system can.
///
/// # Safety
/// They must be from [`map_zeros`], and zeros must do there.
pub unsafe fn wipe_on_fork(pages: Range<usize>) {
    let start: *mut c_void = ptr::with_exposed_provenance_mut(pages.start);
    // SAFETY: the caller's promise.
    let _ = unsafe { mm::madvise(start, pages.len(), mm::Advice::LinuxWipeOnFork) };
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

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn the_lowest_limit_above_a_group_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "4096\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "8192\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        let limit = |groups: &str| super::group_limit(groups, mount.path());
        assert_eq!(limit("0::/job/step\n"), 4096);
        assert_eq!(limit("5:cpu:/job\n4:memory:/old\n0::/\n"), 8192);
        assert_eq!(limit("0::/other\n"), u64::MAX);
    }
}
