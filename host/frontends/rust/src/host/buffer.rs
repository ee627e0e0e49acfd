//! Memory on a device: owned, borrowed, and borrowed for writing.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bytemuck::Pod;
use offramp_core::{DeviceAddr, HostAddr};
use offramp_kernel::Xyz;
use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::{Location, MemorySpace, Pointer, Site};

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
    made_at: Location,
    element: PhantomData<T>,
}

/// Elements in a device's memory that may be read.
pub struct Slice<'a, T> {
    pub(crate) device: &'a Device,
    pub(crate) address: DeviceAddr,
    len: usize,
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

    #[track_caller]
    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let address = match bytes {
            0 => Slice::<T>::NOWHERE,
            _ if bytes > isize::MAX as usize => return Err(Error::OutOfMemory { bytes }),
            _ => {
                let space = MemorySpace::Device(self.engine());
                let block = self.call().allocate("allocate", space, bytes, MemoryKind::Device);
                DeviceAddr(block.map_err(|failure| match failure.is_out_of_memory() {
                    true => Error::OutOfMemory { bytes },
                    false => {
                        Error::Device(format!("{self:?} could not allocate memory: {failure}"))
                    }
                })?)
            }
        };
        Ok(Buffer {
            device: self.clone(),
            address,
            len,
            made_at: Site::of_caller().location,
            element: PhantomData,
        })
    }
}

impl<T: Pod> Buffer<T> {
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
        unsafe { Slice::new(&self.device, self.address, self.len) }.slice(range)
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
        if self.len * size_of::<T>() > 0 {
            // A drop has no caller to name, so tools see it where the buffer was made.
            let call = self
                .device
                .runtime
                .0
                .engine
                .call(Site { location: self.made_at, ..Site::of_caller() });
            // SAFETY: the block is this buffer's own. A device that has failed says so at its next use.
            drop(unsafe {
                call.free("free", self.device.pointer(self.address), MemoryKind::Device)
            });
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
    /// The device must have that many elements at `address`, which nothing changes during `'a`.
    #[inline]
    pub(crate) unsafe fn new(device: &'a Device, address: DeviceAddr, len: usize) -> Self {
        Self { device, address, len, element: PhantomData }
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
        // SAFETY: `host` is borrowed, and any bits are valid for `T`.
        unsafe { self.copy("download", to, self.pointer(), host.len()) }
    }

    /// Copies the elements to the host.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut host: Vec<T> = bytemuck::zeroed_vec(self.len);
        self.copy_to(&mut host).map(|()| host)
    }

    fn pointer(&self) -> Pointer<'a> {
        self.device.pointer(self.address)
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
        match self.len * size_of::<T>() {
            _ if other != self.len => Err(Error::InvalidArgument(format!(
                "a copy has {} elements on one side and {other} on the other",
                self.len
            ))),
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

    /// Overwrites the elements with those of `host`, which must have as many.
    #[track_caller]
    pub fn copy_from(&mut self, host: &[T]) -> Result<()> {
        let from = Pointer::on_host(HostAddr::of(host.as_ptr()));
        // SAFETY: `host` is borrowed.
        unsafe { self.elements.copy("upload", self.elements.pointer(), from, host.len()) }
    }

    /// Overwrites the elements with as many from any device of the same runtime.
    #[track_caller]
    pub fn copy_from_device<'b>(&mut self, source: impl Into<Slice<'b, T>>) -> Result<()> {
        let (Slice { device, .. }, source) = (self.elements, source.into());
        if !std::sync::Arc::ptr_eq(&device.runtime.0, &source.device.runtime.0) {
            return Err(Error::InvalidArgument(
                "a copy has its two sides in different runtimes".into(),
            ));
        }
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
