//! Showing a kernel's crash report when HIP ends the process.
//!
//! Many releases of HIP answer a kernel's trap by calling `abort` on a thread of their own, so the
//! wait never returns. Unless the program handles `SIGABRT` itself, a handler prints the message first.

use std::mem::zeroed;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use offramp_device_protocol::Console;
use offramp_gpu::console;

const MAX_CONSOLES: usize = 128;

static CONSOLES: [AtomicPtr<Console>; MAX_CONSOLES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// The process that has the consoles, or 0. The child of a `fork` inherits the handler, but none of
/// HIP's pinned memory.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// # Safety
/// The console must stay valid in this process until HIP shuts down.
pub(crate) unsafe fn watch(console: *const Console) {
    let console = console.cast_mut();
    for slot in &CONSOLES {
        let taken =
            slot.compare_exchange(ptr::null_mut(), console, Ordering::AcqRel, Ordering::Acquire);
        if taken.err().is_none_or(|other| other == console) {
            break;
        }
    }
    if OWNER.swap(std::process::id(), Ordering::Relaxed) != 0 {
        return;
    }
    // SAFETY: zeros are a valid action, and both functions live as long as the process.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(libc::SIGABRT, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = on_abort as extern "C" fn(i32) as usize;
            action.sa_flags = libc::SA_RESETHAND;
            libc::sigaction(libc::SIGABRT, &action, ptr::null_mut());
            // This runs before HIP's own exit handlers, which are older.
            libc::atexit(forget);
        }
    }
}

extern "C" fn forget() {
    CONSOLES.iter().for_each(|slot| slot.store(ptr::null_mut(), Ordering::Release));
}

extern "C" fn on_abort(signal: i32) {
    let is_owner = OWNER.load(Ordering::Relaxed) == std::process::id();
    let consoles = CONSOLES.iter().filter(|_| is_owner).map(|slot| slot.load(Ordering::Acquire));
    // SAFETY: `watch` was promised valid consoles, and `write` and `raise` may be called in a handler.
    unsafe {
        for report in consoles.take_while(|it| !it.is_null()).filter_map(|it| console::failure(it))
        {
            for part in [b"offramp: error: a kernel failed: ", report, b"\n"] {
                libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
            }
        }
        libc::raise(signal);
    }
}
