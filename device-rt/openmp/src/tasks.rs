//! Tasks. Each runs at once on the thread that makes it, so its dependences are already met.

use core::ffi::c_void;
use core::ptr::NonNull;

use offramp_device::{TeamLocal, heap, target, team_local};

use crate::Ident;
use crate::sync::stateless;
use crate::team::{self, MAX_THREADS, Place};

const IS_FINAL: u32 = 0x2;
const HAS_DESTRUCTORS: u32 = 0x8;

/// With [`IS_FINAL`], the bits of a thread's state.
const IS_EXPLICIT: u8 = 0x1;

team_local! {
    /// For each thread, what kind of task it is running. The optimiser drops it unless a program asks.
    task_states: [u8; MAX_THREADS] = 1024 bytes;
}

#[inline(always)]
fn own_state() -> TeamLocal<u8> {
    // SAFETY: no block has more threads than the array.
    unsafe { task_states().at(target::thread()) }
}

/// # Safety
/// Only a kernel's entry may call this.
#[inline(always)]
pub(crate) unsafe fn reset() {
    // SAFETY: no other thread uses this one's state.
    unsafe { own_state().set(0) };
}

#[unsafe(no_mangle)]
extern "C" fn omp_in_final() -> i32 {
    // SAFETY: the kernel's entry sets it.
    (unsafe { own_state().get() } & IS_FINAL as u8 != 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_in_explicit_task() -> i32 {
    // SAFETY: the kernel's entry sets it.
    (unsafe { own_state().get() } & IS_EXPLICIT).into()
}

type Entry = unsafe extern "C" fn(Place, *mut Task) -> i32;

/// The compiler's record. Only a task loop's has the fields after `priority`.
#[repr(C)]
struct Task {
    shared: *mut u8,
    entry: Entry,
    part: i32,
    destructors: Entry,
    priority: u64,
    lower: u64,
    upper: u64,
}

/// What lies in front of a task.
#[repr(C, align(16))]
struct Header {
    flags: u16,
    /// The state of the thread before it began the task.
    outer_state: u8,
    /// An untied task submits itself again from inside its own entry.
    depth: u32,
    /// The task's size, with its private variables.
    size: usize,
}

#[inline(always)]
fn header(task: *mut Task) -> *mut Header {
    task.cast::<Header>().wrapping_sub(1)
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_omp_task_alloc(
    _: Ident,
    _: Place,
    flags: u32,
    size: usize,
    shared_size: usize,
    entry: Entry,
) -> *mut Task {
    let size = size.next_multiple_of(align_of::<Header>());
    let header = heap::require(size_of::<Header>() + size + shared_size).cast::<Header>();
    // SAFETY: the block holds the header, the task and its shared variables, and every task has
    // these three fields.
    unsafe {
        header.write(Header {
            flags: flags as u16,
            outer_state: own_state().get(),
            depth: 0,
            size,
        });
        let task = header.add(1).cast::<Task>().as_ptr();
        ((*task).shared, (*task).entry, (*task).part) = (task.cast::<u8>().add(size), entry, 0);
        task
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task_begin_if0(_: Ident, _: Place, task: *mut Task) {
    // SAFETY: the task is one of ours.
    unsafe {
        let header = &mut *header(task);
        header.depth += 1;
        own_state()
            .set(header.outer_state | IS_EXPLICIT | (u32::from(header.flags) & IS_FINAL) as u8);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task_complete_if0(_: Ident, place: Place, task: *mut Task) {
    let header = header(task);
    // SAFETY: the task is one of ours, and has ended once the outermost call of its entry has.
    unsafe {
        (*header).depth -= 1;
        if (*header).depth == 0 {
            own_state().set((*header).outer_state);
            if u32::from((*header).flags) & HAS_DESTRUCTORS != 0 {
                ((*task).destructors)(place, task);
            }
            heap::release(NonNull::new_unchecked(header.cast()));
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task(ident: Ident, place: Place, task: *mut Task) -> i32 {
    // SAFETY: the compiler has filled the task in.
    unsafe {
        __kmpc_omp_task_begin_if0(ident, place, task);
        ((*task).entry)(place, task);
        __kmpc_omp_task_complete_if0(ident, place, task);
    }
    0
}

type List = *const c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task_with_deps(
    ident: Ident,
    place: Place,
    task: *mut Task,
    _: i32,
    _: List,
    _: i32,
    _: List,
) -> i32 {
    // SAFETY: the compiler has filled the task in.
    team::run_unseen(|| _ = unsafe { __kmpc_omp_task(ident, place, task) });
    0
}

type Duplicate = Option<unsafe extern "C" fn(*mut Task, *mut Task, i32)>;

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_taskloop(
    ident: Ident,
    place: Place,
    pattern: *mut Task,
    condition: i32,
    lower: *const u64,
    upper: *const u64,
    step: i64,
    no_group: i32,
    schedule: i32,
    amount: u64,
    duplicate: Duplicate,
) {
    // SAFETY: the arguments are the compiler's.
    unsafe {
        __kmpc_taskloop_5(
            ident, place, pattern, condition, lower, upper, step, no_group, schedule, amount, 0,
            duplicate,
        )
    };
}

/// Splits the loop of `pattern` into tasks, each a copy of it with bounds of its own.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_taskloop_5(
    ident: Ident,
    place: Place,
    pattern: *mut Task,
    _condition: i32,
    _lower: *const u64,
    _upper: *const u64,
    _step: i64,
    _no_group: i32,
    schedule: i32,
    amount: u64,
    is_strict: i32,
    duplicate: Duplicate,
) {
    const GRAIN_SIZE: i32 = 1;
    const TASK_COUNT: i32 = 2;
    // SAFETY: the compiler has filled the task in, and it is a task loop's. Its bounds count up by one.
    unsafe {
        let Header { flags, size, .. } = *header(pattern);
        let (mut lower, trips) =
            ((*pattern).lower, (*pattern).upper.wrapping_sub((*pattern).lower).wrapping_add(1));
        // An empty loop's upper bound is -1, which a 32-bit counter may have widened with zeros.
        let trips = if (trips as i64) < 0 { 0 } else { trips };
        let (grain, is_exact) = (amount.max(1), schedule == GRAIN_SIZE && is_strict != 0);
        let tasks = match schedule {
            _ if trips == 1 << 32 => 1,
            GRAIN_SIZE if is_exact => trips.div_ceil(grain),
            GRAIN_SIZE => trips / grain,
            TASK_COUNT => amount,
            _ => 1,
        };
        let tasks = tasks.max(1).min(trips);
        for index in 0..tasks {
            let even = trips / tasks + u64::from(index < trips % tasks);
            let len = if is_exact && tasks > 1 { grain.min(trips - index * grain) } else { even };
            let is_last = index + 1 == tasks;
            // The copy keeps pointing at the pattern's shared variables.
            let task = __kmpc_omp_task_alloc(ident, place, flags.into(), size, 0, (*pattern).entry);
            task.cast::<u8>().copy_from_nonoverlapping(pattern.cast(), size);
            ((*task).lower, (*task).upper) = (lower, lower + len - 1);
            duplicate.inspect(|duplicate| duplicate(task, pattern, is_last.into()));
            team::run_unseen(|| _ = __kmpc_omp_task(ident, place, task));
            lower += len;
        }
        __kmpc_omp_task_begin_if0(ident, place, pattern);
        __kmpc_omp_task_complete_if0(ident, place, pattern);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_omp_taskwait(_: Ident, _: Place) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_omp_taskyield(_: Ident, _: Place, _: i32) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_omp_wait_deps(_: Ident, _: Place, _: i32, _: List, _: i32, _: List) {}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_omp_taskwait_deps_51(
    _: Ident,
    _: Place,
    _: i32,
    _: List,
    _: i32,
    _: List,
    _: i32,
) {
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_omp_reg_task_with_affinity(
    _: Ident,
    _: Place,
    _: *mut Task,
    _: i32,
    _: List,
) -> i32 {
    0
}

stateless!(__kmpc_taskgroup __kmpc_end_taskgroup);

/// One thread runs all of a group's tasks, so they reduce straight into the original variable.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_task_reduction_get_th_data(_: Place, _group: List, original: List) -> List {
    original
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_taskred_init(_: Place, _count: i32, items: List) -> List {
    items
}

/// With the `task` modifier, a thread's tasks reduce into that thread's copy, which the compiler combines.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_taskred_modifier_init(
    _: Ident,
    _: Place,
    _is_loop: i32,
    _count: i32,
    items: List,
) -> List {
    items
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_task_reduction_modifier_fini(_: Ident, _: Place, _is_loop: i32) {}
