//! Each thread's reusable buffers.
//!
//! A `thread_local!` with a destructor would take the loader lock on first use, and be dead in
//! `atexit` handlers. So the cell is plain, and a pthread key frees what it holds.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use offramp_runtime::internal::Workspace;

thread_local! {
    /// A leaked box, or null while it is lent out.
    static IDLE: Cell<*mut Workspace> = const { Cell::new(ptr::null_mut()) };
}

/// Lends `work` an empty workspace. A construct inside a mapper or kernel gets a second one.
#[inline]
pub(crate) fn with<T>(work: impl FnOnce(&mut Workspace) -> T) -> T {
    IDLE.with(|idle| {
        let mut lent = NonNull::new(idle.replace(ptr::null_mut())).unwrap_or_else(create);
        // SAFETY: the pointer is a leaked box, and taking it from the cell made it this call's own.
        let workspace = unsafe { lent.as_mut() };
        workspace.items.clear();
        let result = work(workspace);
        free(idle.replace(lent.as_ptr()));
        result
    })
}

#[inline]
fn free(workspace: *mut Workspace) {
    if !workspace.is_null() {
        // SAFETY: the pointer is a leaked box that was just taken from the cell.
        drop(unsafe { Box::from_raw(workspace) });
    }
}

#[cold]
fn create() -> NonNull<Workspace> {
    extern "C" fn at_thread_exit(_: *mut c_void) {
        free(IDLE.replace(ptr::null_mut()));
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key: libc::pthread_key_t = 0;
        // SAFETY: the destructor lives as long as the process.
        (unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key is live. Any value but null makes the destructor run.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
    NonNull::from(Box::leak(Box::default()))
}
