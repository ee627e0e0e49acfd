//! The four ways to run a `target` region.
//!
//! Every `unsafe` function here needs the items to describe valid host memory, and the kernel to take
//! those that are parameters.

use offramp_core::mapping::{Ending, MapItem, MapType, Plan};
use offramp_plugin::table::{self, Launch, Shape};

use super::arguments::FoundKernel;
use super::batch;
use super::construct::Construct;
use super::workspace::Workspace;
use crate::devices::{AfterLease, LeaseSlot};
use crate::error::Result;
use crate::tools::Detail;

/// How a region runs, from the quickest way to the one that always works.
#[derive(Clone, Copy)]
enum Strategy {
    /// It has no items, so the table is not touched.
    Bare,
    /// The thread has a lease on its items, so it takes no lock.
    Leased,
    /// Its copies and its kernel go on one queue of an accelerator, with one wait.
    Batched,
    /// It maps its items, launches and unmaps them, and waits after each.
    Stepwise,
}

/// Whether a region's items were all resident, which is what earns a lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    None,
    Copies,
}

impl Traffic {
    pub(super) fn of(has_copied: bool) -> Self {
        if has_copied { Self::Copies } else { Self::None }
    }
}

/// A region whose kernel has been found.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    pub(super) construct: Construct<'a>,
    pub(super) kernel: usize,
    pub(super) shape: Shape,
}

#[inline]
pub(super) unsafe fn run(
    construct: Construct<'_>,
    shape: Shape,
    workspace: &mut Workspace,
) -> Result<()> {
    let Construct { call, device } = construct;
    construct.loader().catch_up()?;
    let kernel: usize = workspace.kernel(call.runtime, device, call.site.kernel)?;
    let region = Region { construct, kernel, shape };

    // A lease would hide the items from a tool that wants to hear of each.
    let Workspace { items, plan, early, leases, .. } = workspace;
    let may_lease: bool = !items.is_empty() && call.detail != Detail::Everything;
    let mut slot: Option<&mut LeaseSlot> =
        if may_lease { leases.slot(device, items) } else { None };

    // SAFETY: the caller vouches for the items and the kernel.
    let traffic: Traffic = unsafe {
        match (region.strategy(items, slot.as_deref_mut()), &slot) {
            (Strategy::Bare, _) => return region.launch(&[]),
            (Strategy::Leased, Some(slot)) => return region.run_leased(slot, items, plan),
            (Strategy::Batched, _) => batch::run(region, items, plan, early)?,
            (Strategy::Stepwise | Strategy::Leased, _) => region.run_stepwise(items, plan)?,
        }
    };

    if let (Some(slot), Traffic::None) = (slot, traffic) {
        slot.count_launch(device, items);
    }
    Ok(())
}

impl Region<'_> {
    /// If it answers `Leased`, the region has begun under the slot's lease.
    #[inline(always)]
    fn strategy(&self, items: &[MapItem], slot: Option<&mut LeaseSlot>) -> Strategy {
        let Construct { device, .. } = self.construct;
        if items.is_empty() {
            Strategy::Bare
        } else if slot.is_some_and(|slot| slot.begin(device, items)) {
            Strategy::Leased
        } else if device.description().has(table::ACCELERATOR | table::REMOTE)
            && !self.construct.is_watched()
        {
            Strategy::Batched
        } else {
            Strategy::Stepwise
        }
    }

    /// Runs the kernel, and waits for it.
    #[inline]
    pub(super) unsafe fn launch(&self, parameters: &[usize]) -> Result<()> {
        let Construct { call, device } = self.construct;
        let launch = Launch { parameters: parameters.into(), shape: self.shape };
        // SAFETY: the kernel was found on this device, and the caller vouches for its parameters.
        unsafe { call.run_kernel(device, FoundKernel { handle: self.kernel, name: None }, &launch) }
    }

    #[inline]
    unsafe fn run_leased(
        &self,
        slot: &LeaseSlot,
        items: &mut [MapItem],
        plan: &mut Plan,
    ) -> Result<()> {
        // SAFETY: the lease keeps the device's copies, and the caller vouches for the rest.
        let ran = unsafe { self.launch(slot.parameters()) };
        match slot.finish() {
            AfterLease::Nothing => ran,
            AfterLease::References => {
                items.iter_mut().for_each(|item| item.kind = item.kind.without(MapType::PRESENT));
                // SAFETY: the caller vouches for the items.
                unsafe { self.construct.end_region(ran, Ending::Standalone, items, plan) }
            }
        }
    }

    #[inline]
    unsafe fn run_stepwise(&self, items: &mut [MapItem], plan: &mut Plan) -> Result<Traffic> {
        // SAFETY: the caller vouches for the items and the kernel.
        unsafe {
            self.construct.enter(items, plan)?;
            let has_copied_in: bool = !plan.steps().is_empty();
            let ran = self.launch(plan.parameters());
            if !plan.holds_anything() {
                // There is nothing to lease.
                return ran.map(|()| Traffic::Copies);
            }

            self.construct.end_region(ran, Ending::Region, items, plan)?;
            Ok(Traffic::of(has_copied_in || !plan.steps().is_empty()))
        }
    }
}
