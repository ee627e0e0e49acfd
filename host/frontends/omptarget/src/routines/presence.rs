//! The routines that ask about a device's mappings, or add to them.

use offramp_core::mapping::Sharing;
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_runtime::internal::{Device, MemorySpace};
use offramp_system::arch::Caller;
use offramp_system::stderr;

use crate::abi::FAILURE;
use crate::{devices, global};

fn translate(routine: &str, pointer: usize, number: i32) -> usize {
    match devices::for_routine(routine, number) {
        None => 0,
        Some(MemorySpace::Host) => pointer,
        Some(MemorySpace::Device(device)) => device
            .mapping_at(HostAddr(pointer))
            .map_or(0, |mapping| mapping.device.plus(pointer - mapping.range.start().0).0),
    }
}

pub(crate) extern "C" fn is_present(pointer: usize, device: i32) -> i32 {
    (translate("omp_target_is_present", pointer, device) != 0).into()
}

pub(crate) extern "C" fn mapped_pointer(pointer: usize, device: i32) -> usize {
    translate("omp_get_mapped_ptr", pointer, device)
}

/// A CPU device could reach any host address, but says so only where a GPU would too.
pub(crate) extern "C" fn is_accessible(pointer: usize, _size: usize, device: i32) -> i32 {
    let is_accessible = match devices::for_routine("omp_target_is_accessible", device) {
        None => false,
        Some(MemorySpace::Host) => true,
        Some(MemorySpace::Device(_)) => global::runtime().sharing() == Sharing::Unified,
    };
    (is_accessible && pointer != 0).into()
}

/// The device that `number` means, unless it is the host, which has no mappings to change.
fn with_table(routine: &str, number: i32) -> Option<&'static Device> {
    let MemorySpace::Device(device) = devices::for_routine(routine, number)? else {
        stderr::warn(format_args!("{routine}: device {number} is the host"));
        return None;
    };
    Some(device)
}

pub(crate) extern "C" fn associate(
    host: usize,
    device_pointer: usize,
    size: usize,
    offset: usize,
    number: i32,
    caller: Caller,
) -> i32 {
    const ROUTINE: &str = "omp_target_associate_ptr";
    let Some(device) = with_table(ROUTINE, number) else { return FAILURE };
    let range = HostRange::new(HostAddr(host), size).ok();
    let Some(range) = range.filter(|_| host != 0 && device_pointer != 0 && size > 0) else {
        stderr::warn(format_args!("{ROUTINE}: a pointer is null, or the size is not valid"));
        return FAILURE;
    };
    let address = DeviceAddr(device_pointer).plus(offset);
    devices::status(ROUTINE, devices::call(caller).associate(device, range, address))
}

pub(crate) extern "C" fn disassociate(host: usize, number: i32, caller: Caller) -> i32 {
    const ROUTINE: &str = "omp_target_disassociate_ptr";
    let Some(device) = with_table(ROUTINE, number) else { return FAILURE };
    devices::status(ROUTINE, devices::call(caller).disassociate(device, HostAddr(host)))
}
