//! What flang's CPU kernels call. flang compiles them as for a GPU, so these functions have the
//! names of a GPU's device runtime, and do their work through [`teams`], or else through libomp.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;

use offramp_device_protocol::KernelEnvironment;
use offramp_plugin::table::Shape;
use offramp_system::arch::call_with_words;
use offramp_system::memory;

use crate::controls::Controls;
use crate::fortran_loops::{distribute_for_loop, distribute_loop, for_loop, next_chunk};
use crate::libomp::{self, Location, RegionFunctions, call_closure};
use crate::ordered::TeamProgress;
use crate::{builtins, teams};

/// The import that marks an image as compiled in this style.
pub(crate) const MARKER: &[u8] = b"__kmpc_target_init";

pub(crate) fn replacement(name: &[u8]) -> Option<*const ()> {
    if name == b"__offramp_next_chunk" {
        return Some(next_chunk as _);
    }
    Some(match name.strip_prefix(b"__kmpc_")? {
        b"target_init" => target_init as _,
        b"target_deinit" => target_deinit as _,
        b"parallel_51" | b"parallel_60" => parallel as _,
        b"for_static_loop_4" | b"for_static_loop_4u" => for_loop::<u32> as _,
        b"for_static_loop_8" | b"for_static_loop_8u" => for_loop::<u64> as _,
        b"distribute_static_loop_4" | b"distribute_static_loop_4u" => distribute_loop::<u32> as _,
        b"distribute_static_loop_8" | b"distribute_static_loop_8u" => distribute_loop::<u64> as _,
        b"distribute_for_static_loop_4" | b"distribute_for_static_loop_4u" => {
            distribute_for_loop::<u32> as _
        }
        b"distribute_for_static_loop_8" | b"distribute_for_static_loop_8u" => {
            distribute_for_loop::<u64> as _
        }
        b"alloc_shared" => allocate_shared as _,
        b"free_shared" => free_shared as _,
        _ => return None,
    })
}

/// flang asks for one team even where there is no `teams` construct. In a league, libomp would give
/// that team no more threads than there are cores, whatever `num_threads` says.
pub(crate) fn needs_league(libomp: &RegionFunctions, controls: &Controls, shape: &Shape) -> bool {
    let is_limited = || {
        shape.threads[0] != 0
            || controls.team_threads.get().is_some()
            || (libomp.team_threads)() > 0
    };
    shape.has_teams != 0 && (shape.teams[0] != 1 || is_limited())
}

/// Calls `kernel` once on the first thread of each of libomp's teams.
pub(crate) fn for_each_team(
    libomp: &RegionFunctions,
    controls: &Controls,
    shape: &Shape,
    kernel: &dyn Fn(),
) {
    let ident: Location = libomp::unknown_location();
    let clamp = |count: u32| i32::try_from(count).unwrap_or(0);
    let body: &dyn Fn(usize, usize) = &|_, _| kernel();

    // SAFETY: the closure outlives the fork, which returns when all teams have.
    unsafe {
        let thread = (libomp::common().global_thread_number)(ident);
        builtins::push_teams(
            controls,
            ident,
            thread,
            clamp(shape.teams[0]),
            clamp(shape.threads[0]),
        );
        (libomp.fork_teams)(ident, 1, call_closure, &body);
    }
}

thread_local! {
    /// The `thread_limit` of the kernel that this thread is the first thread of.
    static THREAD_LIMIT: Cell<i32> = const { Cell::new(i32::MAX) };
}

/// The answer -1 tells the caller to run the region's code, not to wait for work.
extern "C" fn target_init(environment: &KernelEnvironment) -> i32 {
    THREAD_LIMIT.set(if environment.max_threads > 0 { environment.max_threads } else { i32::MAX });
    -1
}

extern "C" fn target_deinit() {}

extern "C" fn allocate_shared(size: usize) -> Option<NonNull<c_void>> {
    memory::allocate(size)
}

/// # Safety
/// `block` must come from [`allocate_shared`], and not be used again.
unsafe extern "C" fn free_shared(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { memory::free(block) };
}

/// flang ends a `teams` reduction with a barrier outside any parallel region. There libomp would
/// wait for the team's other threads, which have not been started.
///
/// # Safety
/// As for libomp's `__kmpc_barrier`.
pub(crate) unsafe extern "C" fn barrier(ident: Location, thread: i32) {
    // SAFETY: the task is not kept.
    if let Some(task) = unsafe { teams::current() } {
        return task.barrier();
    }

    let libomp: &RegionFunctions = libomp::get();
    if (libomp.level)() > 0 {
        // SAFETY: the caller's promise.
        unsafe { (libomp.barrier)(ident, thread) };
    }
}

/// # Safety
/// `region` must take two thread-number addresses and then the `count` words at `words`.
unsafe extern "C" fn parallel(
    ident: Location,
    _thread: i32,
    condition: i32,
    threads: i32,
    _binding: i32,
    region: usize,
    _wrapper: usize,
    words: *const usize,
    count: usize,
) {
    let libomp = libomp::get();
    // SAFETY: the caller's promise.
    let words = if count == 0 { &[] } else { unsafe { slice::from_raw_parts(words, count) } };

    let run = |progress: &TeamProgress, numbers: [usize; 2]| {
        // SAFETY: the caller's promise.
        progress.join(|| unsafe { call_with_words(region, numbers, words) });
    };

    // SAFETY: the task is not kept.
    if let Some(task) = unsafe { teams::current() } {
        let asked: u32 = if condition == 0 { 1 } else { u32::try_from(threads).unwrap_or(0) };
        let size: u32 = task.threads_for(asked).min(THREAD_LIMIT.get().cast_unsigned());
        let progress = TeamProgress::new(size as usize);
        let address = |number: &u32| std::ptr::from_ref(number).expose_provenance();
        // SAFETY: the region is made for other threads to run.
        return unsafe { task.fork_team(size, |number| run(&progress, [address(&number); 2])) };
    }

    let threads = match (condition, threads) {
        (0, _) => 1,
        (_, ..=0) => (libomp.max_threads)(),
        _ => threads,
    };
    let threads = threads.min(THREAD_LIMIT.get()).min(builtins::thread_limit());

    let progress = TeamProgress::new(threads as usize);
    let body: &dyn Fn(usize, usize) = &|global, bound| run(&progress, [global, bound]);
    // SAFETY: the closure outlives the fork, which returns when all threads have.
    unsafe {
        let thread = (libomp::common().global_thread_number)(ident);
        builtins::push_threads(ident, thread, threads);
        (libomp.fork_threads)(ident, 1, call_closure, &body);
    }
}
