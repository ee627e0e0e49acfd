//! Running one construct: plan under the device's lock, act without it, commit.

use std::ptr;
use std::sync::atomic::Ordering;

use offramp_core::HostAddr;
use offramp_core::mapping::{Ending, MapItem, MapType, Plan, Step};
use offramp_plugin::table::{self, Direction, Launch, MemoryKind, Queue, Shape};

use crate::batch::Region;
use crate::device::{Data, Device};
use crate::error::{Error, Result};
use crate::event::Detail;
use crate::leases::Held;
use crate::lock::Guard;
use crate::runtime::Runtime;

/// The most bytes that are copied under a device's lock, counting each step as at least a cache line.
const SMALL_COPIES: usize = 8 << 10;
const CACHE_LINE: usize = 64;

const CACHED_KERNELS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct KernelKey {
    host: HostAddr,
    device: usize,
    generation: u64,
}

/// The buffers and caches for one construct at a time, on one runtime. A thread that keeps one
/// makes no allocation for a warm launch.
pub struct Workspace {
    /// The items of the next construct.
    pub items: Vec<MapItem>,
    /// How much is told of the next launch, while narrating.
    pub detail: Detail,
    /// Whether the next region has `nowait`, so that others are likely to run beside it.
    pub is_nowait: bool,
    plan: Plan,
    /// The copies back that were queued behind the last region's kernel.
    early: Vec<Step>,
    leases: Held,
    kernels: [(KernelKey, usize); CACHED_KERNELS],
}

impl Default for Workspace {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            detail: Detail::default(),
            is_nowait: false,
            plan: Plan::default(),
            early: Vec::new(),
            leases: Held::default(),
            kernels: [Default::default(); CACHED_KERNELS],
        }
    }
}

impl Workspace {
    /// The addresses that the last [`Runtime::enter_data`] gave its items of type `RETURN`.
    pub fn returns(&self) -> &[usize] {
        self.plan.returns()
    }
}

fn read_pointer(address: HostAddr) -> HostAddr {
    if address.0 == 0 {
        return address;
    }
    // SAFETY: the table reads only the bases of pointer items, which every caller of a construct
    // has promised are readable.
    HostAddr(unsafe { ptr::with_exposed_provenance::<usize>(address.0).read_unaligned() })
}

/// # Safety
/// For each function here, the workspace's items must describe host memory that stays valid until it
/// returns, and the base of each pointer item must hold a pointer.
#[expect(clippy::missing_safety_doc, reason = "the contract is the same for all, and is above")]
impl Runtime {
    /// Maps the workspace's items.
    #[inline]
    pub unsafe fn enter_data(&self, device: &Device, workspace: &mut Workspace) -> Result<()> {
        self.catch_up_for(device, &workspace.items)?;
        // SAFETY: the caller's promise.
        unsafe { self.enter(device, &workspace.items, &mut workspace.plan) }
    }

    /// Unmaps the workspace's items.
    #[inline]
    pub unsafe fn exit_data(&self, device: &Device, workspace: &mut Workspace) -> Result<()> {
        self.catch_up_for(device, &workspace.items)?;
        // SAFETY: the caller's promise.
        unsafe { self.exit(device, Ending::Standalone, &workspace.items, &mut workspace.plan) }
    }

    /// Copies the workspace's items where they are mapped.
    #[inline]
    pub unsafe fn update_data(&self, device: &Device, workspace: &mut Workspace) -> Result<()> {
        self.catch_up_for(device, &workspace.items)?;
        let Workspace { items, plan, .. } = workspace;
        plan.narrate = self.is_narrating();
        let data = device.decide(|table| table.update(items, self.sharing(), plan))?;
        // SAFETY: the caller's promise.
        unsafe { self.act(device, data, plan) }
    }

    /// Maps the workspace's items, runs the kernel that `key` stands for, and unmaps them. The kernel
    /// must take the items that are parameters.
    #[inline]
    pub unsafe fn run_kernel(
        &self,
        device: &Device,
        key: HostAddr,
        shape: Shape,
        workspace: &mut Workspace,
    ) -> Result<()> {
        self.catch_up(device)?;
        let kernel = self.cached_kernel(device, key, workspace)?;
        let Workspace { items, plan, early, leases, detail, is_nowait, .. } = workspace;
        let launch = |parameters: &[usize]| {
            let launch = Launch { parameters: parameters.into(), shape };
            // SAFETY: the kernel was found on this device, and the caller vouches for its parameters.
            let run = || unsafe { device.launch(kernel, &launch, &mut Queue::default()) };
            if self.is_narrating() && *detail != Detail::Changes {
                return self.narrate_launch(device, key, &launch.shape, run);
            }
            run()
        };
        if items.is_empty() {
            return launch(&[]);
        }
        let must_plan = self.is_narrating() && *detail == Detail::Everything;
        let mut slot = if must_plan { None } else { leases.slot(device, items) };
        if let Some(slot) = &mut slot
            && let Some(parameters) = slot.begin(device, items)
        {
            let ran = launch(parameters);
            if slot.finish() {
                return ran;
            }
            items.iter_mut().for_each(|item| item.kind = item.kind.without(MapType::PRESENT));
            // SAFETY: the caller's promise.
            return unsafe { self.end_region(device, ran, Ending::Standalone, items, plan) };
        }
        if device.description.has(table::ACCELERATOR) && !self.is_narrating() {
            let region = Region { kernel, shape, is_nowait: *is_nowait };
            // SAFETY: the caller's promise.
            let has_copied = unsafe { self.run_batched(device, &region, items, plan, early) }?;
            if let Some(slot) = slot.filter(|_| !has_copied) {
                slot.count_launch(device, items);
            }
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.enter(device, items, plan) }?;
        let copied_in = !plan.steps().is_empty();
        let ran = launch(plan.parameters());
        if !plan.holds_anything() {
            return ran;
        }
        // SAFETY: the caller's promise.
        unsafe { self.end_region(device, ran, Ending::Region, items, plan) }?;
        if let Some(slot) = slot.filter(|_| !copied_in && plan.steps().is_empty()) {
            slot.count_launch(device, items);
        }
        Ok(())
    }
}

impl Runtime {
    /// [`Runtime::find_kernel`], through the workspace's cache.
    #[inline]
    pub fn cached_kernel(
        &self,
        device: &Device,
        host: HostAddr,
        workspace: &mut Workspace,
    ) -> Result<usize> {
        let generation = self.generation.load(Ordering::Acquire);
        let key = KernelKey { host, device: device.number(), generation };
        // A compiler puts a file's keys in consecutive bytes.
        let slot =
            &mut workspace.kernels[(host.0 ^ host.0 >> 12 ^ key.device << 4) % CACHED_KERNELS];
        if slot.0 != key {
            *slot = (key, self.find_kernel(device, host)?);
        }
        Ok(slot.1)
    }

    /// Decides the start of a construct, and gives it its memory.
    #[inline(always)]
    pub(crate) fn plan_entry<'a>(
        &self,
        device: &'a Device,
        items: &[MapItem],
        plan: &mut Plan,
    ) -> Result<Guard<'a, Data>> {
        plan.narrate = self.is_narrating();
        let mut data =
            device.decide(|table| table.reserve(items, self.sharing(), &read_pointer, plan))?;
        if plan.shortfall().next().is_some() {
            drop(data);
            supply(device, items, plan)?;
            data = device.data.lock();
        }
        data.table.fill(items, &read_pointer, plan);
        Ok(data)
    }

    /// # Safety
    /// As for [`Runtime::enter_data`].
    #[inline]
    unsafe fn enter(&self, device: &Device, items: &[MapItem], plan: &mut Plan) -> Result<()> {
        let data = self.plan_entry(device, items, plan)?;
        // SAFETY: the caller's promise.
        if unsafe { finish_if_small(device, data, plan) } {
            return device.release_surplus(plan);
        }
        // SAFETY: the caller's promise.
        match unsafe { self.copy(device, plan) } {
            Ok(()) => commit(device, plan),
            // A commit would let other constructs find the data half copied.
            failed => failed.and(cancel(device, plan)),
        }
    }

    /// # Safety
    /// As for [`Runtime::exit_data`].
    #[inline]
    unsafe fn exit(
        &self,
        device: &Device,
        ending: Ending,
        items: &[MapItem],
        plan: &mut Plan,
    ) -> Result<()> {
        plan.narrate = self.is_narrating();
        let data = device.decide(|table| table.exit(items, self.sharing(), ending, plan))?;
        // SAFETY: the caller's promise.
        unsafe { self.act(device, data, plan) }
    }

    /// # Safety
    /// As for [`Runtime::exit_data`].
    #[inline]
    pub(crate) unsafe fn end_region(
        &self,
        device: &Device,
        ran: Result<()>,
        ending: Ending,
        items: &mut [MapItem],
        plan: &mut Plan,
    ) -> Result<()> {
        if ran.is_err() {
            // What a failed kernel left on the device must not overwrite the host's data.
            items.iter_mut().for_each(|item| item.kind = item.kind.without(MapType::FROM));
        }
        // SAFETY: the caller's promise.
        ran.and(unsafe { self.exit(device, ending, items, plan) })
    }

    /// Runs the plan's steps and commits it.
    ///
    /// # Safety
    /// The host memory of the plan's items must be valid.
    #[inline]
    pub(crate) unsafe fn act(
        &self,
        device: &Device,
        data: Guard<'_, Data>,
        plan: &mut Plan,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        if unsafe { finish_if_small(device, data, plan) } {
            return device.release_surplus(plan);
        }
        // SAFETY: the caller's promise.
        let copied = unsafe { self.copy(device, plan) };
        // Even after a failure, or other constructs would wait for ever.
        copied.and(commit(device, plan))
    }

    /// # Safety
    /// As for [`Runtime::act`].
    #[inline]
    unsafe fn copy(&self, device: &Device, plan: &Plan) -> Result<()> {
        if plan.narrate {
            // SAFETY: the caller's promise.
            return self.narrate_plan(device, plan, |step| unsafe { run_steps(device, step) });
        }
        if plan.steps().is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { run_steps(device, plan.steps()) }
    }
}

/// Allocates what the pool lacked, or else cancels the plan.
fn supply(device: &Device, items: &[MapItem], plan: &mut Plan) -> Result<()> {
    let allocated = plan.shortfall().try_for_each(|(size, address)| {
        device.allocate(size, MemoryKind::Device).map(|block| *address = Some(block))
    });
    let Err(failure) = allocated else { return Ok(()) };
    let error = match (failure, plan.unsupplied_item(items)) {
        (failure, Some(&MapItem { range, label, .. })) if failure.is_out_of_memory() => {
            Box::new(Error::OutOfMemory { device: device.number(), range, label, failure })
        }
        (failure, _) => device.failed("allocate memory", failure),
    };
    cancel(device, plan).and(Err(error))
}

/// Undoes the start of a construct.
#[cold]
pub(crate) fn cancel(device: &Device, plan: &mut Plan) -> Result<()> {
    device.settle(|data| {
        // A lease may rest on a reference that is about to be taken back.
        data.end_leases();
        data.table.cancel(plan);
    });
    device.release_surplus(plan)
}

/// Lets the constructs that wait for this one go on.
#[inline]
pub(crate) fn commit(device: &Device, plan: &mut Plan) -> Result<()> {
    if plan.needs_commit() {
        device.settle(|data| data.table.commit(plan));
    }
    device.release_surplus(plan)
}

/// # Safety
/// The steps' host memory must be valid, and their device memory claimed, pinned or private.
#[inline]
unsafe fn run_steps(device: &Device, steps: &[Step]) -> Result<()> {
    let mut queue = Queue::default();
    // SAFETY: the caller's promise, and only this device uses the queue.
    unsafe { device.finish(start_steps(device, steps, &mut queue), &mut queue) }
}

/// # Safety
/// As for [`run_steps`]. The steps hold the pointers' values, so they must outlive the queue's work.
#[inline]
pub(crate) unsafe fn start_steps(device: &Device, steps: &[Step], queue: &mut Queue) -> Result<()> {
    steps.iter().try_for_each(|step| {
        let (direction, ends, len) = transfer(step);
        // SAFETY: the caller's promise.
        unsafe { device.start_copy(direction, ends, len, queue) }
    })
}

/// A step's direction, its destination and source, and its length.
#[inline]
fn transfer(step: &Step) -> (Direction, (usize, usize), usize) {
    match step {
        Step::Upload { host, device, len, .. } => (Direction::ToDevice, (device.0, host.0), *len),
        Step::Download { host, device, len, .. } => (Direction::ToHost, (host.0, device.0), *len),
        Step::Point { device, value, .. } => {
            (Direction::ToDevice, (device.0, HostAddr::of(&value.0).0), size_of::<usize>())
        }
    }
}

/// Unlocks, but first runs and commits the plan if it only copies a little to or from plain memory.
/// That calls no plugin, and takes less time than locking again would. Says whether it did so.
///
/// # Safety
/// As for [`run_steps`].
#[inline]
unsafe fn finish_if_small(device: &Device, mut data: Guard<'_, Data>, plan: &mut Plan) -> bool {
    let spend = |left: usize, step: &Step| left.checked_sub(transfer(step).2.max(CACHE_LINE));
    let is_small = plan.steps().iter().try_fold(SMALL_COPIES, spend).is_some();
    if !is_small || plan.narrate || !device.description.has(table::PLAIN_MEMORY) {
        return false;
    }
    for (_, (to, from), len) in plan.steps().iter().map(transfer) {
        // SAFETY: the caller's promise, and the plugin's that the host can use its addresses.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(to)
                .copy_from(ptr::with_exposed_provenance(from), len)
        };
    }
    if plan.needs_commit() {
        data.table.commit(plan);
        device.wake_waiters(&data);
    }
    true
}
