//! A kernel's entry and exit, and the loop in which a generic kernel's workers wait for regions.
//!
//! The optimiser may write that loop into the kernel itself, from the functions that it uses here.

use offramp_device::{target, team_local};
use offramp_device_protocol::{KernelEnvironment, LaunchEnvironment, MODE_GENERIC, MODE_SPMD};

use crate::team::{self, Place};
use crate::{Ident, allocation, doacross, queries, tasks};

/// The compiler's wrapper of a parallel region, which fetches its own arguments.
pub(crate) type Wrapper = unsafe extern "C" fn(u16, Place);

/// What `__kmpc_target_init` returns to the threads that are to run the kernel's code.
const RUN_THE_KERNEL: i32 = -1;

/// What it returns to a thread that has nothing more to do. The optimiser's loop takes a lower number
/// for a worker's, by comparing it with the largest block that the kernel allows, not the real one.
const LEAVE: i32 = i32::MAX;

team_local! {
    /// The region that the workers are to run, or none when the kernel has ended.
    pub(crate) pending_region: Option<Wrapper> = 8 bytes;
    pub(crate) launch_environment: *const LaunchEnvironment = 8 bytes;
    /// Whether the kernel was written with one main thread, though all may run its code now.
    pub(crate) has_main_thread: bool = 1 bytes;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_target_init(
    kernel: &KernelEnvironment,
    launch: *const LaunchEnvironment,
) -> i32 {
    let is_generic = kernel.mode & MODE_SPMD == 0;
    let thread = target::thread();
    let is_main = thread == (target::threads() - 1) & !(target::warp_size() - 1);
    // SAFETY: in SPMD mode every thread stores the same values, and none changes before a barrier. In
    // generic mode the others read nothing until the main thread has met them at one.
    unsafe {
        team::own_nesting().set(0);
        tasks::reset();
        if !is_generic || is_main {
            team::generic_mode().set(is_generic);
            team::may_nest().set(kernel.may_nest != 0);
            team::region_size().set(0);
            has_main_thread().set(kernel.mode & MODE_GENERIC != 0);
            launch_environment().set(launch);
            team::regions_are_serial().set(false);
            doacross::reset();
            queries::reset_settings();
            if is_generic {
                allocation::reset_stack();
            }
            return RUN_THE_KERNEL;
        }
        if thread + target::warp_size() >= target::threads() {
            return LEAVE;
        }
        if kernel.needs_worker_loop != 0 {
            serve_regions();
            return LEAVE;
        }
    }
    thread as i32
}

#[inline(never)]
unsafe fn serve_regions() {
    // SAFETY: the main thread meets the workers before and after each region, and once at the end.
    unsafe {
        loop {
            target::sync_block_apart();
            let Some(region) = pending_region().get() else { return };
            if target::thread() < team::outer_size() {
                region(0, Place::current());
            }
            target::sync_block_apart();
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_target_deinit() {
    // SAFETY: in generic mode only the main thread gets here, and the workers are waiting for it.
    unsafe {
        if team::generic_mode().get() {
            pending_region().set(None);
            target::sync_block_apart();
        }
    }
}

/// Gives a worker the pending region, and says whether it is to run it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_kernel_parallel(region: &mut Option<Wrapper>) -> bool {
    // SAFETY: the worker has just met the main thread, which set it.
    *region = unsafe { pending_region().get() };
    region.is_some() && target::thread() < team::outer_size()
}

/// A worker keeps no state that would need clearing after a region.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_kernel_end_parallel() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_barrier_simple_generic(_: Ident, _: Place) {
    // SAFETY: the optimiser calls this where the workers' loop would.
    unsafe { target::sync_block_apart() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_barrier_simple_spmd(_: Ident, _: Place) {
    // SAFETY: the optimiser calls this from all threads together.
    unsafe { target::sync_block() };
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_is_spmd_exec_mode() -> i8 {
    (!Place::current().is_generic()).into()
}

/// Where the optimiser has all threads run a kernel's serial code, it asks this before each store, which it
/// leaves to thread 0. It puts a barrier only after the store, so a slow thread would read the new value early.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_get_hardware_thread_id_in_block() -> u32 {
    // SAFETY: the kernel's entry sets both. Outside a region, only those guards call this, from all threads.
    unsafe {
        if has_main_thread().get() && !team::generic_mode().get() && team::outer_size() == 0 {
            target::sync_block();
        }
    }
    target::thread()
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_get_hardware_num_threads_in_block() -> u32 {
    target::threads()
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_get_hardware_num_blocks() -> u32 {
    target::blocks()
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_get_warp_size() -> u32 {
    target::warp_size()
}
