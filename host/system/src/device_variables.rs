//! The forms of OpenMP's environment variables that are for devices.
//!
//! Device 1 takes `OMP_NUM_TEAMS_DEV_1`, or else `OMP_NUM_TEAMS_DEV`, or else `OMP_NUM_TEAMS_ALL`.

use std::collections::BTreeSet;
use std::{env, fmt};

use crate::fork::ForkMutex;
use crate::{environment, stderr};

/// What `parse` makes of the first form of `variable` that is set for `device` and is as `expected`.
pub fn setting<T>(
    variable: &str,
    device: u32,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<T> {
    let value = |suffix: &String| {
        environment::setting(&format!("{variable}{suffix}"), expected, &parse, &warn_once)
    };
    suffixes(device).iter().find_map(value)
}

/// The [`setting`] as a number of teams or threads.
pub fn count(variable: &str, device: u32) -> Option<i32> {
    let expected = format!("a number from 1 to {}", i32::MAX);
    setting(variable, device, &expected, |text| text.parse().ok().filter(|&count| count > 0))
}

/// Warns of each variable that is set for `device`, which is a `kind`, and is not one that it `honours`.
pub fn warn_of_others(device: u32, kind: &str, honours: &[&str]) {
    let suffixes: [String; 3] = suffixes(device);
    for name in set_names() {
        let variable = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix.as_str()));
        if variable.is_some_and(|variable| !honours.contains(&variable)) {
            warn_once(format_args!("{name} has no effect on {kind}"));
        }
    }
}

/// The variables that are set for one device, each with that device's number if it is one.
pub fn for_single_devices() -> Vec<(String, Option<u32>)> {
    let with_number = |name: String| {
        let (_, digits) = name.rsplit_once("_DEV_")?;
        let number = digits.parse().ok().filter(|number: &u32| number.to_string() == digits);
        Some((name, number))
    };
    set_names().filter_map(with_number).collect()
}

fn suffixes(device: u32) -> [String; 3] {
    [format!("_DEV_{device}"), "_DEV".into(), "_ALL".into()]
}

fn set_names() -> impl Iterator<Item = String> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_openmps = |name: &str| matches!(name.split_once('_'), Some(("OMP", _)));
    names.filter(move |name| is_openmps(name) && environment::text(name).is_some())
}

/// Several devices read the same variable.
fn warn_once(message: fmt::Arguments<'_>) {
    static GIVEN: ForkMutex<BTreeSet<String>> = ForkMutex::new();
    let text: String = message.to_string();
    if !GIVEN.lock().insert(text) {
        return;
    }
    stderr::warn(message);
}
