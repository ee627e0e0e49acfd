//! Loops whose chunks are asked for one at a time: dynamic, guided, runtime and ordered ones.
//!
//! The team has one record, so a loop starts with a barrier even after a `nowait`. A thread's own
//! progress is kept in the variables that the compiler passes to each call.

use core::ptr;
use core::sync::atomic::{AtomicU64, Ordering};

use offramp_device::{console, target, team_local};

use crate::static_loops::{SCHEDULE_KIND, STATIC_CHUNKED, STATIC_SIMD_CHUNKED, Share, wide};
use crate::sync::{self, stateless};
use crate::team::{MAX_THREADS, Place};
use crate::{Ident, doacross, queries};

const STATIC: i32 = 34;
const GUIDED: i32 = 36;
const RUNTIME: i32 = 37;
const AUTO: i32 = 38;
const GUIDED_SIMD: i32 = 46;
const RUNTIME_SIMD: i32 = 47;
const FIRST_ORDERED: i32 = 65;

/// The compiler sets the stride to 1 before a loop and never reads it, so it marks later calls.
const HAS_BEGUN: u32 = 0;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    /// Thread 0 takes it all. Lanes in lock-step could not wait for their turn in an ordered loop.
    OneThread,
    Static,
    Dynamic,
    Guided,
}

#[repr(C)]
struct Loop {
    /// How many iterations have been handed out.
    taken: AtomicU64,
    lower: u64,
    trips: u64,
    /// 0 asks a static loop for even blocks.
    chunk: u32,
    policy: Policy,
}

team_local! {
    current: Loop = 32 bytes;
    /// For each thread in a nested region, the trip count of the loop that it is starting.
    nested_trips: [u32; MAX_THREADS] = 4096 bytes;
}

fn policy_of(schedule: i32, chunk: u32) -> (Policy, u32) {
    match schedule & SCHEDULE_KIND {
        FIRST_ORDERED.. => (Policy::OneThread, 0),
        RUNTIME | RUNTIME_SIMD => match queries::schedule() {
            (queries::SCHEDULE_DYNAMIC, chunk) => (Policy::Dynamic, chunk),
            (queries::SCHEDULE_GUIDED, chunk) => (Policy::Guided, chunk),
            (_, chunk) => (Policy::Static, chunk),
        },
        STATIC_CHUNKED | STATIC_SIMD_CHUNKED => (Policy::Static, chunk.max(1)),
        STATIC | AUTO => (Policy::Static, 0),
        GUIDED | GUIDED_SIMD => (Policy::Guided, chunk),
        _ => (Policy::Dynamic, chunk),
    }
}

/// Whether the thread is in a nested region, in a form that folds away where none can exist.
#[inline(always)]
fn is_nested(place: Place) -> bool {
    // SAFETY: the kernel's entry sets it.
    place.is_nested() && unsafe { crate::team::may_nest().get() }
}

#[inline(always)]
unsafe fn begin(place: Place, schedule: i32, lower: u64, trips: u64, chunk: u64) {
    // SAFETY: all threads of the region make this call. The first barrier ends the previous loop.
    unsafe {
        if is_nested(place) {
            let (0, Ok(trips)) = (lower, u32::try_from(trips)) else {
                console::fail(&[
                    b"a dynamic loop in a nested parallel region has too many iterations",
                ])
            };
            return nested_trips().at(target::thread()).set(trips);
        }
        sync::barrier(place);
        if place.number() == 0 {
            let (policy, chunk) = policy_of(schedule, u32::try_from(chunk).unwrap_or(u32::MAX));
            let policy = if place.size() == 1 || doacross::is_running() {
                Policy::OneThread
            } else {
                policy
            };
            current().set(Loop { taken: AtomicU64::new(0), lower, trips, chunk, policy });
        }
        sync::barrier(place);
    }
}

/// This thread's next inclusive bounds and whether they end the loop, given its `previous` lower bound.
#[inline(always)]
unsafe fn next(place: Place, previous: Option<u64>) -> Option<(u64, u64, bool)> {
    // A region of one takes its loop whole, and may run other loops before it asks again.
    if place.size() == 1 && previous.is_some() {
        return None;
    }
    if is_nested(place) {
        // SAFETY: `begin` has just set it.
        let trips: u64 = unsafe { nested_trips().at(target::thread()).get() }.into();
        return Some((0, trips.checked_sub(1)?, true));
    }
    // SAFETY: `begin` set it, and it stays until every thread has begun another loop.
    let Loop { taken, lower, trips, chunk, policy } = unsafe { &*current().address() };
    let (share, least) = (Share::of_region(place), u64::from(*chunk).max(1));
    let threads = u64::from(share.count).max(1);
    let (start, len) = match (policy, previous) {
        (Policy::OneThread, None) if share.number == 0 => (0, *trips),
        (Policy::OneThread, _) => return None,
        (Policy::Static, None) if *chunk == 0 => wide::even_block(share, *trips),
        (Policy::Static, Some(_)) if *chunk == 0 => return None,
        (Policy::Static, None) => (u64::from(share.number) * least, least),
        (Policy::Static, Some(previous)) => (previous - lower + threads * least, least),
        (Policy::Dynamic, _) => (taken.fetch_add(least, Ordering::Relaxed), least),
        (Policy::Guided, _) => {
            let len =
                (trips.saturating_sub(taken.load(Ordering::Relaxed)) / (2 * threads)).max(least);
            (taken.fetch_add(len, Ordering::Relaxed), len)
        }
    };
    let len = len.min(trips.checked_sub(start)?);
    (len > 0).then(|| (lower + start, lower + start + len - 1, start + len == *trips))
}

/// The same address, since no address has its top bit set. The OpenMP optimiser cannot follow it. Where it
/// can, it takes even a volatile load to give the first value, as if no earlier call had stored another.
#[inline(always)]
fn untraceable<T>(variable: *mut T, at: Ident) -> *mut T {
    variable.mask(!(at.addr() & 1 << (usize::BITS - 1)))
}

macro_rules! for_index {
    ($($module:ident: $index:ty, $suffix:literal;)*) => {$(
        mod $module {
            use super::*;

            #[unsafe(export_name = concat!("__kmpc_dispatch_init_", $suffix))]
            unsafe extern "C" fn init(
                _: Ident, place: Place, schedule: i32, lower: $index, upper: $index, _step: $index, chunk: $index,
            ) {
                let trips = if upper < lower { 0 } else { upper.abs_diff(lower) as u64 + 1 };
                // SAFETY: OpenMP has all threads of a region reach a loop.
                unsafe { begin(place.decoded(), schedule, lower as u64, trips, chunk as u64) };
            }

            #[unsafe(export_name = concat!("__kmpc_dispatch_next_", $suffix))]
            unsafe extern "C" fn next_chunk(
                at: Ident, place: Place, is_last: &mut i32, lower: &mut $index, upper: &mut $index, stride: &mut $index,
            ) -> i32 {
                let [stride, lower] = [stride, lower].map(|it| untraceable(it, at));
                // SAFETY: both were references.
                let [mark, previous] = [stride, lower].map(|it| unsafe { it.read_volatile() });
                let previous = (mark == HAS_BEGUN as $index).then_some(previous as u64);
                // SAFETY: the compiler calls this only after `init`.
                let Some((first, last, ends_loop)) = (unsafe { next(place.decoded(), previous) }) else { return 0 };
                // SAFETY: both were references.
                unsafe {
                    ptr::write_volatile(lower, first as $index);
                    ptr::write_volatile(stride, HAS_BEGUN as $index);
                }
                (*upper, *is_last) = (last as $index, ends_loop.into());
                1
            }

            #[unsafe(export_name = concat!("__kmpc_dispatch_fini_", $suffix))]
            extern "C" fn end_ordered_iteration(_: Ident, _: Place) {}
        }
    )*};
}

for_index! {
    int: i32, "4";
    unsigned: u32, "4u";
    long: i64, "8";
    unsigned_long: u64, "8u";
}

/// Thread 0 runs all of an ordered loop, unless flang has compiled it as an ordinary one.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_ordered(_: Ident, place: Place) {
    if place.decoded().number() != 0 {
        console::fail(&[
            b"flang has lost the `ordered` clause of a loop; give it `num_threads(1)`",
        ]);
    }
}

stateless!(__kmpc_dispatch_deinit __kmpc_end_ordered);
