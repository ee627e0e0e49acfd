//! libomp's functions for tasks.
//!
//! OpenMP lets a task run as soon as it is made. A `nowait` construct does so here, which gives the checker
//! one order of events on every run. That is done only where one thread makes all the tasks: outside any
//! parallel region, and in `single` or `masked`.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::transmute_copy;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use offramp_system::interposer::{Depend, TaskHooks};
use offramp_system::libomp::Location;
use offramp_system::loader::Scope;
use offramp_system::{process, stderr};

/// The start of libomp's record.
#[repr(C)]
struct TaskHead {
    _shared: *mut c_void,
    entry: Entry,
}

type Entry = unsafe extern "C" fn(i32, *mut TaskHead) -> i32;

static HOOKS: AtomicPtr<TaskHooks> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The `nowait` construct that this thread has made and not yet submitted.
    static TAKEN: Cell<*mut TaskHead> = const { Cell::new(ptr::null_mut()) };
    /// The level of the parallel region in whose `single` or `masked` it is, or 0.
    static ALONE_AT: Cell<i32> = const { Cell::new(0) };
    /// Whether it has made a task of the host's that others may depend on. Waiting for that at once could
    /// be for ever.
    static HAS_HOST_TASKS: Cell<bool> = const { Cell::new(false) };
}

pub(crate) extern "C" fn follow(hooks: Option<&'static TaskHooks>) {
    HOOKS.store(hooks.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
}

fn hooks() -> Option<&'static TaskHooks> {
    // SAFETY: only `follow` stores to it.
    unsafe { HOOKS.load(Acquire).as_ref() }
}

#[cold]
fn look_up(name: &CStr) -> usize {
    // SAFETY: `dlsym` takes any name.
    let next: usize = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }.addr();
    // A module that was opened with `RTLD_LOCAL` keeps its libraries to itself.
    let mut loaded =
        [c"libomp.so.5", c"libomp.so", c"libiomp5.so"].into_iter().filter_map(Scope::of_loaded);
    let found = Some(next)
        .filter(|&it| it != 0)
        .or_else(|| Some(loaded.next()?.symbol(name)?.addr().get()));
    found.unwrap_or_else(|| {
        stderr::error(format_args!(
            "the checker cannot find libomp's `{}`",
            name.to_string_lossy()
        ));
        process::flush_and_exit(1)
    })
}

/// Calls libomp's function of this name. The types must be its own.
macro_rules! libomp {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        static ADDRESS: AtomicUsize = AtomicUsize::new(0);
        if ADDRESS.load(Acquire) == 0 {
            let name = const { CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) };
            ADDRESS.store(look_up(name.unwrap_or_default()), Release);
        }
        let function: unsafe extern "C" fn($($type),*) -> $result = transmute_copy(&ADDRESS.load(Acquire));
        function($($argument),*)
    }};
}

fn level() -> i32 {
    // SAFETY: the function has this type.
    unsafe { libomp!(omp_get_level() -> i32) }
}

/// A task may run inside `work`, and make others.
fn waiting<T>(work: impl FnOnce() -> T) -> T {
    let wait = || hooks().into_iter().for_each(|hooks| (hooks.wait)());
    wait();
    let result: T = work();
    wait();
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_target_task_alloc(
    at: Location,
    thread: i32,
    flags: i32,
    size: usize,
    shared: usize,
    entry: Entry,
    device: i64,
) -> *mut TaskHead {
    // SAFETY: the functions have these types, and the first takes the same arguments less the device.
    unsafe {
        if hooks().is_some() && !HAS_HOST_TASKS.get() && level() == ALONE_AT.get() {
            TAKEN.set(libomp!(__kmpc_omp_task_alloc(
                at => Location, thread => i32, flags => i32, size => usize, shared => usize, entry => Entry
            ) -> *mut TaskHead));
            return TAKEN.get();
        }
        libomp!(__kmpc_omp_target_task_alloc(
            at => Location, thread => i32, flags => i32, size => usize, shared => usize, entry => Entry,
            device => i64
        ) -> *mut TaskHead)
    }
}

/// Runs the task if it is a `nowait` construct that has been taken, and says whether it was.
///
/// # Safety
/// The arguments must be those that the task is submitted with.
unsafe fn run_now(
    at: Location,
    thread: i32,
    task: *mut TaskHead,
    items: *const Depend,
    count: i32,
) -> bool {
    let Some(hooks) = hooks().filter(|_| TAKEN.get() == task) else { return false };
    TAKEN.set(ptr::null_mut());
    // SAFETY: the caller's promise. This is what a compiler does with a task whose `if` clause is false.
    unsafe {
        if count > 0 {
            libomp!(__kmpc_omp_wait_deps(
                at => Location, thread => i32, count => i32, items => *const Depend,
                0 => i32, ptr::null() => *const Depend
            ) -> ());
        }
        (hooks.begin)(items, count.max(0) as usize);
        libomp!(__kmpc_omp_task_begin_if0(at => Location, thread => i32, task => *mut TaskHead) -> ());
        ((*task).entry)(thread, task);
        libomp!(__kmpc_omp_task_complete_if0(at => Location, thread => i32, task => *mut TaskHead) -> ());
    }
    (hooks.end)();
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task(at: Location, thread: i32, task: *mut TaskHead) -> i32 {
    // SAFETY: the arguments are a compiler's, and the function has this type.
    unsafe {
        if run_now(at, thread, task, ptr::null(), 0) {
            return 0;
        }
        waiting(
            || libomp!(__kmpc_omp_task(at => Location, thread => i32, task => *mut TaskHead) -> i32),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task_with_deps(
    at: Location,
    thread: i32,
    task: *mut TaskHead,
    count: i32,
    items: *const Depend,
    more: i32,
    others: *const Depend,
) -> i32 {
    // SAFETY: the arguments are a compiler's, and the function has this type.
    unsafe {
        if more == 0 && run_now(at, thread, task, items, count) {
            return 0;
        }
        HAS_HOST_TASKS.set(true);
        waiting(|| {
            libomp!(__kmpc_omp_task_with_deps(
                at => Location, thread => i32, task => *mut TaskHead, count => i32, items => *const Depend,
                more => i32, others => *const Depend
            ) -> i32)
        })
    }
}

/// Defines functions that take a location, a thread and the listed parameters, and give `$call` a closure
/// that passes them on.
macro_rules! wrappers {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(at: Location, thread: i32, $($parameter: $type),*) -> $result {
            // SAFETY: the arguments are a compiler's, and the function has this type.
            $call(|| unsafe { libomp!($name(at => Location, thread => i32 $(, $parameter => $type)*) -> $result) })
        }
    )*};
}

fn entering(work: impl FnOnce() -> i32) -> i32 {
    let is_chosen: i32 = work();
    if is_chosen != 0 && hooks().is_some() {
        ALONE_AT.set(level());
    }
    is_chosen
}

/// The region's end may follow with no call that could be seen here.
fn leaving(work: impl FnOnce()) {
    ALONE_AT.set(0);
    waiting(work);
}

fn waiting_for<T: FnOnce()>(items: *const Depend, count: i32) -> impl FnOnce(T) {
    move |work| {
        // SAFETY: the compiler passes that many items.
        hooks()
            .into_iter()
            .for_each(|hooks| unsafe { (hooks.wait_for)(items, count.max(0) as usize) });
        work();
    }
}

wrappers! {
    __kmpc_omp_taskwait() -> i32 = waiting;
    __kmpc_end_taskgroup() -> () = waiting;
    __kmpc_barrier() -> () = waiting;
    __kmpc_cancel_barrier() -> i32 = waiting;
    __kmpc_single() -> i32 = entering;
    __kmpc_master() -> i32 = entering;
    __kmpc_masked(filter: i32) -> i32 = entering;
    __kmpc_end_single() -> () = leaving;
    __kmpc_end_master() -> () = leaving;
    __kmpc_end_masked() -> () = leaving;
    __kmpc_omp_wait_deps(count: i32, items: *const Depend, more: i32, others: *const Depend) -> () =
        waiting_for(items, count);
    __kmpc_omp_taskwait_deps_51(count: i32, items: *const Depend, more: i32, others: *const Depend, no_wait: i32) -> () =
        waiting_for(items, count);
}
