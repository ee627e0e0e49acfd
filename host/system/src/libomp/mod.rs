//! The host's OpenMP library. It is looked up at run time, since a program may have any version of
//! it, or none. Once found, it stays loaded.

mod exiting;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::OnceLock;

use offramp_core::HostAddr;

pub use self::exiting::{Activity, is_exiting_inside_construct};
use crate::loader::{LoadedObject, Resolve, Scope};

/// A source location, which only libomp looks into. It may be null.
pub type Location = *const c_void;

/// One dependence of a task.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dependence([usize; 3]);

/// The start of libomp's task record.
#[repr(C)]
pub struct Task {
    /// The creator's to use.
    pub data: *mut c_void,
    rest: [usize; 4],
}

/// What a task runs.
pub type TaskEntry = unsafe extern "C" fn(i32, *mut Task) -> i32;

/// What each thread or team runs: it gets its two thread numbers, and here one closure.
pub type Microtask = extern "C" fn(*const i32, *const i32, &&dyn Fn(usize, usize));

/// The microtask that calls its closure with the addresses of the two thread numbers.
pub extern "C" fn call_closure(
    global: *const i32,
    bound: *const i32,
    body: &&dyn Fn(usize, usize),
) {
    body(global.expose_provenance(), bound.expose_provenance());
}

/// Declares a table of functions, and `find_in`, which gives it unless a required one is missing.
macro_rules! functions {
    (
        $(#[$meta:meta])* $table:ident {
            $($field:ident = $name:literal: $signature:ty;)*
        }
        $(optional { $($extra:ident = $extra_name:literal: $extra_signature:ty;)* })?
        $(with $(#[$inner_meta:meta])* $inner:ident: $inner_table:ident)?
    ) => {
        $(#[$meta])*
        pub struct $table {
            /// Where the functions were found.
            pub scope: Scope,
            $(#[doc = concat!("`", $name, "`.")] pub $field: $signature,)*
            $($(
                #[doc = concat!("`", $extra_name, "`, which not every version has.")]
                pub $extra: Option<$extra_signature>,
            )*)?
            $($(#[$inner_meta])* pub $inner: Option<$inner_table>,)?
        }

        impl $table {
            fn find_in(scope: Scope) -> Option<Self> {
                let name = |text: &'static str| CStr::from_bytes_with_nul(text.as_bytes()).ok();
                // SAFETY: each of libomp's functions has the signature that is listed with its name.
                unsafe {
                    Some(Self {
                        scope,
                        $($field: scope.function(name(concat!($name, "\0"))?)?,)*
                        $($($extra: scope.function(name(concat!($extra_name, "\0"))?),)*)?
                        $($inner: $inner_table::find_in(scope),)?
                    })
                }
            }
        }
    };
}

functions! {
    /// What the host's side of offloading needs.
    Libomp {
        global_thread_number = "__kmpc_global_thread_num": unsafe extern "C" fn(Location) -> i32;
        default_device = "omp_get_default_device": extern "C" fn() -> i32;
        set_default_device = "omp_set_default_device": extern "C" fn(i32);
        wall_time = "omp_get_wtime": extern "C" fn() -> f64;
        allocate_task = "__kmpc_omp_target_task_alloc":
            unsafe extern "C" fn(Location, i32, i32, usize, usize, TaskEntry, i64) -> *mut Task;
        submit_task = "__kmpc_omp_task_with_deps": unsafe extern "C" fn(
            Location, i32, *mut Task, i32, *const Dependence, i32, *const Dependence,
        ) -> i32;
        wait_for = "__kmpc_omp_wait_deps":
            unsafe extern "C" fn(Location, i32, i32, *const Dependence, i32, *const Dependence);
    }
    optional {
        set_defaults = "kmp_set_defaults": unsafe extern "C" fn(*const c_char);
        connect_tool = "ompt_libomp_connect": unsafe extern "C" fn(*mut c_void);
        set_thread_limit = "__kmpc_set_thread_limit": unsafe extern "C" fn(Location, i32, i32);
        in_explicit_task = "omp_in_explicit_task": extern "C" fn() -> i32;
        has_task_team = "__kmpc_omp_has_task_team": extern "C" fn(i32) -> bool;
        async_handle = "__kmpc_omp_get_target_async_handle_ptr":
            extern "C" fn(i32) -> *mut *mut c_void;
    }
    with
    /// The rest, unless the library is too old to run kernels.
    regions: RegionFunctions
}

functions! {
    /// What running teams and parallel regions on the CPU needs.
    RegionFunctions {
        level = "omp_get_level": extern "C" fn() -> i32;
        active_level = "omp_get_active_level": extern "C" fn() -> i32;
        thread_limit = "omp_get_thread_limit": extern "C" fn() -> i32;
        stack_size = "kmp_get_stacksize_s": extern "C" fn() -> usize;
        binding = "omp_get_proc_bind": extern "C" fn() -> i32;
        place_number = "omp_get_place_num": extern "C" fn() -> i32;
        place_count = "omp_get_num_places": extern "C" fn() -> i32;
        place_size = "omp_get_place_num_procs": extern "C" fn(i32) -> i32;
        place_cpus = "omp_get_place_proc_ids": unsafe extern "C" fn(i32, *mut i32);
        push_binding = "__kmpc_push_proc_bind": unsafe extern "C" fn(Location, i32, i32);
        in_final_task = "omp_in_final": extern "C" fn() -> i32;
        team_count = "omp_get_num_teams": extern "C" fn() -> i32;
        team_number = "omp_get_team_num": extern "C" fn() -> i32;
        thread_count = "omp_get_num_threads": extern "C" fn() -> i32;
        thread_number = "omp_get_thread_num": extern "C" fn() -> i32;
        processor_count = "omp_get_num_procs": extern "C" fn() -> i32;
        max_threads = "omp_get_max_threads": extern "C" fn() -> i32;
        set_max_threads = "omp_set_num_threads": extern "C" fn(i32);
        dynamic = "omp_get_dynamic": extern "C" fn() -> i32;
        set_dynamic = "omp_set_dynamic": extern "C" fn(i32);
        max_active_levels = "omp_get_max_active_levels": extern "C" fn() -> i32;
        set_max_active_levels = "omp_set_max_active_levels": extern "C" fn(i32);
        schedule = "omp_get_schedule": extern "C" fn(&mut u32, &mut i32);
        set_schedule = "omp_set_schedule": extern "C" fn(u32, i32);
        max_teams = "omp_get_max_teams": extern "C" fn() -> i32;
        team_threads = "omp_get_teams_thread_limit": extern "C" fn() -> i32;
        push_threads = "__kmpc_push_num_threads": unsafe extern "C" fn(Location, i32, i32);
        push_teams = "__kmpc_push_num_teams": unsafe extern "C" fn(Location, i32, i32, i32);
        barrier = "__kmpc_barrier": unsafe extern "C" fn(Location, i32);
        begin_ordered = "__kmpc_ordered": unsafe extern "C" fn(Location, i32);
        end_ordered = "__kmpc_end_ordered": unsafe extern "C" fn(Location, i32);
        fork_threads = "__kmpc_fork_call": unsafe extern "C" fn(Location, i32, Microtask, ...);
        fork_teams = "__kmpc_fork_teams": unsafe extern "C" fn(Location, i32, Microtask, ...);
    }
}

impl Libomp {
    /// The name that the loader knows it by, unless it is part of the program.
    pub fn file_name(&self) -> Option<CString> {
        let object = LoadedObject::holding(HostAddr(self.default_device as usize))?;
        Some(object.name).filter(|name| !name.is_empty())
    }

    /// Acts as if the process had started with `name` in its environment, if this version can.
    pub fn set_variable(&self, name: &str, value: i32) {
        let setting = CString::new(format!("{name}={value}")).unwrap_or_default();
        if let Some(set_defaults) = self.set_defaults {
            // SAFETY: libomp copies the string.
            unsafe { set_defaults(setting.as_ptr()) };
        }
    }

    /// The current task's empty slot for unfinished work. While that is not null, libomp puts the task
    /// back in a queue instead of completing it, and passes the slot to `__tgt_target_nowait_query`.
    pub fn vacant_task_handle(&self) -> Option<ptr::NonNull<*mut c_void>> {
        // SAFETY: the function accepts a null location.
        let thread: i32 = unsafe { (self.global_thread_number)(ptr::null()) };
        if (self.in_explicit_task?)() == 0 || !(self.has_task_team?)(thread) {
            return None;
        }
        // SAFETY: the slot is in the record of the task that this thread is running.
        ptr::NonNull::new((self.async_handle?)(thread)).filter(|it| unsafe { it.read() }.is_null())
    }

    /// Whether it has looked up this function. Some builds never do, and none looks twice, so a
    /// library that is loaded late is missed.
    pub fn has_found(&self, function: HostAddr) -> bool {
        LoadedObject::holding(HostAddr(self.default_device as usize))
            .is_some_and(|object| object.stores(function))
    }

    /// Sets the `thread_limit` of this thread's next region, if this version can. 0 lifts it.
    #[inline]
    pub fn limit_threads(&self, limit: u32) {
        let Some(set_thread_limit) = self.set_thread_limit else { return };
        let limit: i32 = i32::try_from(limit).ok().filter(|&limit| limit > 0).unwrap_or(i32::MAX);
        // SAFETY: both functions accept a null location.
        unsafe { set_thread_limit(ptr::null(), (self.global_thread_number)(ptr::null()), limit) };
    }
}

/// Only ever set to a finished value, since an initialiser must never wait for the loader.
static LIBOMP: OnceLock<Libomp> = OnceLock::new();

/// The library, if [`find`] or [`open`] has found it.
#[inline]
pub fn get() -> Option<&'static Libomp> {
    LIBOMP.get()
}

/// The library that the process has loaded. Until there is one, this takes the loader lock.
pub fn find() -> Option<&'static Libomp> {
    get().or_else(|| {
        // A preloaded library may stand before the one that the program names.
        let bound = Scope::GLOBAL.symbol(c"__kmpc_global_thread_num");
        let holder = bound.and_then(|bound| LoadedObject::holding(HostAddr::of(bound.as_ptr())));

        // By name, it is found even in an `RTLD_LOCAL` module.
        let usual = [c"libomp.so.5", c"libomp.so", c"libiomp5.so"];
        let mut names = holder.iter().map(|holder| holder.name.as_c_str()).chain(usual);
        let scope: Scope = names.find_map(Scope::of_loaded).unwrap_or(Scope::GLOBAL);
        Libomp::find_in(scope).map(|found| LIBOMP.get_or_init(|| found))
    })
}

/// Loads the library that an image names as `soname`, unless one has been found.
///
/// # Safety
/// Its constructors run.
pub unsafe fn open(soname: &CStr) -> Option<&'static Libomp> {
    get().or_else(|| {
        // SAFETY: the caller's promise.
        let named: Scope = unsafe { Scope::open_name(soname, Resolve::Lazily) }.ok()?;
        // An image binds to the global scope first, where a preloaded library may stand.
        let whole = |scope: Scope| Libomp::find_in(scope).filter(|found| found.regions.is_some());
        let found: Libomp = whole(Scope::GLOBAL).or_else(|| whole(named))?;
        Some(LIBOMP.get_or_init(|| found))
    })
}
