//! Binding a Rust kernel's arguments, and launching it.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use offramp_kernel::packing::Extent;
use offramp_runtime::internal::{self as engine, Error as Cause, FoundKernel, Value, ValueClass};

use super::records::Record;
use crate::{Device, Error, Grid, Result, Slice, SliceMut};

/// A [kernel](crate::kernel) with its arguments, which it borrows until [`Device::launch`] has run it.
#[must_use = "a kernel runs only when it is passed to `Device::launch`"]
pub struct Call<'a, Arguments> {
    record: &'static Record,
    arguments: Arguments,
    binder: Binder<'a>,
}

impl<Arguments> fmt::Debug for Call<'_, Arguments> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.record.path).finish()
    }
}

/// Packs slices, and keeps track of whose they are.
#[derive(Default)]
pub struct Binder<'a> {
    device: Option<usize>,
    is_mixed: bool,
    borrows: PhantomData<&'a mut ()>,
}

impl<'a> Binder<'a> {
    /// For a parameter of type `&[T]`.
    #[inline]
    pub fn slice<T: Pod>(&mut self, slice: Slice<'a, T>) -> Extent<T> {
        let device = slice.device.identity();
        self.is_mixed |= *self.device.get_or_insert(device) != device;
        Extent::new(slice.address.0, slice.len().into())
    }

    /// For a parameter of type `&[Atomic<T>]`.
    #[inline]
    pub fn atomics<T: Pod>(&mut self, slice: SliceMut<'a, T>) -> Extent<T> {
        self.slice(slice.elements)
    }

    /// For a parameter of type `Disjoint<T>`.
    #[inline]
    pub fn disjoint<T: Pod>(&mut self, slice: SliceMut<'a, T>) -> Extent<T> {
        self.slice(slice.elements);
        Extent::new(slice.elements.address.0, slice.size)
    }

    /// # Safety
    /// The kernel must be sound to run with these arguments, in which every slice is from this binder.
    #[inline]
    pub unsafe fn finish<A>(self, record: &'static Record, arguments: A) -> Call<'a, A> {
        Call { record, arguments, binder: self }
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
    pub fn launch<Arguments>(&self, grid: Grid, call: Call<'_, Arguments>) -> Result<()> {
        let Call { record, arguments, binder } = &call;
        if binder.is_mixed || binder.device.is_some_and(|device| device != self.identity()) {
            return Err(self.not_its_own(record.path));
        }
        let Some(shape) = grid.with_shared_memory(record.shared_bytes as usize).shape()? else {
            return Ok(());
        };

        let known = self.runtime.0.handles.get(&record.key()).map(|it| &it[self.engine().number()]);
        let kernel = match known.map_or(0, |known| known.load(Ordering::Acquire)) {
            0 => self.find(record, known)?,
            kernel => kernel,
        };

        let kernel = FoundKernel { handle: kernel, name: None };
        let values = [Value::of(arguments, ValueClass::Bits)];
        // SAFETY: the call's maker vouched for the arguments, and their memory is this device's.
        unsafe { self.run(record.key(), kernel, shape, engine::Arguments::Values(&values)) }
    }

    #[cold]
    pub(crate) fn not_its_own(&self, kernel: &str) -> Error {
        Error::InvalidArgument(format!(
            "`{kernel}` is launched on {self:?}, with memory of another device"
        ))
    }

    #[cold]
    fn find(&self, record: &'static Record, known: Option<&AtomicUsize>) -> Result<usize> {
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
