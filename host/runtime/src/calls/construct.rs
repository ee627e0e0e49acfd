//! The halves of a construct: each plans under the device's lock, acts without it, and commits.
//!
//! Every `unsafe` function here needs the host memory of its items, or of its plan's, to be valid.

use std::ptr;

use offramp_core::HostAddr;
use offramp_core::mapping::{Ending, MapItem, MapType, Plan, Sharing, Step};
use offramp_plugin::table::{self, Direction, MemoryKind, Queue};

use super::{Call, narration};
use crate::devices::{DataEnvironment, Device};
use crate::error::{Error, Result};
use crate::lock::Guard;
use crate::registration::Loader;

/// The most bytes that are copied under a device's lock, counting each step as at least a cache line.
const SMALL_COPIES: usize = 8 << 10;
const CACHE_LINE: usize = 64;

/// A call, on the device whose table it uses.
#[derive(Clone, Copy)]
pub(super) struct Construct<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) device: &'a Device,
}

/// What is left of a plan once the device's lock has been given up.
#[derive(PartialEq, Eq)]
enum Remainder {
    Nothing,
    CopiesAndCommit,
}

fn read_pointer(address: HostAddr) -> HostAddr {
    if address.0 == 0 {
        return address;
    }
    // SAFETY: the table reads only the bases of pointer items, which every caller of a construct
    // has promised are readable.
    HostAddr(unsafe { ptr::with_exposed_provenance::<usize>(address.0).read_unaligned() })
}

/// Among many small mappings, the host's data then arrives while the table is searched.
#[inline]
fn prefetch_first(items: &[MapItem]) {
    if let Some(item) = items.first() {
        offramp_system::arch::prefetch(item.range.start().0);
    }
}

impl<'a> Construct<'a> {
    #[inline]
    pub(super) fn new(call: &'a Call<'a>, device: &'a Device) -> Self {
        Self { call, device }
    }

    #[inline]
    pub(super) fn loader(self) -> Loader<'a> {
        Loader::new(self.call.runtime, self.device)
    }

    #[inline]
    pub(super) fn sharing(self) -> Sharing {
        self.call.runtime.sharing()
    }

    #[inline]
    pub(super) fn is_watched(self) -> bool {
        self.call.is_watched()
    }

    /// Decides the start of a construct, and gives it its memory.
    #[inline(always)]
    pub(super) fn plan_entry(
        self,
        items: &[MapItem],
        plan: &mut Plan,
    ) -> Result<Guard<'a, DataEnvironment>> {
        plan.narrate = self.is_watched();
        let shared = self.device.table();
        let mut environment =
            shared.decide(|table| table.reserve(items, self.sharing(), &read_pointer, plan))?;
        if plan.shortfall().next().is_some() {
            drop(environment);
            self.supply(items, plan)?;
            environment = shared.lock();
        }
        environment.table.fill(items, &read_pointer, plan);
        Ok(environment)
    }

    /// Allocates what the pool lacked, or else cancels the plan.
    fn supply(self, items: &[MapItem], plan: &mut Plan) -> Result<()> {
        let Self { device, .. } = self;
        let allocated = plan.shortfall().try_for_each(|(size, address)| {
            device.memory().allocate(size, MemoryKind::Device).map(|block| *address = Some(block))
        });
        let Err(failure) = allocated else { return Ok(()) };

        let error: Box<Error> = match (failure, plan.unsupplied_item(items)) {
            (failure, Some(&MapItem { range, label, .. })) if failure.is_out_of_memory() => {
                Box::new(Error::OutOfMemory { device: device.number(), range, label, failure })
            }
            (failure, _) => device.failed("allocate memory", failure),
        };
        Err(self.cancel(plan, error))
    }

    #[inline]
    pub(super) unsafe fn enter(self, items: &[MapItem], plan: &mut Plan) -> Result<()> {
        prefetch_first(items);
        let environment = self.plan_entry(items, plan)?;
        // SAFETY: the caller vouches for the items.
        unsafe {
            if self.unlock(environment, plan) == Remainder::Nothing {
                return self.device.release_surplus(plan);
            }
            match self.copy(plan) {
                Ok(()) => self.commit(plan),
                // A commit would let other constructs find the data half copied.
                Err(error) => Err(self.cancel(plan, error)),
            }
        }
    }

    #[inline]
    pub(super) unsafe fn exit_alone(self, items: &[MapItem], plan: &mut Plan) -> Result<()> {
        prefetch_first(items);
        // SAFETY: the caller vouches for the items.
        unsafe { self.exit(Ending::Standalone, items, plan) }
    }

    #[inline]
    unsafe fn exit(self, ending: Ending, items: &[MapItem], plan: &mut Plan) -> Result<()> {
        plan.narrate = self.is_watched();
        let environment =
            self.device.table().decide(|table| table.exit(items, self.sharing(), ending, plan))?;
        // SAFETY: the caller vouches for the items.
        unsafe { self.act(environment, plan) }
    }

    #[inline]
    pub(super) unsafe fn update(self, items: &[MapItem], plan: &mut Plan) -> Result<()> {
        prefetch_first(items);
        plan.narrate = self.is_watched();
        let environment =
            self.device.table().decide(|table| table.update(items, self.sharing(), plan))?;
        // SAFETY: the caller vouches for the items.
        unsafe { self.act(environment, plan) }
    }

    /// Unmaps a region's items after its kernel, whether or not that `ran` well.
    #[inline]
    pub(super) unsafe fn end_region(
        self,
        ran: Result<()>,
        ending: Ending,
        items: &mut [MapItem],
        plan: &mut Plan,
    ) -> Result<()> {
        if ran.is_err() {
            // What a failed kernel left on the device must not overwrite the host's data.
            items.iter_mut().for_each(|item| item.kind = item.kind.without(MapType::FROM));
        }
        // SAFETY: the caller vouches for the items.
        ran.and(unsafe { self.exit(ending, items, plan) })
    }

    /// Runs the plan's steps and commits it.
    #[inline]
    pub(super) unsafe fn act(
        self,
        environment: Guard<'_, DataEnvironment>,
        plan: &mut Plan,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the plan's items.
        let copied = unsafe {
            if self.unlock(environment, plan) == Remainder::Nothing {
                return self.device.release_surplus(plan);
            }
            self.copy(plan)
        };
        // Even after a failure, or other constructs would wait for ever.
        copied.and(self.commit(plan))
    }

    /// Unlocks, but first runs and commits the plan if it only copies a little to or from plain memory.
    /// That calls no backend, and takes less time than locking again would.
    #[inline]
    unsafe fn unlock(
        self,
        mut environment: Guard<'_, DataEnvironment>,
        plan: &mut Plan,
    ) -> Remainder {
        let spend = |left: usize, step: &Step| left.checked_sub(transfer(step).2.max(CACHE_LINE));
        let is_small: bool = plan.steps().iter().try_fold(SMALL_COPIES, spend).is_some();
        if !is_small || plan.narrate || !self.device.description().has(table::PLAIN_MEMORY) {
            return Remainder::CopiesAndCommit;
        }

        // SAFETY: the caller vouches for the host's side, and the device's memory is plain.
        unsafe { copy_plainly(plan.steps()) };
        if plan.needs_commit() {
            environment.table.commit(plan);
            self.device.table().wake_waiters(&environment);
        }
        Remainder::Nothing
    }

    #[inline]
    unsafe fn copy(self, plan: &Plan) -> Result<()> {
        // SAFETY: the caller vouches for the host's side, and the plan has claimed or pinned the
        // device's. Only this device uses the queue.
        let run = |steps: &[Step]| unsafe {
            let mut queue = Queue::default();
            self.device.finish(self.start_steps(steps, &mut queue), &mut queue)
        };
        if plan.narrate {
            narration::plan(self.call, self.device, plan, run)
        } else if plan.steps().is_empty() {
            Ok(())
        } else if self.device.description().has(table::PLAIN_MEMORY)
            && plan.steps().iter().all(|step| transfer(step).2 <= SMALL_COPIES)
        {
            // SAFETY: as above, and the device's memory is plain.
            unsafe { copy_plainly(plan.steps()) };
            Ok(())
        } else {
            run(plan.steps())
        }
    }

    /// The steps hold the values of the pointers that they attach, so they must outlive the queue's work.
    #[inline]
    pub(super) unsafe fn start_steps(self, steps: &[Step], queue: &mut Queue) -> Result<()> {
        steps.iter().map(transfer).try_for_each(|(direction, ends, len)| {
            // SAFETY: the caller vouches for the steps.
            unsafe { self.device.memory().start_copy(direction, ends, len, queue) }
        })
    }

    /// Undoes the start of a construct because of `error`, which it gives back.
    #[cold]
    pub(super) fn cancel(self, plan: &mut Plan, error: Box<Error>) -> Box<Error> {
        let mut environment = self.device.table().lock();
        // A lease may rest on a reference that is about to be taken back.
        environment.end_leases();
        environment.table.cancel(plan);
        self.device.table().wake_waiters(&environment);
        drop(environment);

        // The first error is the one to report.
        let _ = self.device.release_surplus(plan);
        error
    }

    /// Lets the constructs that wait for this one go on.
    #[inline]
    pub(super) fn commit(self, plan: &mut Plan) -> Result<()> {
        if plan.needs_commit() {
            let mut environment = self.device.table().lock();
            environment.table.commit(plan);
            self.device.table().wake_waiters(&environment);
        }
        self.device.release_surplus(plan)
    }
}

/// Runs steps whose device has said that the host can use its addresses.
#[inline]
unsafe fn copy_plainly(steps: &[Step]) {
    for (_, (to, from), len) in steps.iter().map(transfer) {
        let to: *mut u8 = ptr::with_exposed_provenance_mut(to);
        // SAFETY: the caller vouches for both sides.
        unsafe { to.copy_from(ptr::with_exposed_provenance(from), len) };
    }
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
