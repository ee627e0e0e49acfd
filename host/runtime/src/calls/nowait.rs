//! A region whose kernel runs while no thread waits for it.
//!
//! Its copies in are finished and committed before the launch, and its copies back are decided after
//! the kernel. In between it holds only references, which block no other construct. Claims would: every
//! thread that could finish the region might be waiting for them.

use std::mem;

use offramp_core::mapping::{Ending, MapItem, Plan};
use offramp_plugin::table::{Launch, Queue, Shape};

use super::construct::Construct;
use super::{Call, Workspace};
use crate::devices::Device;
use crate::error::Result;
use crate::tools::Detail;

/// What a region keeps between its start and its finish. Reusing one makes a warm start allocate nothing.
#[derive(Default)]
pub struct RunningRegion {
    items: Vec<MapItem>,
    plan: Plan,
    queue: Queue,
}

// SAFETY: a backend that can be queried lets its queues move between threads.
unsafe impl Send for RunningRegion {}

impl RunningRegion {
    /// Whether [`Call::finish_region`] would not have to wait for the kernel.
    ///
    /// # Safety
    /// The region must have been started on this device.
    pub unsafe fn has_ended(&self, device: &Device) -> bool {
        // SAFETY: the caller's promise.
        self.queue.0.is_none() || unsafe { device.backend().query(device.index(), &self.queue) }
    }
}

impl Call<'_> {
    /// Whether a region can be [started](Call::start_region) now and finished later. Tools expect a
    /// construct to begin and end on one thread, with no other between.
    #[inline]
    pub fn can_defer(&self, device: &Device) -> bool {
        device.can_query() && self.detail == Detail::Off
    }

    /// Maps the workspace's items and launches the site's kernel. On success, `region` must be finished.
    ///
    /// # Safety
    /// As for [`Call::run_region`], until the region is finished. The call must be able to
    /// [defer](Call::can_defer), and `region` must not be running.
    pub unsafe fn start_region(
        self,
        device: &Device,
        shape: Shape,
        workspace: &mut Workspace,
        region: &mut RunningRegion,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { start(Construct::new(&self, device), shape, workspace, region) }
            .inspect_err(|error| self.on_failure.into_iter().for_each(|handle| handle(error)))
    }

    /// Waits for the region's kernel, and unmaps its items. Any thread may do this.
    ///
    /// # Safety
    /// The region must have been started on this device, and not finished.
    pub unsafe fn finish_region(self, device: &Device, region: &mut RunningRegion) -> Result<()> {
        // A tool that has been added meanwhile has not heard of the start.
        let call = Self { detail: Detail::Off, ..self };
        // SAFETY: the caller's promise.
        unsafe { finish(Construct::new(&call, device), Ok(()), region) }
            .inspect_err(|error| self.on_failure.into_iter().for_each(|handle| handle(error)))
    }
}

/// # Safety
/// As for [`Call::start_region`].
unsafe fn start(
    construct: Construct<'_>,
    shape: Shape,
    workspace: &mut Workspace,
    region: &mut RunningRegion,
) -> Result<()> {
    let Construct { call, device } = construct;
    construct.loader().catch_up()?;
    let kernel: usize = workspace.kernel(call.runtime, device, call.site.kernel)?;
    mem::swap(&mut region.items, &mut workspace.items);

    // SAFETY: the caller vouches for the items and the kernel, and the plan keeps the parameters.
    unsafe {
        construct.enter(&region.items, &mut region.plan)?;
        let launch = Launch { parameters: region.plan.parameters().into(), shape };
        match device.start_launch(kernel, &launch, &mut region.queue) {
            Ok(()) => Ok(()),
            refused => finish(construct, refused, region),
        }
    }
}

/// # Safety
/// The region's items must have been mapped on the construct's device.
unsafe fn finish(
    construct: Construct<'_>,
    started: Result<()>,
    RunningRegion { items, plan, queue }: &mut RunningRegion,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let ran = construct.device.finish(started, queue);
        if !plan.holds_anything() {
            return ran;
        }
        construct.end_region(ran, Ending::Region, items, plan)
    }
}
