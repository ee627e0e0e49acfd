//! Saying, at exit, which of the user's settings came to nothing.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_system::{environment, tools};

use crate::{global, log};

static HAS_DEVICE_CODE: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_device_code() {
    HAS_DEVICE_CODE.store(true, Ordering::Relaxed);
}

pub(crate) fn report() {
    report_tools();
    report_device_variables();
}

/// `offramp run` preloads this library into every process that its program starts. Only the first
/// speaks, and only if it is not a script or launcher whose children may have done the work.
fn report_tools() {
    let first = environment::text("OFFRAMP_RUN_PID").and_then(|text| text.parse().ok());
    if first != Some(std::process::id())
        || HAS_DEVICE_CODE.load(Ordering::Relaxed)
        || had_children()
    {
        return;
    }
    if let Some(work) = tools::asked_for() {
        log::warn(format_args!("nothing was {work}, since the program offloaded no OpenMP code"));
    }
}

fn had_children() -> bool {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    let mut child = MaybeUninit::<libc::siginfo_t>::zeroed();
    let without_reaping = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: each call only writes its record, and zeros are a valid one.
    unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        let is_running = libc::waitid(libc::P_ALL, 0, child.as_mut_ptr(), without_reaping) == 0;
        is_running || usage.assume_init().ru_minflt > 0
    }
}

/// A library may bring more devices at any time, so their number is not known earlier.
fn report_device_variables() {
    let Some(global) = global::existing() else { return };
    let count: usize = global.runtime.device_count();
    for (name, number) in &global.environment.for_single_devices {
        if number.is_none_or(|number| number as usize >= count) {
            log::warn(format_args!("{name} had no effect: it names none of the {count} devices"));
        }
    }
}
