//! Finding the compiler inside a Rust program, which has no installation to find `offramp-jit` in.
//!
//! The program starts a second copy of itself under [`NAME`], and the compiler's constructor takes
//! that copy over before `main` can run.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

/// The first word of the copy's command line.
pub const NAME: &str = "offramp-jit (embedded)";

static IS_LINKED: AtomicBool = AtomicBool::new(false);

/// Lets the compiler's constructor say that it is linked in, and would answer to [`NAME`].
pub fn announce() {
    IS_LINKED.store(true, Ordering::Relaxed);
}

/// Whether starting the program again would reach that constructor. It would not in a shared library.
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
