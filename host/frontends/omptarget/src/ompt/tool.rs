//! The program's OMPT tool, as libomp has it.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use offramp_system::fork::Generation;

use super::abi::{Data, Id, Lookup};

pub(super) type DataQuery = unsafe extern "C" fn() -> *mut Data;

/// libomp's side of an active tool.
pub(super) struct OmptTool {
    get_callback: unsafe extern "C" fn(u32, *mut *const c_void) -> c_int,
    pub(super) task_data: DataQuery,
    pub(super) target_task_data: DataQuery,
    /// Whether the tool's finalizer has run.
    has_ended: AtomicBool,
    last_id: AtomicU64,
    /// The process that it was started in.
    pub(super) process: Generation,
}

pub(super) static TOOL: OnceLock<OmptTool> = OnceLock::new();

/// # Safety
/// `F` must be the type of the function `name`.
unsafe fn function<F>(lookup: Lookup, name: &CStr) -> Option<F> {
    // SAFETY: `lookup` takes any name, and the caller knows the function's type.
    unsafe { NonNull::new(lookup(name.as_ptr()).cast_mut()).map(|at| transmute_copy(&at)) }
}

impl OmptTool {
    /// # Safety
    /// `lookup` must be libomp's.
    pub(super) unsafe fn find(lookup: Lookup) -> Option<Self> {
        // SAFETY: each field has the type of libomp's function.
        unsafe {
            Some(Self {
                get_callback: function(lookup, c"ompt_get_callback")?,
                task_data: function(lookup, c"ompt_get_task_data")?,
                target_task_data: function(lookup, c"ompt_get_target_task_data")?,
                has_ended: AtomicBool::new(false),
                last_id: AtomicU64::new(0),
                process: Generation::current(),
            })
        }
    }

    pub(super) fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_active(&self) -> bool {
        !self.has_ended.load(Ordering::Relaxed)
    }

    /// The tool's callback for `event`. It is asked for each time, since a tool may change it.
    ///
    /// # Safety
    /// `F` must be the type of that callback.
    pub(super) unsafe fn callback<F>(&self, event: u32) -> Option<F> {
        let mut found: *const c_void = ptr::null();
        // SAFETY: libomp fills in the pointer, and the caller knows its type.
        unsafe {
            let is_set = self.is_active() && (self.get_callback)(event, &mut found) == 1;
            (is_set && !found.is_null()).then(|| transmute_copy(&found))
        }
    }

    pub(super) fn new_id(&self) -> Id {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}
