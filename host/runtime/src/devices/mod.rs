//! The plugins, their devices, and starting both.

mod device;
mod leases;
mod memory;
mod plugins;
pub(crate) mod report;
mod starting;
mod table;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use offramp_core::registry::MAX_DEVICES;

pub use self::device::Device;
pub(crate) use self::leases::{AfterLease, HeldLeases, LeaseSlot};
pub(crate) use self::plugins::{Plugins, is_recognized};
pub use self::report::Skipped;
pub(crate) use self::starting::Starter;
pub(crate) use self::table::DataEnvironment;
use crate::lock::MutexGuard;

/// The numbered devices. The list grows under the registry's lock, and is read without it.
pub(crate) struct Devices {
    slots: [OnceLock<Box<Device>>; MAX_DEVICES],
    count: AtomicUsize,
}

impl Default for Devices {
    fn default() -> Self {
        Self { slots: [const { OnceLock::new() }; _], count: AtomicUsize::new(0) }
    }
}

impl Devices {
    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.count.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn get(&self, number: usize) -> Option<&Device> {
        self.slots.get(number)?.get().map(|device| &**device)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Device> {
        (0..MAX_DEVICES).map_while(|number| self.get(number))
    }

    /// Adds devices with the next numbers. The count moves once, since it is also the host's number.
    fn extend(&self, devices: impl Iterator<Item = Device>) -> Vec<&Device> {
        let add = |device: Device| &**self.slots[device.number()].get_or_init(|| device.into());
        let added: Vec<&Device> = devices.map(add).collect();
        self.count.fetch_add(added.len(), Ordering::Release);
        added
    }

    /// The registry's lock must be held, so that no device is added.
    pub(crate) fn hold(&self) -> HeldDevices<'_> {
        HeldDevices(self.iter().map(|device| (device, device.table().hold())).collect())
    }
}

/// Every device's lock, across a `fork`.
pub(crate) struct HeldDevices<'a>(Vec<(&'a Device, MutexGuard<'a, DataEnvironment>)>);

impl HeldDevices<'_> {
    /// For the child, which has no other threads.
    pub(crate) fn abandon_work(&mut self) {
        for (device, environment) in &mut self.0 {
            environment.abandon_work();
            device.note_fork();
        }
    }
}
