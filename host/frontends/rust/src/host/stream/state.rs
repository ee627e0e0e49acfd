//! What a stream shares with the buffers that it uses: its work so far, and its pools.

use std::ptr;
use std::sync::{Arc, OnceLock, Weak};

use offramp_core::mapping::{Block, Pool};
use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::{self as engine, DeviceStream, Location, Site};
use offramp_system::sync::Mutex;

use crate::host::usage::Use;
use crate::{Device, Error, Result};

/// The most pinned memory that is kept for uploads. The system cannot page it out.
const STAGING_CAP: usize = 64 << 20;

pub(crate) struct StreamState {
    pub(super) device: Device,
    made_at: Location,
    /// It is held across the device's calls, since a queue takes only one at a time.
    work: Mutex<Work>,
}

struct Work {
    stream: DeviceStream,
    /// The work since the last wait, if there is any.
    batch: Option<Arc<Batch>>,
    /// The first failure since the last `synchronize`.
    unreported: Option<Error>,
    pool: Pool,
    /// What the pool has let go, which is freed after the next wait.
    surplus: Vec<Block>,
    staging: Pool,
    /// The staging that the batch's uploads read.
    staged: Vec<Block>,
    is_closed: bool,
}

/// A stream's work between two waits.
pub(crate) struct Batch {
    /// A stream waits before it is dropped.
    stream: Weak<StreamState>,
    outcome: OnceLock<Result<()>>,
}

impl Batch {
    pub(crate) fn is_of(&self, stream: &StreamState) -> bool {
        ptr::eq(self.stream.as_ptr(), stream)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(())))
    }

    pub(crate) fn wait(&self) -> Result<()> {
        if let (None, Some(stream)) = (self.outcome.get(), self.stream.upgrade()) {
            let mut work = stream.work.lock();
            if self.outcome.get().is_none() {
                stream.wait(&mut work);
            }
        }
        self.outcome.get().and_then(|it| it.as_ref().err()).map_or(Ok(()), |it| Err(it.repeat()))
    }
}

impl StreamState {
    #[track_caller]
    pub(super) fn new(device: &Device) -> Arc<Self> {
        let work = Work {
            stream: DeviceStream::default(),
            batch: None,
            unreported: None,
            pool: Pool::new(engine::Device::pool_cap(device.engine().description())),
            surplus: Vec::new(),
            staging: Pool::new(STAGING_CAP),
            staged: Vec::new(),
            is_closed: false,
        };
        let made_at: Location = Site::of_caller().location;
        Arc::new(Self { device: device.clone(), made_at, work: Mutex::new(work) })
    }

    /// Has `start` add work that uses these buffers, after any other stream's work that conflicts with it.
    pub(super) fn submit<T>(
        self: &Arc<Self>,
        uses: &[Use<'_>],
        start: impl FnOnce((&engine::Device, &mut DeviceStream)) -> engine::Result<T>,
    ) -> Result<(T, Arc<Batch>)> {
        uses.iter().try_for_each(|(usage, access)| usage.settle_for(*access, Some(self)))?;

        let mut work = self.work.lock();
        let new = || Arc::new(Batch { stream: Arc::downgrade(self), outcome: OnceLock::new() });
        let batch: Arc<Batch> = work.batch.get_or_insert_with(new).clone();
        let started: Result<T> = start((self.device.engine(), &mut work.stream)).map_err(Error::of);
        if !self.device.call().leaves_work_on(self.device.engine()) {
            // The work is done, so a kernel's output is due and the surplus can go.
            self.wait(&mut work);
        }
        drop(work);

        // Even work that has failed to start may have been begun.
        uses.iter().for_each(|(usage, access)| usage.add(&batch, *access));
        started.map(|value| (value, batch))
    }

    /// Ends the batch, and frees what only its work could be using.
    fn wait(&self, work: &mut Work) {
        let device: &engine::Device = self.device.engine();
        // SAFETY: the stream is only ever used with this device.
        let waited = unsafe {
            if work.is_closed { work.stream.close(device) } else { work.stream.wait(device) }
        };
        self.device.flush_output();
        let outcome: Result<()> = waited.map_err(Error::of);
        if let Err(error) = &outcome {
            work.unreported.get_or_insert_with(|| error.repeat());
        }
        if let Some(batch) = work.batch.take() {
            batch.outcome.get_or_init(|| outcome);
        }

        let mut unpinned: Vec<Block> = Vec::new();
        work.staged.drain(..).for_each(|block| work.staging.give(block, &mut unpinned));
        if work.is_closed {
            work.pool.trim_to(0, &mut work.surplus);
            work.staging.trim_to(0, &mut unpinned);
        }
        for (blocks, kind) in
            [(&mut work.surplus, MemoryKind::Device), (&mut unpinned, MemoryKind::Pinned)]
        {
            // SAFETY: the pools have given these up, and the stream is idle.
            blocks
                .drain(..)
                .for_each(|it| unsafe { self.device.free(it.address, kind, self.made_at) });
        }
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let mut work = self.work.lock();
        self.wait(&mut work);
        work.unreported.take().map_or(Ok(()), Err)
    }

    pub(super) fn close(&self) {
        let mut work = self.work.lock();
        work.is_closed = true;
        self.wait(&mut work);
    }

    /// A block that only this stream's earlier work may still be using.
    #[track_caller]
    pub(super) fn take_block(&self, bytes: usize) -> Result<Block> {
        let (size, mut work) = (Block::class_size(bytes), self.work.lock());
        if let Some(block) = work.pool.take(size) {
            return Ok(block);
        }

        let address = match self.device.allocate_bytes(size, MemoryKind::Device) {
            Err(Error::OutOfMemory { .. }) => {
                let Work { pool, surplus, .. } = &mut *work;
                pool.trim_to(0, surplus);
                self.wait(&mut work);
                self.device.allocate_bytes(size, MemoryKind::Device)
            }
            other => other,
        };
        Ok(Block { address: address?, size })
    }

    /// # Safety
    /// The block must come from [`StreamState::take_block`], and only this stream's work may be using it.
    pub(crate) unsafe fn give_back(&self, block: Block) {
        let mut work = self.work.lock();
        let Work { pool, surplus, .. } = &mut *work;
        pool.give(block, surplus);
        if work.is_closed || work.batch.is_none() && !work.surplus.is_empty() {
            self.wait(&mut work);
        }
    }

    /// Gives `upload` pinned memory with a copy of `bytes`, which lasts until the stream's next wait.
    #[track_caller]
    pub(super) fn with_staged(
        &self,
        bytes: &[u8],
        upload: impl FnOnce(usize) -> Result<()>,
    ) -> Result<()> {
        let size: usize = Block::class_size(bytes.len());
        let kept: Option<Block> = self.work.lock().staging.take(size);
        let block: Block = match kept {
            Some(block) => block,
            None => Block { address: self.device.allocate_bytes(size, MemoryKind::Pinned)?, size },
        };

        let start: *mut u8 = ptr::with_exposed_provenance_mut(block.address.0);
        // SAFETY: the block is in the host's memory, is as large, and is in no other use.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        let uploaded: Result<()> = upload(block.address.0);

        let mut work = self.work.lock();
        work.staged.push(block);
        // Or a program that never waits would pin all of the host's memory.
        if work.staged.iter().map(|block| block.size).sum::<usize>() > STAGING_CAP {
            self.wait(&mut work);
        }
        uploaded
    }
}
