//! Turning a kernel's panic into a message with its line, which only a panic hook is told.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, PanicHookInfo};
use std::sync::Once;

thread_local! {
    static IS_IN_KERNEL: Cell<bool> = const { Cell::new(false) };
    static REPORT: Cell<Option<String>> = const { Cell::new(None) };
}

/// How the checks of a debug build begin. They abort, so their message must be printed.
const FATAL: [&str; 4] =
    ["unsafe precondition", "misaligned pointer", "null pointer", "panic in a"];

/// Adds a hook that keeps kernels' panics quiet, and passes all others on.
pub(crate) fn install_hook() {
    static INSTALLED: Once = Once::new();
    if cfg!(panic = "abort") || std::thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic: &PanicHookInfo<'_>| {
            let text = panic.payload_as_str().unwrap_or_default();
            let is_caught =
                IS_IN_KERNEL.get() && !FATAL.iter().any(|start| text.starts_with(start));
            if !is_caught || REPORT.try_with(|report| report.set(Some(panic.to_string()))).is_err()
            {
                earlier(panic);
            }
        }));
    });
}

/// Runs `kernels`, whose panics the caller catches.
#[inline]
pub(super) fn quietly<T>(kernels: impl FnOnce() -> T) -> T {
    let was = IS_IN_KERNEL.replace(true);
    let result = kernels();
    IS_IN_KERNEL.set(was);
    result
}

/// What a GPU would say of this panic. It has no line if the program has since replaced the hook.
#[cold]
pub(super) fn describe(payload: &(dyn Any + Send)) -> String {
    REPORT.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        format!("panicked at an unknown place:0:0:\n{text}")
    })
}
