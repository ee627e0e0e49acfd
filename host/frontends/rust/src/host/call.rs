//! Binding a Rust kernel's arguments, and launching it.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use offramp_core::image::gpu::Vendor;
use offramp_kernel::packing::{Extent, MAX_SHARED_BYTES, SHARED_ALIGNMENT, SharedExtent};
use offramp_plugin::table::Shape;
use offramp_runtime::internal::{self as engine, Error as Cause, FoundKernel, Value, ValueClass};
use smallvec::SmallVec;

use super::layouts;
use super::records::Record;
use super::usage::{Access, Use};
use crate::{Device, Error, Grid, Result, Slice, SliceMut};

/// A call with more slices than this allocates.
const USUAL_SLICES: usize = 12;

/// A [kernel](crate::kernel) with its arguments, which it borrows until it is launched.
#[must_use = "a kernel runs only when it is passed to `Device::launch`"]
pub struct Call<'a, Arguments> {
    pub(super) record: &'static Record,
    pub(super) arguments: Arguments,
    binder: Binder<'a>,
}

/// The arguments that a generic [kernel](crate::kernel) is compiled for.
///
/// The kernel's name is also a type, which implements this for each of its `instances`. So a generic
/// function that launches `sum` says `where sum<T>: Instance`.
///
/// # Safety
/// Only `#[kernel]` may implement it.
#[diagnostic::on_unimplemented(
    message = "the kernel is not compiled as `{Self}`",
    note = "add these arguments to its `#[kernel(instances(..))]`"
)]
pub unsafe trait Instance {
    #[doc(hidden)]
    fn record() -> &'static Record;
}

impl<Arguments> fmt::Debug for Call<'_, Arguments> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.record.path).finish()
    }
}

/// Packs slices, and keeps track of whose they are.
pub struct Binder<'a> {
    device: Option<usize>,
    is_mixed: bool,
    shared_bytes: usize,
    /// With a destructor, a call that is never launched would keep its borrows to the end of its scope.
    uses: ManuallyDrop<SmallVec<[Use<'a>; USUAL_SLICES]>>,
    borrows: PhantomData<&'a mut ()>,
}

impl<'a> Binder<'a> {
    /// For a kernel with this much shared memory of fixed size.
    #[inline]
    pub fn new(shared_bytes: usize) -> Self {
        let uses = ManuallyDrop::default();
        Self { device: None, is_mixed: false, shared_bytes, uses, borrows: PhantomData }
    }

    #[inline]
    fn note<T: Pod>(&mut self, slice: Slice<'a, T>, access: Access) -> usize {
        let device = slice.device.identity();
        self.is_mixed |= *self.device.get_or_insert(device) != device;
        self.uses.push((slice.usage, access));
        slice.address.0
    }

    /// For a parameter of type `&[T]`.
    #[inline]
    pub fn slice<T: Pod>(&mut self, slice: Slice<'a, T>) -> Extent<T> {
        Extent::new(self.note(slice, Access::Read), slice.len().into())
    }

    /// For a slice that any thread may change.
    #[inline]
    pub fn row<T: Pod>(&mut self, slice: SliceMut<'a, T>) -> Extent<T> {
        Extent::new(self.note(slice.elements, Access::Write), slice.len().into())
    }

    /// For a slice that the threads divide.
    #[inline]
    pub fn shaped<T: Pod>(&mut self, slice: SliceMut<'a, T>) -> Extent<T> {
        Extent::new(self.note(slice.elements, Access::Write), slice.size)
    }

    /// For `len` elements in shared memory. If they do not fit, the launch is refused.
    #[inline]
    pub fn shared<T>(&mut self, len: usize) -> SharedExtent {
        let offset =
            self.shared_bytes.checked_next_multiple_of(SHARED_ALIGNMENT).unwrap_or(usize::MAX);
        self.shared_bytes = offset.saturating_add(len.saturating_mul(size_of::<T>()));
        SharedExtent { offset: offset as u32, len: len as u32 }
    }

    /// # Safety
    /// The kernel must be sound to run with these arguments, in which every slice is from this binder.
    #[inline]
    pub unsafe fn finish<A>(self, record: &'static Record, arguments: A) -> Call<'a, A> {
        Call { record, arguments, binder: self }
    }
}

impl<'a, Arguments> Call<'a, Arguments> {
    /// The buffers that it uses.
    #[inline]
    pub(super) fn take_uses(&mut self) -> SmallVec<[Use<'a>; USUAL_SLICES]> {
        std::mem::take(&mut self.binder.uses)
    }
}

impl Device {
    /// Runs a Rust kernel once for each thread of the grid, and waits for them all.
    ///
    /// The first launch on a GPU compiles the crate's image, or finds it in the cache.
    ///
    /// ```
    /// use offramp::{Error, Grid, device::*};
    ///
    /// #[offramp::kernel]
    /// fn peek(thread: &Thread, values: &[u8]) {
    ///     assert_eq!(values[thread.index().x], 7);
    /// }
    ///
    /// let device = offramp::Runtime::new().best_device()?;
    /// let values = device.upload(&[7; 3])?;
    /// device.launch(Grid::new(1, 3), peek(&values))?;
    /// let Err(Error::Panic { message, .. }) = device.launch(Grid::new(1, 4), peek(&values)) else {
    ///     panic!("the fourth thread reads past the end");
    /// };
    /// assert!(message.contains("the len is 3 but the index is 3"));
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn launch<Arguments>(&self, grid: Grid, mut call: Call<'_, Arguments>) -> Result<()> {
        let uses = call.take_uses();
        let Some((kernel, shape)) = self.prepare(grid, &call)? else { return Ok(()) };
        uses.iter().try_for_each(|(usage, access)| usage.settle(*access))?;

        let values = [Value::of(&call.arguments, ValueClass::Bits)];
        // SAFETY: the call's maker vouched for the arguments. Their memory is this device's, no stream is
        // using it, and the device's build of the kernel lays them out as the host does.
        unsafe { self.run(call.record.key(), kernel, shape, engine::Arguments::Values(&values)) }
    }

    /// Checks a launch and finds its kernel, unless the grid is empty.
    #[inline]
    pub(super) fn prepare<Arguments>(
        &self,
        grid: Grid,
        &Call { record, ref binder, .. }: &Call<'_, Arguments>,
    ) -> Result<Option<(FoundKernel<'static>, Shape)>> {
        if binder.is_mixed || binder.device.is_some_and(|device| device != self.identity()) {
            return Err(self.not_its_own(record.path));
        }
        if binder.shared_bytes > MAX_SHARED_BYTES {
            return Err(beyond(
                record,
                "bytes of shared memory",
                MAX_SHARED_BYTES,
                binder.shared_bytes,
            ));
        }
        let Some(shape) = grid.with_shared_memory(binder.shared_bytes).shape()? else {
            return Ok(None);
        };
        let threads = shape.threads.iter().product::<u32>() as usize;
        if (1..threads).contains(&record.signature.max_threads) {
            return Err(beyond(record, "threads", record.signature.max_threads, threads));
        }

        let known = self.runtime.0.handles.get(&record.key()).map(|it| &it[self.engine().number()]);
        let handle: usize = match known.map_or(0, |known| known.load(Ordering::Acquire)) {
            0 => self.find(record, known)?,
            handle => handle,
        };
        Ok(Some((FoundKernel { handle, name: None }, shape)))
    }

    #[cold]
    pub(crate) fn not_its_own(&self, kernel: &str) -> Error {
        Error::InvalidArgument(format!(
            "`{kernel}` is launched on {self:?}, with memory of another device"
        ))
    }

    #[cold]
    fn find(&self, record: &'static Record, known: Option<&AtomicUsize>) -> Result<usize> {
        // Every other device runs one of the GPU images.
        if let Ok(images) = record.images
            && self.plugin() != "cpu"
        {
            layouts::check(record, images, Vendor::of_arch(&self.arch())).map_err(Error::Image)?;
        }

        let found = self.runtime.0.engine.find_kernel(self.engine(), record.key());
        let kernel = found.map_err(|cause| match (&*cause, record.images) {
            (Cause::NoImage { .. }, Err(why)) => {
                Error::Image(format!("`{}` runs only on the CPU: {why}", record.path))
            }
            _ => Error::of(cause),
        })?;
        known.inspect(|known| known.store(kernel, Ordering::Release));
        Ok(kernel)
    }
}

#[cold]
fn beyond(record: &Record, what: &str, most: usize, asked: usize) -> Error {
    let path: &str = record.path;
    Error::InvalidArgument(format!("a block of `{path}` has at most {most} {what}, not {asked}"))
}
