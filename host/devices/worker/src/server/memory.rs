//! A served device's memory: which blocks it has, and copies that are checked against them.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Arc, RwLockReadGuard};

use offramp_plugin::Failure;
use offramp_plugin::table::{self, Description, Direction, MemoryKind, Queue};
use offramp_runtime::internal::Backend;
use offramp_system::descriptor;
use offramp_system::sync::RwLock;

use super::images;
use crate::protocol::DeviceBytes;

/// A block's size. While there is a clone, the block cannot be released.
type Block = Arc<usize>;

/// By address.
type Blocks = BTreeMap<usize, Block>;

pub(super) struct ServedDevice {
    backend: Arc<dyn Backend>,
    index: i32,
    description: Description,
    blocks: RwLock<Blocks>,
}

/// How the server gets at some of a device's bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MemoryAccess {
    /// They are in a block of its own memory.
    Direct,
    /// The plugin copies them. Outside a block, only a GPU's driver is trusted to check the address.
    Plugin,
    /// They should be a variable or a kernel's allocation in its own memory, and the system checks that.
    System,
}

impl ServedDevice {
    pub(super) fn new(backend: Arc<dyn Backend>, index: i32, description: Description) -> Self {
        Self { backend, index, description, blocks: RwLock::new(Blocks::new()) }
    }

    /// Its plugin's number for it.
    pub(super) fn index(&self) -> i32 {
        self.index
    }

    pub(super) fn description(&self) -> &Description {
        &self.description
    }

    pub(super) fn allocate(&self, size: usize) -> Result<usize, Failure> {
        let address: usize = self.backend.allocate(self.index, size.max(1), MemoryKind::Device)?;
        self.blocks.write().insert(address, size.into());
        Ok(address)
    }

    pub(super) fn release(&self, address: usize) -> Result<(), Failure> {
        let mut blocks = self.blocks.write();
        match blocks.get(&address).map(Arc::strong_count) {
            None => {
                return Err(Failure::new(format_args!("{address:#x} is not an allocated block")));
            }
            Some(2..) => return Err(Failure::new(format_args!("{address:#x} is being copied"))),
            Some(_) => blocks.remove(&address),
        };
        drop(blocks);

        // SAFETY: the block is the plugin's, and this was the only record of it.
        unsafe { self.backend.release(self.index, address, MemoryKind::Device) }
    }

    /// No block is released while the result lives.
    pub(super) fn hold(&self) -> HeldMemory<'_> {
        HeldMemory { device: self, blocks: self.blocks.read() }
    }

    /// The chunk's block, if the server can use its bytes in place. Unlike a hold, this may be kept while
    /// waiting for another rank, whose own copy could be waiting behind an allocation.
    fn pin(&self, chunk: DeviceBytes) -> Result<Option<Block>, Failure> {
        let held: HeldMemory<'_> = self.hold();
        let is_direct: bool = held.access(chunk)? == MemoryAccess::Direct;
        Ok(held.below(chunk.address).filter(|_| is_direct).map(|(_, block)| Arc::clone(block)))
    }

    /// Does `work` on a new queue, and waits for that even if it fails.
    pub(super) fn with_queue<T, E: From<Failure>>(
        &self,
        work: impl FnOnce(&mut Queue) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut queue = Queue::default();
        let started: Result<T, E> = work(&mut queue);
        // SAFETY: the queue is empty, or has only this device's work.
        let finished = unsafe { self.backend.synchronize(self.index, &mut queue) };
        started.and_then(|value| Ok(finished.map(|()| value)?))
    }

    /// Has `fill` give the bytes of one chunk, straight into the device's memory if it can.
    pub(super) fn fill<E: From<Failure>>(
        &self,
        chunk: DeviceBytes,
        staging: &mut Vec<u8>,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(_pinned) = self.pin(chunk)? {
            let start: *mut u8 = ptr::with_exposed_provenance_mut(chunk.address);
            // SAFETY: the chunk is inside a block that is pinned.
            return fill(unsafe { std::slice::from_raw_parts_mut(start, chunk.len) });
        }
        let bytes: &mut [u8] = sized(staging, chunk.len);
        fill(bytes)?;
        // SAFETY: the bytes outlast the queue.
        Ok(self.with_queue(|queue| unsafe { self.hold().write(chunk.address, bytes, queue) })?)
    }

    /// Gives `take` the bytes of one chunk, straight from the device's memory if it can.
    pub(super) fn drain<E: From<Failure>>(
        &self,
        chunk: DeviceBytes,
        staging: &mut Vec<u8>,
        take: impl FnOnce(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(_pinned) = self.pin(chunk)? {
            let start: *const u8 = ptr::with_exposed_provenance(chunk.address);
            // SAFETY: the chunk is inside a block that is pinned.
            return take(unsafe { std::slice::from_raw_parts(start, chunk.len) });
        }
        let bytes: &mut [u8] = sized(staging, chunk.len);
        // SAFETY: the bytes outlast the queue.
        self.with_queue(|queue| unsafe { self.hold().read(bytes, chunk.address, queue) })?;
        take(bytes)
    }

    /// `source` has the same plugin, and may be this device.
    pub(super) fn copy_from(
        &self,
        to: usize,
        source: &Self,
        from: DeviceBytes,
    ) -> Result<(), Failure> {
        let target = DeviceBytes { address: to, len: from.len };
        let is_same: bool = self.index == source.index;
        // Two holds at once could each wait behind a release, and only a GPU has a second device.
        let from_access: MemoryAccess = source.hold().access(from)?;
        let held: HeldMemory<'_> = self.hold();
        if ![from_access, held.access(target)?].contains(&MemoryAccess::System) {
            let (backend, index) = (&self.backend, self.index);
            if is_same {
                held.access(from)?;
                // SAFETY: both ends have been checked.
                return self.with_queue(|queue| unsafe {
                    backend.copy(index, Direction::OnDevice, to, from.address, from.len, queue)
                });
            }
            if backend.copies_between() {
                let from_end: (i32, usize) = (source.index, from.address);
                // SAFETY: both ends have been checked.
                return unsafe { backend.copy_between((index, to), from_end, from.len) };
            }
        }
        drop(held);

        let (mut staging, mut bytes) = (Vec::new(), Vec::new());
        from.chunks().zip(target.chunks()).try_for_each(|(from, to)| {
            source.drain(from, &mut staging, |given| {
                given.clone_into(&mut bytes);
                Ok::<(), Failure>(())
            })?;
            // SAFETY: the bytes outlast the queue.
            self.with_queue(|queue| unsafe { self.hold().write(to.address, &bytes, queue) })
        })
    }
}

/// The first `len` bytes of a buffer that only grows.
pub(super) fn sized(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        buffer.resize(len, 0);
    }
    &mut buffer[..len]
}

pub(super) struct HeldMemory<'a> {
    device: &'a ServedDevice,
    blocks: RwLockReadGuard<'a, Blocks>,
}

fn not_its_memory(DeviceBytes { address, len }: DeviceBytes) -> Failure {
    Failure::new(format_args!(
        "the {len} bytes at {address:#x} are not its memory, or are constant"
    ))
}

impl HeldMemory<'_> {
    /// The last block that starts at or before the address.
    fn below(&self, address: usize) -> Option<(&usize, &Block)> {
        self.blocks.range(..=address).next_back()
    }

    fn access(&self, extent: DeviceBytes) -> Result<MemoryAccess, Failure> {
        let has = |flag: u32| self.device.description.has(flag);
        let below = self.below(extent.address);
        let room = below.and_then(|(start, size)| size.checked_sub(extent.address - start));
        match room.filter(|&room| room > 0) {
            Some(room) if extent.len > room => Err(not_its_memory(extent)),
            Some(_) if has(table::PLAIN_MEMORY) => Ok(MemoryAccess::Direct),
            Some(_) => Ok(MemoryAccess::Plugin),
            None if extent.address.checked_add(extent.len).is_none()
                || !images::is_any_loaded() =>
            {
                Err(not_its_memory(extent))
            }
            None if has(table::SEES_HOST) && !has(table::ACCELERATOR) => Ok(MemoryAccess::System),
            None => Ok(MemoryAccess::Plugin),
        }
    }

    /// # Safety
    /// The queue must be the device's, and the bytes must last until it is synchronized.
    pub(super) unsafe fn write(
        &self,
        to: usize,
        bytes: &[u8],
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let (extent, from) = (DeviceBytes { address: to, len: bytes.len() }, bytes.as_ptr());
        // SAFETY: the caller's promise.
        unsafe { self.copy(extent, Direction::ToDevice, (to, from.expose_provenance()), queue) }
    }

    /// # Safety
    /// As for [`HeldMemory::write`].
    pub(super) unsafe fn read(
        &self,
        bytes: &mut [u8],
        from: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let (extent, to) = (DeviceBytes { address: from, len: bytes.len() }, bytes.as_mut_ptr());
        // SAFETY: the caller's promise.
        unsafe { self.copy(extent, Direction::ToHost, (to.expose_provenance(), from), queue) }
    }

    /// # Safety
    /// One end must be `extent`, and the other a buffer as long, which lasts as long as the queue.
    unsafe fn copy(
        &self,
        extent: DeviceBytes,
        direction: Direction,
        (to, from): (usize, usize),
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let (ServedDevice { backend, index, .. }, len) = (self.device, extent.len);
        // SAFETY: the caller vouches for the buffer, and the device's end is checked.
        unsafe {
            match self.access(extent)? {
                MemoryAccess::Direct | MemoryAccess::Plugin => {
                    backend.copy(*index, direction, to, from, len, queue)
                }
                MemoryAccess::System => {
                    backend.synchronize(*index, queue)?;
                    descriptor::copy_checked(to, from, len).map_err(|_| not_its_memory(extent))
                }
            }
        }
    }
}
