//! What flang's CPU kernels call. flang compiles them as for a GPU, so these functions have the
//! names of a GPU's device runtime, and do their work through libomp.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use offramp_device_protocol::KernelEnvironment;
use offramp_plugin::table::Shape;
use offramp_system::arch::call_with_words;
use offramp_system::memory;

use crate::builtins;
use crate::controls::Controls;
use crate::libomp::{self, Location, RegionFunctions, call_closure};
use crate::ordered::{self, TeamProgress};

/// The import that marks an image as compiled in this style.
pub(crate) const MARKER: &[u8] = b"__kmpc_target_init";

pub(crate) fn replacement(name: &[u8]) -> Option<*const ()> {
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

/// libomp's `ident_t`.
#[repr(C)]
struct LocationRecord([i32; 4], *const c_char);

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

/// Calls `kernel` once on the first thread of each team.
pub(crate) fn for_each_team(
    libomp: &RegionFunctions,
    controls: &Controls,
    shape: &Shape,
    kernel: &dyn Fn(),
) {
    let location = LocationRecord([0, 2, 0, 22], c";unknown;unknown;0;0;;".as_ptr());
    let ident: Location = (&raw const location).cast();
    let clamp = |count: u32| i32::try_from(count).unwrap_or(0);
    let body: &dyn Fn(usize, usize) = &|_, _| kernel();

    // SAFETY: the location and the closure outlive the fork, which returns when all teams have.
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

    let threads = match (condition, threads) {
        (0, _) => 1,
        (_, ..=0) => (libomp.max_threads)(),
        _ => threads,
    };
    let threads = threads.min(THREAD_LIMIT.get()).min(builtins::thread_limit());

    let progress = TeamProgress::new(threads as usize);
    let body: &dyn Fn(usize, usize) = &|global, bound| {
        // SAFETY: the caller's promise.
        progress.join(|| unsafe { call_with_words(region, [global, bound], words) });
    };
    // SAFETY: the closure outlives the fork, which returns when all threads have.
    unsafe {
        let thread = (libomp::common().global_thread_number)(ident);
        builtins::push_threads(ident, thread, threads);
        (libomp.fork_threads)(ident, 1, call_closure, &body);
    }
}

/// A loop's trip count. Signed counts are never negative, so they share the unsigned functions.
trait TripCount: Copy + Into<u64> {
    fn truncate(index: u64) -> Self;
}

impl TripCount for u32 {
    fn truncate(index: u64) -> Self {
        index as Self
    }
}

impl TripCount for u64 {
    fn truncate(index: u64) -> Self {
        index
    }
}

type LoopBody<C> = extern "C" fn(C, *mut c_void);

/// One worker of several, which are the teams of a league or the threads of a team.
#[derive(Clone, Copy)]
struct LoopShare {
    number: u64,
    count: u64,
}

impl LoopShare {
    fn of_league() -> Self {
        let libomp = libomp::get();
        Self { number: (libomp.team_number)() as u64, count: (libomp.team_count)() as u64 }
    }

    fn of_team() -> Self {
        let libomp = libomp::get();
        // In a league, libomp counts a team's threads before any parallel region has started them.
        if (libomp.level)() == 0 {
            return Self { number: 0, count: 1 };
        }
        Self { number: (libomp.thread_number)() as u64, count: (libomp.thread_count)() as u64 }
    }

    /// This worker's part of `all`: chunks in turn, or one even block if `chunk` is 0.
    fn chunks(self, all: Range<u64>, chunk: u64) -> impl Iterator<Item = Range<u64>> {
        let len = all.end - all.start;
        let (first, chunk, step) = if chunk == 0 {
            let (each, spare) = (len / self.count, len % self.count);
            let first = self.number * each + self.number.min(spare);
            (first, each + u64::from(self.number < spare), u64::MAX)
        } else {
            (self.number.saturating_mul(chunk), chunk, self.count.saturating_mul(chunk))
        };
        let starts = (all.start.saturating_add(first)..all.end).step_by(step as usize);
        starts.map(move |start| start..start.saturating_add(chunk).min(all.end))
    }
}

fn run_chunks<C: TripCount>(
    chunks: impl Iterator<Item = Range<u64>>,
    body: LoopBody<C>,
    data: *mut c_void,
) {
    chunks.for_each(|chunk| chunk.for_each(|index| body(C::truncate(index), data)));
}

/// flang emits no barrier after the loop, and does not say whether it has `nowait`. So each gets one.
///
/// # Safety
/// As for libomp's `__kmpc_barrier`.
unsafe extern "C" fn for_loop<C: TripCount>(
    ident: Location,
    body: LoopBody<C>,
    data: *mut c_void,
    trips: C,
    _threads: C,
    chunk: C,
) {
    let chunks = LoopShare::of_team().chunks(0..trips.into(), chunk.into());
    run_chunks(chunks.inspect(|chunk| ordered::reach(chunk.start)), body, data);
    ordered::finish_loop(trips.into());

    // SAFETY: the caller's promise.
    unsafe { barrier(ident, (libomp::common().global_thread_number)(ident)) };
}

extern "C" fn distribute_loop<C: TripCount>(
    _ident: Location,
    body: LoopBody<C>,
    data: *mut c_void,
    trips: C,
    chunk: C,
) {
    run_chunks(LoopShare::of_league().chunks(0..trips.into(), chunk.into()), body, data);
}

extern "C" fn distribute_for_loop<C: TripCount>(
    _ident: Location,
    body: LoopBody<C>,
    data: *mut c_void,
    trips: C,
    _threads: C,
    team_chunk: C,
    thread_chunk: C,
) {
    let thread = LoopShare::of_team();
    let blocks = LoopShare::of_league().chunks(0..trips.into(), team_chunk.into());
    run_chunks(blocks.flat_map(|block| thread.chunks(block, thread_chunk.into())), body, data);
}

#[cfg(test)]
mod tests {
    use super::LoopShare;

    #[test]
    fn shares_cover_each_iteration_once() {
        for (len, count, chunk) in [(0, 3, 0), (2, 5, 0), (10, 3, 0), (10, 3, 4), (7, 2, 100)] {
            let shares = (0..count).map(|number| LoopShare { number, count });
            let mut seen: Vec<u64> =
                shares.flat_map(|share| share.chunks(5..5 + len, chunk)).flatten().collect();
            seen.sort_unstable();
            assert_eq!(seen, (5..5 + len).collect::<Vec<_>>(), "{len} over {count} by {chunk}");
        }
    }
}
