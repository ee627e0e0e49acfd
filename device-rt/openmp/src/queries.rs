//! The `omp_*` routines that describe the device and the team, and the settings behind them.

use core::{ptr, slice};

use offramp_device::{environment, target, team_local};

use crate::Ident;
use crate::team::{self, Place};

const SCHEDULE_STATIC: u32 = 1;
pub(crate) const SCHEDULE_DYNAMIC: u32 = 2;
pub(crate) const SCHEDULE_GUIDED: u32 = 3;
const SCHEDULE_MONOTONIC: u32 = 1 << 31;

team_local! {
    /// What `omp_set_num_threads` asked for outside any region.
    asked_threads: u32 = 4 bytes;
    /// The kind and chunk of `schedule(runtime)`. The team shares one setting.
    runtime_schedule: [u32; 2] = 8 bytes;
}

/// # Safety
/// Only a kernel's entry may call this.
#[inline(always)]
pub(crate) unsafe fn reset_settings() {
    // SAFETY: the caller's promise.
    unsafe {
        asked_threads().set(u32::MAX);
        runtime_schedule().set([SCHEDULE_STATIC, 1]);
    }
}

/// The size of an outermost region with no `num_threads` clause. An SPMD kernel has no code that
/// could have changed the setting.
#[inline(always)]
pub(crate) fn default_team_size(place: Place) -> u32 {
    if !place.is_generic() {
        return place.thread_limit();
    }
    // SAFETY: only the main thread sets it, outside any region.
    place.thread_limit().min(unsafe { asked_threads().get() })
}

pub(crate) fn schedule() -> (u32, u32) {
    // SAFETY: the kernel's entry sets it.
    let [kind, chunk] = unsafe { runtime_schedule().get() };
    (kind & !SCHEDULE_MONOTONIC, chunk)
}

/// Inside a region the setting could only size nested ones, which have one thread.
#[unsafe(no_mangle)]
extern "C" fn omp_set_num_threads(threads: i32) {
    if team::outer_size() == 0 && threads > 0 {
        // SAFETY: outside any region, only the main thread runs the program's code.
        unsafe { asked_threads().set(threads as u32) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_schedule(kind: u32, chunk: i32) {
    // SAFETY: OpenMP has the threads of a team agree on the schedule of a loop.
    unsafe { runtime_schedule().set([kind, chunk.max(0) as u32]) };
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_schedule(kind: &mut u32, chunk: &mut u32) {
    // SAFETY: the kernel's entry sets it.
    [*kind, *chunk] = unsafe { runtime_schedule().get() };
}

#[inline(always)]
fn level() -> u32 {
    if team::outer_size() == 0 { 0 } else { 1 + u32::from(team::nesting()) }
}

/// `at_outermost` for level 1, `elsewhere` for any other level that this thread is in, or -1.
#[inline(always)]
fn by_level(wanted: i32, at_outermost: u32, elsewhere: i32) -> i32 {
    match u32::try_from(wanted).ok().filter(|&wanted| wanted <= level()) {
        None => -1,
        Some(1) => at_outermost as i32,
        Some(_) => elsewhere,
    }
}

/// The user's setting, or else what this team got.
#[inline(always)]
fn teams_thread_limit() -> u32 {
    match environment::library().teams_thread_limit {
        0 => Place::current().thread_limit(),
        limit => limit,
    }
}

macro_rules! queries {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> $result {
            $answer
        }
    )*};
}

queries! {
    omp_get_thread_num() -> u32 = Place::current().number();
    omp_get_num_threads() -> u32 = Place::current().size();
    omp_get_max_threads() -> u32 = default_team_size(Place::current());
    omp_get_thread_limit() -> u32 = Place::current().thread_limit();
    omp_get_teams_thread_limit() -> u32 = teams_thread_limit();
    omp_get_num_procs() -> u32 = target::threads();
    omp_get_team_num() -> u32 = target::block();
    omp_get_num_teams() -> u32 = target::blocks();
    omp_get_max_teams() -> u32 = environment::library().max_teams;

    omp_in_parallel() -> u32 = (team::outer_size() > 1).into();
    omp_get_level() -> u32 = level();
    __kmpc_parallel_level(_ident: Ident, _place: Place) -> u16 = level() as u16;
    omp_get_active_level() -> u32 = omp_in_parallel();
    omp_get_team_size(level: i32) -> i32 = by_level(level, team::outer_size(), 1);
    omp_get_ancestor_thread_num(level: i32) -> i32 = by_level(level, omp_in_parallel() * target::thread(), 0);

    omp_is_initial_device() -> i32 = 0;
    omp_get_device_num() -> u32 = environment::device().device_number;
    omp_get_default_device() -> u32 = environment::device().device_number;
    omp_get_num_devices() -> u32 = environment::device().device_count;
    omp_get_initial_device() -> i32 = -1;
    omp_get_wtick() -> f64 = 1.0 / environment::device().clock_frequency as f64;
    omp_get_wtime() -> f64 = target::ticks() as f64 * omp_get_wtick();

    // These settings have one value on a GPU, and OpenMP lets a request for another be ignored.
    omp_get_dynamic() -> i32 = 0;
    omp_set_dynamic(_on: i32) -> () = ();
    omp_get_nested() -> i32 = 0;
    omp_set_nested(_on: i32) -> () = ();
    omp_get_max_active_levels() -> i32 = 1;
    omp_get_supported_active_levels() -> i32 = 1;
    omp_set_max_active_levels(_levels: i32) -> () = ();
    omp_get_cancellation() -> i32 = 0;
    omp_get_max_task_priority() -> i32 = 0;
    omp_get_proc_bind() -> i32 = 0;
    omp_get_num_places() -> i32 = 0;
    omp_get_place_num() -> i32 = -1;
    omp_get_partition_num_places() -> i32 = 0;
    omp_get_place_num_procs(_place: i32) -> i32 = 0;
    omp_get_place_proc_ids(_place: i32, _processors: *mut i32) -> () = ();
    omp_get_partition_place_nums(_places: *mut i32) -> () = ();
}

/// The device's version of a host function. Any other address is the device's already.
#[unsafe(no_mangle)]
extern "C" fn __llvm_omp_indirect_call_lookup(function: *const ()) -> *const () {
    let device = environment::device();
    if device.indirect_count == 0 {
        return function;
    }
    let start = ptr::with_exposed_provenance::<[*const (); 2]>(device.indirect_table as usize);
    // SAFETY: the host keeps the table for as long as the image is loaded.
    let table = unsafe { slice::from_raw_parts(start, device.indirect_count as usize) };
    let found = table.binary_search_by_key(&function, |[host, _]| *host).ok();
    found.and_then(|index| table.get(index)).map_or(function, |[_, device]| *device)
}
