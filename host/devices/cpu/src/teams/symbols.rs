//! The imports that this runtime serves.
//!
//! Each goes to libomp's function of the same name when the thread is in none of this runtime's kernels:
//! in an image's constructor, or in a call from an image that libomp runs.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use offramp_system::arch::VariadicWords;
use offramp_system::thread::wait::WordLock;
use offramp_system::variadic_function;

use super::static_loops::{self, Bound, Iterations, LoopBounds};
use super::task::{self, ImplicitTask, PushedClauses};
use crate::libomp::{self, Location, RegionFunctions};

/// The address of libomp's function, once an image has imported its name.
pub(crate) struct Fallback(AtomicUsize);

impl Fallback {
    const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Looks the function up, unless that has been done. This takes the loader lock.
    pub(crate) fn link(&self, libomp: &RegionFunctions, name: &[u8]) {
        if self.0.load(Ordering::Relaxed) == 0
            && let Ok(name) = CString::new(name)
            && let Some(function) = libomp.scope.symbol(&name)
        {
            self.0.store(function.as_ptr().expose_provenance(), Ordering::Relaxed);
        }
    }

    #[cold]
    fn address(&self) -> usize {
        Some(self.0.load(Ordering::Relaxed))
            .filter(|&it| it != 0)
            .unwrap_or_else(|| libomp::missing())
    }
}

/// A function that replaces an import.
pub(crate) struct Served {
    pub(crate) address: *const (),
    pub(crate) fallback: &'static Fallback,
}

/// The [`Served`] function with these parameters, whose body has the thread's `$task`.
macro_rules! serve {
    (|$task:pat_param $(, $name:ident: $type:ty)*| $(-> $result:ty)? $body:block) => {{
        static FALLBACK: Fallback = Fallback::new();

        unsafe extern "C" fn entry($($name: $type),*) $(-> $result)? {
            // SAFETY: the kernel passes what libomp's function of this name takes, and its task outlives
            // the call. What it passes for other threads to run is made for that.
            unsafe {
                type Original = unsafe extern "C" fn($($type),*) $(-> $result)?;
                let Some($task) = task::current() else {
                    return std::mem::transmute::<usize, Original>(FALLBACK.address())($($name),*);
                };
                $body
            }
        }
        Served { address: entry as *const (), fallback: &FALLBACK }
    }};
}

/// The answer 1 has the caller add its own result to the shared one, under the lock.
macro_rules! begin_reduction {
    () => {
        serve!(|task,
                _at: Location,
                _thread: i32,
                _count: i32,
                _size: usize,
                _data: usize,
                _combine: usize,
                _lock: usize|
         -> i32 {
            task.reduction_lock().inspect(|lock| lock.lock());
            1
        })
    };
}

/// libomp's own function, with the number that libomp knows this thread by.
macro_rules! with_host_thread {
    ($($word:ident),*) => {{
        static FALLBACK: Fallback = Fallback::new();

        unsafe extern "C" fn entry(_thread: i32, $($word: usize),*) -> usize {
            // SAFETY: the kernel passes what the function takes, and a location may be null.
            unsafe {
                let original: unsafe extern "C" fn(i32, $($word: usize),*) -> usize =
                    std::mem::transmute(FALLBACK.address());
                original((libomp::common().global_thread_number)(ptr::null()), $($word),*)
            }
        }
        Served { address: entry as *const (), fallback: &FALLBACK }
    }};
}

/// What serves `name`, if anything does.
pub(crate) fn find(name: &[u8]) -> Option<Served> {
    match name.strip_prefix(b"__kmpc_") {
        Some(name) => construct(name).or_else(|| worksharing_loop(name)),
        None => routine(name),
    }
}

/// Whether libomp's function `name` is right in this runtime's kernels too, or `builtins` replaces it with
/// one that is. These know nothing of the team.
pub(crate) fn is_neutral(name: &[u8]) -> bool {
    const NAMES: &str = "__kmpc_flush __kmpc_error __kmpc_push_num_threads __kmpc_push_num_teams \
        __kmpc_push_num_teams_51 omp_set_num_threads omp_get_device_num omp_is_initial_device \
        omp_get_max_teams omp_set_num_teams omp_get_teams_thread_limit omp_set_teams_thread_limit \
        omp_get_wtime omp_get_wtick omp_get_num_procs omp_get_num_devices omp_get_initial_device \
        omp_get_cancellation omp_get_max_task_priority omp_get_supported_active_levels omp_get_proc_bind \
        omp_get_num_places omp_get_place_num_procs omp_get_place_proc_ids omp_alloc omp_aligned_alloc \
        omp_calloc omp_aligned_calloc omp_realloc omp_free omp_init_allocator omp_destroy_allocator \
        omp_get_default_allocator";
    let name: &[u8] = name.strip_suffix(b"_").unwrap_or(name);
    let is_lock = name.starts_with(b"omp_") && name.windows(5).any(|word| word == b"_lock");
    is_lock || NAMES.split(' ').any(|known| known.as_bytes() == name)
}

fn construct(name: &[u8]) -> Option<Served> {
    Some(match name {
        b"fork_teams" => Served { address: fork_teams as _, fallback: &FORK_TEAMS },
        b"fork_call" => Served { address: fork_call as _, fallback: &FORK_CALL },
        b"global_thread_num" => serve!(|_, _at: Location| -> i32 { THREAD }),
        b"push_proc_bind" => serve!(|task, _at: Location, _thread: i32, binding: i32| {
            task.clauses.update(|clauses| PushedClauses { binding, ..clauses });
        }),
        b"serialized_parallel" => {
            serve!(|task, _at: Location, _thread: i32| { task.begin_serialized() })
        }
        b"end_serialized_parallel" => {
            serve!(|_, _at: Location, _thread: i32| { ImplicitTask::end_serialized() })
        }

        b"barrier" => serve!(|task, _at: Location, _thread: i32| { task.barrier() }),
        b"master" => {
            serve!(|task, _at: Location, _thread: i32| -> i32 { (task.number == 0).into() })
        }
        b"masked" => serve!(|task, _at: Location, _thread: i32, filter: u32| -> i32 {
            (task.number == filter).into()
        }),
        b"single" => {
            serve!(|task, _at: Location, _thread: i32| -> i32 { task.wins_single().into() })
        }
        b"end_master" => serve!(|_, _at: Location, _thread: i32| {}),
        b"end_masked" => serve!(|_, _at: Location, _thread: i32| {}),
        b"end_single" => serve!(|_, _at: Location, _thread: i32| {}),
        b"copyprivate" => serve!(|task,
                                  _at: Location,
                                  _thread: i32,
                                  _size: usize,
                                  data: *mut c_void,
                                  copy: unsafe extern "C" fn(*mut c_void, *mut c_void),
                                  is_source: i32| {
            task.broadcast((is_source != 0).then_some(data), |source| copy(data, source));
        }),

        // One word must have one kind of lock, whichever runtime runs the caller.
        b"critical" | b"critical_with_hint" => Served { address: lock as _, fallback: &UNUSED },
        b"end_critical" => Served { address: unlock as _, fallback: &UNUSED },

        b"reduce" => begin_reduction!(),
        b"reduce_nowait" => begin_reduction!(),
        b"end_reduce_nowait" => serve!(|task, _at: Location, _thread: i32, _lock: usize| {
            task.reduction_lock().inspect(|lock| lock.unlock());
        }),
        b"end_reduce" => serve!(|task, _at: Location, _thread: i32, _lock: usize| {
            task.reduction_lock().inspect(|lock| lock.unlock());
            task.barrier();
        }),

        b"alloc" => with_host_thread!(size, allocator),
        b"aligned_alloc" => with_host_thread!(alignment, size, allocator),
        b"free" => with_host_thread!(block, allocator),
        _ => return None,
    })
}

fn worksharing_loop(name: &[u8]) -> Option<Served> {
    macro_rules! of_type {
        ($bound:ty, $function:expr) => {
            match $function {
                b"for_static_init" => {
                    serve!(|task,
                            _at: Location,
                            _thread: i32,
                            schedule: i32,
                            has_last: Option<&mut i32>,
                            lower: &mut $bound,
                            upper: &mut $bound,
                            stride: &mut <$bound as Bound>::Step,
                            step: <$bound as Bound>::Step,
                            chunk: <$bound as Bound>::Step| {
                        let bounds = LoopBounds { has_last, lower, upper, stride };
                        static_loops::begin(task, schedule, bounds, step, chunk);
                    })
                }
                b"dispatch_init" => {
                    serve!(|task,
                            _at: Location,
                            _thread: i32,
                            schedule: i32,
                            lower: $bound,
                            upper: $bound,
                            step: <$bound as Bound>::Step,
                            chunk: <$bound as Bound>::Step| {
                        task.begin_dispatch(
                            schedule,
                            Iterations::new(lower, upper, step),
                            chunk.into(),
                        );
                    })
                }
                b"dispatch_next" => serve!(|task,
                                            _at: Location,
                                            _thread: i32,
                                            has_last: Option<&mut i32>,
                                            lower: &mut $bound,
                                            upper: &mut $bound,
                                            step: Option<&mut <$bound as Bound>::Step>|
                 -> i32 {
                    let Some((all, chunk)) = task.next_chunk() else { return 0 };
                    (*lower, *upper) = (all.at(chunk.start), all.at(chunk.end - 1));
                    has_last.into_iter().for_each(|it| *it = (chunk.end == all.count).into());
                    step.into_iter().for_each(|it| *it = Bound::narrow(all.step));
                    1
                }),
                b"dispatch_fini" => {
                    serve!(|task, _at: Location, _thread: i32| { task.end_iteration() })
                }
                _ => return None,
            }
        };
    }

    Some(match name {
        b"for_static_fini" => serve!(|_, _at: Location, _thread: i32| {}),
        b"dispatch_deinit" => serve!(|_, _at: Location, _thread: i32| {}),
        b"ordered" => serve!(|task, _at: Location, _thread: i32| { task.begin_ordered() }),
        b"end_ordered" => serve!(|task, _at: Location, _thread: i32| { task.end_ordered() }),
        [function @ .., b'_', b'4'] => of_type!(i32, function),
        [function @ .., b'_', b'4', b'u'] => of_type!(u32, function),
        [function @ .., b'_', b'8'] => of_type!(i64, function),
        [function @ .., b'_', b'8', b'u'] => of_type!(u64, function),
        _ => return None,
    })
}

fn routine(name: &[u8]) -> Option<Served> {
    if name == GROUP_MEMORY {
        return Some(serve!(|task| -> *mut c_void { task.group.memory }));
    }

    let name: &[u8] = name.strip_prefix(b"omp_")?;
    // Fortran's spelling differs only where there are arguments.
    Some(match name.strip_suffix(b"_").unwrap_or(name) {
        b"get_team_num" => serve!(|task| -> u32 { task.group.number }),
        b"get_num_teams" => serve!(|task| -> u32 { task.group.count }),
        b"get_thread_num" => serve!(|task| -> u32 { task.number }),
        b"get_num_threads" => serve!(|task| -> u32 { task.team_size() }),
        b"get_max_threads" => serve!(|task| -> u32 { task.max_threads() }),
        b"get_thread_limit" => serve!(|task| -> u32 { task.thread_limit() }),
        b"get_level" => serve!(|task| -> u32 { task.level }),
        b"get_active_level" => serve!(|task| -> u32 { task.active_level }),
        b"in_parallel" => serve!(|task| -> i32 { (task.active_level > 0).into() }),
        b"in_final" => serve!(|_| -> i32 { 0 }),
        b"get_max_active_levels" => serve!(|task| -> i32 { task.max_active_levels() }),
        b"get_nested" => serve!(|task| -> i32 { (task.max_active_levels() > 1).into() }),
        b"get_dynamic" => serve!(|task| -> i32 {
            task.overrides.get().dynamic.unwrap_or(task.region.defaults().dynamic).into()
        }),
        b"get_default_device" => serve!(|task| -> i32 {
            task.overrides.get().default_device.unwrap_or(task.region.defaults().default_device)
        }),
        _ => return routine_with_arguments(name),
    })
}

fn routine_with_arguments(name: &[u8]) -> Option<Served> {
    Some(match name {
        b"get_ancestor_thread_num" => serve!(|task, level: i32| -> i32 {
            task.ancestor(level).map_or(-1, |task| task.number.cast_signed())
        }),
        b"get_team_size" => serve!(|task, level: i32| -> i32 {
            task.ancestor(level).map_or(-1, |task| task.team_size().cast_signed())
        }),
        b"get_schedule" => {
            serve!(|task, kind: &mut u32, chunk: &mut i32| { (*kind, *chunk) = task.schedule() })
        }
        b"set_schedule" => serve!(|task, kind: u32, chunk: i32| {
            // Only a static schedule has no chunk by default.
            let least = i32::from(kind & 0xFF != 1);
            task.set(|set| set.schedule = Some((kind, chunk.max(least))));
        }),
        b"set_dynamic" => serve!(|task, on: i32| { task.set(|set| set.dynamic = Some(on != 0)) }),
        b"set_nested" => serve!(|task, on: i32| {
            task.set(|set| set.max_active_levels = Some(if on == 0 { 1 } else { i32::MAX }));
        }),
        b"set_max_active_levels" => serve!(|task, levels: i32| {
            if levels >= 0 {
                task.set(|set| set.max_active_levels = Some(levels));
            }
        }),
        b"set_default_device" => {
            serve!(|task, device: i32| { task.set(|set| set.default_device = Some(device)) })
        }
        _ => return None,
    })
}

/// The function that gives a team's `ompx_dyn_cgroup_mem`.
pub(crate) const GROUP_MEMORY: &[u8] = b"llvm_omp_target_dynamic_shared_alloc";

/// The global number of every thread. Nothing here reads it back.
const THREAD: i32 = 0;

static FORK_TEAMS: Fallback = Fallback::new();
static FORK_CALL: Fallback = Fallback::new();
static UNUSED: Fallback = Fallback::new();

variadic_function!(fork_teams => fork::<true>);
variadic_function!(fork_call => fork::<false>);

/// # Safety
/// `outlined` must take the addresses of two thread numbers and then the `count` `words`.
unsafe extern "C" fn fork<const IS_LEAGUE: bool>(
    at: Location,
    count: u32,
    outlined: usize,
    words: &VariadicWords,
) {
    let count = count as usize;
    let body = |number: u32| {
        let numbers = [
            ptr::from_ref(&THREAD).expose_provenance(),
            ptr::from_ref(&number).expose_provenance(),
        ];
        // SAFETY: the caller's promise.
        unsafe { words.pass_on(count, outlined, numbers) };
    };

    // SAFETY: the task outlives this call, and the outlined code is made for other threads to run.
    unsafe {
        match task::current() {
            Some(task) if IS_LEAGUE => task.fork_league(|| body(0)),
            Some(task) => task.parallel(body),
            None => {
                let original = if IS_LEAGUE { &FORK_TEAMS } else { &FORK_CALL }.address();
                words.forward(count, original, [at.expose_provenance(), count, outlined]);
            }
        }
    }
}

extern "C" fn lock(_at: Location, _thread: i32, name: &WordLock) {
    name.lock();
}

extern "C" fn unlock(_at: Location, _thread: i32, name: &WordLock) {
    name.unlock();
}
