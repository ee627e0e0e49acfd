//! Running a call's work one piece at a time, with an event on each side of it.

use std::ffi::{CStr, CString};
use std::slice;

use offramp_core::mapping::{Change, Note, Plan, Step};
use offramp_plugin::table::Shape;

use super::Call;
use super::arguments::FoundKernel;
use crate::devices::Device;
use crate::error::Result;
use crate::event::{Event, KernelRun, Phase};

/// Tells of the plan's notes and steps. `run` must wait for the steps that it is given.
#[cold]
pub(super) fn plan(
    Call { runtime, site, .. }: &Call<'_>,
    device: &Device,
    plan: &Plan,
    mut run: impl FnMut(&[Step]) -> Result<()>,
) -> Result<()> {
    let is_removal = |note: &&Note| matches!(note.change, Change::Removed(_));
    let tell = |note: &Note| runtime.tell(Event::Mapping(site, device, note));

    plan.notes().iter().filter(|note| !is_removal(note)).for_each(tell);
    for step in plan.steps() {
        runtime.tell(Event::Copy(Phase::Begin, site, device, step));
        run(slice::from_ref(step))?;
        runtime.tell(Event::Copy(Phase::End, site, device, step));
    }
    plan.notes().iter().filter(is_removal).for_each(tell);
    Ok(())
}

/// Tells of a launch. `run` must wait for the kernel.
#[cold]
pub(super) fn launch(
    Call { runtime, site, .. }: &Call<'_>,
    device: &Device,
    kernel: FoundKernel<'_>,
    shape: &Shape,
    run: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let given: Option<CString> = kernel.name.and_then(|name| CString::new(name).ok());
    let listed = given.is_none().then(|| runtime.registry().kernel_entry(site.kernel)).flatten();
    let listed: Option<&CStr> = listed.as_ref().map(|(it, index)| &*it.entries[*index].name);
    // SAFETY: the kernel was found on this device, and is about to run.
    let grid: Shape = unsafe { device.grid_for(kernel.handle, shape) };
    let kernel = KernelRun { name: given.as_deref().or(listed).unwrap_or_default(), shape, grid };

    runtime.tell(Event::Launch(Phase::Begin, site, device, &kernel));
    run()?;
    runtime.tell(Event::Launch(Phase::End, site, device, &kernel));
    Ok(())
}
