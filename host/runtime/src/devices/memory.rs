//! Allocating, copying and filling a device's memory, apart from its mapping table.

use offramp_core::{DeviceAddr, HostAddr};
use offramp_plugin::Failure;
use offramp_plugin::table::{Direction, MemoryKind, Queue};

use super::device::Device;
use crate::error::Result;

/// The size of the host buffer through which devices of different plugins exchange data.
const STAGING_SIZE: usize = 4 << 20;

/// Each `unsafe` copy or fill needs `len` bytes at each of its addresses, and waits unless it has a queue.
#[derive(Clone, Copy)]
pub(crate) struct DeviceMemory<'a>(pub(super) &'a Device);

impl DeviceMemory<'_> {
    /// A new block. If the device is full, the pool is emptied first.
    pub(crate) fn allocate(self, size: usize, kind: MemoryKind) -> Result<DeviceAddr, Failure> {
        let Self(device) = self;
        device.with_room(|| device.backend().allocate(device.index(), size, kind).map(DeviceAddr))
    }

    /// # Safety
    /// The block must come from [`DeviceMemory::allocate`] with the same kind, and not be used again.
    pub(crate) unsafe fn release(self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        let Self(device) = self;
        // SAFETY: the caller gives up the block.
        unsafe { device.backend().release(device.index(), address.0, kind) }
            .map_err(|failure| device.failed("free memory", failure))
    }

    /// The bytes must last until the queue is synchronized.
    #[inline]
    pub(crate) unsafe fn start_copy(
        self,
        direction: Direction,
        (to, from): (usize, usize),
        len: usize,
        queue: &mut Queue,
    ) -> Result<()> {
        let Self(device) = self;
        // SAFETY: the caller vouches for both ranges.
        let copy =
            || unsafe { device.backend().copy(device.index(), direction, to, from, len, queue) };
        device.with_room(copy).map_err(|failure| device.failed("copy", failure))
    }

    unsafe fn copy(self, direction: Direction, ends: (usize, usize), len: usize) -> Result<()> {
        let mut queue = Queue::default();
        // SAFETY: the caller vouches for both ranges, and only this device uses the queue.
        unsafe { self.0.finish(self.start_copy(direction, ends, len, &mut queue), &mut queue) }
    }

    pub(crate) unsafe fn upload(self, to: DeviceAddr, from: HostAddr, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.copy(Direction::ToDevice, (to.0, from.0), len) }
    }

    pub(crate) unsafe fn download(self, to: HostAddr, from: DeviceAddr, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.copy(Direction::ToHost, (to.0, from.0), len) }
    }

    /// Copies from `source`, which may be this device.
    pub(crate) unsafe fn copy_from(
        self,
        to: DeviceAddr,
        source: &Device,
        from: DeviceAddr,
        len: usize,
    ) -> Result<()> {
        let Self(device) = self;
        if device.id() == source.id() {
            // SAFETY: the caller vouches for both ranges.
            return unsafe { self.copy(Direction::OnDevice, (to.0, from.0), len) };
        }

        if device.shares_backend_with(source) && device.backend().copies_between() {
            let (to, from) = ((device.index(), to.0), (source.index(), from.0));
            // SAFETY: the caller vouches for both ranges.
            return unsafe { device.backend().copy_between(to, from, len) }
                .map_err(|failure| device.failed("copy from another device", failure));
        }

        let mut staging: Vec<u8> = vec![0; len.min(STAGING_SIZE)];
        let host = HostAddr::of(staging.as_mut_ptr());
        (0..len).step_by(STAGING_SIZE).try_for_each(|offset| {
            let part: usize = (len - offset).min(STAGING_SIZE);
            // SAFETY: the caller vouches for both ranges, and the staging buffer has `part` bytes.
            unsafe {
                source.memory().download(host, from.plus(offset), part)?;
                self.upload(to.plus(offset), host, part)
            }
        })
    }

    /// The device must have streams.
    pub(crate) unsafe fn start_fill(
        self,
        to: DeviceAddr,
        value: u8,
        len: usize,
        queue: &mut Queue,
    ) -> Result<()> {
        let Self(device) = self;
        // SAFETY: the caller vouches for the range.
        let fill = || unsafe { device.backend().fill(device.index(), to.0, value, len, queue) };
        device.with_room(fill).map_err(|failure| device.failed("fill memory", failure))
    }

    pub(crate) unsafe fn fill(self, to: DeviceAddr, value: u8, len: usize) -> Result<()> {
        if self.0.has_streams() && len > 0 {
            let mut queue = Queue::default();
            // SAFETY: the caller vouches for the range, and only this device uses the queue.
            return unsafe {
                self.0.finish(self.start_fill(to, value, len, &mut queue), &mut queue)
            };
        }

        let pattern: Vec<u8> = vec![value; len.min(STAGING_SIZE)];
        let host = HostAddr::of(pattern.as_ptr());
        // SAFETY: the caller vouches for the range, and the pattern is as long as any part.
        (0..len).step_by(STAGING_SIZE).try_for_each(|offset| unsafe {
            self.upload(to.plus(offset), host, (len - offset).min(STAGING_SIZE))
        })
    }
}
