//! The host's OpenMP library. It is looked up at run time, since a program may have any version of
//! it, or none.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::transmute_copy;
use std::ptr;
use std::sync::OnceLock;

use offramp_core::HostAddr;
use offramp_runtime::internal::LoadedObject;
use offramp_system::environment::text;

use crate::abi::Ident;

/// One dependence of a task.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Dependence([usize; 3]);

/// The start of libomp's task record. The first word is the creator's to use.
#[repr(C)]
pub(crate) struct Task {
    pub(crate) data: *mut c_void,
    rest: [usize; 4],
}

pub(crate) type TaskEntry = unsafe extern "C" fn(i32, *mut Task) -> i32;

type Dependences = *const Dependence;

pub(crate) struct Libomp {
    default_device: extern "C" fn() -> i32,
    set_default_device: extern "C" fn(i32),
    set_defaults: Option<unsafe extern "C" fn(*const c_char)>,
    pub(crate) wall_time: extern "C" fn() -> f64,
    pub(crate) connect_tool: Option<unsafe extern "C" fn(*mut c_void)>,
    pub(crate) thread_number: unsafe extern "C" fn(*const Ident) -> i32,
    pub(crate) allocate_task:
        unsafe extern "C" fn(*const Ident, i32, i32, usize, usize, TaskEntry, i64) -> *mut Task,
    pub(crate) submit_task: unsafe extern "C" fn(
        *const Ident,
        i32,
        *mut Task,
        i32,
        Dependences,
        i32,
        Dependences,
    ) -> i32,
    pub(crate) wait_for:
        unsafe extern "C" fn(*const Ident, i32, i32, Dependences, i32, Dependences),
}

static LIBOMP: OnceLock<Libomp> = OnceLock::new();

#[inline]
pub(crate) fn get() -> Option<&'static Libomp> {
    LIBOMP.get()
}

#[inline]
pub(crate) fn default_device() -> i32 {
    get().map_or(0, |libomp| (libomp.default_device)())
}

/// The name that the loader knows it by, unless it is part of the program.
pub(crate) fn file_name() -> Option<CString> {
    let object = LoadedObject::holding(HostAddr(get()?.default_device as usize))?;
    Some(object.name).filter(|name| !name.is_empty())
}

/// For this thread, and for the threads that the program starts later.
pub(crate) fn set_default_device(number: i32) {
    let Some(libomp) = get() else { return };
    libomp.set_variable("OMP_DEFAULT_DEVICE", number);
    (libomp.set_default_device)(number);
}

impl Libomp {
    fn set_variable(&self, name: &str, value: i32) {
        let setting = CString::new(format!("{name}={value}")).unwrap_or_default();
        if let Some(set_defaults) = self.set_defaults {
            // SAFETY: libomp copies the string.
            unsafe { set_defaults(setting.as_ptr()) };
        }
    }

    /// The `_ALL` form is for the host too, but libomp does not read it. These are the variables that
    /// it keeps for the whole process. The devices warn of bad values.
    fn share_team_variables(&self) {
        for name in ["OMP_NUM_TEAMS", "OMP_TEAMS_THREAD_LIMIT"] {
            let value = text(&format!("{name}_ALL")).filter(|_| text(name).is_none());
            if let Some(count @ 1..) = value.and_then(|value| value.parse().ok()) {
                self.set_variable(name, count);
            }
        }
    }
}

/// Looks for the library, unless it has been found. This takes the loader lock.
pub(crate) fn find() {
    if get().is_some() {
        return;
    }
    // Opening it keeps it from being unloaded, and by name it is found even in an `RTLD_LOCAL` module.
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: with RTLD_NOLOAD nothing new is loaded. A null handle is the default scope.
    let found = unsafe {
        // A preloaded library may stand before the one that the program names.
        let bound = libc::dlsym(libc::RTLD_DEFAULT, c"__kmpc_global_thread_num".as_ptr());
        let holder = LoadedObject::holding(HostAddr::of(bound)).map(|object| object.name);
        let usual = [c"libomp.so.5", c"libomp.so", c"libiomp5.so"];
        let mut names = holder.as_deref().into_iter().chain(usual);
        let handle = names.find_map(|name| ptr::NonNull::new(libc::dlopen(name.as_ptr(), flags)));
        let found = functions_in(handle.map_or(libc::RTLD_DEFAULT, ptr::NonNull::as_ptr));
        // A failure must not show in the program's own next `dlerror`.
        libc::dlerror();
        found
    };
    if found.is_some_and(|found| LIBOMP.set(found).is_ok()) {
        get().inspect(|libomp| libomp.share_team_variables());
    }
}

/// # Safety
/// `handle` must be valid for `dlsym`.
unsafe fn functions_in(handle: *mut c_void) -> Option<Libomp> {
    /// # Safety
    /// `F` must be the type of the function `name`.
    unsafe fn function<F>(handle: *mut c_void, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise.
        unsafe {
            ptr::NonNull::new(libc::dlsym(handle, name.as_ptr())).map(|at| transmute_copy(&at))
        }
    }
    // SAFETY: each field has the type of libomp's function.
    unsafe {
        Some(Libomp {
            default_device: function(handle, c"omp_get_default_device")?,
            set_default_device: function(handle, c"omp_set_default_device")?,
            set_defaults: function(handle, c"kmp_set_defaults"),
            wall_time: function(handle, c"omp_get_wtime")?,
            connect_tool: function(handle, c"ompt_libomp_connect"),
            thread_number: function(handle, c"__kmpc_global_thread_num")?,
            allocate_task: function(handle, c"__kmpc_omp_target_task_alloc")?,
            submit_task: function(handle, c"__kmpc_omp_task_with_deps")?,
            wait_for: function(handle, c"__kmpc_omp_wait_deps")?,
        })
    }
}
