//! Showing a kernel's crash report when HIP ends the process.
//!
//! Many releases of HIP answer a kernel's trap by calling `abort` on a thread of their own, so the
//! wait never returns. Unless the program handles `SIGABRT` itself, a handler prints the message first.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use offramp_device_protocol::Console;
use offramp_gpu::console;
use offramp_system::fork::Generation;
use offramp_system::signal::{self, Delivery, SIGABRT, Signal, SignalAction, SignalHandler};
use offramp_system::{process, stderr};

const MAX_CONSOLES: usize = 128;

static CONSOLES: [AtomicPtr<Console>; MAX_CONSOLES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// The generation that has the consoles, or 0. The child of a `fork` inherits the handler, but none of
/// HIP's pinned memory.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// What to say of an abort that no console explains.
static SUSPECTED: OnceLock<&str> = OnceLock::new();

pub(crate) fn suspect(cause: &'static str) {
    SUSPECTED.get_or_init(|| cause);
    handle_aborts();
}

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
    handle_aborts();
}

fn handle_aborts() {
    let is_first = OWNER.swap(Generation::current().number(), Ordering::Relaxed) == 0;
    if is_first && SignalAction::of(SIGABRT).is_default() {
        // SAFETY: the handler takes no lock, and a plugin is never unloaded.
        unsafe { signal::install::<AbortReporter>(SIGABRT, Delivery::Once) };
        // This runs before HIP's own exit handlers, which are older.
        process::at_exit(forget);
    }
}

extern "C" fn forget() {
    CONSOLES.iter().for_each(|slot| slot.store(ptr::null_mut(), Ordering::Release));
}

struct AbortReporter;

impl SignalHandler for AbortReporter {
    fn handle(abort: &mut Signal<'_>) {
        let is_owner = OWNER.load(Ordering::Relaxed) == Generation::current().number();
        let slots = CONSOLES.iter().filter(|_| is_owner).map(|slot| slot.load(Ordering::Acquire));
        for console in slots.take_while(|console| !console.is_null()) {
            // SAFETY: `watch` was promised consoles that stay valid in their own process.
            if let Some(report) = unsafe { console::failure(console) } {
                stderr::write_in_handler(&[b"offramp: error: a kernel failed: ", report, b"\n"]);
                return signal::raise(abort.number);
            }
        }
        if let Some(cause) = SUSPECTED.get().filter(|_| is_owner) {
            let heading = b"offramp: if HIP has reported a fault at a null address: ";
            stderr::write_in_handler(&[heading, cause.as_bytes(), b"\n"]);
        }
        signal::raise(abort.number);
    }
}
