//! Loops whose iterations are dealt out by arithmetic alone.
//!
//! Compilers normalise a loop to count up by one, so no bound is negative, and the signed forms are
//! the unsigned ones under another name.

use core::ffi::c_void;

use offramp_device::target;
use offramp_device_protocol::ORDERED_CHUNK;

use crate::sync::{self, stateless};
use crate::team::{self, Place};
use crate::{Ident, doacross};

/// The bits of a schedule that are not modifiers.
pub(crate) const SCHEDULE_KIND: i32 = 0xFF;
pub(crate) const STATIC_CHUNKED: i32 = 33;
pub(crate) const STATIC_SIMD_CHUNKED: i32 = 45;
const DISTRIBUTE_CHUNKED: i32 = 91;

/// From clang 23 on, a combined loop that reduces is dealt to all the threads of the league at once.
const LEAGUE_CHUNKED: i32 = 93;

/// One of several workers, which are the teams of the league or the threads of a region.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) number: u32,
    pub(crate) count: u32,
}

impl Share {
    #[inline(always)]
    fn of_league() -> Self {
        Self { number: target::block(), count: target::blocks() }
    }

    /// This thread's, when every team has as many as its own.
    #[inline(always)]
    fn across_league(self) -> Self {
        let number = target::block().saturating_mul(self.count).saturating_add(self.number);
        Self { number, count: target::blocks().saturating_mul(self.count) }
    }

    #[inline(always)]
    pub(crate) fn of_region(place: Place) -> Self {
        let place = place.decoded();
        Self { number: place.number(), count: place.size() }
    }
}

/// Whether this thread has the `lastprivate` values of a team whose last iteration is at `offset` in its
/// chunk. In an SPMD kernel each thread has copies of its own, and all of them would be written back.
/// The inner loop's schedule is not known here, so it is taken to be the default.
#[inline(always)]
fn holds_last_values(offset: u64) -> bool {
    // SAFETY: the kernel's entry sets it.
    let has_main_thread = unsafe { crate::kernel::has_main_thread().get() };
    has_main_thread || offset.checked_rem(target::threads().into()) == Some(target::thread().into())
}

/// Whether this thread runs the iterations of flang's `distribute`. When the loop holds a parallel
/// region, flang has every thread run the code around that region too, on copies of its own. One is
/// then left to do it all, as in a generic kernel without workers.
///
/// # Safety
/// Every thread that runs the kernel's code must make this call.
#[inline(always)]
unsafe fn runs_distribute() -> bool {
    // SAFETY: the kernel's entry sets both. The barriers come after every thread's entry and store.
    unsafe {
        if team::generic_mode().get() || !crate::kernel::has_main_thread().get() {
            return true;
        }
        target::sync_block();
        team::regions_are_serial().set(true);
        target::sync_block();
    }
    target::thread() == 0
}

macro_rules! for_width {
    ($module:ident, $index:ty, $($suffix:literal $names:ident),*) => {
        pub(crate) mod $module {
            use super::*;

            /// The start and length of this worker's block, when `trips` are split evenly.
            #[inline(always)]
            pub(crate) fn even_block(share: Share, trips: $index) -> ($index, $index) {
                let (number, count) = (<$index>::from(share.number), <$index>::from(share.count).max(1));
                let (each, spare) = (trips / count, trips % count);
                (number * each + number.min(spare), each + <$index>::from(number < spare))
            }

            /// Narrows the inclusive bounds to this worker's first chunk.
            #[inline(always)]
            fn narrow(share: Share, schedule: i32, chunk: $index, bounds: [&mut $index; 3], is_last: &mut i32) {
                let [lower, upper, stride] = bounds;
                let (number, count) = (<$index>::from(share.number), <$index>::from(share.count).max(1));
                let span = upper.wrapping_sub(*lower);
                let kind = schedule & SCHEDULE_KIND;
                if matches!(kind, STATIC_CHUNKED | STATIC_SIMD_CHUNKED | DISTRIBUTE_CHUNKED | LEAGUE_CHUNKED) {
                    let chunk = chunk.max(1);
                    let last_chunk = span / chunk;
                    *is_last = (last_chunk % count == number).into();
                    // Nothing here may run far past the loop's end, where the counter would wrap.
                    let start = if number <= last_chunk { number * chunk } else { span.wrapping_add(1) };
                    *lower = lower.wrapping_add(start);
                    *upper = lower.wrapping_add((chunk - 1).min(span.saturating_sub(start)));
                    *stride = count.saturating_mul(chunk).min(span.saturating_add(1));
                } else {
                    let trips = span.wrapping_add(1);
                    let (start, len) = even_block(share, trips);
                    *is_last = (len > 0 && start + len == trips).into();
                    *lower = lower.wrapping_add(start);
                    (*upper, *stride) = (lower.wrapping_add(len).wrapping_sub(1), trips);
                }
            }

            type Body = extern "C" fn($index, *mut c_void);

            /// Runs every `count`th chunk of the iterations. Neighbouring threads get neighbouring
            /// iterations by default, so that their accesses coalesce.
            #[inline(always)]
            fn in_turns(number: $index, count: $index, chunk: $index, trips: $index, mut run: impl FnMut($index, $index)) {
                let chunk = chunk.max(1);
                let mut start = number.saturating_mul(chunk);
                while start < trips {
                    run(start, chunk.min(trips - start));
                    start = start.saturating_add(count.saturating_mul(chunk));
                }
            }

            #[inline(always)]
            fn run_share(share: Share, chunk: $index, (first, trips): ($index, $index), body: Body, data: *mut c_void) {
                team::expect_nesting();
                in_turns(share.number.into(), share.count.into(), chunk, trips, |start, len| {
                    (0..len).for_each(|offset| body(first + start + offset, data));
                });
            }

            $(mod $names {
                use super::*;

                #[unsafe(export_name = concat!("__kmpc_for_static_init_", $suffix))]
                extern "C" fn for_init(
                    _: Ident, place: Place, schedule: i32, is_last: &mut i32, lower: &mut $index,
                    upper: &mut $index, stride: &mut $index, _step: $index, chunk: $index,
                ) {
                    let share = Share::of_region(place);
                    if schedule & SCHEDULE_KIND == LEAGUE_CHUNKED {
                        return narrow(share.across_league(), schedule, chunk, [lower, upper, stride], is_last);
                    }
                    if !doacross::is_running() {
                        return narrow(share, schedule, chunk, [lower, upper, stride], is_last);
                    }
                    (*is_last, *stride) = ((share.number == 0).into(), upper.wrapping_sub(*lower).wrapping_add(1));
                    if share.number != 0 {
                        *lower = upper.wrapping_add(1);
                    }
                }

                #[unsafe(export_name = concat!("__kmpc_distribute_static_init_", $suffix))]
                extern "C" fn distribute_init(
                    _: Ident, _: Place, schedule: i32, is_last: &mut i32, lower: &mut $index,
                    upper: &mut $index, stride: &mut $index, _step: $index, chunk: $index,
                ) {
                    let last = *upper;
                    narrow(Share::of_league(), schedule, chunk, [lower, upper, stride], is_last);
                    let offset = last.wrapping_sub(*lower) % (*stride).max(1);
                    *is_last &= i32::from(holds_last_values(offset.into()));
                }

                #[unsafe(export_name = concat!("__kmpc_for_static_loop_", $suffix))]
                unsafe extern "C" fn for_loop(
                    _: Ident, body: Body, data: *mut c_void, trips: $index, _threads: $index,
                    chunk: $index, _one_each: u8,
                ) {
                    let place = Place::current();
                    let share = Share::of_region(place);
                    if chunk != ORDERED_CHUNK as $index {
                        run_share(share, chunk, (0, trips), body, data);
                    } else if share.number == 0 {
                        run_share(Share { number: 0, count: 1 }, trips, (0, trips), body, data);
                    }
                    // flang leaves out the loop's barrier, and does not say whether it has `nowait`.
                    // SAFETY: OpenMP has all threads of a region reach a loop.
                    unsafe { sync::barrier(place) };
                }

                #[unsafe(export_name = concat!("__kmpc_distribute_static_loop_", $suffix))]
                unsafe extern "C" fn distribute_loop(
                    _: Ident, body: Body, data: *mut c_void, trips: $index, chunk: $index, _one_each: u8,
                ) {
                    // SAFETY: all threads that run the kernel's code reach a `distribute`.
                    if unsafe { runs_distribute() } {
                        run_share(Share::of_league(), chunk, (0, trips), body, data);
                    }
                }

                /// What Offramp's linker and JIT put in its place, in a kernel that they have given workers.
                #[unsafe(export_name = concat!("__kmpc_open_distribute_static_loop_", $suffix))]
                extern "C" fn open_distribute_loop(
                    _: Ident, body: Body, data: *mut c_void, trips: $index, chunk: $index, _one_each: u8,
                ) {
                    run_share(Share::of_league(), chunk, (0, trips), body, data);
                }

                #[unsafe(export_name = concat!("__kmpc_distribute_for_static_loop_", $suffix))]
                extern "C" fn distribute_for_loop(
                    _: Ident, body: Body, data: *mut c_void, trips: $index, _threads: $index,
                    team_chunk: $index, thread_chunk: $index, _one_each: u8,
                ) {
                    let (team, thread) = (Share::of_league(), Share::of_region(Place::current()));
                    let one_round = <$index>::from(thread.count).saturating_mul(thread_chunk.max(1));
                    let chunk = if team_chunk == 0 { one_round } else { team_chunk };
                    in_turns(team.number.into(), team.count.into(), chunk, trips, |start, len| {
                        run_share(thread, thread_chunk, (start, len), body, data);
                    });
                }
            })*
        }
    };
}

for_width!(narrow, u32, "4" signed, "4u" unsigned);
for_width!(wide, u64, "8" signed, "8u" unsigned);

stateless!(__kmpc_for_static_fini __kmpc_distribute_static_fini);
