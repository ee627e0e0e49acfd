//! One device from the host's side: its memory, its images, and what it asks of its worker.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use offramp_core::check::Placement;
use offramp_plugin::Failure;
use offramp_plugin::table::MemoryKind;
use offramp_system::memory::pages_of;
use offramp_system::shared_memory::PageAccess;
use offramp_system::sync::Mutex;

use super::allocator::{Allocator, MakeAllocator, Released};
use super::connection::{Connection, Posted, Trouble};
use super::memory::SharedMemory;
use crate::protocol::{Answer, Batch, MAX_COPY, Ran, WorkerRequest};

pub struct WorkerDevice {
    connection: Connection,
    allocator: Mutex<Box<dyn Allocator>>,
    /// What the worker must open or close before the next kernel. The lock is held until it has.
    protections: Mutex<Vec<(Range<usize>, bool)>>,
    shared_blocks: AtomicUsize,
    number: AtomicI32,
    /// In the order of loading.
    images: Mutex<Vec<usize>>,
}

impl WorkerDevice {
    pub(super) fn new(
        index: i32,
        capacity: usize,
        make_allocator: MakeAllocator,
        folder: PathBuf,
        plugin: &'static str,
    ) -> Result<Self, Failure> {
        let memory = SharedMemory::new(capacity)
            .map_err(|cause| Failure::new(format_args!("cannot make its memory: {cause}")))?;
        let allocator: Box<dyn Allocator> = make_allocator(memory.addresses.clone(), capacity);
        Ok(Self {
            connection: Connection::new(memory, folder, plugin),
            protections: Mutex::new(vec![(allocator.always_open(), true)]),
            allocator: Mutex::new(allocator),
            shared_blocks: AtomicUsize::new(0),
            number: AtomicI32::new(index),
            images: Mutex::default(),
        })
    }

    /// The number that programs know it by, or its index until it has one.
    pub fn number(&self) -> i32 {
        self.number.load(Ordering::Relaxed)
    }

    pub fn set_number(&self, number: i32) {
        self.number.store(number, Ordering::Relaxed);
    }

    /// The addresses that its blocks come from. An image's variables are elsewhere in the worker.
    pub fn addresses(&self) -> &Range<usize> {
        &self.connection.memory.addresses
    }

    /// Where the host can use the `len` bytes at one of those addresses.
    #[inline]
    pub fn view(&self, address: usize, len: usize) -> Option<*mut u8> {
        self.connection.memory.view(address, len)
    }

    /// Whether there is memory in which the host would see a kernel's work at once.
    pub fn shares_blocks(&self) -> bool {
        self.shared_blocks.load(Ordering::Relaxed) > 0
    }

    /// Whether this is the process that opened it, and not the child of a `fork`.
    pub fn is_ours(&self) -> bool {
        self.connection.is_ours()
    }

    /// Why its worker has ended, if it has.
    pub fn ending(&self) -> Option<&Trouble> {
        self.connection.ending()
    }

    /// Whether its worker has been started.
    pub fn has_worker(&self) -> bool {
        self.connection.has_worker()
    }

    pub(super) fn ask(&self, request: &WorkerRequest<'_>) -> Result<Answer, Trouble> {
        self.connection.ask(request)
    }

    pub(super) fn note_loaded(&self, image: usize) {
        self.images.lock().push(image);
    }

    /// Unloads the image, unless the end of the process has.
    pub fn unload(&self, image: usize) -> Result<(), Trouble> {
        let was_loaded: bool = self.images.lock().extract_if(.., |it| *it == image).count() > 0;
        if was_loaded { self.ask(&WorkerRequest::Unload { image }).map(drop) } else { Ok(()) }
    }

    /// Starts a batch, and samples the first accesses to each of `watches`.
    pub fn start_run(&self, batch: &Batch, watches: Vec<Range<usize>>) -> Result<Posted, Trouble> {
        let mut protections = self.protections.lock();
        if !protections.is_empty() {
            self.ask(&WorkerRequest::Protect(std::mem::take(&mut protections)))?;
        }
        drop(protections);
        self.connection.post(&WorkerRequest::Run { batch: Cow::Borrowed(batch), watches })
    }

    pub fn finish_run(&self, posted: Posted) -> Result<Ran, Trouble> {
        match self.connection.collect(posted)? {
            Answer::Ran(ran) => Ok(ran),
            _ => Err(Trouble::unexpected()),
        }
    }

    /// Runs a batch again, and gives the kernel and line that change the byte at `address`. The
    /// device is of no use afterwards.
    pub fn hunt(&self, batch: &Batch, address: usize) -> Option<(usize, Option<String>)> {
        match self.ask(&WorkerRequest::Hunt { batch: Cow::Borrowed(batch), address }) {
            Ok(Answer::Culprit(culprit)) => culprit,
            _ => None,
        }
    }

    /// `file:line` for the first of these code addresses that is in a kernel's source.
    pub fn locate(&self, frames: &[usize]) -> Option<String> {
        match self.ask(&WorkerRequest::Locate(frames.into())) {
            Ok(Answer::Line(line)) => line,
            _ => None,
        }
    }

    pub fn allocate(&self, size: usize, kind: MemoryKind) -> Result<Placement, Failure> {
        let is_shared = kind != MemoryKind::Device;
        // Held throughout, so that the worker opens and closes a slot in the order of its uses.
        let mut protections = self.protections.lock();
        let placement =
            self.allocator.lock().allocate(size, is_shared).ok_or(Failure::OutOfMemory)?;
        if placement.is_guarded {
            protections.push((placement.open.clone(), true));
        }
        if is_shared {
            self.shared_blocks.fetch_add(1, Ordering::Relaxed);
            self.connection
                .memory
                .share(&placement.open, PageAccess::Open)
                .map_err(|_| Failure::OutOfMemory)?;
        }
        Ok(placement)
    }

    /// Closes the pages of a block that its section, which has shrunk, no longer needs.
    pub fn narrow(&self, placement: &mut Placement) {
        let Placement { open, section, is_guarded: true, .. } = placement else { return };
        let kept = pages_of(section);
        let spare = [open.start..kept.start, kept.end..open.end].into_iter();
        self.protections.lock().extend(spare.filter(|it| !it.is_empty()).map(|it| (it, false)));
        *open = kept;
    }

    pub fn release(&self, address: usize) -> Result<(), Failure> {
        /// A program that never launches must not queue changes without end.
        const MAX_QUEUED: usize = 1 << 16;
        let mut protections = self.protections.lock();
        let Some(Released { placement, was_shared, discards }) =
            self.allocator.lock().release(address)
        else {
            return Err(Failure::new(format_args!("{address:#x} is not an allocated block")));
        };

        if discards {
            self.connection.memory.discard(&placement.open);
        }
        if was_shared {
            self.shared_blocks.fetch_sub(1, Ordering::Relaxed);
            self.connection
                .memory
                .share(&placement.open, PageAccess::Closed)
                .map_err(Failure::new)?;
        }

        if placement.is_guarded {
            protections.push((placement.open, false));
        }
        if protections.len() >= MAX_QUEUED {
            self.ask(&WorkerRequest::Protect(std::mem::take(&mut protections)))?;
        }
        Ok(())
    }

    /// # Safety
    /// `to` must have `len` bytes.
    pub unsafe fn read(&self, to: *mut u8, from: usize, len: usize) -> Result<(), Trouble> {
        if let Some(view) = self.view(from, len) {
            // SAFETY: the caller's promise, and the view has that many bytes.
            unsafe { to.copy_from(view, len) };
            return Ok(());
        }
        for offset in (0..len).step_by(MAX_COPY) {
            let (start, part) = (from.wrapping_add(offset), MAX_COPY.min(len - offset));
            match self.ask(&WorkerRequest::Read(start..start.saturating_add(part)))? {
                // SAFETY: the caller's promise.
                Answer::Bytes(bytes) if bytes.len() == part => unsafe {
                    to.add(offset).copy_from(bytes.as_ptr(), part)
                },
                _ => return Err(Trouble::unexpected()),
            }
        }
        Ok(())
    }

    /// # Safety
    /// `from` must have `len` bytes.
    pub(super) unsafe fn write(
        &self,
        to: usize,
        from: *const u8,
        len: usize,
    ) -> Result<(), Trouble> {
        if let Some(view) = self.view(to, len) {
            // SAFETY: the caller's promise, and the view has that many bytes.
            unsafe { view.copy_from(from, len) };
            return Ok(());
        }
        (0..len).step_by(MAX_COPY).try_for_each(|offset| {
            // SAFETY: the caller's promise.
            let part =
                unsafe { std::slice::from_raw_parts(from.add(offset), MAX_COPY.min(len - offset)) };
            let (address, bytes) = (to.wrapping_add(offset), part.to_vec().into());
            self.ask(&WorkerRequest::Write { address, bytes }).map(drop)
        })
    }

    pub(super) fn abandon(&self) {
        self.connection.abandon();
    }

    pub(super) fn end_now(&self) {
        self.connection.end(None);
    }

    pub(super) fn unload_and_end(&self) {
        if self.has_worker() {
            let images: Vec<usize> = std::mem::take(&mut self.images.lock());
            self.connection.end(Some(images));
        }
    }
}
