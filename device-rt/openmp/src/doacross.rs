//! Loops whose iterations wait for each other. Lanes in lock-step cannot, so thread 0 runs them all in
//! order, and every dependence is met already.

use offramp_device::team_local;

use crate::team::Place;
use crate::{Ident, sync};

team_local! {
    /// Whether the outermost region is in such a loop.
    in_doacross: bool = 1 bytes;
}

/// # Safety
/// Only a kernel's entry may call this.
#[inline(always)]
pub(crate) unsafe fn reset() {
    // SAFETY: the caller's promise.
    unsafe { in_doacross().set(false) };
}

#[inline(always)]
pub(crate) fn is_running() -> bool {
    // SAFETY: the kernel's entry sets it, and it changes only between barriers.
    unsafe { in_doacross().get() }
}

/// # Safety
/// All threads of the region must make this call.
#[inline(always)]
unsafe fn set_running(place: Place, is_running: bool) {
    let place = place.decoded();
    if place.size() > 1 {
        // SAFETY: the caller's promise.
        unsafe {
            sync::barrier(place);
            in_doacross().set(is_running);
            sync::barrier(place);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_doacross_init(_: Ident, place: Place, _depth: i32, _bounds: *const ()) {
    // SAFETY: OpenMP has all threads of a region reach a loop.
    unsafe { set_running(place, true) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_doacross_fini(_: Ident, place: Place) {
    // SAFETY: OpenMP has all threads of a region reach a loop's end.
    unsafe { set_running(place, false) };
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_doacross_wait(_: Ident, _: Place, _iteration: *const i64) {}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_doacross_post(_: Ident, _: Place, _iteration: *const i64) {}
