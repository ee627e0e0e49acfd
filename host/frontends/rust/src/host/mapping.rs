//! Lending a host slice to a device for a while, through the device's mapping table.

use bytemuck::Pod;
use offramp_core::mapping::{Label, MapItem, MapType};
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_runtime::internal::{Site, Workspace};

use super::usage::{Access, Usage};
use crate::{Device, Error, Result, Slice, SliceMut};

/// A mapping that ends when this is dropped, also in a panic.
struct Mapped<'a> {
    device: &'a Device,
    site: Site,
    usage: &'a Usage,
    /// Its one item is the mapping, until that has ended.
    workspace: Workspace,
}

impl<'a> Mapped<'a> {
    /// # Safety
    /// `host` must stay valid as long as the result.
    #[track_caller]
    unsafe fn begin<T: Pod>(
        device: &'a Device,
        host: *const [T],
        usage: &'a Usage,
    ) -> Result<(Self, Slice<'a, T>)> {
        let (mut workspace, mut address) = (Workspace::default(), Slice::<T>::NOWHERE);
        let site = Site::of_caller();
        let base = HostAddr::of(host.cast::<T>());
        if let Some(range) =
            HostRange::new(base, host.len() * size_of::<T>()).ok().filter(|it| !it.is_empty())
        {
            let kind = MapType::TO | MapType::RETURN;
            workspace.items.push(MapItem { base, range, kind, label: Label::default() });
            // SAFETY: the caller's promise.
            unsafe {
                device.runtime.0.engine.call(site).enter_data(device.engine(), &mut workspace)
            }
            .map_err(Error::of)?;
            address = DeviceAddr(workspace.returns()[0]);
        }
        // SAFETY: the table has mapped that many elements, and the callers end the borrow with the mapping.
        let slice = unsafe { Slice::new(device, address, host.len(), usage) };
        Ok((Self { device, site, usage, workspace }, slice))
    }

    fn end(&mut self, kind: MapType) -> Result<()> {
        // If a stream's work has failed, the drop ends the mapping with no copy.
        self.usage.settle(Access::Write)?;
        let Some(item) = self.workspace.items.first_mut() else { return Ok(()) };
        item.kind = kind;
        // SAFETY: the host's memory outlives `self`, and only a mutable borrow is copied back to.
        let ended = unsafe {
            self.device
                .runtime
                .0
                .engine
                .call(self.site)
                .exit_data(self.device.engine(), &mut self.workspace)
        };
        self.workspace.items.clear();
        ended.map_err(Error::of)
    }
}

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        // The work has failed already, and that is the error to report.
        drop(self.usage.settle(Access::Write));
        drop(self.end(MapType::NONE));
    }
}

impl Device {
    /// Gives the device `host` to read while `work` runs.
    ///
    /// A slice that lies inside one that is mapped already shares its copy. It is an error if the two
    /// overlap in any other way.
    #[track_caller]
    pub fn map<T: Pod, R, E: From<Error>>(
        &self,
        host: &[T],
        work: impl FnOnce(Slice<'_, T>) -> Result<R, E>,
    ) -> Result<R, E> {
        let usage = Usage::default();
        // SAFETY: `host` is borrowed until this returns.
        let (mut mapped, slice) = unsafe { Mapped::begin(self, host, &usage) }?;
        let result = work(slice)?;
        mapped.end(MapType::NONE)?;
        Ok(result)
    }

    /// Gives the device `host` to change while `work` runs, and copies it back if that succeeds.
    ///
    /// A device that works in the host's own memory makes no copy, so there a failure undoes nothing.
    ///
    /// ```
    /// use offramp::device::*;
    ///
    /// #[offramp::kernel]
    /// fn add(thread: &Thread, from: &[i32], mut to: Disjoint<i32>) {
    ///     *to.own().unwrap() += from[thread.index().x];
    /// }
    ///
    /// let device = offramp::Runtime::new().best_device()?;
    /// let (from, mut to) = ([1, 2], [10, 20]);
    /// device.map(&from, |from| {
    ///     device.map_mut(&mut to, |to| device.launch(offramp::Grid::new(1, 2), add(from, to)))
    /// })?;
    /// assert_eq!(to, [11, 22]);
    /// # Ok::<(), offramp::Error>(())
    /// ```
    #[track_caller]
    pub fn map_mut<T: Pod, R, E: From<Error>>(
        &self,
        host: &mut [T],
        work: impl FnOnce(SliceMut<'_, T>) -> Result<R, E>,
    ) -> Result<R, E> {
        let usage = Usage::default();
        // SAFETY: `host` is borrowed alone until this returns, so nothing else has mapped it.
        let (mut mapped, slice) = unsafe {
            let (mapped, slice) = Mapped::begin(self, &raw mut *host, &usage)?;
            (mapped, SliceMut::new(slice))
        };
        let result = work(slice)?;
        mapped.end(MapType::FROM)?;
        Ok(result)
    }
}
