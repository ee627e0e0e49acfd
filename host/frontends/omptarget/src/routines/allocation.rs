//! `omp_target_alloc`, `omp_target_free`, and LLVM's forms of them for other kinds of memory.

use std::ffi::c_void;
use std::ptr;

use offramp_core::DeviceAddr;
use offramp_plugin::table::MemoryKind;

use crate::calls::{Caller, End, Outcome, Request};
use crate::devices::{self, Place};
use crate::{log, watchers};

fn allocate(size: usize, number: i32, kind: MemoryKind, caller: Caller) -> *mut c_void {
    const ROUTINE: &str = "omp_target_alloc";
    let Some(place) = devices::for_routine(ROUTINE, number).filter(|_| size > 0) else {
        return ptr::null_mut();
    };
    let outcome = |block: &*mut c_void| match block.addr() {
        0 => Outcome::Failed,
        address => Outcome::Allocated(address),
    };
    watchers::routine(caller, Request::Allocate { place, size, kind }, outcome, || match place {
        // No block can be larger, and valgrind reports a request for one.
        Place::Host if isize::try_from(size).is_err() => ptr::null_mut(),
        // SAFETY: `malloc` takes any size.
        Place::Host => unsafe { libc::malloc(size) },
        Place::Device(device) => match device.allocate(size, kind) {
            Ok(address) => ptr::with_exposed_provenance_mut(address.0),
            Err(failure) if failure.is_out_of_memory() => ptr::null_mut(),
            Err(failure) => {
                log::warn(format_args!("{ROUTINE}: {failure}"));
                ptr::null_mut()
            }
        },
    })
}

/// # Safety
/// `pointer` must be null, or come from [`allocate`] with the same device and kind.
unsafe fn free(pointer: *mut c_void, number: i32, kind: MemoryKind, caller: Caller) {
    const ROUTINE: &str = "omp_target_free";
    if pointer.is_null() {
        return;
    }
    let Some(place) = devices::for_routine(ROUTINE, number) else { return };
    let request = Request::Free { block: End { place, address: pointer.addr() } };
    // SAFETY: the caller's promise.
    let freed = watchers::routine(caller, request, Outcome::of, || unsafe {
        match place {
            Place::Host => libc::free(pointer),
            Place::Device(device) => device.release(DeviceAddr(pointer.addr()), kind)?,
        }
        Ok(())
    });
    freed.unwrap_or_else(devices::refusal(ROUTINE));
}

macro_rules! routines {
    ($($allocate:ident, $free:ident: $kind:ident;)*) => {$(
        pub(crate) extern "C" fn $allocate(size: usize, device: i32, caller: Caller) -> *mut c_void {
            allocate(size, device, MemoryKind::$kind, caller)
        }

        /// # Safety
        /// As for [`free`].
        pub(crate) unsafe extern "C" fn $free(pointer: *mut c_void, device: i32, caller: Caller) {
            // SAFETY: the caller's promise.
            unsafe { free(pointer, device, MemoryKind::$kind, caller) };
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
