//! Naming the Rust kernel that has overflowed a fiber's stack.
//!
//! The process then aborts, as it does when any thread of a Rust program overflows. The kernel's frames
//! cannot be unwound, and may hold a lock or have lent out what is in them.

use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;

use offramp_system::memory::page_size;
use offramp_system::signal::{self, Delivery, Signal, SignalAction, SignalHandler};
use offramp_system::stacks::{FiberStack, usable_range};
use offramp_system::stderr;

use super::BlockKernel;
use super::stacks::{STACK_KIB, STACKS};

/// Stacks on which a kernel runs.
struct Watched<'a> {
    kernel: &'a str,
    stacks: &'a [FiberStack],
    outer: *const Watched<'a>,
}

/// Lets a thread handle a signal though the stack that it runs on is full.
struct SignalStack(Option<FiberStack>);

thread_local! {
    static WATCHED: Cell<*const Watched<'static>> = const { Cell::new(ptr::null()) };
    static SIGNAL_STACK: SignalStack = SignalStack::unless_there_is_one();
}

static EARLIER: OnceLock<SignalAction> = OnceLock::new();

impl SignalStack {
    fn unless_there_is_one() -> Self {
        let stack: Option<FiberStack> =
            (!signal::has_stack()).then(|| STACKS.make_stack().ok()).flatten();
        if let Some(stack) = &stack {
            // SAFETY: the result owns the memory, and takes it away before it is unmapped.
            unsafe { signal::set_stack(Some(usable_range(stack))) };
        }
        Self(stack)
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if self.0.is_some() {
            // SAFETY: this gives the thread no memory.
            unsafe { signal::set_stack(None) };
        }
    }
}

struct OverflowHandler;

impl SignalHandler for OverflowHandler {
    fn handle(signal: &mut Signal<'_>) {
        let is_in_guard = |stack: &FiberStack| {
            let end: usize = usable_range(stack).start;
            signal.is_fault() && (end - page_size()..end).contains(&signal.address())
        };
        let mut next: *const Watched<'_> = WATCHED.get();
        // SAFETY: each is on this thread's stack for as long as it is in the list.
        while let Some(Watched { kernel, stacks, outer }) = unsafe { next.as_ref() } {
            if stacks.iter().any(is_in_guard) {
                const { assert!(STACK_KIB == 512) };
                stderr::write_in_handler(&[
                    b"offramp: error: a thread of the kernel `",
                    kernel.as_bytes(),
                    b"` overflowed its stack, which has 512 KiB on the CPU\n",
                ]);
                std::process::abort();
            }
            next = *outer;
        }
        EARLIER.get().copied().unwrap_or_default().pass_on(signal);
    }
}

/// Installs the handler, once.
pub(crate) fn catch_overflows() {
    // SAFETY: the handler takes no lock and allocates nothing, and the plugin is never unloaded.
    EARLIER.get_or_init(|| unsafe {
        signal::install::<OverflowHandler>(signal::SIGSEGV, Delivery::OnSignalStack)
    });
}

/// Does `work`, which runs the kernel on these stacks and does not unwind.
#[inline]
pub(super) fn watch<T>(kernel: &BlockKernel, stacks: &[FiberStack], work: impl FnOnce() -> T) -> T {
    let outer: *const Watched<'static> = WATCHED.get();
    let watched = kernel.rust_name.as_deref().map(|kernel| Watched { kernel, stacks, outer });
    if let Some(watched) = &watched {
        // A thread that is ending goes without.
        let _ = SIGNAL_STACK.try_with(|_| ());
        WATCHED.set(ptr::from_ref(watched).cast());
    }
    let result: T = work();
    WATCHED.set(outer);
    result
}
