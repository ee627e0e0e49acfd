//! Finding the compiler inside a Rust program, which has no installation to find `offramp-jit` in.
//!
//! The program starts a second copy of itself under [`NAME`], and the compiler's constructor takes
//! that copy over before `main` can run.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::HostAddr;
use offramp_system::loader::is_in_program;

/// The first word of the copy's command line.
pub const NAME: &str = "offramp-jit (embedded)";

static IS_LINKED: AtomicBool = AtomicBool::new(false);

/// Lets the compiler's constructor say that it is linked in, and would answer to [`NAME`].
pub fn announce() {
    IS_LINKED.store(true, Ordering::Relaxed);
}

/// Whether starting the program again would reach that constructor. It would not in a shared library.
pub(crate) fn is_available() -> bool {
    IS_LINKED.load(Ordering::Relaxed) && is_in_program(HostAddr((&raw const IS_LINKED).addr()))
}
