//! Knowing when `exit` has run the legacy plugins' own destructors, after which a call would crash.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_system::process;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// To be called once a plugin has made static objects. Exit handlers run in reverse, so this one
/// runs just before their destructors.
pub(crate) fn watch() {
    extern "C" fn note() {
        HAS_BEGUN.store(true, Ordering::Relaxed);
    }
    process::at_exit(note);
}

pub(crate) fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::Relaxed)
}
