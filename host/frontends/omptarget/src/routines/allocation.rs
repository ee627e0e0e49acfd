//! `omp_target_alloc`, `omp_target_free`, and LLVM's forms of them for other kinds of memory.

use std::ffi::c_void;
use std::ptr;

use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::Pointer;
use offramp_system::arch::Caller;
use offramp_system::stderr;

use crate::devices;

fn allocate(size: usize, number: i32, kind: MemoryKind, caller: Caller) -> *mut c_void {
    const ROUTINE: &str = "omp_target_alloc";
    let Some(space) = devices::for_routine(ROUTINE, number).filter(|_| size > 0) else {
        return ptr::null_mut();
    };
    match devices::call(caller).allocate(ROUTINE, space, size, kind) {
        Ok(address) => return ptr::with_exposed_provenance_mut(address),
        Err(failure) if failure.is_out_of_memory() => {}
        Err(failure) => stderr::warn(format_args!("{ROUTINE}: {failure}")),
    }
    ptr::null_mut()
}

/// # Safety
/// `pointer` must be null, or come from [`allocate`] with the same device and kind.
unsafe fn free(pointer: *mut c_void, number: i32, kind: MemoryKind, caller: Caller) {
    const ROUTINE: &str = "omp_target_free";
    if pointer.is_null() {
        return;
    }
    let Some(space) = devices::for_routine(ROUTINE, number) else { return };
    let block = Pointer { space, address: pointer.expose_provenance() };
    // SAFETY: the program gives up the block.
    unsafe { devices::call(caller).free(ROUTINE, block, kind) }
        .unwrap_or_else(devices::refusal(ROUTINE));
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
