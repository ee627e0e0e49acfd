//! A stream, with the memory that its work needs. Each construct borrows one from its GPU's pool.
//!
//! A driver makes a copy from or to ordinary memory wait, so small ones go through pinned staging.

use std::ptr;

use offramp_plugin::Failure;
use offramp_plugin::table::MemoryKind;

use super::gpu::{Current, Gpu, GpuAllocation};
use super::{DriverApi, DriverResult};
use crate::LaunchRecord;

const STAGING_SIZE: usize = 1 << 20;

/// Beyond this the driver's own staging, which overlaps with the transfer, should do as well.
const MAX_STAGED: usize = 64 << 10;
const STAGING_ALIGNMENT: usize = 64;

/// A reduction's records follow its launch record, as well aligned as a block of their own.
const RECORDS_OFFSET: usize = 256;

/// A staged copy to the host, which the next wait completes.
struct StagedCopy {
    to: usize,
    from: usize,
    size: usize,
}

pub(super) struct GpuStream {
    gpu: &'static Gpu,
    pub(super) handle: usize,
    staging: Option<GpuAllocation>,
    staged: usize,
    arrivals: Vec<StagedCopy>,
    /// Whether work since the last wait may write the host's memory, so that it cannot be read early.
    may_write_host: bool,
    has_launched: bool,
    reduction: Option<GpuAllocation>,
}

impl Drop for GpuStream {
    fn drop(&mut self) {
        // SAFETY: the stream is this value's own. A driver that cannot destroy it has lost its context.
        let _ = self
            .gpu
            .enter_to_finish()
            .and_then(|current| unsafe { current.api.destroy_stream(self.handle) });
    }
}

/// # Safety
/// Both addresses must have `size` bytes of the host's memory.
unsafe fn copy_on_host(to: usize, from: usize, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        ptr::with_exposed_provenance_mut::<u8>(to)
            .copy_from(ptr::with_exposed_provenance(from), size)
    };
}

impl Current {
    #[inline]
    pub(super) fn take_stream(&self) -> DriverResult<Box<GpuStream>> {
        if let Some(stream) = self.gpu.idle.lock().pop() {
            return Ok(stream);
        }
        let mut handle: usize = 0;
        // SAFETY: the call only writes the handle.
        unsafe { self.api.create_stream(&mut handle, DriverApi::NON_BLOCKING) }?;
        Ok(Box::new(GpuStream {
            gpu: self.gpu,
            handle,
            staging: None,
            staged: 0,
            arrivals: Vec::new(),
            may_write_host: false,
            has_launched: false,
            reduction: None,
        }))
    }

    /// Waits for the stream, and prints what its kernels printed.
    #[inline]
    pub(super) fn drain(&self, stream: &mut GpuStream) -> Result<(), Failure> {
        let has_launched = std::mem::take(&mut stream.has_launched);
        // SAFETY: the stream is live.
        let waited = unsafe { self.api.wait_for_stream(stream.handle) };
        let may_read = waited.as_ref().err().is_none_or(|refusal| refusal.is_kernel_fault());
        let fault = if has_launched && may_read { self.empty_console() } else { None };

        let outcome: Result<(), Failure> = waited
            .map_err(|refusal| self.gpu.failure(refusal))
            .and_then(|()| fault.map_or(Ok(()), |fault| Err(fault.into())));
        match outcome {
            Ok(()) => stream.deliver(),
            Err(_) => stream.arrivals.clear(),
        }
        outcome
    }

    /// Drains the stream, and pools it unless it has failed.
    #[inline]
    pub(super) fn finish(&self, mut stream: Box<GpuStream>) -> Result<(), Failure> {
        self.drain(&mut stream)?;
        self.gpu.idle.lock().push(stream);
        Ok(())
    }

    /// Does some work that launches nothing on a stream of its own, and waits for it.
    pub(super) fn at_once(
        &self,
        work: impl FnOnce(&mut GpuStream) -> DriverResult,
    ) -> DriverResult {
        let mut stream = self.take_stream()?;
        let started = work(&mut stream);
        started.and(stream.wait(self))?;
        self.gpu.idle.lock().push(stream);
        Ok(())
    }

    /// # Safety
    /// The device must have room for the values at `to`.
    pub(super) unsafe fn write<T: Copy>(&self, to: usize, values: &[T]) -> DriverResult {
        let from = values.as_ptr().expose_provenance();
        let size = size_of_val(values);
        // SAFETY: the caller's promise.
        self.at_once(|stream| unsafe { stream.upload(self, to, from, size) })
    }

    /// # Safety
    /// The device must have `N` bytes at `from`.
    pub(super) unsafe fn read<const N: usize>(&self, from: usize) -> DriverResult<[u8; N]> {
        let mut bytes = [0u8; N];
        let to = bytes.as_mut_ptr().expose_provenance();
        // SAFETY: the caller's promise.
        self.at_once(|stream| unsafe { stream.download(self, to, from, N) }).map(|()| bytes)
    }
}

impl GpuStream {
    pub(super) fn wait(&mut self, current: &Current) -> DriverResult {
        // SAFETY: the stream is live.
        let waited = unsafe { current.api.wait_for_stream(self.handle) };
        if waited.is_ok() {
            self.deliver();
        }
        self.arrivals.clear();
        waited
    }

    #[inline]
    fn deliver(&mut self) {
        for StagedCopy { to, from, size } in self.arrivals.drain(..) {
            // SAFETY: the runtime keeps a copy's buffer until it has waited, and the staging is full.
            unsafe { copy_on_host(to, from, size) };
        }
        (self.staged, self.may_write_host) = (0, false);
    }

    /// Finishes the staged copies to this part of the host, which later work is about to use.
    fn settle(&mut self, current: &Current, host: usize, size: usize) -> DriverResult {
        let overlaps =
            |it: &StagedCopy| it.to < host.saturating_add(size) && host < it.to + it.size;
        if self.arrivals.iter().any(overlaps) { self.wait(current) } else { Ok(()) }
    }

    /// Room in the staging buffer, which is valid until the next wait.
    fn stage(&mut self, current: &Current, size: usize) -> DriverResult<usize> {
        if self.staged + size > STAGING_SIZE {
            self.wait(current)?;
        }
        let start = match &self.staging {
            Some(block) => block.address,
            None => self.staging.insert(current.block(STAGING_SIZE, MemoryKind::Pinned)?).address,
        };
        let address = start + self.staged;
        self.staged += size.next_multiple_of(STAGING_ALIGNMENT);
        Ok(address)
    }

    /// # Safety
    /// As for [`GpuStream::upload`], but the host's bytes are read before this returns.
    unsafe fn upload_staged(
        &mut self,
        current: &Current,
        to: usize,
        from: usize,
        size: usize,
    ) -> DriverResult {
        let staged = self.stage(current, size)?;
        // SAFETY: the caller's promise.
        unsafe {
            copy_on_host(staged, from, size);
            current.api.upload(to, staged, size, self.handle)
        }
    }

    /// # Safety
    /// Both addresses must have `size` bytes until the stream is waited for.
    pub(super) unsafe fn upload(
        &mut self,
        current: &Current,
        to: usize,
        from: usize,
        size: usize,
    ) -> DriverResult {
        // SAFETY: the caller's promise.
        unsafe {
            if size <= MAX_STAGED && !self.may_write_host && !current.gpu.is_pinned(from, size) {
                return self.upload_staged(current, to, from, size);
            }
            self.settle(current, from, size)?;
            current.api.upload(to, from, size, self.handle)
        }
    }

    /// # Safety
    /// As for [`GpuStream::upload`].
    pub(super) unsafe fn download(
        &mut self,
        current: &Current,
        to: usize,
        from: usize,
        size: usize,
    ) -> DriverResult {
        if size <= MAX_STAGED && !current.gpu.is_pinned(to, size) {
            let staged = self.stage(current, size)?;
            // SAFETY: the caller's promise.
            unsafe { current.api.download(staged, from, size, self.handle) }?;
            self.arrivals.push(StagedCopy { to, from: staged, size });
        } else {
            self.settle(current, to, size)?;
            // SAFETY: the caller's promise.
            unsafe { current.api.download(to, from, size, self.handle) }?;
        }
        self.may_write_host = true;
        Ok(())
    }

    /// Gets ready for a kernel, which may use any of the host's memory that is pinned or shared.
    #[inline]
    pub(super) fn prepare_launch(&mut self, current: &Current) -> DriverResult {
        if !self.arrivals.is_empty() {
            self.wait(current)?;
        }
        (self.has_launched, self.may_write_host) = (true, true);
        Ok(())
    }

    /// A fresh copy of the record for the next kernel, with the memory for its reduction.
    pub(super) fn launch_record(
        &mut self,
        current: &Current,
        record: &LaunchRecord,
    ) -> DriverResult<usize> {
        let size = RECORDS_OFFSET + record.reduction_bytes();
        let address = match self.reduction.as_ref().filter(|block| block.size >= size) {
            Some(block) => block.address,
            None => {
                // An earlier kernel may be using the smaller one.
                if self.has_launched {
                    self.wait(current)?;
                }
                self.reduction = None;
                self.reduction.insert(current.block(size, MemoryKind::Device)?).address
            }
        };
        let record: [u64; 4] = record.words(address + RECORDS_OFFSET);
        let from = ptr::from_ref(&record).expose_provenance();
        // SAFETY: the block has room for the record.
        unsafe { self.upload_staged(current, address, from, size_of_val(&record)) }
            .map(|()| address)
    }
}
