//! Writing to standard error: warnings, and what `LIBOMPTARGET_DEBUG` prints.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::rank;

static IS_DEBUGGING: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_debugging(is_on: bool) {
    IS_DEBUGGING.store(is_on, Ordering::Relaxed);
}

pub(crate) fn is_debugging() -> bool {
    IS_DEBUGGING.load(Ordering::Relaxed)
}

/// Writes to standard error with no lock, so that it works after `fork`, and ignores failure, so that
/// logging never changes the outcome.
pub(crate) fn write(text: &str) {
    let mut rest = text.as_bytes();
    // SAFETY: `errno` is this thread's, and the buffer has `rest.len()` bytes.
    unsafe {
        let errno = *libc::__errno_location();
        while let Ok(written @ 1..) =
            usize::try_from(libc::write(2, rest.as_ptr().cast(), rest.len()))
        {
            rest = &rest[written..];
        }
        *libc::__errno_location() = errno;
    }
}

pub(crate) fn warn(message: fmt::Arguments<'_>) {
    write(&format!("{}: warning: {message}\n", rank::prefix()));
}

pub(crate) fn debug(message: fmt::Arguments<'_>) {
    if is_debugging() {
        write(&format!("{}: {message}\n", rank::prefix()));
    }
}
