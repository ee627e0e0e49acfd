//! Leaving a `nowait` region running when its task returns, and finishing it when libomp asks.
//!
//! libomp has eight threads for such tasks, so waiting in them would allow only eight kernels at once.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use offramp_core::HostAddr;
use offramp_core::mapping::{MapItem, MapType};
use offramp_plugin::table::Shape;
use offramp_runtime::internal::{
    Call, Device, Location, Result, RunningRegion, Site, Timing, Workspace,
};
use offramp_system::fork::ForkMutex;
use offramp_system::libomp::{self, Libomp};

use crate::abi::Ident;
use crate::global;
use crate::stop::stop;

/// libomp's threads ask without a break. Once a kernel has run for this long, each answer comes after
/// a nap, which leaves the cores to the program and is short beside the kernel.
const LONG_KERNEL: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(20);

/// What a task's handle points at.
struct Suspended {
    region: Box<RunningRegion>,
    device: usize,
    ident: *const Ident,
    since: Instant,
}

/// Finished regions, whose buffers serve the next.
#[expect(clippy::vec_box, reason = "a region is large, and moves often")]
static SPARE: ForkMutex<Vec<Box<RunningRegion>>> = ForkMutex::new();

/// The task that this thread is running, which libomp will keep until its region is finished.
pub(super) struct SuspendableTask(NonNull<*mut c_void>);

impl SuspendableTask {
    /// The current task, if it can outlast a region with these items.
    #[cold]
    pub(super) fn current(items: &[MapItem]) -> Option<Self> {
        // libomp destroys a task's C++ objects each time that it puts the task back, and any private
        // item may be such an object.
        let may_be_object = |item: &MapItem| {
            item.kind.has(MapType::PRIVATE) && !item.kind.has(MapType::LITERAL | MapType::ATTACH)
        };
        let libomp: &Libomp = libomp::get().filter(|_| !items.iter().any(may_be_object))?;
        libomp.vacant_task_handle().filter(|_| is_polled_by(libomp)).map(Self)
    }

    /// Starts the region, and leaves it in the task.
    ///
    /// # Safety
    /// As for [`Call::start_region`]. The task must be the region's own, which keeps its items valid.
    #[cold]
    pub(super) unsafe fn start(
        self,
        call: Call<'_>,
        ident: Option<&Ident>,
        device: &Device,
        shape: Shape,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let mut region: Box<RunningRegion> = SPARE.lock().pop().unwrap_or_default();
        // SAFETY: the caller's promise.
        unsafe { call.start_region(device, shape, workspace, &mut region) }?;

        let ident: *const Ident = ident.map_or(ptr::null(), ptr::from_ref);
        let suspended = Suspended { region, device: device.number(), ident, since: Instant::now() };
        // SAFETY: the slot is that of the task that this thread is running.
        unsafe { self.0.write(Box::into_raw(Box::new(suspended)).cast()) };
        Ok(())
    }
}

/// Whether libomp knows of [`query`]. If not, it would run a task that has a handle again, or abort.
fn is_polled_by(libomp: &Libomp) -> bool {
    unsafe extern "C" {
        fn __tgt_target_nowait_query(handle: *mut *mut c_void);
    }
    const UNKNOWN: u8 = 2;
    static IS_POLLED: AtomicU8 = AtomicU8::new(UNKNOWN);

    if IS_POLLED.load(Ordering::Relaxed) == UNKNOWN {
        let exported = HostAddr::of(__tgt_target_nowait_query as *const ());
        IS_POLLED.store(libomp.has_found(exported).into(), Ordering::Relaxed);
    }
    IS_POLLED.load(Ordering::Relaxed) != 0
}

/// Finishes the task's region if its kernel has ended. libomp calls this until the handle is null.
///
/// # Safety
/// The handle must be null, or be as [`SuspendableTask::start`] left it.
pub(crate) unsafe extern "C" fn query(handle: Option<&mut *mut c_void>) {
    let Some(handle) = handle else { return };
    // SAFETY: the caller's promise, and only one thread has a task at a time.
    let Some(suspended) = (unsafe { handle.cast::<Suspended>().as_ref() }) else { return };
    let runtime = global::runtime();
    let Some(device) = runtime.device(suspended.device) else { return };

    // SAFETY: the region was started on this device.
    if !unsafe { suspended.region.has_ended(device) } {
        if suspended.since.elapsed() > LONG_KERNEL {
            std::thread::sleep(NAP);
        }
        return;
    }

    // SAFETY: `start` made the handle from a box, and the location is a constant of the task's library.
    unsafe {
        let taken: *mut c_void = std::mem::replace(handle, ptr::null_mut());
        let Suspended { mut region, ident, .. } = *Box::from_raw(taken.cast::<Suspended>());
        let (location, none) =
            (Location::OpenMp(crate::abi::location(ident.as_ref())), HostAddr(0));
        let site = Site { location, caller: none, kernel: none, timing: Timing::Nowait };
        if let Err(error) = runtime.call(site).finish_region(device, &mut region) {
            stop(ident.as_ref(), &error);
        }
        SPARE.lock().push(region);
    }
}
