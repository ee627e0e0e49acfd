//! One numbered device, and calling its backend for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::HostAddr;
use offramp_core::image::Image;
use offramp_core::mapping::{Mapping, Plan, Table};
use offramp_core::registry::{DeviceKey, DeviceNumber, Library, Suitability};
use offramp_plugin::Failure;
use offramp_plugin::table::{self, Description, Foreign, Launch, MemoryKind, Queue, Shape};

use super::plugins::{PluginSlot, best_image, suitability};
use super::table::SharedTable;
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::lock;
use crate::registration::LoadProgress;

/// The pool keeps at most this share of a device's memory, or `DEFAULT_POOL_CAP` if that is unknown.
const POOL_SHARE: u64 = 16;
const DEFAULT_POOL_CAP: usize = 256 << 20;

/// A device that has started.
pub struct Device {
    number: DeviceNumber,
    key: DeviceKey,
    plugin: String,
    description: Description,
    backend: Arc<dyn Backend>,
    table: SharedTable,
    progress: LoadProgress,
    can_query: bool,
    is_lost: AtomicBool,
    /// Whether a construct has ever had to wait for a region that ran in one batch.
    is_contended: AtomicBool,
}

impl Device {
    pub(super) fn new(
        number: DeviceNumber,
        key: DeviceKey,
        (plugin, backend): (&PluginSlot, &Arc<dyn Backend>),
        description: &Description,
    ) -> Self {
        Self {
            number,
            key,
            plugin: plugin.name().into(),
            description: description.clone(),
            backend: Arc::clone(backend),
            table: SharedTable::new(Self::pool_cap(description)),
            progress: LoadProgress::default(),
            can_query: backend.queries(key.index),
            is_lost: AtomicBool::new(false),
            is_contended: AtomicBool::new(false),
        }
    }

    /// The most bytes that a pool should keep of such a device's memory.
    pub fn pool_cap(description: &Description) -> usize {
        match description.memory {
            0 => DEFAULT_POOL_CAP,
            bytes => (bytes / POOL_SHARE) as usize,
        }
    }

    /// The number that programs know it by.
    #[inline]
    pub fn number(&self) -> usize {
        self.number.0
    }

    /// Its plugin's name, and that plugin's own number for it.
    pub fn origin(&self) -> (&str, i32) {
        (&self.plugin, self.key.index)
    }

    /// What its plugin says of it.
    #[inline]
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Whether it can say that a kernel has ended, with no thread waiting for it.
    #[inline]
    pub fn can_query(&self) -> bool {
        self.can_query
    }

    /// Whether work can be left on its queues while the program goes on.
    pub fn has_streams(&self) -> bool {
        self.backend().has_streams()
    }

    /// Whether the device could run this image.
    pub fn accepts(&self, image: &Image) -> bool {
        matches!(suitability(self.backend(), self.index(), image), Suitability::Ranked(_))
    }

    /// The mapping that holds `address`, once it is wholly copied.
    pub fn mapping_at(&self, address: HostAddr) -> Option<Mapping> {
        let mut found: Option<Mapping> = None;
        let attempt = |table: &mut Table| {
            let progress;
            (progress, found) = table.mapping_at(address);
            Ok(progress)
        };
        self.table.decide(attempt).ok()?;
        found
    }

    /// All mappings, by address.
    pub fn mappings(&self) -> Vec<Mapping> {
        self.table.lock().table.mappings().collect()
    }

    /// Makes every block go back to the backend as soon as its mapping ends.
    pub fn stop_pooling(&self) {
        self.table.lock().table.stop_pooling();
    }

    /// Frees the memory that is kept for reuse.
    pub fn trim(&self) -> Result<()> {
        self.release_surplus(&mut self.table.trim())
    }

    /// The device as its vendor's API knows it, if it has one. A queue gets a stream, which is idle
    /// on return, and keeps it until [`Device::end_interop`].
    ///
    /// # Safety
    /// The queue must be empty or this device's.
    pub unsafe fn interop(&self, queue: Option<&mut Queue>) -> Result<Option<Foreign>> {
        self.ensure_not_lost()?;
        // SAFETY: the caller vouches for the queue.
        unsafe { self.backend().interop(self.index(), queue) }
            .map_err(|failure| self.failed("lend its handles", failure))
    }

    /// Waits for the queue's stream, and takes it back.
    ///
    /// # Safety
    /// The queue must be empty or this device's.
    pub unsafe fn end_interop(&self, queue: &mut Queue) -> Result<()> {
        // SAFETY: the caller vouches for the queue.
        if self.is_lost() { Ok(()) } else { unsafe { self.finish(Ok(()), queue) } }
    }

    #[inline]
    pub(crate) fn id(&self) -> DeviceNumber {
        self.number
    }

    /// The backend's own number for it.
    #[inline]
    pub(crate) fn index(&self) -> i32 {
        self.key.index
    }

    pub(super) fn shares_backend_with(&self, other: &Self) -> bool {
        self.key.plugin == other.key.plugin
    }

    #[inline]
    #[track_caller]
    pub(crate) fn backend(&self) -> &dyn Backend {
        lock::debug_assert_none_held();
        &*self.backend
    }

    #[inline]
    pub(crate) fn table(&self) -> &SharedTable {
        &self.table
    }

    #[inline]
    pub(crate) fn progress(&self) -> &LoadProgress {
        &self.progress
    }

    /// Whether its backend resolves imports itself, from their providers' images.
    pub(crate) fn links(&self) -> bool {
        self.backend().links() && !self.description.has(table::BINDS_IMPORTS)
    }

    pub(crate) fn best_image(&self, library: &Library) -> Option<usize> {
        best_image(self.backend(), self.index(), &self.description, library).ok()
    }

    /// Whether this is the child of a `fork`, which the device has not survived.
    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }

    pub(crate) fn ensure_not_lost(&self) -> Result<()> {
        if self.is_lost() {
            Err(Error::LostInFork { device: self.number() }.into())
        } else {
            Ok(())
        }
    }

    pub(super) fn note_fork(&self) {
        self.is_lost.store(!self.description.has(table::SURVIVES_FORK), Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn is_contended(&self) -> bool {
        self.is_contended.load(Ordering::Relaxed)
    }

    pub(crate) fn note_contention(&self) {
        self.is_contended.store(true, Ordering::Relaxed);
    }

    #[cold]
    pub(crate) fn failed(&self, action: &'static str, failure: Failure) -> Box<Error> {
        Box::new(Error::Device { device: self.number(), action, failure })
    }

    /// Makes the attempt, and if the device is full, once more after emptying the pool.
    #[inline]
    pub(crate) fn with_room<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        match attempt() {
            // Made anew: a copy of the whole result would wait for the store of its tag.
            Ok(value) => Ok(value),
            Err(failure) if failure.is_out_of_memory() => self.retry_after_trim(&mut attempt),
            Err(failure) => Err(failure),
        }
    }

    #[cold]
    fn retry_after_trim<T>(
        &self,
        attempt: &mut dyn FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.trim().map_err(Failure::new)?;
        attempt()
    }

    #[inline]
    pub(crate) fn release_surplus(&self, plan: &mut Plan) -> Result<()> {
        while let Some(block) = plan.take_surplus() {
            // SAFETY: the table gives up each block once, when no entry has it.
            unsafe { self.memory().release(block.address, MemoryKind::Device) }?;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn memory(&self) -> super::memory::DeviceMemory<'_> {
        super::memory::DeviceMemory(self)
    }

    /// Copies to the host for a tool, which no tool hears of.
    ///
    /// # Safety
    /// The device must have as many bytes at `from` as `to` has.
    pub unsafe fn peek(&self, to: &mut [u8], from: offramp_core::DeviceAddr) -> Result<()> {
        // SAFETY: the caller vouches for the source, and the destination is borrowed.
        unsafe { self.memory().download(HostAddr::of(to.as_mut_ptr()), from, to.len()) }
    }

    /// Waits for the queue even if `started` failed, since earlier work may still use the buffers.
    ///
    /// # Safety
    /// The queue must be empty or this device's.
    #[inline]
    pub(crate) unsafe fn finish(&self, started: Result<()>, queue: &mut Queue) -> Result<()> {
        if queue.0.is_none() {
            return started;
        }
        // SAFETY: the caller vouches for the queue.
        let finished = unsafe { self.backend().synchronize(self.index(), queue) };
        started.and(finished.map_err(|failure| self.failed("finish its work", failure)))
    }

    /// Runs a kernel, and waits for it.
    ///
    /// # Safety
    /// The kernel must be loaded on this device and take the launch's parameters.
    #[inline]
    pub(crate) unsafe fn launch(&self, kernel: usize, launch: &Launch<'_>) -> Result<()> {
        let mut queue = Queue::default();
        // SAFETY: the caller vouches for the kernel, and only this device uses the queue.
        unsafe { self.finish(self.start_launch(kernel, launch, &mut queue), &mut queue) }
    }

    /// The teams and threads that a launch would get, as far as the backend says.
    ///
    /// # Safety
    /// The kernel must be loaded on this device.
    pub(crate) unsafe fn grid_for(&self, kernel: usize, asked: &Shape) -> Shape {
        let mut grid: Shape = *asked;
        // SAFETY: the caller's promise.
        unsafe { self.backend().choose_grid(self.key.index, kernel, &mut grid) };
        grid
    }

    /// # Safety
    /// The kernel must be loaded on this device and take the launch's parameters, which must last
    /// until the queue is synchronized.
    #[inline]
    pub(crate) unsafe fn start_launch(
        &self,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its parameters.
        self.with_room(|| unsafe { self.backend().launch(self.index(), kernel, launch, queue) })
            .map_err(|failure| self.failed("run the kernel", failure))
    }
}
