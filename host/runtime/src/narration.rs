//! Running a construct's work one piece at a time, with an event on each side of it.

use std::slice;
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::mapping::{Change, Note, Plan, Step};
use offramp_core::registry::Library;
use offramp_plugin::table::Shape;

use crate::device::Device;
use crate::error::Result;
use crate::event::{Event, KernelRun, Phase};
use crate::runtime::Runtime;

impl Runtime {
    /// The symbol of the kernel that `key` stands for, if its library is registered.
    pub fn kernel_name(&self, key: HostAddr) -> Option<String> {
        let (library, index) = self.kernel_entry(key)?;
        Some(library.entries[index].name.to_string_lossy().into_owned())
    }

    fn kernel_entry(&self, key: HostAddr) -> Option<(Arc<Library>, usize)> {
        let state = self.state.lock();
        let (id, index) = state.registry.kernel(key)?;
        Some((Arc::clone(state.registry.library(id)?), index))
    }

    /// Tells of the plan's notes and steps. `run` must wait for the steps that it is given.
    #[cold]
    pub(crate) fn narrate_plan(
        &self,
        device: &Device,
        plan: &Plan,
        mut run: impl FnMut(&[Step]) -> Result<()>,
    ) -> Result<()> {
        let is_removal = |note: &&Note| matches!(note.change, Change::Removed(_));
        let tell = |note: &Note| self.tell(Event::Mapping(device.number, note));
        plan.notes().iter().filter(|note| !is_removal(note)).for_each(tell);
        for step in plan.steps() {
            self.tell(Event::Copy(Phase::Begin, device.number, step));
            run(slice::from_ref(step))?;
            self.tell(Event::Copy(Phase::End, device.number, step));
        }
        plan.notes().iter().filter(is_removal).for_each(tell);
        Ok(())
    }

    /// Tells of a launch. `run` must wait for the kernel.
    #[cold]
    pub(crate) fn narrate_launch(
        &self,
        device: &Device,
        key: HostAddr,
        shape: &Shape,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let found = self.kernel_entry(key);
        let name = found.as_ref().map_or(c"", |(library, index)| &library.entries[*index].name);
        let kernel = KernelRun { name, shape };
        self.tell(Event::Launch(Phase::Begin, device.number, &kernel));
        run()?;
        self.tell(Event::Launch(Phase::End, device.number, &kernel));
        Ok(())
    }
}
