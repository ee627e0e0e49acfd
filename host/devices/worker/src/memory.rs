//! A device's memory as the host has it: once at the device's addresses, where any access faults,
//! and once elsewhere, for copies.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;

use rustix::fs::{self, FallocateFlags, MemfdFlags};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use crate::local::{MAILBOXES, MEMORY_OFFSET, Mailbox};

/// Far from where Linux, or a sanitizer, puts anything in either process.
const FIRST_ADDRESS: usize = 0x2000_0000_0000;

/// Guard pages and size classes take several times the addresses that blocks do.
const ADDRESSES_PER_BYTE: usize = 16;
const MIN_SPAN: usize = 32 << 20;
const MAX_SPAN: usize = 1 << 40;

pub(crate) struct SharedMemory {
    file: OwnedFd,
    /// The device's addresses.
    pub(crate) addresses: Range<usize>,
    /// Where the host has the whole file.
    view: usize,
}

/// Maps `len` bytes of `file`, at `hint` if that is free. They stay out of core dumps.
fn map(
    file: &OwnedFd,
    offset: usize,
    len: usize,
    hint: usize,
    access: ProtFlags,
) -> io::Result<usize> {
    let (hint, flags) = (ptr::without_provenance_mut(hint), MapFlags::SHARED | MapFlags::NORESERVE);
    // SAFETY: without MAP_FIXED no existing mapping is touched.
    unsafe {
        let start = mm::mmap(hint, len, access, flags, file, offset as u64)?;
        let _ = mm::madvise(start, len, Advice::LinuxDontDump);
        Ok(start.expose_provenance())
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

impl SharedMemory {
    /// The memory of the device with this index, which is never unmapped.
    pub(crate) fn new(index: usize, capacity: usize) -> io::Result<Self> {
        let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |it| it as usize);
        // Growing a file past `ulimit -f` would kill the program, which also needs most of `ulimit -v`.
        let allowed =
            limit(Resource::Fsize).saturating_sub(MEMORY_OFFSET).min(limit(Resource::As) / 32);
        if allowed < MIN_SPAN {
            return Err(io::Error::other("`ulimit -f` or `ulimit -v` is too low"));
        }
        let wanted = capacity.saturating_mul(2 * ADDRESSES_PER_BYTE).clamp(MIN_SPAN, MAX_SPAN);
        let span: usize = 1 << wanted.min(allowed).ilog2();
        let file = fs::memfd_create("offramp-device-memory", MemfdFlags::CLOEXEC)?;
        fs::ftruncate(&file, (MEMORY_OFFSET + span) as u64)?;
        let hint = FIRST_ADDRESS + index * 3 * MAX_SPAN;
        let start = map(&file, MEMORY_OFFSET, span, hint, ProtFlags::empty())?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let view = map(&file, 0, MEMORY_OFFSET + span, hint + MAX_SPAN, access)?;
        Ok(Self { file, addresses: start..start + span, view })
    }

    pub(crate) fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub(crate) fn mailboxes(&self) -> &[Mailbox; MAILBOXES] {
        // SAFETY: the file starts with them, any bytes make a mailbox, and it stays mapped.
        unsafe { &*pointer(self.view).cast() }
    }

    fn offset(&self, address: usize) -> usize {
        address - self.addresses.start + MEMORY_OFFSET
    }

    /// Where the host can use the `len` bytes at a device address, if they are all in this memory.
    pub(crate) fn view(&self, address: usize, len: usize) -> Option<*mut u8> {
        let is_inside = self.addresses.contains(&address) && len <= self.addresses.end - address;
        is_inside.then(|| pointer(self.view + self.offset(address)).cast())
    }

    /// Lets the host use these pages at the device's own addresses, or stops it.
    pub(crate) fn share(&self, pages: &Range<usize>, is_open: bool) -> io::Result<()> {
        let access = if is_open {
            MprotectFlags::READ | MprotectFlags::WRITE
        } else {
            MprotectFlags::empty()
        };
        // SAFETY: the pages are this memory's, and Rust holds no reference to them.
        Ok(unsafe { mm::mprotect(pointer(pages.start), pages.len(), access) }?)
    }

    /// Gives the pages back to the system. If that fails, they are only kept.
    pub(crate) fn discard(&self, pages: &Range<usize>) {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ =
            fs::fallocate(&self.file, punch, self.offset(pages.start) as u64, pages.len() as u64);
    }
}
