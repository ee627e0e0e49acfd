//! The addresses of the simulated devices' memory.
//!
//! Those that a program is given are closed, so the host faults on them as it would on a GPU's. The bytes
//! lie at a fixed distance, where only copies and instrumented kernels look for them.

use std::io;
use std::ops::Range;

use offramp_system::memory;
use offramp_system::shared_memory::{self, PageAccess};

/// As many as the simulator has.
pub(crate) const DEVICES: usize = 4;

/// Blocks have wide margins, and sizes are rounded up.
const ROOM_PER_BYTE: usize = 8;
const LEAST_SPAN: usize = 16 << 30;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    start: usize,
    /// Of one device.
    span: usize,
    /// The most that a device's live blocks may total.
    pub(super) capacity: usize,
}

impl Space {
    pub(super) fn reserve() -> io::Result<Self> {
        let capacity = memory::physical_bytes() as usize;
        let mut span: usize = (capacity * ROOM_PER_BYTE).next_power_of_two().max(LEAST_SPAN);
        // A sanitizer leaves a process fewer addresses.
        let start: usize = loop {
            match memory::map_zeros(2 * DEVICES * span) {
                Err(_) if span > LEAST_SPAN => span /= 2,
                result => break result?,
            }
        };

        let space = Self { start, span, capacity };
        // SAFETY: the pages are new, and nothing refers to them.
        unsafe { shared_memory::protect(start..start + space.distance(), PageAccess::Closed) }?;
        Ok(space)
    }

    /// From an address to its bytes.
    #[inline(always)]
    pub(super) fn distance(&self) -> usize {
        DEVICES * self.span
    }

    pub(crate) fn of_device(&self, device: usize) -> Range<usize> {
        self.start + device * self.span..self.start + (device + 1) * self.span
    }

    /// The parts of a device's addresses that are for the host's blocks, and for its kernels' own.
    pub(super) fn parts(&self, device: usize) -> [Range<usize>; 2] {
        let Range { start, end } = self.of_device(device);
        [start..end - self.span / 4, end - self.span / 4..end]
    }

    /// Whether it is any device's.
    #[inline(always)]
    pub(super) fn has(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.distance()
    }

    /// Where the byte at `address` is.
    #[inline(always)]
    pub(crate) fn resolve(&self, address: usize) -> usize {
        if self.has(address) { address + self.distance() } else { address }
    }
}
