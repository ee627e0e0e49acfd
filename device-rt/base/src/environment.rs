//! The globals that the host fills in when it loads an image.

use core::mem::zeroed;

use offramp_device_protocol::{DeviceEnvironment, LibraryEnvironment, Services};

#[used]
#[unsafe(export_name = "__omp_rtl_device_environment")]
// SAFETY: every field is an integer.
static mut DEVICE: DeviceEnvironment = unsafe { zeroed() };

#[used]
#[unsafe(export_name = "__offramp_services")]
// SAFETY: every field is an integer.
static mut SERVICES: Services = unsafe { zeroed() };

#[unsafe(export_name = "__offramp_library")]
// SAFETY: every field is an integer.
static mut LIBRARY: LibraryEnvironment = unsafe { zeroed() };

/// What the host says of this device.
#[inline(always)]
pub fn device() -> DeviceEnvironment {
    // SAFETY: the host writes it only before the first kernel.
    unsafe { DEVICE }
}

/// The console. Its address is null under a host that is not Offramp.
#[inline(always)]
pub fn services() -> Services {
    // SAFETY: the host writes it only before the first kernel.
    unsafe { SERVICES }
}

/// The heap, and the user's settings. All are zero under a host that is not Offramp.
#[inline(always)]
pub fn library() -> LibraryEnvironment {
    // SAFETY: the host writes it only before the first kernel.
    unsafe { LIBRARY }
}
