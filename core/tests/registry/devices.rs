//! Devices' numbers.

use offramp_core::mapping::Sharing;
use offramp_core::registry::Destination::{
    BadNumber, Device, Fallback, Host, HostAsDevice0, NoDevices,
};
use offramp_core::registry::OffloadPolicy::{Default, Disabled, Mandatory};
use offramp_core::registry::{
    DeviceKey, DeviceNumber, DeviceNumbers, MAX_DEVICES, OpenDevice, Registry, destination,
};

use crate::process::library;

fn cpu(index: i32) -> OpenDevice {
    OpenDevice {
        key: DeviceKey { plugin: 0, index },
        is_accelerator: false,
        wants_zero_copy: false,
    }
}

fn gpu(index: i32) -> OpenDevice {
    OpenDevice { key: DeviceKey { plugin: 1, index }, is_accelerator: true, wants_zero_copy: true }
}

fn assign(numbers: &mut DeviceNumbers, opened: &[OpenDevice]) -> Vec<(usize, usize)> {
    numbers.assign(opened).iter().map(|&(number, position)| (number.0, position)).collect()
}

#[test]
fn accelerators_come_first_but_no_number_changes() {
    let mut numbers = DeviceNumbers::default();
    assert_eq!(assign(&mut numbers, &[cpu(0), gpu(0), gpu(1)]), [(0, 1), (1, 2), (2, 0)]);
    assert_eq!(assign(&mut numbers, &[cpu(0), gpu(2), gpu(2), gpu(0)]), [(3, 1)]);
    assert_eq!(numbers.number_of(cpu(0).key), Some(DeviceNumber(2)));
}

#[test]
fn devices_beyond_the_limit_get_no_number() {
    let opened: Vec<OpenDevice> = (0..=MAX_DEVICES as i32).map(cpu).collect();
    assert_eq!(DeviceNumbers::default().assign(&opened).len(), MAX_DEVICES);
}

#[test]
fn ranks_share_the_first_plugins_devices() {
    let mut numbers = DeviceNumbers::default();
    assert_eq!(numbers.for_rank(0), None);
    numbers.assign(&[cpu(0), gpu(0), gpu(1)]);
    assert_eq!([0, 1, 2].map(|rank| numbers.for_rank(rank).unwrap().0), [0, 1, 0]);
}

#[test]
fn memory_is_unified_if_a_library_requires_it_or_every_device_wants_it() {
    let mut registry = Registry::default();
    assert_eq!(registry.sharing(), Sharing::Copies);
    registry.devices.assign(&[gpu(0)]);
    assert_eq!(registry.sharing(), Sharing::Unified);
    registry.devices.assign(&[cpu(0)]);
    assert_eq!(registry.sharing(), Sharing::Copies);
    registry.register(&library(1, &[], Some(0x8))).unwrap();
    assert_eq!(registry.sharing(), Sharing::Unified);
}

#[test]
fn a_constructs_number_means_a_device_the_host_or_a_mistake() {
    let all = |policy, is_named, count| {
        [-2, -1, 0, 1, 2].map(|n| destination(policy, n, is_named, count))
    };
    for policy in [Default, Mandatory] {
        assert_eq!(
            all(policy, true, 1),
            [BadNumber, Host, Device(DeviceNumber(0)), Host, BadNumber]
        );
    }
    assert_eq!(all(Default, true, 0), [Fallback, Host, Fallback, Fallback, Fallback]);
    assert_eq!(all(Mandatory, false, 0), [NoDevices, Host, NoDevices, NoDevices, NoDevices]);
    assert_eq!(all(Mandatory, true, 0), [NoDevices, Host, HostAsDevice0, NoDevices, NoDevices]);
    assert_eq!(all(Disabled, true, 0), [Host; 5]);
}
