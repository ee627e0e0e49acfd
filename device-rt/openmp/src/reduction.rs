//! Reductions within a team and across teams.
//!
//! The compiler supplies the functions that move and combine a thread's list of values. The thread
//! that is answered 1 holds the result, and adds it to the original variables.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering};

use offramp_device::target;
use offramp_device_protocol::{DEVICE_PAUSE, LaunchEnvironment23};

use crate::team::{self, Place};
use crate::{Ident, kernel, sync};

type Values = *mut c_void;

/// Takes the lane, a distance and [`FOLD_LOWER_LANES`].
type Shuffle = unsafe extern "C" fn(Values, i16, i16, i16);

/// Moves each warp's first lane's values to that numbered lane of the first warp.
type Gather = unsafe extern "C" fn(Values, u32);

/// Copies or combines between the values and one record of the buffer.
type Exchange = unsafe extern "C" fn(*mut c_void, u32, Values);

/// Lanes below the distance combine with the lane that far above, and the others copy from it.
const FOLD_LOWER_LANES: i16 = 1;

/// How many of the region's `size` threads are in this thread's warp.
#[inline(always)]
fn lanes_in_warp(size: u32) -> u32 {
    let warp = target::warp_size();
    size.wrapping_sub(target::thread() & !(warp - 1)).min(warp)
}

#[inline(always)]
unsafe fn fold_lanes(mut lanes: u32, values: Values, shuffle: Shuffle) {
    let lane = target::thread() & (target::warp_size() - 1);
    while lanes > 1 {
        // SAFETY: the region's lanes in this warp all take the same steps.
        unsafe { shuffle(values, lane as i16, (lanes / 2) as i16, FOLD_LOWER_LANES) };
        lanes -= lanes / 2;
    }
}

/// Leaves in thread 0 the result over the first `count` threads. All of the region must call this.
#[inline(always)]
unsafe fn fold_threads(count: u32, values: Values, shuffle: Shuffle, gather: Gather) {
    let (thread, warp) = (target::thread(), target::warp_size());
    let is_counted = thread & !(warp - 1) < count;
    // SAFETY: the caller's promise.
    unsafe {
        fold_lanes(if is_counted { lanes_in_warp(count) } else { 0 }, values, shuffle);
        if count > warp {
            let warps = (count + warp - 1) >> warp.trailing_zeros();
            gather(values, warps);
            fold_lanes(if thread < warp { warps } else { 0 }, values, shuffle);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_nvptx_parallel_reduce_nowait_v2(
    _: Ident,
    _size: u64,
    values: Values,
    shuffle: Shuffle,
    gather: Gather,
) -> i32 {
    let place = Place::current();
    if place.size() > 1 {
        // SAFETY: OpenMP has all threads of the region reach its reduction.
        unsafe { fold_threads(place.size(), values, shuffle, gather) };
    }
    (place.number() == 0).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_reduction_get_fixed_buffer() -> *mut c_void {
    // SAFETY: the kernel's entry stored it, and the host supplies one to a kernel that reduces.
    ptr::with_exposed_provenance_mut(unsafe {
        (*kernel::launch_environment().get()).reduction_buffer
    } as usize)
}

/// Where a reduction across teams gathers.
#[derive(Clone, Copy)]
struct Records<'a> {
    buffer: *mut c_void,
    count: u32,
    /// How many teams have added their values.
    done: &'a AtomicU32,
}

/// The compiler's functions for one reduction across teams.
#[derive(Clone, Copy)]
struct Steps {
    shuffle: Shuffle,
    gather: Gather,
    store: Exchange,
    /// None if each team has a record of its own.
    add_to_record: Option<Exchange>,
    load: Exchange,
    add_from_record: Exchange,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_nvptx_teams_reduce_nowait_v2(
    _: Ident,
    buffer: *mut c_void,
    records: u32,
    _size: u64,
    values: Values,
    shuffle: Shuffle,
    gather: Gather,
    store: Exchange,
    add_to_record: Exchange,
    load: Exchange,
    add_from_record: Exchange,
) -> i32 {
    let add_to_record = Some(add_to_record);
    let steps = Steps { shuffle, gather, store, add_to_record, load, add_from_record };
    // SAFETY: the kernel's entry stored it, and the host supplies one to a kernel that reduces.
    unsafe {
        let launch = &*kernel::launch_environment().get();
        let count = records.max(launch.reduction_records as u32).max(1);
        reduce_teams(Records { buffer, count, done: &launch.teams_reduced }, values, steps)
    }
}

/// What clang calls from 23 on.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_gpu_xteam_reduce_nowait(
    _: Ident,
    values: Values,
    shuffle: Shuffle,
    gather: Gather,
    store: Exchange,
    load: Exchange,
    add_from_record: Exchange,
) -> i32 {
    let steps = Steps { shuffle, gather, store, add_to_record: None, load, add_from_record };
    // SAFETY: the kernel's entry stored it, and the host gives such a kernel this layout.
    unsafe {
        let launch = &*kernel::launch_environment().get().cast::<LaunchEnvironment23>();
        let buffer = ptr::with_exposed_provenance_mut(launch.reduction_buffer as usize);
        let records = Records { buffer, count: target::blocks(), done: &launch.teams_reduced };
        reduce_teams(records, values, steps)
    }
}

/// Each team leaves its values in a record, and the last to do so combines the records.
#[inline(always)]
unsafe fn reduce_teams(records: Records<'_>, values: Values, steps: Steps) -> i32 {
    let Steps { shuffle, gather, load, add_from_record, .. } = steps;
    let (buffer, place, outer_size) = (records.buffer, Place::current(), team::outer_size());
    let used = records.count.min(target::blocks());
    let fold_records = |first: u32, step: u32| {
        for record in (first..used).step_by(step.max(1) as usize) {
            // SAFETY: every team has written its record, and a fence has followed.
            unsafe {
                if record == first {
                    load(buffer, record, values)
                } else {
                    add_from_record(buffer, record, values)
                }
            };
        }
    };
    // SAFETY: flang calls this from all threads of a region. clang calls it outside any, from the main
    // thread of a generic kernel and otherwise from all. A record has one writer at a time.
    unsafe {
        let is_redundant = !place.is_in_region() && !place.is_generic();
        let is_leader = if is_redundant { target::thread() == 0 } else { place.number() == 0 };
        let is_last = is_leader && deposit(records, values, steps);
        // Where there is a main thread, the values may be one copy that all threads share.
        let works_alone =
            if place.is_in_region() { place.size() == 1 } else { kernel::has_main_thread().get() };
        if works_alone {
            if is_last {
                fold_records(0, 1);
            }
            return is_last.into();
        }
        let helpers = if place.is_in_region() { place } else { Place::in_region_of_block() };
        let set_size = |is_setter: bool, size: u32| {
            sync::barrier(helpers);
            if is_setter {
                team::region_size().set(size);
            }
            sync::barrier(helpers);
        };
        // The leader tells the others through the region's size, which spares a variable.
        set_size(is_last, u32::MAX);
        if team::outer_size() != u32::MAX {
            return 0;
        }
        set_size(is_leader, helpers.size());
        target::fence_device();
        fold_records(target::thread(), helpers.size());
        fold_threads(used.min(helpers.size()), values, shuffle, gather);
        set_size(is_leader, outer_size);
        is_leader.into()
    }
}

/// Adds the team's values to its record, and says whether it is the last team to do so.
#[inline(always)]
unsafe fn deposit(records: Records<'_>, values: Values, steps: Steps) -> bool {
    let (Records { buffer, count, done }, team) = (records, target::block());
    // SAFETY: as for the caller.
    unsafe {
        if let Some(add) = steps.add_to_record.filter(|_| team >= count) {
            let record = team.checked_rem(count).unwrap_or(0);
            // The teams that had this record before started earlier, so they will finish.
            while done.load(Ordering::Relaxed) < team - record {
                target::pause::<DEVICE_PAUSE>();
            }
            target::fence_device();
            add(buffer, record, values);
        } else {
            (steps.store)(buffer, team, values);
        }
        target::fence_device();
        let is_last = done.fetch_add(1, Ordering::Relaxed) + 1 == target::blocks();
        target::fence_device();
        is_last
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_shuffle_int32(value: u32, distance: i16, _width: i16) -> u32 {
    let lanes = u64::MAX >> (u64::BITS - lanes_in_warp(team::outer_size()).max(1));
    // SAFETY: only a reduction calls this, from all of the region's lanes in the warp.
    unsafe { target::shuffle_down(lanes, value, distance as u32) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_shuffle_int64(value: u64, distance: i16, width: i16) -> u64 {
    let half = |shift: u32| {
        // SAFETY: as for the narrower form.
        u64::from(unsafe { __kmpc_shuffle_int32((value >> shift) as u32, distance, width) })
    };
    half(0) | half(32) << 32
}
