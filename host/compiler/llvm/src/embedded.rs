//! The compiler inside a Rust program, which has no installation to find `offramp-jit` in.
//!
//! The client starts a second copy of the program under [`NAME`], and a constructor turns that copy
//! into the compiler before `main` can run.

use std::ffi::{CStr, c_char, c_int};

use offramp_jit::embedded::{self, NAME};
use offramp_system::process;

/// What a program puts in its `.init_array` to be its own compiler.
///
/// # Safety
/// The arguments must be those of `main`, which is what glibc gives a constructor.
pub unsafe extern "C" fn constructor(count: c_int, words: *const *const c_char) {
    // A set-user-id program must not load whichever LLVM its caller names.
    if process::is_privileged() {
        return;
    }

    // SAFETY: there is one word, which is a C string.
    if count == 1 && unsafe { CStr::from_ptr(words.read()) }.to_bytes() == NAME.as_bytes() {
        let status = std::panic::catch_unwind(crate::serve).unwrap_or(1);
        // The program has not begun, so it has nothing to tidy.
        process::exit_at_once(status.into());
    }
    embedded::announce();
}
