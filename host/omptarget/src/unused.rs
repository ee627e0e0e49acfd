//! Saying, at exit, which of the user's settings came to nothing.

use crate::{global, log};

pub(crate) fn report() {
    report_device_variables();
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
