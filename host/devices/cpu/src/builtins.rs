//! The OpenMP functions that must answer differently on a device than libomp does on the host.
//!
//! They replace an image's imports when it is loaded.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use crate::controls::{self, Controls};
use crate::libomp::{self, Location};
use crate::run::ImageNeeds;
use crate::{MAX_DEVICES, fortran, indirect, ordered, teams};

/// The least number of teams, and of threads in all teams, that a device offers. Programs that are
/// written for GPUs expect more than a small machine has cores.
pub(crate) const MIN_TEAM_LIMIT: i32 = 32;
pub(crate) const MIN_THREAD_LIMIT: i32 = 128;

pub(crate) const LEAGUE_LIMIT_VARIABLE: &str = "KMP_TEAMS_THREAD_LIMIT";

static DEVICE_NUMBERS: [AtomicI32; MAX_DEVICES] = [const { AtomicI32::new(0) }; MAX_DEVICES];

pub(crate) fn set_device_number(device: usize, number: i32) {
    DEVICE_NUMBERS[device].store(number, Ordering::Relaxed);
}

/// One instance of a function for each device, since a kernel's threads cannot know theirs.
macro_rules! for_device {
    ($($function:ident)::+, $device:expr) => {{
        use $($function)::+ as instance;
        let instances: [*const (); MAX_DEVICES] = for_device!(@ instance 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        instances[$device]
    }};
    (@ $instance:ident $($index:literal)*) => {
        [$($instance::<$index> as *const ()),*]
    };
}

/// The address that replaces the import `name` on `device`, if any does.
pub(crate) fn replacement(name: &[u8], device: usize, needs: &ImageNeeds) -> Option<usize> {
    let function: *const () = match name {
        b"omp_get_device_num" | b"omp_get_device_num_" => for_device!(device_number, device),
        b"__llvm_omp_indirect_call_lookup" => for_device!(indirect::lookup, device),
        b"omp_is_initial_device" | b"omp_is_initial_device_" => is_initial_device as _,
        b"omp_set_num_threads" => set_threads as _,
        b"omp_set_num_threads_" => set_threads_by_reference as _,
        b"__kmpc_push_num_threads" => push_threads as _,
        b"omp_get_max_teams" | b"omp_get_max_teams_" => for_device!(max_teams, device),
        b"omp_set_num_teams" => for_device!(set_teams, device),
        b"omp_get_teams_thread_limit" | b"omp_get_teams_thread_limit_" => {
            for_device!(team_threads, device)
        }
        b"omp_set_teams_thread_limit" => for_device!(set_team_threads, device),
        b"__kmpc_push_num_teams" => for_device!(push_team_count, device),
        b"__kmpc_push_num_teams_51" => for_device!(push_team_range, device),
        b"__kmpc_barrier" if needs.is_gpu_style => fortran::barrier as _,
        b"__kmpc_ordered" if needs.is_gpu_style => ordered::begin as _,
        b"__kmpc_end_ordered" if needs.is_gpu_style => ordered::end as _,
        _ => fortran::replacement(name)?,
    };
    Some(function.expose_provenance())
}

extern "C" fn device_number<const DEVICE: usize>() -> i32 {
    DEVICE_NUMBERS[DEVICE].load(Ordering::Relaxed)
}

extern "C" fn is_initial_device() -> i32 {
    0
}

pub(crate) fn thread_limit() -> i32 {
    (libomp::get().processor_count)().max(MIN_THREAD_LIMIT)
}

pub(crate) extern "C" fn set_threads(threads: i32) {
    // SAFETY: the task is not kept.
    match unsafe { teams::current() } {
        Some(task) => task.set_threads(threads),
        None => (libomp::get().set_max_threads)(threads.min(thread_limit())),
    }
}

extern "C" fn set_threads_by_reference(threads: &i32) {
    set_threads(*threads);
}

extern "C" fn max_teams<const DEVICE: usize>() -> i32 {
    controls::of(DEVICE).teams.get().unwrap_or_else(|| (libomp::get().max_teams)())
}

extern "C" fn set_teams<const DEVICE: usize>(teams: i32) {
    controls::of(DEVICE).teams.set(teams);
}

extern "C" fn team_threads<const DEVICE: usize>() -> i32 {
    controls::of(DEVICE).team_threads.get().unwrap_or_else(|| (libomp::get().team_threads)())
}

extern "C" fn set_team_threads<const DEVICE: usize>(threads: i32) {
    controls::of(DEVICE).team_threads.set(threads);
}

/// # Safety
/// As for libomp's `__kmpc_push_num_threads`.
pub(crate) unsafe extern "C" fn push_threads(ident: Location, thread: i32, threads: i32) {
    // SAFETY: the task is not kept.
    if let Some(task) = unsafe { teams::current() } {
        return task.push_threads(threads);
    }

    let libomp = libomp::get();
    let share = (thread_limit() / (libomp.team_count)().max(1)).max(1);
    // SAFETY: the caller's promise.
    unsafe { (libomp.push_threads)(ident, thread, threads.min(share)) };
}

/// Sizes the next league that libomp starts from this thread. A count of 0 stands for a clause that is absent.
///
/// # Safety
/// As for libomp's `__kmpc_push_num_teams`.
pub(crate) unsafe fn push_teams(
    controls: &Controls,
    ident: Location,
    thread: i32,
    teams: i32,
    threads: i32,
) {
    let libomp = libomp::get();
    let stated = |count: i32| Some(count).filter(|&count| count > 0);
    let asked = stated(teams).or(controls.teams.get());
    let asked = asked.unwrap_or_else(|| (libomp.max_teams)().max(1));
    let threads = stated(threads).or(controls.team_threads.get());
    let threads = threads.or_else(|| stated((libomp.team_threads)()));
    let threads = threads.into_iter().chain(controls.most_threads()).min().unwrap_or(0);

    let processors = (libomp.processor_count)();
    let teams = asked.min(processors.max(MIN_TEAM_LIMIT));
    let threads = threads.min(thread_limit() / teams);
    if teams * threads.max(1) > processors {
        raise_libomp_team_limit();
    }
    // SAFETY: the caller's promise.
    unsafe { (libomp.push_teams)(ident, thread, teams, threads) };
}

/// # Safety
/// As for libomp's `__kmpc_push_num_teams`.
unsafe extern "C" fn push_team_count<const DEVICE: usize>(
    ident: Location,
    thread: i32,
    teams: i32,
    threads: i32,
) {
    // SAFETY: the caller's promise.
    unsafe { push_team_range::<DEVICE>(ident, thread, teams, teams, threads) };
}

/// # Safety
/// As for libomp's `__kmpc_push_num_teams_51`.
unsafe extern "C" fn push_team_range<const DEVICE: usize>(
    ident: Location,
    thread: i32,
    least: i32,
    most: i32,
    threads: i32,
) {
    // SAFETY: the task is not kept.
    if let Some(task) = unsafe { teams::current() } {
        return task.push_teams(least, most, threads);
    }

    let processors = (libomp::get().processor_count)();
    let teams = most.min(processors.max(least));
    // SAFETY: the caller's promise.
    unsafe { push_teams(controls::of(DEVICE), ident, thread, teams, threads) };
}

/// libomp allows a league one thread for each core, unless the user has set another limit.
fn raise_libomp_team_limit() {
    static RAISED: AtomicBool = AtomicBool::new(false);
    if RAISED.load(Ordering::Acquire) {
        return;
    }

    let is_users = offramp_system::environment::text(LEAGUE_LIMIT_VARIABLE).is_some();
    // libomp's settings parser is not thread-safe. It does not reach the loader.
    let _serial = crate::shared::lock();
    if !is_users && !RAISED.load(Ordering::Relaxed) {
        libomp::common().set_variable(LEAGUE_LIMIT_VARIABLE, thread_limit());
    }
    RAISED.store(true, Ordering::Release);
}
