//! Writing to standard error: warnings, and what `LIBOMPTARGET_DEBUG` prints.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_system::rank;
pub(crate) use offramp_system::stderr::{warn, write};

static IS_DEBUGGING: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_debugging(is_on: bool) {
    IS_DEBUGGING.store(is_on, Ordering::Relaxed);
}

pub(crate) fn is_debugging() -> bool {
    IS_DEBUGGING.load(Ordering::Relaxed)
}

pub(crate) fn debug(message: fmt::Arguments<'_>) {
    if is_debugging() {
        write(&format!("{}: {message}\n", rank::prefix()));
    }
}
