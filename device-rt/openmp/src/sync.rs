//! Barriers, and the constructs that pick one thread.

use core::sync::atomic::Ordering;

use offramp_device::{target, team_local};
use offramp_device_protocol::TEAM_PAUSE;

use crate::Ident;
use crate::team::Place;

team_local! {
    /// How many threads have reached any barrier of this region.
    arrivals: u32 = 4 bytes;
}

/// # Safety
/// No region may be running, and a barrier of the block must follow.
#[inline(always)]
pub(crate) unsafe fn reset_barrier() {
    // SAFETY: the caller's promise.
    unsafe { arrivals().set(0) };
}

/// Waits for the threads of the innermost region.
///
/// # Safety
/// All of them must make this call.
#[inline(always)]
pub(crate) unsafe fn barrier(place: Place) {
    let size = place.size();
    // SAFETY: the caller's promise.
    unsafe {
        if size == target::threads() && place.is_in_region() && !place.is_nested() {
            target::sync_block();
        } else if size > 1 && !target::try_sync_first(size) {
            count_arrivals(size);
        }
    }
}

/// For the sizes that the hardware has no barrier for. Every lane takes the same path through this one,
/// so it also works in lock-step.
#[inline(always)]
unsafe fn count_arrivals(size: u32) {
    // SAFETY: the region's start reset the count.
    let arrivals = unsafe { arrivals().atomic() };
    // The optimiser may not copy this into the arms of a branch, so lanes in lock-step arrive together.
    target::converge();
    target::fence_block();
    let ticket = arrivals.fetch_add(1, Ordering::Relaxed);
    let first_of_round = ticket - ticket.checked_rem(size).unwrap_or(0);
    while arrivals.load(Ordering::Relaxed).wrapping_sub(first_of_round) < size {
        target::pause::<TEAM_PAUSE>();
    }
    target::fence_block();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_barrier(_: Ident, place: Place) {
    // SAFETY: OpenMP has all threads of a region reach a barrier.
    unsafe { barrier(place.decoded()) };
}

/// Cancellation is never enabled on a device, so this and the next two answer "not cancelled".
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_cancel_barrier(_: Ident, place: Place) -> i32 {
    // SAFETY: OpenMP has all threads of a region reach a barrier.
    unsafe { barrier(place.decoded()) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_cancel(_: Ident, _: Place, _construct: i32) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_cancellationpoint(_: Ident, _: Place, _construct: i32) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_flush(_: Ident) {
    target::fence_device();
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_masked(_: Ident, place: Place, filter: u32) -> i32 {
    (place.decoded().number() == filter).into()
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_master(ident: Ident, place: Place) -> i32 {
    __kmpc_masked(ident, place, 0)
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_single(ident: Ident, place: Place) -> i32 {
    __kmpc_masked(ident, place, 0)
}

/// Defines the calls that end or guard a construct for which nothing is kept.
macro_rules! stateless {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Ident, _: Place) {}
    )*};
}
pub(crate) use stateless;

stateless!(__kmpc_end_masked __kmpc_end_master __kmpc_end_single);

#[unsafe(no_mangle)]
extern "C" fn __kmpc_warp_active_thread_mask() -> u64 {
    target::active_lanes()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_syncwarp(lanes: u64) {
    // SAFETY: the compiler passes the lanes that were active together.
    unsafe { target::sync_warp(lanes) };
}
