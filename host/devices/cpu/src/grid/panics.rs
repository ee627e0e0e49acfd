//! Turning a kernel's panic into a fault with its line, which only a panic hook is told.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, PanicHookInfo};
use std::sync::Once;

use offramp_plugin::{Fault, FaultKind, SourceLine};

thread_local! {
    static IS_IN_KERNEL: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: Cell<Option<Fault>> = const { Cell::new(None) };
}

const UNKNOWN_PLACE: &str = "an unknown place";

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
            let keep = |caught: &Cell<Option<Fault>>| {
                let place = panic
                    .location()
                    .map(|it| SourceLine { file: it.file().into(), line: it.line() });
                caught.set(Some(fault(panic.to_string(), text, place)));
            };
            if !is_caught || CAUGHT.try_with(keep).is_err() {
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

fn fault(report: String, message: &str, place: Option<SourceLine>) -> Fault {
    let place = place.unwrap_or_else(|| SourceLine { file: UNKNOWN_PLACE.into(), line: 0 });
    Fault { message: message.into(), place: Some(place), ..Fault::new(FaultKind::Panic, report) }
}

/// What a GPU would say of this panic. It has no line if the program has since replaced the hook.
#[cold]
pub(super) fn describe(payload: &(dyn Any + Send)) -> Fault {
    CAUGHT.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        fault(format!("panicked at {UNKNOWN_PLACE}:0:0:\n{text}"), text, None)
    })
}
