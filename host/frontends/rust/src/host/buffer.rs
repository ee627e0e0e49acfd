//! Memory on a device: owned, borrowed, and borrowed for writing.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use offramp_core::mapping::Block;
use offramp_core::{DeviceAddr, HostAddr};
use offramp_kernel::Xyz;
use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::{Location, MemorySpace, Pointer, Site};

use super::stream::StreamState;
use super::usage::{Access, Usage};
use crate::{Device, Error, Result};

/// What every plugin aligns its memory to.
const ALIGNMENT: usize = 64;

/// An array in a device's memory, which is freed when it is dropped.
///
/// ```
/// let device = offramp::Runtime::new().best_device()?;
/// let mut buffer = device.zeros::<u16>(5)?;
/// buffer.slice_mut(1..3).copy_from(&[7, 8])?;
/// assert_eq!(buffer.to_vec()?, [0, 7, 8, 0, 0]);
/// # Ok::<(), offramp::Error>(())
/// ```
pub struct Buffer<T> {
    device: Device,
    address: DeviceAddr,
    len: usize,
    origin: Origin,
    usage: Usage,
    element: PhantomData<T>,
}

/// Where a buffer's memory goes back to.
pub(crate) enum Origin {
    /// It has none, or it is the program's to free.
    Nowhere,
    /// A drop has no caller to name, so tools see it where the buffer was made.
    Device(Location),
    Pool(Arc<StreamState>, Block),
}

/// Elements in a device's memory that may be read.
pub struct Slice<'a, T> {
    pub(crate) device: &'a Device,
    pub(crate) address: DeviceAddr,
    len: usize,
    pub(crate) usage: &'a Usage,
    element: PhantomData<&'a [T]>,
}

/// Elements in a device's memory that may be changed.
pub struct SliceMut<'a, T> {
    pub(crate) elements: Slice<'a, T>,
    pub(crate) size: Xyz,
    element: PhantomData<&'a mut [T]>,
}

impl Device {
    /// A buffer with a copy of `values`.
    #[track_caller]
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        buffer.slice_mut(..).copy_from(values).map(|()| buffer)
    }

    /// A buffer of `len` elements whose bits are all zero.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate::<T>(len)?;
        if let bytes @ 1.. = len * size_of::<T>() {
            // SAFETY: the buffer has that many bytes.
            unsafe { self.call().fill("zeros", self.pointer(buffer.address), 0, bytes) }
                .map_err(Error::of)?;
        }
        Ok(buffer)
    }

    /// A buffer that stands for memory of another library's, such as a cudarc slice or a PyTorch tensor.
    /// Dropping it waits for the streams that use it, and frees nothing.
    ///
    /// It fails if `start` is null or is not aligned for `T`.
    ///
    /// # Safety
    /// `start` must have `len` elements that this device's kernels can use, until the buffer is dropped. Any
    /// other work that conflicts with the buffer's must be ordered against it, by a wait or by going on the
    /// [same stream](crate::Stream::raw).
    pub unsafe fn buffer_from_raw<T: Pod>(&self, start: *mut T, len: usize) -> Result<Buffer<T>> {
        let address = match size_in_bytes::<T>(len)? {
            0 => Slice::<T>::NOWHERE,
            _ if start.is_null() || !start.is_aligned() => {
                let name: &str = std::any::type_name::<T>();
                return Err(Error::InvalidArgument(format!("no `{name}` can be at {start:p}")));
            }
            _ => DeviceAddr(start.expose_provenance()),
        };
        // SAFETY: the caller's promise.
        Ok(unsafe { Buffer::new(self, address, len, Origin::Nowhere) })
    }

    #[track_caller]
    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let (address, origin) = match size_in_bytes::<T>(len)? {
            0 => (Slice::<T>::NOWHERE, Origin::Nowhere),
            bytes => {
                let address: DeviceAddr = self.allocate_bytes(bytes, MemoryKind::Device)?;
                (address, Origin::Device(Site::of_caller().location))
            }
        };
        // SAFETY: the block is new, and as large.
        Ok(unsafe { Buffer::new(self, address, len, origin) })
    }

    #[track_caller]
    pub(crate) fn allocate_bytes(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        let block =
            self.call().allocate("allocate", MemorySpace::Device(self.engine()), bytes, kind);
        block.map(DeviceAddr).map_err(|failure| match failure.is_out_of_memory() {
            true => Error::OutOfMemory { bytes },
            false => Error::Device(format!("{self:?} could not allocate memory: {failure}")),
        })
    }

    /// # Safety
    /// The block must come from [`Device::allocate_bytes`] with this kind, and be in no more use.
    pub(crate) unsafe fn free(&self, address: DeviceAddr, kind: MemoryKind, location: Location) {
        let call = self.runtime.0.engine.call(Site { location, ..Site::of_caller() });
        // SAFETY: the caller's promise. A device that has failed says so at its next use.
        drop(unsafe { call.free("free", self.pointer(address), kind) });
    }
}

/// The size of `len` elements, if any memory could hold them.
pub(crate) fn size_in_bytes<T>(len: usize) -> Result<usize> {
    match len.saturating_mul(size_of::<T>()) {
        bytes if bytes > isize::MAX as usize => Err(Error::OutOfMemory { bytes }),
        bytes => Ok(bytes),
    }
}

impl<T: Pod> Buffer<T> {
    /// # Safety
    /// The device must have that many elements at `address` for the buffer alone, from that origin.
    pub(crate) unsafe fn new(
        device: &Device,
        address: DeviceAddr,
        len: usize,
        origin: Origin,
    ) -> Self {
        let (device, usage) = (device.clone(), Usage::default());
        Self { device, address, len, origin, usage, element: PhantomData }
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Borrows some elements, or all with `..`. It panics if the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_, T> {
        // SAFETY: the buffer has the elements, and `self` is borrowed.
        unsafe { Slice::new(&self.device, self.address, self.len, &self.usage) }.slice(range)
    }

    /// Borrows some elements for writing, or all with `..`. It panics if the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        // SAFETY: `self` is borrowed alone.
        unsafe { SliceMut::new(self.slice(range)) }
    }

    /// Copies the elements to the host.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.slice(..).to_vec()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // A pool's block is next used after its stream's present work, so that need not be waited for.
        let home = if let Origin::Pool(stream, _) = &self.origin { Some(&**stream) } else { None };
        // A failure is the stream's to report.
        drop(self.usage.settle_for(Access::Write, home));
        // SAFETY: the block is this buffer's own, and no other stream's work uses it.
        unsafe {
            match self.origin {
                Origin::Nowhere => {}
                Origin::Device(made_at) => {
                    self.device.free(self.address, MemoryKind::Device, made_at)
                }
                Origin::Pool(ref stream, block) => stream.give_back(block),
            }
        }
    }
}

impl<'a, T: Pod> Slice<'a, T> {
    /// The address of no bytes.
    pub(crate) const NOWHERE: DeviceAddr = {
        assert!(align_of::<T>() <= ALIGNMENT, "a device aligns its memory to only 64 bytes");
        DeviceAddr(ALIGNMENT)
    };

    /// # Safety
    /// The device must have that many elements at `address`, which nothing changes during `'a` but the
    /// work in `usage`.
    #[inline]
    pub(crate) unsafe fn new(
        device: &'a Device,
        address: DeviceAddr,
        len: usize,
        usage: &'a Usage,
    ) -> Self {
        Self { device, address, len, usage, element: PhantomData }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Some of the elements. It panics if the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        // Elements that take no room, to have `core` check the range.
        let all: &[()] = &[(); usize::MAX][..self.len];
        let (start, end) = (range.start_bound().cloned(), range.end_bound().cloned());
        let (len, skipped) =
            (all[(start, end)].len(), all.len() - all[(start, Bound::Unbounded)].len());
        Self { address: self.address.plus(skipped * size_of::<T>()), len, ..self }
    }

    /// Copies the elements over `host`, which must have as many.
    #[track_caller]
    pub fn copy_to(&self, host: &mut [T]) -> Result<()> {
        let to = Pointer::on_host(HostAddr::of(host.as_mut_ptr()));
        self.usage.settle(Access::Read)?;
        // SAFETY: `host` is borrowed, and any bits are valid for `T`.
        unsafe { self.copy("download", to, self.pointer(), host.len()) }
    }

    /// Copies the elements to the host.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut host: Vec<T> = bytemuck::zeroed_vec(self.len);
        self.copy_to(&mut host).map(|()| host)
    }

    /// The first element's address on the device, for another library. It waits for no stream.
    ///
    /// Offramp knows nothing of the work that uses it. That must come after any that changes the elements,
    /// and be done before they are next changed or freed, unless all of it is on [one stream](crate::Stream::raw).
    pub fn as_ptr(&self) -> *const T {
        ptr::with_exposed_provenance(self.address.0)
    }

    pub(crate) fn pointer(&self) -> Pointer<'a> {
        self.device.pointer(self.address)
    }

    /// The size of a copy that has an `other` count of elements on its other side, if that is as many.
    pub(crate) fn bytes_to_copy(&self, other: usize) -> Result<usize> {
        let len: usize = self.len;
        if other != len {
            let why = format!("a copy has {len} elements on one side and {other} on the other");
            return Err(Error::InvalidArgument(why));
        }
        Ok(len * size_of::<T>())
    }

    /// Copies between this slice and an `other` count of elements, if that is as many.
    ///
    /// # Safety
    /// One pointer must be this slice's, and the other must have those elements.
    #[track_caller]
    unsafe fn copy(
        &self,
        routine: &'static str,
        to: Pointer<'_>,
        from: Pointer<'_>,
        other: usize,
    ) -> Result<()> {
        match self.bytes_to_copy(other)? {
            0 => Ok(()),
            bytes => {
                // SAFETY: both sides have that many bytes.
                unsafe { self.device.call().copy(routine, to, from, bytes) }.map_err(Error::of)
            }
        }
    }
}

impl<'a, T: Pod> SliceMut<'a, T> {
    /// # Safety
    /// Nothing else may use the elements during `'a`.
    #[inline]
    pub(crate) unsafe fn new(elements: Slice<'a, T>) -> Self {
        Self { elements, size: elements.len.into(), element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// Borrows some elements for reading, or all with `..`. It panics if the range is out of bounds.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_, T> {
        self.elements.slice(range)
    }

    /// Borrows some elements, as one row. It panics if the range is out of bounds.
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        // SAFETY: `self` is borrowed alone.
        unsafe { SliceMut::new(self.elements.slice(range)) }
    }

    /// The same elements as rows and layers, for a [`Disjoint`](crate::device::Disjoint) in a grid of two
    /// or three dimensions. It fails unless `size` has exactly as many.
    ///
    /// ```
    /// use offramp::device::*;
    ///
    /// #[offramp::kernel]
    /// fn label(_: &Thread, mut cells: Disjoint<usize>) {
    ///     for (place, cell) in cells.iter_mut() {
    ///         *cell = 10 * place.y + place.x;
    ///     }
    /// }
    ///
    /// let device = offramp::Runtime::new().best_device()?;
    /// let mut cells = device.zeros(6)?;
    /// device.launch(offramp::Grid::new(1, [2, 2]), label(cells.slice_mut(..).shaped([3, 2])?))?;
    /// assert_eq!(cells.to_vec()?, [0, 1, 2, 10, 11, 12]);
    /// # Ok::<(), offramp::Error>(())
    /// ```
    pub fn shaped(self, size: impl Into<Xyz>) -> Result<Self> {
        let size @ Xyz { x, y, z } = size.into();
        if x.checked_mul(y).and_then(|layer| layer.checked_mul(z)) != Some(self.len()) {
            return Err(Error::InvalidArgument(format!(
                "{} elements are not {x} by {y} by {z}",
                self.len()
            )));
        }
        Ok(Self { size, ..self })
    }

    /// As [`Slice::as_ptr`], for work that may change the elements.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.elements.as_ptr().cast_mut()
    }

    /// Overwrites the elements with those of `host`, which must have as many.
    #[track_caller]
    pub fn copy_from(&mut self, host: &[T]) -> Result<()> {
        let from = Pointer::on_host(HostAddr::of(host.as_ptr()));
        self.elements.usage.settle(Access::Write)?;
        // SAFETY: `host` is borrowed.
        unsafe { self.elements.copy("upload", self.elements.pointer(), from, host.len()) }
    }

    /// Overwrites the elements with as many from any device of the same runtime.
    #[track_caller]
    pub fn copy_from_device<'b>(&mut self, source: impl Into<Slice<'b, T>>) -> Result<()> {
        let (Slice { device, .. }, source) = (self.elements, source.into());
        if !Arc::ptr_eq(&device.runtime.0, &source.device.runtime.0) {
            return Err(Error::InvalidArgument(
                "a copy has its two sides in different runtimes".into(),
            ));
        }
        source.usage.settle(Access::Read)?;
        self.elements.usage.settle(Access::Write)?;
        // SAFETY: the source is borrowed.
        unsafe { self.elements.copy("copy", self.elements.pointer(), source.pointer(), source.len) }
    }
}

impl<T> Clone for Slice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slice<'_, T> {}

impl<'a, T: Pod> From<&'a Buffer<T>> for Slice<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.slice(..)
    }
}

impl<'a, T: Pod> From<&'a SliceMut<'_, T>> for Slice<'a, T> {
    #[inline]
    fn from(slice: &'a SliceMut<'_, T>) -> Self {
        slice.elements
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for SliceMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        buffer.slice_mut(..)
    }
}

impl<'a, T: Pod> From<&'a mut SliceMut<'_, T>> for SliceMut<'a, T> {
    #[inline]
    fn from(slice: &'a mut SliceMut<'_, T>) -> Self {
        Self { elements: slice.elements, size: slice.size, element: PhantomData }
    }
}

impl<T> fmt::Debug for Slice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] on {:?}", std::any::type_name::<T>(), self.len, self.device)
    }
}

impl<T> fmt::Debug for SliceMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elements.fmt(f)
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.slice(..).fmt(f)
    }
}
