//! This process: its privileges, limits, children and end.

mod child;

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use rustix::process::{Resource, getrlimit};

pub use self::child::{
    ChildEnding, ChildProcess, allow_random_addresses, end_with_parent, keep_only_descriptors,
    kill_with_descendants,
};

/// Whether the program is set-user-id, and so must not load or write whatever its caller names.
pub fn is_privileged() -> bool {
    // SAFETY: `getauxval` takes any key.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The effective user's id.
pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The most bytes that `ulimit -f` lets a file have. Writing past that kills the program.
pub fn file_size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// The most bytes of addresses that `ulimit -v` lets the process map.
pub fn address_space_limit() -> u64 {
    getrlimit(Resource::As).current.unwrap_or(u64::MAX)
}

/// Whether the process has a child, or has waited for one.
pub fn had_children() -> bool {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    let mut child = MaybeUninit::<libc::siginfo_t>::zeroed();
    let without_reaping = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: each call only writes its record, and zeros are a valid one.
    unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        let is_running = libc::waitid(libc::P_ALL, 0, child.as_mut_ptr(), without_reaping) == 0;
        is_running || usage.assume_init().ru_minflt > 0
    }
}

/// Ends the process with no exit handlers, destructors or flushing.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: `_exit` takes any status.
    unsafe { libc::_exit(status) }
}

/// Flushes C's streams as `exit` would, and then ends the process with no exit handlers or destructors.
pub fn flush_and_exit(status: i32) -> ! {
    unsafe extern "C" {
        fn fcloseall() -> c_int;
    }
    // SAFETY: glibc flushes the streams and frees none, and the process then ends.
    unsafe { fcloseall() };
    exit_at_once(status)
}

/// Has `SIGALRM` sent after `seconds`, which by default ends the process. 0 cancels it.
pub fn set_alarm(seconds: u32) {
    // SAFETY: `alarm` takes any number.
    unsafe { libc::alarm(seconds) };
}

/// Runs `handler` at exit or with this object's destructors, whichever is first. The newest runs first.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: glibc ties the handler to this object, and never calls it once that is unloaded.
    unsafe { libc::atexit(handler) };
}

/// Runs `handler` at exit, with the status. One that a destructor adds runs after all destructors.
///
/// # Safety
/// The object that holds `handler` must never be unloaded.
pub unsafe fn at_exit_with_status(handler: fn(i32)) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn call(status: c_int, handler: *mut c_void) {
        // SAFETY: the argument is the handler that was passed below.
        unsafe { std::mem::transmute::<*mut c_void, fn(i32)>(handler)(status) }
    }
    // SAFETY: `call` is in the same object as the handler, which the caller keeps loaded.
    unsafe { on_exit(call, ptr::with_exposed_provenance_mut(handler as usize)) };
}

/// This process's environment, for one of Offramp's own programs. What is preloaded into the user's
/// program, and its OpenMP tool, have no business there.
pub fn environment_without_tools() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)>
{
    let kept = std::env::vars_os().filter(|(name, _)| name != "LD_PRELOAD" && name != "OMP_TOOL");
    kept.chain([("OMP_TOOL".into(), "disabled".into())])
}

/// The soft limit on the main thread's stack.
pub fn stack_size_limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Stack).current.unwrap_or(u64::MAX)
}

/// Moves every thread of the process to the core that this one is on, as far as the system lets it.
pub fn keep_to_one_core() {
    use rustix::thread::{CpuSet, Pid, sched_getcpu, sched_setaffinity};

    let mut core = CpuSet::new();
    core.set(sched_getcpu().min(CpuSet::MAX_CPU - 1));
    for task in std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let thread = task.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
        let _ = sched_setaffinity(thread, &core);
    }
}
