//! Memory that two processes share through a file, and sleeping on a word of it.

use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::fs::{self, FallocateFlags, MemfdFlags};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::thread::futex::{self, Timespec};

/// Whether pages can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageAccess {
    /// They can be read and written.
    Open,
    /// Any use faults.
    Closed,
}

/// Where a mapping goes. It never replaces another.
#[derive(Clone, Copy, Debug)]
pub enum MapAt {
    /// Here if that is free, and otherwise anywhere. 0 leaves the choice to the system.
    Hint(usize),
    /// Here or nowhere.
    Exactly(usize),
}

/// A file in memory of `len` zeros, which take no room until they are written.
pub fn create_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    let file: OwnedFd = fs::memfd_create(name, MemfdFlags::CLOEXEC)?;
    fs::ftruncate(&file, len as u64)?;
    Ok(file)
}

/// Maps part of `file` for good, and gives its address. It stays out of core dumps.
pub fn map(
    file: BorrowedFd<'_>,
    part: Range<usize>,
    at: MapAt,
    access: PageAccess,
) -> io::Result<usize> {
    let (address, placement) = match at {
        MapAt::Hint(address) => (address, MapFlags::empty()),
        MapAt::Exactly(address) => (address, MapFlags::FIXED_NOREPLACE),
    };
    let flags: MapFlags = MapFlags::SHARED | MapFlags::NORESERVE | placement;
    let access: ProtFlags = match access {
        PageAccess::Open => ProtFlags::READ | ProtFlags::WRITE,
        PageAccess::Closed => ProtFlags::empty(),
    };

    // SAFETY: without MAP_FIXED no existing mapping is touched.
    unsafe {
        let wanted = ptr::without_provenance_mut(address);
        let start = mm::mmap(wanted, part.len(), access, flags, file, part.start as u64)?;
        let _ = mm::madvise(start, part.len(), Advice::LinuxDontDump);
        Ok(start.expose_provenance())
    }
}

/// Gives the pages of part of `file` back to the system. If that fails, they are only kept.
pub fn discard(file: BorrowedFd<'_>, part: Range<usize>) {
    let punch: FallocateFlags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    let _ = fs::fallocate(file, punch, part.start as u64, part.len() as u64);
}

/// Opens or closes whole pages.
///
/// # Safety
/// Rust must hold no reference to them.
pub unsafe fn protect(pages: Range<usize>, access: PageAccess) -> io::Result<()> {
    let access: MprotectFlags = match access {
        PageAccess::Open => MprotectFlags::READ | MprotectFlags::WRITE,
        PageAccess::Closed => MprotectFlags::empty(),
    };
    // SAFETY: the caller vouches for the pages.
    Ok(unsafe { mm::mprotect(ptr::with_exposed_provenance_mut(pages.start), pages.len(), access) }?)
}

/// Sleeps while `word` holds `value`, for at most `patience`. It may also return for no reason.
pub fn sleep_on(word: &AtomicU32, value: u32, patience: Option<Duration>) {
    let patience: Option<Timespec> = patience.and_then(|it| it.try_into().ok());
    let _ = futex::wait(word, futex::Flags::empty(), value, patience.as_ref());
}

/// Wakes one thread, of any process, that [sleeps on](sleep_on) `word`.
pub fn wake_one(word: &AtomicU32) {
    // The only errors are for a bad address.
    let _ = futex::wake(word, futex::Flags::empty(), 1);
}
