//! Ending a kernel.

use offramp_device::console::{self, c_string, decimal};

/// A file's name, as flang passes it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct File(*const u8);

impl File {
    pub(crate) fn name<'a>(self) -> &'a [u8] {
        // SAFETY: only flang makes one, from a C string or null.
        unsafe { c_string(self.0, usize::MAX) }
    }
}

/// The statement that made a call.
#[derive(Clone, Copy)]
pub(crate) struct Source(pub(crate) File, pub(crate) u32);

impl Source {
    #[cold]
    #[inline(never)]
    pub(crate) fn fail(self, why: &[u8]) -> ! {
        console::fail(&[self.0.name(), b":", decimal(self.1.into(), &mut [0; 20]), b": ", why])
    }

    #[inline(always)]
    pub(crate) fn check(self, holds: bool, why_not: &[u8]) {
        if !holds {
            self.fail(why_not);
        }
    }
}

fn keyword(is_error: bool) -> &'static [u8] {
    if is_error { b"ERROR STOP " } else { b"STOP " }
}

export! {
    "StopStatement" => fn(code: i32, is_error: bool, _is_quiet: bool) -> ! {
        let sign: &[u8] = if code < 0 { b"-" } else { b"" };
        console::fail(&[keyword(is_error), sign, decimal(code.unsigned_abs().into(), &mut [0; 20])])
    }
    "StopStatementText" => fn(text: *const u8, len: usize, is_error: bool, _is_quiet: bool) -> ! {
        // SAFETY: flang passes that many characters.
        console::fail(&[keyword(is_error), unsafe { c_string(text, len) }])
    }
    "Exit" => fn(status: u32) -> ! {
        console::fail(&[b"exit was called with status ", decimal(status.into(), &mut [0; 20])])
    }
    "Abort" => fn() -> ! { console::fail(&[b"abort was called"]) }
    "ReportFatalUserError" => fn(message: *const u8, file: File, line: u32) -> ! {
        // SAFETY: flang passes a C string.
        Source(file, line).fail(unsafe { c_string(message, usize::MAX) })
    }
}
