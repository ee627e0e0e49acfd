//! The settings that this library shares with the host's OpenMP library.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_system::environment::text;
use offramp_system::libomp::{self, Libomp};

#[inline]
pub(crate) fn default_device() -> i32 {
    libomp::get().map_or(0, |libomp| (libomp.default_device)())
}

/// For this thread, and for the threads that the program starts later.
pub(crate) fn set_default_device(number: i32) {
    if let Some(libomp) = libomp::get() {
        libomp.set_variable("OMP_DEFAULT_DEVICE", number);
        (libomp.set_default_device)(number);
    }
}

/// Looks for the library, unless it has been found. This takes the loader lock.
pub(crate) fn find() {
    static HAS_SHARED: AtomicBool = AtomicBool::new(false);
    if let Some(libomp) = libomp::find()
        && !HAS_SHARED.swap(true, Ordering::Relaxed)
    {
        share_team_variables(libomp);
    }
}

/// The `_ALL` form is for the host too, but libomp does not read it. These are the variables that it
/// keeps for the whole process. The devices warn of bad values.
fn share_team_variables(libomp: &Libomp) {
    for name in ["OMP_NUM_TEAMS", "OMP_TEAMS_THREAD_LIMIT"] {
        let value = text(&format!("{name}_ALL")).filter(|_| text(name).is_none());
        if let Some(count @ 1..) = value.and_then(|value| value.parse().ok()) {
            libomp.set_variable(name, count);
        }
    }
}
