//! Reading environment variables as people type them: in any letter case, with stray spaces, or empty.

use std::env;
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::process::is_privileged;
use crate::stderr::warn;

/// The value in lower case, unless it is unset or blank.
pub fn text(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_lowercase()).filter(|text| !text.is_empty())
}

/// The value as a path, unless it is unset or blank.
pub fn path(name: &str) -> Option<PathBuf> {
    trimmed(&env::var_os(name).filter(|_| !is_privileged())?)
}

/// The paths that the value lists between colons.
pub fn paths(name: &str) -> Vec<PathBuf> {
    let list = path(name).unwrap_or_default();
    env::split_paths(&list).filter_map(|part| trimmed(part.as_os_str())).collect()
}

fn trimmed(value: &OsStr) -> Option<PathBuf> {
    let bytes = value.as_bytes().trim_ascii();
    (!bytes.is_empty()).then(|| OsStr::from_bytes(bytes).into())
}

/// What `parse` makes of the [`text`]. If that is nothing, `warn` is told what was `expected`.
pub fn setting<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
    warn: &dyn Fn(std::fmt::Arguments<'_>),
) -> Option<T> {
    parse(&text(name)?).or_else(|| {
        let value = env::var_os(name).unwrap_or_default();
        warn(format_args!("{name}={} is ignored: it is not {expected}", value.display()));
        None
    })
}

/// A whole number, with a warning unless it is in `allowed`.
pub fn number(name: &str, allowed: RangeInclusive<u64>) -> Option<u64> {
    let expected = format!("a number from {} to {}", allowed.start(), allowed.end());
    setting(name, &expected, |text| text.parse().ok().filter(|it| allowed.contains(it)), &warn)
}

/// Parses a switch.
pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Parses a number of bytes, such as `4096`, `500m` or `2 gib`.
pub fn size(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().trim_end_matches("ib").trim_end_matches('b');
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == unit)?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
