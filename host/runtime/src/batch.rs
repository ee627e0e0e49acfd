//! Running a whole region on an accelerator with one wait.
//!
//! The copies in, the kernel and the copies back go on one queue. The region's new entries stay
//! claimed until that has finished, which is what makes the copies back certain.

use std::sync::atomic::Ordering;

use offramp_core::mapping::{Ending, MapItem, Plan, Progress, Step};
use offramp_plugin::table::{Launch, Queue, Shape};

use crate::construct::{cancel, commit, start_steps};
use crate::device::Device;
use crate::error::Result;
use crate::runtime::Runtime;

pub(crate) struct Region {
    pub(crate) kernel: usize,
    pub(crate) shape: Shape,
    pub(crate) is_nowait: bool,
}

impl Runtime {
    /// Says whether anything was copied.
    ///
    /// # Safety
    /// As for [`Runtime::run_kernel`].
    #[inline(never)]
    pub(crate) unsafe fn run_batched(
        &self,
        device: &Device,
        region: &Region,
        items: &mut [MapItem],
        plan: &mut Plan,
        early: &mut Vec<Step>,
    ) -> Result<bool> {
        let data = self.plan_entry(device, items, plan)?;
        early.clear();
        let has_new_input = data.table.foresee_exit(items, plan, early);
        drop(data);
        let copied_in = !plan.steps().is_empty();
        let mut queue = Queue::default();
        // SAFETY: the caller's promise. The plan and `early` do not change until each wait is over.
        unsafe {
            let uploaded = start_steps(device, plan.steps(), &mut queue);
            // Another region that reads the same input must not have to wait for this one's kernel.
            if has_new_input && (region.is_nowait || device.is_contended.load(Ordering::Relaxed)) {
                match device.finish(uploaded, &mut queue) {
                    Ok(()) => commit(device, plan)?,
                    failed => return failed.and(cancel(device, plan)).map(|()| true),
                }
                let launch = Launch { parameters: plan.parameters().into(), shape: region.shape };
                let ran = device.launch(region.kernel, &launch, &mut queue);
                return self.end_region(device, ran, Ending::Region, items, plan).map(|()| true);
            }
            let launch = Launch { parameters: plan.parameters().into(), shape: region.shape };
            let started = uploaded
                .and_then(|()| device.start_launch(region.kernel, &launch, &mut queue))
                .and_then(|()| start_steps(device, early, &mut queue));
            if let Err(error) = device.finish(started, &mut queue) {
                return Err::<(), _>(error).and(cancel(device, plan)).map(|()| true);
            }
            if !plan.holds_anything() {
                return commit(device, plan).map(|()| copied_in);
            }
            self.end_batch(device, items, plan, early)?;
        }
        Ok(copied_in || !early.is_empty() || !plan.steps().is_empty())
    }

    /// Commits the region's start and decides its end under one lock. A construct that got in between
    /// could change what the early copies have fetched.
    ///
    /// # Safety
    /// As for [`Runtime::exit_data`].
    unsafe fn end_batch(
        &self,
        device: &Device,
        items: &mut [MapItem],
        plan: &mut Plan,
        early: &[Step],
    ) -> Result<()> {
        let mut data = device.data.lock();
        if plan.needs_commit() {
            data.table.commit(plan);
            device.is_contended.fetch_or(data.waiters > 0, Ordering::Relaxed);
            device.wake_waiters(&data);
        }
        if data.table.exit(items, self.sharing(), Ending::Region, plan)? == Progress::Blocked {
            drop(data);
            // SAFETY: the caller's promise.
            return unsafe { self.end_region(device, Ok(()), Ending::Region, items, plan) };
        }
        plan.skip_steps(early);
        // SAFETY: the caller's promise.
        unsafe { self.act(device, data, plan) }
    }
}
