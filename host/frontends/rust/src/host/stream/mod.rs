//! Launches and copies that do not wait.

mod state;

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, ptr};

use bytemuck::Pod;
use offramp_core::{DeviceAddr, HostAddr};
use offramp_runtime::internal::{Arguments, Pointer, Site, Timestamp, Value, ValueClass};

pub(crate) use self::state::{Batch, StreamState};
use super::buffer::{Origin, size_in_bytes};
use super::usage::{Access, Use};
use crate::{Buffer, Call, Device, Error, Grid, Pinned, Result, Slice, SliceMut};

/// A larger upload from ordinary memory waits, since staging it would cost more than that.
const MAX_STAGED: usize = 16 << 20;

/// About how much of a fill's pattern comes from the host. The device copies that to the rest.
const PATTERN_BYTES: usize = 64 << 10;

/// Work on one device, which runs in the order of its calls while the host goes on.
///
/// A call borrows its buffers only until it returns. Each buffer remembers the work that is left on it, and
/// whatever conflicts with that waits for it first: a copy or launch of the device's or of another stream's,
/// a drop, or the end of a mapping. So no order of calls can race.
///
/// A kernel's failure comes from its launch, or else from [`Stream::synchronize`] and from whatever waits for
/// its buffers. Dropping a stream waits for it.
///
/// Only a local GPU works on its own. On other devices, and under the profile or the trace, each call does
/// its work before it returns.
///
/// ```
/// use offramp::{Grid, device::*};
///
/// #[offramp::kernel]
/// fn double(_: &Thread, mut values: Disjoint<u32>) {
///     *values.own().unwrap() *= 2;
/// }
///
/// let device = offramp::Runtime::new().best_device()?;
/// let (stream, mut result) = (device.stream(), device.pinned(3)?);
/// let mut values = stream.upload(&[1, 2, 3])?;
/// let start = stream.record()?;
/// for _ in 0..4 {
///     stream.launch(Grid::new(1, 3), double(&mut values))?;
/// }
/// let end = stream.record()?;
/// stream.copy_to_host(&mut result, &values)?;
/// assert_eq!(result.as_slice()?, [16, 32, 48]); // The one wait.
/// println!("the kernels took {:?}", end.since(&start)?);
/// # Ok::<(), offramp::Error>(())
/// ```
pub struct Stream(Arc<StreamState>);

/// A [`Stream`] as its vendor's API knows it. The handles are valid until that is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawStream {
    /// The `CUdevice` or `hipDevice_t`.
    pub device: i32,
    /// The device's primary context, which CUDA's runtime, cuBLAS, cudarc and PyTorch use too.
    pub context: *mut c_void,
    /// The `CUstream` or `hipStream_t`. It does not wait for the default stream.
    pub stream: *mut c_void,
}

/// A point in a [`Stream`]'s work, and the time at which the device came to it.
pub struct TimedEvent {
    device: Device,
    batch: Arc<Batch>,
    timestamp: Timestamp,
}

impl Device {
    /// A new stream, with a pool of its own.
    #[track_caller]
    pub fn stream(&self) -> Stream {
        Stream(StreamState::new(self))
    }
}

impl Stream {
    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// As [`Device::launch`].
    #[track_caller]
    pub fn launch<A>(&self, grid: Grid, mut call: Call<'_, A>) -> Result<()> {
        let (device, uses) = (self.device(), call.take_uses());
        let Some((kernel, shape)) = device.prepare(grid, &call)? else { return Ok(()) };

        let values = [Value::of(&call.arguments, ValueClass::Bits)];
        let site = Site { kernel: call.record.key(), ..Site::of_caller() };
        let call = device.runtime.0.engine.call(site);
        // SAFETY: as in `Device::launch`. Each buffer now waits for this work before any other use.
        let launch = |on: (&_, &mut _)| unsafe {
            call.launch_on(on, kernel, shape, Arguments::Values(&values))
        };
        self.0.submit(&uses, launch).map(drop)
    }

    /// A buffer of `len` elements whose bits are all zero.
    ///
    /// It comes from the stream's pool, and goes back there when it is dropped, with no wait for this stream.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer: Buffer<T> = self.allocate(len)?;
        self.fill(&mut buffer, T::zeroed()).map(|()| buffer)
    }

    /// A buffer from the pool, with a copy of `values`. It waits only if they take more than 16 MiB.
    #[track_caller]
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer: Buffer<T> = self.allocate(values.len())?;
        // SAFETY: the buffer is new.
        unsafe { self.write(buffer.slice(..), values) }.map(|()| buffer)
    }

    /// Sets every element to `value`, on the device.
    #[track_caller]
    pub fn fill<'a, T: Pod>(&self, to: impl Into<SliceMut<'a, T>>, value: T) -> Result<()> {
        let to: Slice<'a, T> = self.own(to.into().elements)?;
        let (call, len) = (self.device().call(), to.len());
        match *bytemuck::bytes_of(&value) {
            _ if len == 0 => Ok(()),
            [] => Ok(()),
            [first, ref rest @ ..] if rest.iter().all(|&byte| byte == first) => {
                let bytes: usize = len * size_of::<T>();
                // SAFETY: the slice has that many bytes, is borrowed alone, and now waits for this work.
                let fill = |on: (&_, &mut _)| unsafe {
                    call.fill_on(on, "fill", to.address, first, bytes)
                };
                self.0.submit(&[(to.usage, Access::Write)], fill).map(drop)
            }
            _ => {
                let mut done: usize = PATTERN_BYTES.div_ceil(size_of::<T>()).min(len);
                // SAFETY: the slice is borrowed alone. Each copy is from its filled part to the part after.
                unsafe {
                    self.write(to.slice(..done), &vec![value; done])?;
                    while done < len {
                        let count: usize = done.min(len - done);
                        let ends = (to.slice(done..).pointer(), to.pointer());
                        self.transfer(
                            "fill",
                            ends,
                            count * size_of::<T>(),
                            &[(to.usage, Access::Write)],
                        )?;
                        done += count;
                    }
                }
                Ok(())
            }
        }
    }

    /// Overwrites `to` with as many elements of the same device.
    #[track_caller]
    pub fn copy<'a, T: Pod>(
        &self,
        to: impl Into<SliceMut<'a, T>>,
        from: impl Into<Slice<'a, T>>,
    ) -> Result<()> {
        let (to, from) = (self.own(to.into().elements)?, self.own(from.into())?);
        let uses = [(to.usage, Access::Write), (from.usage, Access::Read)];
        // SAFETY: both sides have that many bytes, and are borrowed as they are used.
        unsafe {
            self.transfer(
                "copy",
                (to.pointer(), from.pointer()),
                to.bytes_to_copy(from.len())?,
                &uses,
            )
        }
    }

    /// Overwrites `to` with as many elements of the host's.
    #[track_caller]
    pub fn copy_to_device<'a, T: Pod>(
        &self,
        to: impl Into<SliceMut<'a, T>>,
        from: &Pinned<T>,
    ) -> Result<()> {
        let to: Slice<'a, T> = self.own(to.into().elements)?;
        let uses = [(to.usage, Access::Write), (&from.usage, Access::Read)];
        // SAFETY: both sides have that many bytes, and are borrowed as they are used.
        unsafe {
            self.transfer(
                "upload",
                (to.pointer(), from.pointer()),
                to.bytes_to_copy(from.len())?,
                &uses,
            )
        }
    }

    /// Overwrites `to` with as many elements of the device's.
    #[track_caller]
    pub fn copy_to_host<'a, T: Pod>(
        &self,
        to: &mut Pinned<T>,
        from: impl Into<Slice<'a, T>>,
    ) -> Result<()> {
        let from: Slice<'a, T> = self.own(from.into())?;
        let uses = [(&to.usage, Access::Write), (from.usage, Access::Read)];
        // SAFETY: both sides have that many bytes, and are borrowed as they are used.
        unsafe {
            self.transfer(
                "download",
                (to.pointer(), from.pointer()),
                from.bytes_to_copy(to.len())?,
                &uses,
            )
        }
    }

    /// An event that takes the time when the work so far is done.
    pub fn record(&self) -> Result<TimedEvent> {
        // SAFETY: the stream is only ever used with this device.
        let (timestamp, batch) =
            self.0.submit(&[], |(device, stream)| unsafe { stream.record(device) })?;
        Ok(TimedEvent { device: self.device().clone(), batch, timestamp })
    }

    /// Waits for all the work so far, with any that another library has put on the stream. It fails if some
    /// has since the last call.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// The vendor's handles, so that another library's work can take its place in the stream's order. Only a
    /// local GPU has them. The first call waits for the work so far.
    pub fn raw(&self) -> Result<Option<RawStream>> {
        // SAFETY: the stream is only ever used with this device.
        let (foreign, _) = self.0.submit(&[], |(device, stream)| unsafe { stream.lend(device) })?;
        Ok(foreign.map(|foreign| RawStream {
            device: foreign.device as i32,
            context: ptr::with_exposed_provenance_mut(foreign.context),
            stream: ptr::with_exposed_provenance_mut(foreign.stream),
        }))
    }

    fn own<'a, T: Pod>(&self, slice: Slice<'a, T>) -> Result<Slice<'a, T>> {
        if slice.device != self.device() {
            return Err(Error::InvalidArgument(format!("{self:?} is given {slice:?}")));
        }
        Ok(slice)
    }

    /// A buffer that the caller must at once have this stream overwrite, since its earlier work may be using
    /// the block.
    #[track_caller]
    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let (address, origin): (DeviceAddr, Origin) = match size_in_bytes::<T>(len)? {
            0 => (Slice::<T>::NOWHERE, Origin::Nowhere),
            bytes => {
                let block = self.0.take_block(bytes)?;
                (block.address, Origin::Pool(self.0.clone(), block))
            }
        };
        // SAFETY: the block is as large, and no other buffer has it.
        Ok(unsafe { Buffer::new(self.device(), address, len, origin) })
    }

    /// # Safety
    /// `to` must be this device's, have as many elements as `values`, and be borrowed alone.
    #[track_caller]
    unsafe fn write<T: Pod>(&self, to: Slice<'_, T>, values: &[T]) -> Result<()> {
        let (bytes, call) = (size_of_val(values), self.device().call());
        if bytes == 0 {
            return Ok(());
        }
        let upload = |from: usize| {
            let ends = (to.pointer(), Pointer::on_host(HostAddr(from)));
            // SAFETY: the caller's promise. The host's side is staged, or is waited for below.
            let copy = |on: (&_, &mut _)| unsafe { call.copy_on(on, "upload", ends, bytes) };
            self.0.submit(&[(to.usage, Access::Write)], copy).map(drop)
        };

        if call.leaves_work_on(self.device().engine()) && bytes <= MAX_STAGED {
            return self.0.with_staged(bytemuck::cast_slice(values), upload);
        }
        let started: Result<()> = upload(values.as_ptr().expose_provenance());
        started.and(to.usage.settle(Access::Write))
    }

    /// # Safety
    /// Both ends must have that many bytes, in buffers that are borrowed for the `uses`.
    #[track_caller]
    unsafe fn transfer(
        &self,
        routine: &'static str,
        ends: (Pointer<'_>, Pointer<'_>),
        bytes: usize,
        uses: &[Use<'_>],
    ) -> Result<()> {
        let call = self.device().call();
        // SAFETY: the caller's promise. Each buffer now waits for this work before any other use.
        let copy = |on: (&_, &mut _)| unsafe { call.copy_on(on, routine, ends, bytes) };
        if bytes == 0 { Ok(()) } else { self.0.submit(uses, copy).map(drop) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a stream of {:?}", self.device())
    }
}

impl TimedEvent {
    /// The time from `earlier` to this, or zero if that is later. Both must be of one device, and it waits
    /// for their streams unless they are known to have passed them.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        if self.device != earlier.device {
            return Err(Error::InvalidArgument(format!("{self:?} is compared with {earlier:?}")));
        }
        earlier.batch.wait().and(self.batch.wait())?;
        // SAFETY: both are this device's, and have been waited for.
        let seconds = unsafe { self.timestamp.since(&earlier.timestamp, self.device.engine()) };
        Ok(Duration::try_from_secs_f64(seconds.map_err(Error::of)?).unwrap_or_default())
    }
}

impl Drop for TimedEvent {
    fn drop(&mut self) {
        // SAFETY: it is this device's, and this value's own.
        unsafe { self.timestamp.release(self.device.engine()) };
    }
}

impl fmt::Debug for TimedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event of {:?}", self.device)
    }
}
