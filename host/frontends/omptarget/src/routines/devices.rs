//! The routines that name, describe and pause devices.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::OnceLock;

use offramp_runtime::internal::{Device, MAX_DEVICES, MemorySpace};
use offramp_system::stderr;
use offramp_system::stdio::CStream;

use crate::abi::FAILURE;
use crate::devices::{count, no_such_device, space, status};
use crate::global;

const INVALID_DEVICE: i32 = -2;
const HOST_UID: &CStr = c"HOST";

fn uid_of(device: &Device) -> CString {
    let (plugin, index) = device.origin();
    CString::new(format!("{plugin}-{index}")).unwrap_or_default()
}

pub(crate) extern "C" fn uid(number: i32) -> *const c_char {
    static UIDS: [OnceLock<CString>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    match space(number.into()) {
        None => ptr::null(),
        Some(MemorySpace::Host) => HOST_UID.as_ptr(),
        Some(MemorySpace::Device(device)) => {
            UIDS[device.number()].get_or_init(|| uid_of(device)).as_ptr()
        }
    }
}

/// # Safety
/// `uid` must be null or a C string.
pub(crate) unsafe extern "C" fn from_uid(uid: *const c_char) -> i32 {
    if uid.is_null() {
        return INVALID_DEVICE;
    }
    // SAFETY: the caller's promise.
    let uid = unsafe { CStr::from_ptr(uid) };
    let device = global::runtime().devices().find(|device| *uid_of(device) == *uid);
    device.map_or(if uid == HOST_UID { count() } else { INVALID_DEVICE }, |device| {
        device.number() as i32
    })
}

/// Returns 1 if there is such a device.
pub(crate) extern "C" fn print(number: i64) -> i32 {
    let Some(MemorySpace::Device(device)) = space(number) else { return 0 };
    let ((plugin, index), description) = (device.origin(), device.description());
    let (name, arch, memory) = (description.name(), description.arch(), description.memory >> 20);
    let line = format!("device {number}: {plugin} device {index}, {name}, {arch}, {memory} MiB\n");
    // C's stream keeps the program's order.
    CStream::Out.write(line.as_bytes());
    1
}

/// `omp_pause_resource`: gives back pooled memory. libomp passes a negative number for all devices.
pub(crate) extern "C" fn pause(_kind: i32, number: i32) -> i32 {
    const ROUTINE: &str = "omp_pause_resource";
    if number > count() {
        stderr::warn(format_args!("{ROUTINE}: {}", no_such_device(number.into())));
        return FAILURE;
    }
    let chosen = |device: &&Device| number < 0 || device.number() as i32 == number;
    status(ROUTINE, global::runtime().devices().filter(chosen).try_for_each(Device::trim))
}
