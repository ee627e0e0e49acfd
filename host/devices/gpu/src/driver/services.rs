//! The memory that all of a GPU's images share: the heap, the console and a blank launch record.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_device_protocol::{
    Console, FREE_LIST_BYTES, LaunchEnvironment, LibraryEnvironment, Services, heap,
};
use offramp_plugin::Fault;
use offramp_plugin::table::MemoryKind;
use offramp_system::stderr;
use offramp_system::sync::{Mutex, RwLock, RwLockReadGuard};

use super::DriverResult;
use super::gpu::{Current, GpuAllocation};
use crate::console;
use crate::fortran::HostLibrary;

/// Leaves room for the driver's error in the text that crosses the plugin table.
const MAX_REPORT: usize = 384;

#[derive(Default)]
pub(super) struct ServiceMemory {
    heap: OnceLock<GpuAllocation>,
    free_list_heap: OnceLock<GpuAllocation>,
    has_sized_drivers_heap: AtomicBool,
    /// In the host's memory, which can be read even after a fault has ruined the context.
    console: OnceLock<GpuAllocation>,
    blank_launch: OnceLock<GpuAllocation>,
    /// Launches share this. Emptying the console takes it, since no kernel may run meanwhile.
    printing: RwLock<()>,
    /// Every stream on the GPU meets the fault, but only one finds the message in the console.
    crash_report: Mutex<Option<String>>,
}

/// Threads that race each make a block, and keep the first.
fn once(
    slot: &OnceLock<GpuAllocation>,
    make: impl FnOnce() -> DriverResult<GpuAllocation>,
) -> DriverResult<&GpuAllocation> {
    match slot.get() {
        Some(block) => Ok(block),
        None => make().map(|made| slot.get_or_init(|| made)),
    }
}

impl Current {
    /// Device memory whose first bytes are zero.
    fn zeroed(&self, size: usize, zeros: usize) -> DriverResult<GpuAllocation> {
        let block = self.block(size, MemoryKind::Device)?;
        // SAFETY: the block is as large.
        unsafe { self.write(block.address, &vec![0u8; zeros.min(size)]) }.map(|()| block)
    }

    pub(super) fn library(
        &self,
        fortran: Option<&HostLibrary>,
    ) -> DriverResult<LibraryEnvironment> {
        let (settings, size) = (self.gpu.settings(), self.gpu.settings().heap_bytes());
        let make = || self.zeroed(size, heap::bitmap_bytes(size as u64) as usize);
        Ok(settings.library(once(&self.gpu.lent.heap, make)?.address, fortran))
    }

    /// Only code with version 0.1.0 of the device runtime uses the heap of the services.
    pub(super) fn services(&self, needs_heap: bool) -> DriverResult<Services> {
        let (lent, driver) = (&self.gpu.lent, self.gpu.driver);
        let make = || self.zeroed(driver.settings.heap_bytes(), FREE_LIST_BYTES);
        let heap = needs_heap.then(|| once(&lent.free_list_heap, make)).transpose()?;
        let console = once(&lent.console, || {
            let block = self.block(size_of::<Console>(), MemoryKind::Pinned)?;
            // SAFETY: the block is new, and as large.
            unsafe { ptr::with_exposed_provenance_mut::<Console>(block.address).write_bytes(0, 1) };
            Ok(block)
        })?;
        // SAFETY: the block is never freed.
        unsafe { driver.backend.watch(ptr::with_exposed_provenance(console.address)) };
        Ok(Services {
            heap: heap.map_or(0, |heap| heap.address as u64),
            heap_size: heap.map_or(0, |heap| heap.size as u64),
            console: console.address as u64,
        })
    }

    /// Passes the user's heap size on to the driver's own `malloc`, if it has one. It is asked once, since
    /// it refuses after a kernel has used that heap.
    pub(super) fn size_drivers_heap(&self) {
        let driver = self.gpu.driver;
        if let Some((limit, size)) = driver.traits.heap_limit.zip(driver.settings.heap_size)
            && !self.gpu.lent.has_sized_drivers_heap.swap(true, Ordering::Relaxed)
            // SAFETY: the driver checks the size.
            && let Err(why) = unsafe { self.api.set_limit(limit, size) }
        {
            stderr::warn(format_args!("LIBOMPTARGET_HEAP_SIZE has no effect: {why}"));
        }
    }

    /// The launch record of every kernel that does not reduce across teams.
    #[inline]
    pub(super) fn blank_launch(&self) -> DriverResult<usize> {
        let make = || self.zeroed(size_of::<LaunchEnvironment>(), usize::MAX);
        once(&self.gpu.lent.blank_launch, make).map(|block| block.address)
    }

    /// Prints what kernels have left in the console. Gives the fault of one that has failed.
    #[inline]
    pub(super) fn empty_console(&self) -> Option<Fault> {
        let lent = &self.gpu.lent;
        let console: *mut Console = lent.console()?;
        // SAFETY: the driver is alive, so the console is, and these fields are atomic.
        let is_empty = unsafe {
            (*console).used.load(Ordering::Acquire) == 0
                && (*console).failure_end.load(Ordering::Acquire) == 0
        };
        if is_empty {
            return None;
        }

        let _alone = lent.printing.write();
        // SAFETY: no launch can begin, and the wait ends those that have. If it fails, a fault has.
        unsafe {
            let _ = self.api.wait_for_device();
            let mut crash_report = lent.crash_report.lock();
            *crash_report = Some(console::drain(&mut *console)?);
        }
        lent.fault()
    }
}

impl ServiceMemory {
    fn console(&self) -> Option<*mut Console> {
        self.console.get().map(|block| ptr::with_exposed_provenance_mut(block.address))
    }

    #[inline]
    pub(super) fn permit_launch(&self) -> RwLockReadGuard<'_, ()> {
        self.printing.read()
    }

    /// The fault of the kernel that failed last, if it left a crash report.
    pub(super) fn fault(&self) -> Option<Fault> {
        let kept = self.crash_report.lock();
        // SAFETY: the driver has just reported a fault, so it is alive, and the lock keeps the console
        // from being emptied.
        let unread = self.console().and_then(|console| unsafe { console::failure(console) });
        let record: String =
            unread.map(|record| String::from_utf8_lossy(record).into()).or(kept.clone())?;
        let report: &str = &record[..record.floor_char_boundary(MAX_REPORT)];
        Some(Fault::from_console(&record, report.into()))
    }
}
