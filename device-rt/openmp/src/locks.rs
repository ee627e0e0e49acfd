//! `critical`, and OpenMP's locks.
//!
//! clang lets one lane of a warp into a critical section at a time, and Offramp's linker and JIT make
//! flang's code do the same. Nothing does so for locks, so lanes that run in lock-step, as AMD's do, must not contend for one.

use core::sync::atomic::{AtomicU32, Ordering};

use offramp_device::{SpinLock as Lock, target};
use offramp_device_protocol::DEVICE_PAUSE;

use crate::Ident;
use crate::team::Place;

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
    omp_set_lock(lock);
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_critical_with_hint(_: Ident, _: Place, lock: &Lock, _hint: u32) {
    omp_set_lock(lock);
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
