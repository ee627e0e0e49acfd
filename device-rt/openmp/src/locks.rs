//! `critical`, and OpenMP's locks.
//!
//! clang lets one lane of a warp into a critical section at a time, and Offramp's linker and JIT make
//! flang's code do the same. Nothing does so for locks. Lanes that run in lock-step, as AMD's do, would wait
//! for each other for ever, so the kernel stops instead.

use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering};

use offramp_device::{SpinLock as Lock, console, target};
use offramp_device_protocol::DEVICE_PAUSE;

use crate::Ident;
use crate::team::Place;

/// Ends the kernel if two lanes that are here in lock-step want the same lock. The one that got it
/// could not return, and so unlock, before the other had it too.
#[inline(always)]
fn refuse_contention_in_lock_step(lock: *const u8) {
    if !target::IS_LOCK_STEP {
        return;
    }
    // Each lane's stack has the same addresses.
    let (address, is_shared) = (lock.addr() as u64, !target::is_private(lock));
    let lanes: u64 = target::active_lanes();
    let mut unchecked: u64 = lanes;
    while unchecked.count_ones() > 1 {
        let first: u32 = unchecked.trailing_zeros();
        // SAFETY: all of `lanes` take the same steps.
        let rivals: u64 = unsafe {
            let half = |shift: u32| target::shuffle(lanes, (address >> shift) as u32, first);
            let wanted = u64::from(half(0)) | u64::from(half(32)) << 32;
            target::vote(lanes, is_shared && address == wanted)
        };
        if rivals.count_ones() > 1 {
            __ompx_stop_for_contention();
        }
        unchecked &= !(rivals | 1 << first);
    }
}

/// The checker replaces this with one that returns. It is weak so that its callers assume nothing of it.
#[cold]
#[linkage = "weak"]
#[unsafe(no_mangle)]
extern "C" fn __ompx_stop_for_contention() {
    console::fail(&[b"lanes of one wave wait for the same OpenMP lock, which never ends on an \
        AMD GPU; use `critical`, or call omp_test_lock in a loop and work inside it"]);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_init_lock(lock: *mut Lock) {
    // SAFETY: an `omp_lock_t` is larger than a lock.
    unsafe { lock.write(Lock::new()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_init_lock_with_hint(lock: *mut Lock, _hint: u64) {
    // SAFETY: as for `omp_init_lock`.
    unsafe { omp_init_lock(lock) };
}

#[unsafe(no_mangle)]
extern "C" fn omp_destroy_lock(_: *mut Lock) {}

#[unsafe(no_mangle)]
extern "C" fn omp_set_lock(lock: &Lock) {
    refuse_contention_in_lock_step(ptr::from_ref(lock).cast());
    lock.lock();
}

#[unsafe(no_mangle)]
extern "C" fn omp_test_lock(lock: &Lock) -> i32 {
    lock.try_lock().into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_unset_lock(lock: &Lock) {
    lock.unlock();
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_critical(_: Ident, _: Place, lock: &Lock) {
    lock.lock();
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_critical_with_hint(_: Ident, _: Place, lock: &Lock, _hint: u32) {
    lock.lock();
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_end_critical(_: Ident, _: Place, lock: &Lock) {
    lock.unlock();
}

/// It fits the eight bytes of an `omp_nest_lock_t`.
#[repr(C)]
#[derive(Default)]
struct NestLock {
    /// The owning thread's number in the grid plus one, or 0.
    owner: AtomicU32,
    depth: AtomicU32,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_init_nest_lock(lock: *mut NestLock) {
    // SAFETY: an `omp_nest_lock_t` is as large as a lock.
    unsafe { lock.write(NestLock::default()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_init_nest_lock_with_hint(lock: *mut NestLock, _hint: u64) {
    // SAFETY: as for `omp_init_nest_lock`.
    unsafe { omp_init_nest_lock(lock) };
}

#[unsafe(no_mangle)]
extern "C" fn omp_destroy_nest_lock(_: *mut NestLock) {}

#[unsafe(no_mangle)]
extern "C" fn omp_test_nest_lock(lock: &NestLock) -> u32 {
    let me = target::block().wrapping_mul(target::threads()).wrapping_add(target::thread() + 1);
    match lock.owner.compare_exchange(0, me, Ordering::Acquire, Ordering::Relaxed) {
        Err(owner) if owner != me => 0,
        _ => lock.depth.fetch_add(1, Ordering::Relaxed) + 1,
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_nest_lock(lock: &NestLock) {
    refuse_contention_in_lock_step(ptr::from_ref(lock).cast());
    while omp_test_nest_lock(lock) == 0 {
        target::pause::<DEVICE_PAUSE>();
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_unset_nest_lock(lock: &NestLock) {
    if lock.depth.fetch_sub(1, Ordering::Relaxed) == 1 {
        // Not a store, for the reason that `SpinLock` gives.
        lock.owner.swap(0, Ordering::Release);
    }
}
