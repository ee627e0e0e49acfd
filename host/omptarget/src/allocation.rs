//! `omp_target_alloc`, `omp_target_free`, and LLVM's forms of them for other kinds of memory.

use std::ffi::c_void;
use std::ptr;

use offramp_core::DeviceAddr;
use offramp_plugin::Failure;
use offramp_plugin::table::MemoryKind;

use crate::devices::{self, Place};
use crate::log;

fn allocate(size: usize, number: i32, kind: MemoryKind) -> *mut c_void {
    const ROUTINE: &str = "omp_target_alloc";
    match devices::for_routine(ROUTINE, number).filter(|_| size > 0) {
        None => ptr::null_mut(),
        // SAFETY: `malloc` takes any size.
        Some(Place::Host) => unsafe { libc::malloc(size) },
        Some(Place::Device(device)) => match device.allocate(size, kind) {
            Ok(address) => ptr::with_exposed_provenance_mut(address.0),
            Err(Failure::OutOfMemory) => ptr::null_mut(),
            Err(failure) => {
                log::warn(format_args!("{ROUTINE}: {failure}"));
                ptr::null_mut()
            }
        },
    }
}

/// # Safety
/// `pointer` must be null, or come from [`allocate`] with the same device and kind.
unsafe fn free(pointer: *mut c_void, number: i32, kind: MemoryKind) {
    const ROUTINE: &str = "omp_target_free";
    if pointer.is_null() {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe {
        match devices::for_routine(ROUTINE, number) {
            None => {}
            Some(Place::Host) => libc::free(pointer),
            Some(Place::Device(device)) => {
                device
                    .release(DeviceAddr(pointer.addr()), kind)
                    .unwrap_or_else(devices::refusal(ROUTINE));
            }
        }
    }
}

macro_rules! routines {
    ($($allocate:ident, $free:ident: $kind:ident;)*) => {$(
        pub(crate) extern "C" fn $allocate(size: usize, device: i32) -> *mut c_void {
            allocate(size, device, MemoryKind::$kind)
        }

        /// # Safety
        /// As for [`free`].
        pub(crate) unsafe extern "C" fn $free(pointer: *mut c_void, device: i32) {
            // SAFETY: the caller's promise.
            unsafe { free(pointer, device, MemoryKind::$kind) };
        }
    )*};
}

routines! {
    allocate_device, free_device: Device;
    allocate_pinned, free_pinned: Pinned;
    allocate_managed, free_managed: Managed;
}

/// Pinning is only an optimisation, and every plugin can copy from memory that is not pinned.
pub(crate) extern "C" fn lock(pointer: *mut c_void, _size: usize, device: i32) -> *mut c_void {
    devices::for_routine("llvm_omp_target_lock_mem", device).map_or(ptr::null_mut(), |_| pointer)
}

/// The host has no memory that only a team shares.
pub(crate) extern "C" fn group_memory() -> *mut c_void {
    ptr::null_mut()
}
