//! Host memory that a GPU copies to and from by itself.

use std::marker::PhantomData;
use std::{fmt, ptr, slice};

use bytemuck::{Pod, Zeroable};
use offramp_core::HostAddr;
use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::{Location, Pointer, Site};

use super::buffer::size_in_bytes;
use super::usage::{Access, Usage};
use crate::{Device, Error, Result, Slice};

/// An array in the host's page-locked memory, which a [`Stream`](crate::Stream) copies with no wait and no
/// staging. Reading or changing it waits for those copies.
pub struct Pinned<T> {
    device: Device,
    address: usize,
    len: usize,
    storage: Storage,
    pub(super) usage: Usage,
    element: PhantomData<T>,
}

enum Storage {
    /// The driver's, with the place where it was made.
    Locked(Location),
    /// For a device that copies at once.
    Ordinary { _lines: Vec<Line> },
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

// SAFETY: it is only bytes.
unsafe impl Zeroable for Line {}

impl Device {
    /// Pinned memory for `len` elements whose bits are all zero. On a device that is not a local GPU, it is
    /// ordinary memory.
    #[track_caller]
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        // Naming this refuses a type that is aligned to more than a line.
        let (bytes, _) = (size_in_bytes::<T>(len)?, Slice::<T>::NOWHERE);
        let (address, storage) = if self.engine().has_streams() && bytes > 0 {
            let address: usize = self.allocate_bytes(bytes, MemoryKind::Pinned)?.0;
            // SAFETY: the block is new, as large, and in the host's memory.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(0, bytes) };
            (address, Storage::Locked(Site::of_caller().location))
        } else {
            let mut lines: Vec<Line> = bytemuck::try_zeroed_vec(bytes.div_ceil(size_of::<Line>()))
                .map_err(|()| Error::OutOfMemory { bytes })?;
            (lines.as_mut_ptr().expose_provenance(), Storage::Ordinary { _lines: lines })
        };
        let (device, usage) = (self.clone(), Usage::default());
        Ok(Pinned { device, address, len, storage, usage, element: PhantomData })
    }
}

impl<T: Pod> Pinned<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, once every copy to them is done.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.usage.settle(Access::Read)?;
        // SAFETY: the elements are this value's, and a new copy to them needs it borrowed alone.
        Ok(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.len) })
    }

    /// The elements, once every copy to or from them is done.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.usage.settle(Access::Write)?;
        let start: *mut T = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the elements are this value's, which is borrowed alone.
        Ok(unsafe { slice::from_raw_parts_mut(start, self.len) })
    }

    pub(super) fn pointer(&self) -> Pointer<'static> {
        Pointer::on_host(HostAddr(self.address))
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // A failure is the stream's to report.
        drop(self.usage.settle(Access::Write));
        if let Storage::Locked(made_at) = self.storage {
            let address = offramp_core::DeviceAddr(self.address);
            // SAFETY: the block is this value's own, and no copy uses it now.
            unsafe { self.device.free(address, MemoryKind::Pinned, made_at) };
        }
    }
}

impl<T> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] pinned for {:?}", std::any::type_name::<T>(), self.len, self.device)
    }
}
