//! Running a whole region on an accelerator with one wait.
//!
//! The copies in, the kernel and the copies back go on one queue. The region's new entries stay
//! claimed until that has finished, which is what makes the copies back certain.

use offramp_core::mapping::{Ending, MapItem, Plan, Progress, Step};
use offramp_plugin::table::{Launch, Queue};

use super::construct::Construct;
use super::region::{Region, Traffic};
use crate::error::Result;

/// `early` is lent for the copies back.
///
/// # Safety
/// The items must describe valid host memory, and the kernel must take those that are parameters.
#[inline(never)]
pub(super) unsafe fn run(
    region: Region<'_>,
    items: &mut [MapItem],
    plan: &mut Plan,
    early: &mut Vec<Step>,
) -> Result<Traffic> {
    let construct @ Construct { call, device } = region.construct;
    let mut environment = construct.plan_entry(items, plan)?;
    early.clear();
    let has_new_input: bool = environment.table.foresee_exit(items, plan, early);
    drop(environment);

    let has_copied_in: bool = !plan.steps().is_empty();
    let mut queue = Queue::default();
    // SAFETY: the caller vouches for the items and the kernel. The plan and `early` do not change
    // until each wait is over.
    unsafe {
        let uploaded = construct.start_steps(plan.steps(), &mut queue);

        // Another region that reads the same input must not have to wait for this one's kernel.
        if has_new_input && (call.site.is_nowait() || device.is_contended()) {
            device.finish(uploaded, &mut queue).map_err(|error| construct.cancel(plan, error))?;
            construct.commit(plan)?;
            let ran = region.launch(plan.parameters());
            construct.end_region(ran, Ending::Region, items, plan)?;
            return Ok(Traffic::Copies);
        }

        let launch = Launch { parameters: plan.parameters().into(), shape: region.shape };
        let started = uploaded
            .and_then(|()| device.start_launch(region.kernel, &launch, &mut queue))
            .and_then(|()| construct.start_steps(early, &mut queue));
        device.finish(started, &mut queue).map_err(|error| construct.cancel(plan, error))?;

        if !plan.holds_anything() {
            return construct.commit(plan).map(|()| Traffic::of(has_copied_in));
        }
        end(construct, items, plan, early)?;
    }
    Ok(Traffic::of(has_copied_in || !early.is_empty() || !plan.steps().is_empty()))
}

/// Commits the region's start and decides its end under one lock. A construct that got in between
/// could change what the early copies have fetched.
///
/// # Safety
/// The items must describe valid host memory.
unsafe fn end(
    construct: Construct<'_>,
    items: &mut [MapItem],
    plan: &mut Plan,
    early: &[Step],
) -> Result<()> {
    let Construct { device, .. } = construct;
    let mut environment = device.table().lock();
    if plan.needs_commit() {
        environment.table.commit(plan);
        if environment.has_waiters() {
            device.note_contention();
        }
        device.table().wake_waiters(&environment);
    }

    if environment.table.exit(items, construct.sharing(), Ending::Region, plan)?
        == Progress::Blocked
    {
        drop(environment);
        // SAFETY: the caller vouches for the items.
        return unsafe { construct.end_region(Ok(()), Ending::Region, items, plan) };
    }
    plan.skip_steps(early);
    // SAFETY: the caller vouches for the items.
    unsafe { construct.act(environment, plan) }
}
