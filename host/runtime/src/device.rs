//! One numbered device: its memory, its copies, and the lock around its mapping table.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::mapping::{Label, MapError, Mapping, Owner, Plan, Progress, Table};
use offramp_core::registry::{DeviceNumber, Library};
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_plugin::table::{Description, Direction, Foreign, Launch, MemoryKind, Queue};
use offramp_plugin::{Driver, Failure};

use crate::error::{Error, Result};
use crate::leases::Granted;
use crate::lock::{self, AtomicU64, Condvar, Guard, Lock};
use crate::starting;
use crate::variables::Variables;

/// The pool keeps at most this share of a device's memory, or `DEFAULT_POOL_CAP` if that is unknown.
const POOL_SHARE: u64 = 16;
const DEFAULT_POOL_CAP: usize = 256 << 20;

/// The size of the host buffer through which devices of different plugins exchange data.
const STAGING_SIZE: usize = 4 << 20;

pub(crate) struct Data {
    pub(crate) table: Table,
    /// Threads that wait for a commit. Waking none still costs a system call, so they are counted.
    pub(crate) waiters: usize,
    pub(crate) leases: Granted,
    pub(crate) variables: Variables,
    /// Holds the blocks that ending a lease frees, until the next trim.
    pub(crate) spare: Plan,
}

impl Data {
    /// Says whether there was any lease to end.
    pub(crate) fn end_leases(&mut self) -> bool {
        self.leases.end_all(&mut self.table, &mut self.spare)
    }
}

/// A device that has started.
pub struct Device {
    pub(crate) number: DeviceNumber,
    pub(crate) plugin: String,
    /// The plugin's own number for it.
    pub(crate) index: i32,
    pub(crate) description: Description,
    driver: Driver,
    pub(crate) data: Lock<Data>,
    committed: Condvar,
    /// The runtime's generation when the device last had every library's variables.
    pub(crate) caught_up_with: AtomicU64,
    /// Libraries with lower ids need not be looked at again.
    pub(crate) next_library: AtomicU64,
    /// Whether a library from `next_library` on has failed to load, and so lacks its variables.
    pub(crate) lacks_variables: AtomicBool,
    pub(crate) lost: AtomicBool,
    /// Whether a construct has ever had to wait for a region that ran in one batch.
    pub(crate) is_contended: AtomicBool,
}

impl Device {
    pub(crate) fn new(
        number: DeviceNumber,
        plugin: &str,
        driver: Driver,
        index: i32,
        description: &Description,
    ) -> Self {
        let cap = match description.memory {
            0 => DEFAULT_POOL_CAP,
            bytes => (bytes / POOL_SHARE) as usize,
        };
        Self {
            number,
            plugin: plugin.into(),
            index,
            description: description.clone(),
            driver,
            data: Lock::new(Data {
                table: Table::new(cap),
                waiters: 0,
                leases: Granted::default(),
                variables: Variables::default(),
                spare: Plan::default(),
            }),
            committed: Condvar::new(),
            caught_up_with: AtomicU64::new(0),
            next_library: AtomicU64::new(0),
            lacks_variables: AtomicBool::new(false),
            lost: AtomicBool::new(false),
            is_contended: AtomicBool::new(false),
        }
    }

    /// The number that programs know it by.
    pub fn number(&self) -> usize {
        self.number.0
    }

    /// Its plugin's name, and that plugin's own number for it.
    pub fn origin(&self) -> (&str, i32) {
        (&self.plugin, self.index)
    }

    /// What its plugin says of it.
    pub fn description(&self) -> &Description {
        &self.description
    }

    #[inline]
    #[track_caller]
    pub(crate) fn driver(&self) -> &Driver {
        lock::debug_assert_none_held();
        &self.driver
    }

    /// Whether any construct or routine has used the device's data environment.
    pub fn is_in_use(&self) -> bool {
        self.next_library.load(Ordering::Relaxed) > 0
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    pub(crate) fn best_image(&self, library: &Library) -> Option<usize> {
        starting::best_image(self.driver(), self.index, &self.description, library).ok()
    }

    #[cold]
    pub(crate) fn failed(&self, action: &'static str, failure: Failure) -> Box<Error> {
        Box::new(Error::Device { device: self.number(), action, failure })
    }

    /// Locks the table, and repeats `attempt` until no other construct is in its way.
    #[inline]
    pub(crate) fn decide(
        &self,
        mut attempt: impl FnMut(&mut Table) -> std::result::Result<Progress, MapError>,
    ) -> Result<Guard<'_, Data>> {
        let mut data = self.data.lock();
        while attempt(&mut data.table)? == Progress::Blocked {
            if !data.end_leases() {
                data.waiters += 1;
                data = data.wait(&self.committed);
                data.waiters -= 1;
            }
        }
        Ok(data)
    }

    /// Makes a change that may unblock other constructs.
    #[inline]
    pub(crate) fn settle(&self, change: impl FnOnce(&mut Data)) {
        let mut data = self.data.lock();
        change(&mut data);
        self.wake_waiters(&data);
    }

    #[inline]
    pub(crate) fn wake_waiters(&self, data: &Data) {
        if data.waiters > 0 {
            self.committed.notify_all();
        }
    }

    /// The mapping that holds `address`, once it is wholly copied.
    pub fn mapping_at(&self, address: HostAddr) -> Option<Mapping> {
        let mut found: Option<Mapping> = None;
        let attempt = |table: &mut Table| {
            let progress;
            (progress, found) = table.mapping_at(address);
            Ok(progress)
        };
        self.decide(attempt).ok()?;
        found
    }

    /// All mappings, by address.
    pub fn mappings(&self) -> Vec<Mapping> {
        self.data.lock().table.mappings().collect()
    }

    /// Maps `range` to memory that the program manages.
    pub fn associate(&self, range: HostRange, address: DeviceAddr) -> Result<()> {
        Ok(self.data.lock().table.associate(range, address, Owner::Program, Label::default())?)
    }

    /// Ends the association at `start`.
    pub fn disassociate(&self, start: HostAddr) -> Result<()> {
        self.decide(|table| table.disassociate(start)).map(drop)
    }

    /// A new block. If the device is full, the pool is emptied first.
    pub fn allocate(
        &self,
        size: usize,
        kind: MemoryKind,
    ) -> std::result::Result<DeviceAddr, Failure> {
        self.with_room(|| self.driver().allocate(self.index, size, kind).map(DeviceAddr))
    }

    /// Makes the attempt, and if the device is full, once more after emptying the pool.
    #[inline]
    pub(crate) fn with_room<T>(
        &self,
        mut attempt: impl FnMut() -> std::result::Result<T, Failure>,
    ) -> std::result::Result<T, Failure> {
        match attempt() {
            Err(failure) if failure.is_out_of_memory() => self.retry_after_trim(&mut attempt),
            answer => answer,
        }
    }

    #[cold]
    fn retry_after_trim<T>(
        &self,
        attempt: &mut dyn FnMut() -> std::result::Result<T, Failure>,
    ) -> std::result::Result<T, Failure> {
        self.trim().map_err(Failure::new)?;
        attempt()
    }

    /// Makes every block go back to the plugin as soon as its mapping ends.
    pub fn stop_pooling(&self) {
        self.data.lock().table.stop_pooling();
    }

    /// Frees the memory that is kept for reuse.
    pub fn trim(&self) -> Result<()> {
        let mut data = self.data.lock();
        let mut plan = std::mem::take(&mut data.spare);
        data.table.trim(&mut plan);
        drop(data);
        self.release_surplus(&mut plan)
    }

    /// Gives a block back.
    ///
    /// # Safety
    /// It must come from [`Device::allocate`] with the same kind, and not be used again.
    pub unsafe fn release(&self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.driver().release(self.index, address.0, kind) }
            .map_err(|failure| self.failed("free memory", failure))
    }

    #[inline]
    pub(crate) fn release_surplus(&self, plan: &mut Plan) -> Result<()> {
        while let Some(block) = plan.take_surplus() {
            // SAFETY: the table gives up each block once, when no entry has it.
            unsafe { self.release(block.address, MemoryKind::Device) }?;
        }
        Ok(())
    }

    /// # Safety
    /// Both addresses must have `len` bytes on the sides that `direction` names, until the queue is
    /// synchronized.
    #[inline]
    pub(crate) unsafe fn start_copy(
        &self,
        direction: Direction,
        (to, from): (usize, usize),
        len: usize,
        queue: &mut Queue,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_room(|| unsafe {
            self.driver().copy(self.index, direction, to, from, len, queue)
        })
        .map_err(|failure| self.failed("copy", failure))
    }

    /// Waits for the queue even if `started` failed, since earlier work may still use the buffers.
    ///
    /// # Safety
    /// The queue must be empty or this device's.
    #[inline]
    pub(crate) unsafe fn finish(&self, started: Result<()>, queue: &mut Queue) -> Result<()> {
        // SAFETY: the caller's promise.
        let finished = unsafe { self.driver().synchronize(self.index, queue) };
        started.and(finished.map_err(|failure| self.failed("finish its work", failure)))
    }

    /// # Safety
    /// As for [`Device::start_copy`], but only until this returns.
    unsafe fn copy(&self, direction: Direction, ends: (usize, usize), len: usize) -> Result<()> {
        let mut queue = Queue::default();
        // SAFETY: the caller's promise.
        unsafe { self.finish(self.start_copy(direction, ends, len, &mut queue), &mut queue) }
    }

    /// Copies from the host, and waits.
    ///
    /// # Safety
    /// Both addresses must have `len` bytes.
    pub unsafe fn upload(&self, to: DeviceAddr, from: HostAddr, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(Direction::ToDevice, (to.0, from.0), len) }
    }

    /// Copies to the host, and waits.
    ///
    /// # Safety
    /// Both addresses must have `len` bytes.
    pub unsafe fn download(&self, to: HostAddr, from: DeviceAddr, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(Direction::ToHost, (to.0, from.0), len) }
    }

    /// Copies from `source`, which may be this device, and waits.
    ///
    /// # Safety
    /// Both addresses must have `len` bytes.
    pub unsafe fn copy_from(
        &self,
        to: DeviceAddr,
        source: &Self,
        from: DeviceAddr,
        len: usize,
    ) -> Result<()> {
        if self.number == source.number {
            // SAFETY: the caller's promise.
            return unsafe { self.copy(Direction::OnDevice, (to.0, from.0), len) };
        }
        if self.plugin == source.plugin && self.driver().copies_between() {
            // SAFETY: the caller's promise.
            return unsafe {
                self.driver().copy_between((self.index, to.0), (source.index, from.0), len)
            }
            .map_err(|failure| self.failed("copy from another device", failure));
        }
        let mut staging: Vec<u8> = vec![0; len.min(STAGING_SIZE)];
        let host = HostAddr::of(staging.as_mut_ptr());
        (0..len).step_by(STAGING_SIZE).try_for_each(|offset| {
            let part = (len - offset).min(STAGING_SIZE);
            // SAFETY: the caller's promise; the staging buffer has `part` bytes.
            unsafe {
                source.download(host, from.plus(offset), part)?;
                self.upload(to.plus(offset), host, part)
            }
        })
    }

    /// Sets each of `len` bytes to `value`, and waits.
    ///
    /// # Safety
    /// `to` must have `len` bytes.
    pub unsafe fn fill(&self, to: DeviceAddr, value: u8, len: usize) -> Result<()> {
        let pattern: Vec<u8> = vec![value; len.min(STAGING_SIZE)];
        // SAFETY: the caller's promise; the pattern is as long as any part.
        (0..len).step_by(STAGING_SIZE).try_for_each(|offset| unsafe {
            self.upload(
                to.plus(offset),
                HostAddr::of(pattern.as_ptr()),
                (len - offset).min(STAGING_SIZE),
            )
        })
    }

    /// Runs a kernel, and waits for it.
    ///
    /// # Safety
    /// The kernel must be loaded on this device and take the launch's parameters.
    #[inline]
    pub(crate) unsafe fn launch(
        &self,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.finish(self.start_launch(kernel, launch, queue), queue) }
    }

    /// # Safety
    /// As for [`Device::launch`], until the queue is synchronized.
    #[inline]
    pub(crate) unsafe fn start_launch(
        &self,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_room(|| unsafe { self.driver().launch(self.index, kernel, launch, queue) })
            .map_err(|failure| self.failed("run the kernel", failure))
    }

    /// The device as its vendor's API knows it, if it has one. A queue gets a stream, which is idle
    /// on return, and keeps it until [`Device::end_interop`].
    ///
    /// # Safety
    /// The queue must be empty or this device's.
    pub unsafe fn interop(&self, queue: Option<&mut Queue>) -> Result<Option<Foreign>> {
        if self.is_lost() {
            return Err(Box::new(Error::LostInFork { device: self.number() }));
        }
        // SAFETY: the caller's promise.
        unsafe { self.driver().interop(self.index, queue) }
            .map_err(|failure| self.failed("lend its handles", failure))
    }

    /// Waits for the queue's stream, and takes it back.
    ///
    /// # Safety
    /// As for [`Device::interop`].
    pub unsafe fn end_interop(&self, queue: &mut Queue) -> Result<()> {
        // SAFETY: the caller's promise.
        if self.is_lost() { Ok(()) } else { unsafe { self.finish(Ok(()), queue) } }
    }
}
