//! The compiler inside a Rust program, which has no installation to find `offramp-jit` in.
//!
//! The program starts a second copy of itself under [`NAME`], and a constructor turns that copy into
//! the compiler before `main` can run.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

/// The first word of the copy's command line.
pub(crate) const NAME: &str = "offramp-jit (embedded)";

static IS_LINKED: AtomicBool = AtomicBool::new(false);

/// What a program puts in its `.init_array` to be its own compiler.
///
/// # Safety
/// The arguments must be those of `main`, which is what glibc gives a constructor.
pub unsafe extern "C" fn constructor(count: c_int, words: *const *const c_char) {
    // A set-user-id program must not load whichever LLVM its caller names.
    // SAFETY: `getauxval` takes any key.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    // SAFETY: the caller's promise.
    if count == 1 && unsafe { CStr::from_ptr(words.read()) }.to_bytes() == NAME.as_bytes() {
        let status = std::panic::catch_unwind(crate::serve).unwrap_or(1);
        // SAFETY: the program has not begun, so it has nothing to tidy.
        unsafe { libc::_exit(status.into()) };
    }
    IS_LINKED.store(true, Ordering::Relaxed);
}

/// Whether starting the program again would reach [`constructor`]. It would not in a shared library.
pub(crate) fn is_available() -> bool {
    let object_of = |address: *const c_void| {
        let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `dladdr` takes any address, and fills the record or leaves it zero.
        unsafe {
            libc::dladdr(address, found.as_mut_ptr());
            found.assume_init().dli_fbase
        }
    };
    // SAFETY: `getauxval` takes any key.
    let program = std::ptr::without_provenance(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    IS_LINKED.load(Ordering::Relaxed)
        && object_of(program) == object_of((&raw const IS_LINKED).cast())
}
