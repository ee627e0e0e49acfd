//! The host's OpenMP library, which CPU kernels share with the program.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use offramp_system::stderr;

/// A source location, which only libomp looks into.
pub(crate) type Ident = *const c_void;

type LimitThreads = unsafe extern "C" fn(Ident, i32, i32);

macro_rules! functions {
    ($($field:ident = $name:literal: $signature:ty;)*) => {
        pub(crate) struct Libomp {
            $(pub(crate) $field: $signature,)*
            /// Only libomp 18 and later have this.
            pub(crate) limit_threads: Option<LimitThreads>,
        }

        impl Libomp {
            /// # Safety
            /// `handle` must be a live handle from `dlopen`.
            unsafe fn find(handle: *mut c_void) -> Option<Self> {
                Some(Self {
                    // SAFETY: libomp's function of this name has this signature.
                    $($field: unsafe {
                        std::mem::transmute::<*mut c_void, $signature>(symbol(handle, $name)?)
                    },)*
                    // SAFETY: as above.
                    limit_threads: unsafe {
                        symbol(handle, c"__kmpc_set_thread_limit")
                            .map(|at| std::mem::transmute::<*mut c_void, LimitThreads>(at))
                    },
                })
            }
        }
    };
}

functions! {
    level = c"omp_get_level": extern "C" fn() -> i32;
    in_final_task = c"omp_in_final": extern "C" fn() -> i32;
    team_count = c"omp_get_num_teams": extern "C" fn() -> i32;
    team_number = c"omp_get_team_num": extern "C" fn() -> i32;
    thread_count = c"omp_get_num_threads": extern "C" fn() -> i32;
    thread_number = c"omp_get_thread_num": extern "C" fn() -> i32;
    processor_count = c"omp_get_num_procs": extern "C" fn() -> i32;
    max_threads = c"omp_get_max_threads": extern "C" fn() -> i32;
    set_max_threads = c"omp_set_num_threads": extern "C" fn(i32);
    dynamic = c"omp_get_dynamic": extern "C" fn() -> i32;
    set_dynamic = c"omp_set_dynamic": extern "C" fn(i32);
    max_active_levels = c"omp_get_max_active_levels": extern "C" fn() -> i32;
    set_max_active_levels = c"omp_set_max_active_levels": extern "C" fn(i32);
    schedule = c"omp_get_schedule": extern "C" fn(&mut u32, &mut i32);
    set_schedule = c"omp_set_schedule": extern "C" fn(u32, i32);
    default_device = c"omp_get_default_device": extern "C" fn() -> i32;
    set_default_device = c"omp_set_default_device": extern "C" fn(i32);
    max_teams = c"omp_get_max_teams": extern "C" fn() -> i32;
    team_threads = c"omp_get_teams_thread_limit": extern "C" fn() -> i32;
    set_defaults = c"kmp_set_defaults": unsafe extern "C" fn(*const c_char);
    global_thread_number = c"__kmpc_global_thread_num": unsafe extern "C" fn(Ident) -> i32;
    push_threads = c"__kmpc_push_num_threads": unsafe extern "C" fn(Ident, i32, i32);
    push_teams = c"__kmpc_push_num_teams": unsafe extern "C" fn(Ident, i32, i32, i32);
    barrier = c"__kmpc_barrier": unsafe extern "C" fn(Ident, i32);
    begin_ordered = c"__kmpc_ordered": unsafe extern "C" fn(Ident, i32);
    end_ordered = c"__kmpc_end_ordered": unsafe extern "C" fn(Ident, i32);
    fork_threads = c"__kmpc_fork_call": unsafe extern "C" fn(Ident, i32, Microtask, ...);
    fork_teams = c"__kmpc_fork_teams": unsafe extern "C" fn(Ident, i32, Microtask, ...);
}

/// What each thread or team runs: it gets its two thread numbers, and here one closure.
pub(crate) type Microtask = extern "C" fn(*const i32, *const i32, &&dyn Fn(usize, usize));

/// The microtask that calls its closure with the addresses of the two thread numbers.
pub(crate) extern "C" fn call_closure(
    global: *const i32,
    bound: *const i32,
    body: &&dyn Fn(usize, usize),
) {
    body(global.expose_provenance(), bound.expose_provenance());
}

/// # Safety
/// `handle` must be a live handle from `dlopen`.
unsafe fn symbol(handle: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the caller's promise.
    Some(unsafe { libc::dlsym(handle, name.as_ptr()) }).filter(|address| !address.is_null())
}

static LIBOMP: OnceLock<Libomp> = OnceLock::new();

/// Opens the library that an image names as `soname`, unless one is open already. It stays loaded.
pub(crate) fn open(soname: &CStr) -> Option<&'static Libomp> {
    if LIBOMP.get().is_none() {
        // Found outside the once-only initialiser, which must never wait for the loader.
        // SAFETY: the image is about to load this library anyway.
        let handle =
            unsafe { libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE) };
        // An image binds to the global scope first, where a preloaded library may stand.
        // SAFETY: the handle is live, and is never closed.
        let find = || unsafe { Libomp::find(libc::RTLD_DEFAULT).or_else(|| Libomp::find(handle)) };
        let found = (!handle.is_null()).then(find)??;
        LIBOMP.get_or_init(|| found);
    }
    LIBOMP.get()
}

/// The library, for code that only runs inside an image that opened it.
pub(crate) fn get() -> &'static Libomp {
    LIBOMP.get().unwrap_or_else(|| {
        stderr::error(format_args!("a kernel uses OpenMP, but its image does not link libomp"));
        std::process::abort()
    })
}
