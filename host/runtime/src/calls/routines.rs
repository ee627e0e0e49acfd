//! The calls that involve no items: blocks that the program manages, and copies between any two.

use std::ptr;

use offramp_core::mapping::{Label, Owner};
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_plugin::Failure;
use offramp_plugin::table::MemoryKind;
use offramp_system::memory;

use super::{Call, outcome_of};
use crate::devices::Device;
use crate::error::Result;
use crate::event::{MemorySpace, Outcome, Pointer, Request};
use crate::tools::Detail;

/// `routine` is the name that the program knows the call by.
impl Call<'_> {
    /// A new block of at least one byte. The host's are `malloc`'s.
    pub fn allocate(
        self,
        routine: &'static str,
        space: MemorySpace<'_>,
        size: usize,
        kind: MemoryKind,
    ) -> Result<usize, Failure> {
        let outcome = |block: &Result<usize, Failure>| {
            block.as_ref().map_or(Outcome::Failed, |&address| Outcome::Allocated(address))
        };
        self.routine(&Request::Allocate { routine, space, size, kind }, outcome, || match space {
            // No block can be larger, and valgrind reports a request for one.
            MemorySpace::Host if isize::try_from(size).is_err() => Err(Failure::OutOfMemory),
            MemorySpace::Host => {
                let block = memory::allocate(size).ok_or(Failure::OutOfMemory)?;
                Ok(block.as_ptr().expose_provenance())
            }
            MemorySpace::Device(device) => {
                device.memory().allocate(size, kind).map(|block| block.0)
            }
        })
    }

    /// Gives a block back.
    ///
    /// # Safety
    /// It must come from [`Call::allocate`] with the same kind, and not be used again.
    pub unsafe fn free(
        self,
        routine: &'static str,
        block: Pointer<'_>,
        kind: MemoryKind,
    ) -> Result<()> {
        // SAFETY: the caller gives up the block.
        self.routine(&Request::Free { routine, block }, outcome_of, || unsafe {
            match block.space {
                MemorySpace::Host => memory::free(ptr::with_exposed_provenance_mut(block.address)),
                MemorySpace::Device(it) => it.memory().release(DeviceAddr(block.address), kind)?,
            }
            Ok(())
        })
    }

    /// Copies one contiguous run, and waits.
    ///
    /// # Safety
    /// Both addresses must have `len` bytes.
    #[inline]
    pub unsafe fn copy(
        self,
        routine: &'static str,
        to: Pointer<'_>,
        from: Pointer<'_>,
        len: usize,
    ) -> Result<()> {
        let (target, source) = (to.address, from.address);
        // SAFETY: the caller vouches for both ranges.
        self.routine(&Request::Copy { routine, to, from, len }, outcome_of, || unsafe {
            match (to.space, from.space) {
                (MemorySpace::Host, MemorySpace::Host) => {
                    let source: *const u8 = ptr::with_exposed_provenance(source);
                    ptr::copy(source, ptr::with_exposed_provenance_mut(target), len);
                    Ok(())
                }
                (MemorySpace::Device(to), MemorySpace::Host) => {
                    to.memory().upload(DeviceAddr(target), HostAddr(source), len)
                }
                (MemorySpace::Host, MemorySpace::Device(from)) => {
                    from.memory().download(HostAddr(target), DeviceAddr(source), len)
                }
                (MemorySpace::Device(to), MemorySpace::Device(from)) => {
                    to.memory().copy_from(DeviceAddr(target), from, DeviceAddr(source), len)
                }
            }
        })
    }

    /// Sets each of `len` bytes to `value`, and waits.
    ///
    /// # Safety
    /// `to` must have `len` bytes.
    pub unsafe fn fill(
        self,
        routine: &'static str,
        to: Pointer<'_>,
        value: u8,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.routine(&Request::Fill { routine, to, len }, outcome_of, || unsafe {
            match to.space {
                MemorySpace::Host => {
                    ptr::with_exposed_provenance_mut::<u8>(to.address).write_bytes(value, len)
                }
                MemorySpace::Device(it) => it.memory().fill(DeviceAddr(to.address), value, len)?,
            }
            Ok(())
        })
    }

    /// Maps `range` to memory that the program manages.
    pub fn associate(self, device: &Device, range: HostRange, address: DeviceAddr) -> Result<()> {
        self.routine(&Request::Associate { device, range, address }, outcome_of, || {
            let table = &mut device.table().lock().table;
            Ok(table.associate(range, address, Owner::Program, Label::default())?)
        })
    }

    /// Ends the association at `start`.
    pub fn disassociate(self, device: &Device, start: HostAddr) -> Result<()> {
        self.routine(&Request::Disassociate { device, start }, outcome_of, || {
            device.table().decide(|table| table.disassociate(start)).map(drop)
        })
    }

    #[inline]
    fn routine<T>(
        &self,
        request: &Request<'_>,
        outcome: impl FnOnce(&T) -> Outcome,
        work: impl FnOnce() -> T,
    ) -> T {
        let is_told: bool = self.detail != Detail::Off;
        if is_told {
            self.begin(request);
        }
        let result: T = work();
        if is_told {
            self.end(request, outcome(&result));
        }
        result
    }
}
