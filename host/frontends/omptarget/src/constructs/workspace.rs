//! Each thread's reusable buffers.
//!
//! A `thread_local!` with a destructor would take the loader lock on first use, and be dead in
//! `atexit` handlers. So the cell is plain, and an exit hook frees what it holds.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use offramp_runtime::internal::Workspace;
use offramp_system::libomp::Activity;
use offramp_system::thread::ExitHook;

struct Buffers {
    workspace: Workspace,
    activity: &'static Activity,
}

impl Drop for Buffers {
    fn drop(&mut self) {
        self.activity.release();
    }
}

thread_local! {
    /// A leaked box, or null while it is lent out.
    static IDLE: Cell<*mut Buffers> = const { Cell::new(ptr::null_mut()) };
}

/// Lends `work` an empty workspace. A construct inside a mapper or kernel gets a second one.
#[inline(always)]
pub(crate) fn with<T>(is_nowait: bool, work: impl FnOnce(&mut Workspace) -> T) -> T {
    // SAFETY: the cell has no destructor, so it lasts as long as this thread. `work` in a closure for
    // `LocalKey::with` would not be inlined.
    let idle: &Cell<*mut Buffers> = unsafe { &*IDLE.with(ptr::from_ref) };
    let mut lent = NonNull::new(idle.replace(ptr::null_mut())).unwrap_or_else(create);
    // SAFETY: the pointer is a leaked box, and taking it from the cell made it this call's own.
    let Buffers { workspace, activity } = unsafe { lent.as_mut() };
    workspace.items.clear();
    activity.begin(is_nowait);
    let result = work(workspace);
    activity.end();
    free(idle.replace(lent.as_ptr()));
    result
}

#[inline]
fn free(buffers: *mut Buffers) {
    if !buffers.is_null() {
        // SAFETY: the pointer is a leaked box that was just taken from the cell.
        drop(unsafe { Box::from_raw(buffers) });
    }
}

#[cold]
fn create() -> NonNull<Buffers> {
    extern "C" fn at_thread_exit(_: *mut c_void) {
        free(IDLE.replace(ptr::null_mut()));
    }
    static HOOK: ExitHook = ExitHook::new(at_thread_exit);

    // SAFETY: this library is never unloaded.
    let activity: &Activity = unsafe {
        HOOK.arm();
        Activity::claim()
    };
    let buffers = Buffers { workspace: Workspace::default(), activity };
    NonNull::from(Box::leak(Box::new(buffers)))
}
