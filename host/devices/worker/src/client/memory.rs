//! A device's memory as the host has it: once at the device's addresses, where any access faults,
//! and once elsewhere, for copies.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;

use offramp_system::guarded::GuardedFile;
use offramp_system::loader::Scope;
use offramp_system::shared_memory::{self, MapAt, PageAccess};
use offramp_system::sync::RaceCell;
use offramp_system::{arch, memory, process};

use super::MAX_WORKERS;
use crate::transport::{MAILBOXES, MEMORY_OFFSET, Mailbox};

/// Guard pages and size classes take several times the addresses that blocks do.
const ADDRESSES_PER_BYTE: usize = 16;
const MIN_SPAN: usize = 32 << 20;
const MAX_SPAN: usize = 1 << 40;

/// Under ThreadSanitizer, the first 2 TiB are the only addresses that are free in both processes.
const MAX_SANITIZED_SPAN: usize = 32 << 30;

/// The first call takes the loader lock, so it must come before any construct.
pub(super) fn has_thread_sanitizer() -> bool {
    static ANSWER: RaceCell<bool> = RaceCell::new();
    *ANSWER.get_or_init(|| Scope::GLOBAL.symbol(c"__tsan_init").is_some())
}

pub(super) struct SharedMemory {
    file: GuardedFile<OwnedFd>,
    /// The device's addresses.
    pub(super) addresses: Range<usize>,
    /// Where the host has the whole file.
    view: usize,
}

impl SharedMemory {
    /// A device's memory, which is never unmapped. Only one thread at a time may make one.
    pub(super) fn new(capacity: usize) -> io::Result<Self> {
        // Growing a file past `ulimit -f` would kill the program, which also needs most of `ulimit -v`.
        let in_file: usize = (process::file_size_limit() as usize).saturating_sub(MEMORY_OFFSET);
        let allowed: usize = in_file.min(process::address_space_limit() as usize / 32);
        if allowed < MIN_SPAN {
            return Err(io::Error::other("`ulimit -f` or `ulimit -v` is too low"));
        }
        // ThreadSanitizer would put the memory among the libraries, where the worker may have its own.
        let (first, most) = match has_thread_sanitizer() {
            true => (MAX_SANITIZED_SPAN, MAX_SANITIZED_SPAN),
            false => (arch::UNUSED_ADDRESS, MAX_SPAN),
        };
        let wanted: usize = capacity.saturating_mul(2 * ADDRESSES_PER_BYTE).clamp(MIN_SPAN, most);
        let span: usize = 1 << wanted.min(allowed).ilog2();

        let end: usize = MEMORY_OFFSET + span;
        let file: OwnedFd = shared_memory::create_file("offramp-device-memory", end)?;
        // Where the system would put it, the worker may have its libraries.
        let mut places = (0..=MAX_WORKERS).map(|place| first + place * 3 * most);
        let hint: usize = places.find(|&place| !memory::is_mapped(place)).unwrap_or(0);
        let start = shared_memory::map(
            file.as_fd(),
            MEMORY_OFFSET..end,
            MapAt::Hint(hint),
            PageAccess::Closed,
        )?;
        let view =
            shared_memory::map(file.as_fd(), 0..end, MapAt::Hint(hint + most), PageAccess::Open)?;
        Ok(Self { file: GuardedFile::new(file)?, addresses: start..start + span, view })
    }

    pub(super) fn file(&self) -> io::Result<BorrowedFd<'_>> {
        self.file.get().map(AsFd::as_fd)
    }

    pub(super) fn mailboxes(&self) -> &[Mailbox; MAILBOXES] {
        // SAFETY: the file starts with them, any bytes make a mailbox, and it stays mapped.
        unsafe { &*ptr::with_exposed_provenance(self.view) }
    }

    fn offset(&self, address: usize) -> usize {
        address - self.addresses.start + MEMORY_OFFSET
    }

    /// Where the host can use the `len` bytes at a device address, if they are all in this memory.
    pub(super) fn view(&self, address: usize, len: usize) -> Option<*mut u8> {
        let is_inside = self.addresses.contains(&address) && len <= self.addresses.end - address;
        is_inside.then(|| ptr::with_exposed_provenance_mut(self.view + self.offset(address)))
    }

    /// Lets the host use these pages at the device's own addresses, or stops it.
    pub(super) fn share(&self, pages: &Range<usize>, access: PageAccess) -> io::Result<()> {
        // SAFETY: the pages are this memory's, and Rust holds no reference to them.
        unsafe { shared_memory::protect(pages.clone(), access) }
    }

    /// Gives the pages back to the system.
    pub(super) fn discard(&self, pages: &Range<usize>) {
        if let Ok(file) = self.file() {
            shared_memory::discard(file, self.offset(pages.start)..self.offset(pages.end));
        }
    }
}
