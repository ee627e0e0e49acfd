//! Which number each device gets, and what a program means by a number.

use alloc::vec::Vec;

/// Devices beyond this many are not offered.
pub const MAX_DEVICES: usize = 128;

/// `omp_initial_device`, which is the host whatever the number of devices.
pub const INITIAL_DEVICE: i64 = -1;

/// A device as programs number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceNumber(pub usize);

/// A device as its plugin knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceKey {
    /// The plugin's position among the runtime's.
    pub plugin: usize,
    /// The plugin's own number for the device.
    pub index: i32,
}

/// A device that is open, and may have no number yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenDevice {
    /// Which it is.
    pub key: DeviceKey,
    /// Whether it is a GPU or the like, and not the host's own processor.
    pub is_accelerator: bool,
    /// Whether it would rather use the host's memory than a copy.
    pub wants_zero_copy: bool,
}

/// The devices that have numbers. A device never loses or changes its number.
#[derive(Debug, Default)]
pub struct DeviceNumbers(Vec<OpenDevice>);

impl DeviceNumbers {
    /// Numbers those that have no number, accelerators first and otherwise in order. Gives each new
    /// number with the device's position in `opened`.
    pub fn assign(&mut self, opened: &[OpenDevice]) -> Vec<(DeviceNumber, usize)> {
        let mut order: Vec<usize> = (0..opened.len()).collect();
        order.sort_by_key(|&position| !opened[position].is_accelerator);

        let mut assigned: Vec<(DeviceNumber, usize)> = Vec::new();
        for position in order {
            if self.0.len() < MAX_DEVICES && self.number_of(opened[position].key).is_none() {
                assigned.push((DeviceNumber(self.0.len()), position));
                self.0.push(opened[position]);
            }
        }
        assigned
    }

    /// The device's number, if it has one.
    pub fn number_of(&self, key: DeviceKey) -> Option<DeviceNumber> {
        self.0.iter().position(|device| device.key == key).map(DeviceNumber)
    }

    /// The default device of the process with this rank on its node, if there is any device.
    ///
    /// The ranks share out the first plugin's devices. Accelerators come first, and where there are
    /// too few, sharing one beats running on the CPU.
    pub fn for_rank(&self, rank: usize) -> Option<DeviceNumber> {
        let plugin: usize = self.0.first()?.key.plugin;
        let alike: usize = self.0.iter().take_while(|device| device.key.plugin == plugin).count();
        Some(DeviceNumber(rank % alike))
    }

    pub(super) fn all_want_zero_copy(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|device| device.wants_zero_copy)
    }
}

/// OpenMP's `target-offload-var`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OffloadPolicy {
    /// There are no devices.
    Disabled,
    /// A region runs on the host if there is no device.
    #[default]
    Default,
    /// A region that cannot run on a device is an error.
    Mandatory,
}

/// Where a construct runs, or why it cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// On this device.
    Device(DeviceNumber),
    /// On the host, as the program asks.
    Host,
    /// On the host, since there is no device.
    Fallback,
    /// On the host, which is number 0 for want of devices. OpenMP lets a clause name the host, but a
    /// program that says `device(0)` under `mandatory` seldom means it.
    HostAsDevice0,
    /// Nowhere: offloading is mandatory, and there is no device.
    NoDevices,
    /// Nowhere: the number is neither a device's nor the host's.
    BadNumber,
}

/// Where a construct runs whose device is `number`, among `count` devices. `is_named` is whether a
/// clause gave the number, as opposed to the default device.
pub fn destination(
    policy: OffloadPolicy,
    number: i64,
    is_named: bool,
    count: usize,
) -> Destination {
    match (usize::try_from(number), policy) {
        (_, OffloadPolicy::Disabled) => Destination::Host,
        (Ok(number), _) if number < count => Destination::Device(DeviceNumber(number)),
        _ if number == INITIAL_DEVICE => Destination::Host,
        (Ok(number), _) if number == count && count > 0 => Destination::Host,
        _ if count > 0 => Destination::BadNumber,
        (Ok(0), OffloadPolicy::Mandatory) if is_named => Destination::HostAsDevice0,
        (_, OffloadPolicy::Mandatory) => Destination::NoDevices,
        (_, OffloadPolicy::Default) => Destination::Fallback,
    }
}
