//! Putting an error into the user's terms, and ending the program.

use std::fmt::{self, Write};

use offramp_core::mapping::{MapError, Mapping, Owner};
use offramp_plugin::Failure;
use offramp_runtime::internal::Error;
use offramp_system::rank;

use crate::abi::Ident;
use crate::source::Source;
use crate::{devices, log, watchers};

/// Prints `message`, the construct's place and `notes`, and aborts.
#[cold]
pub(crate) fn stop_with(ident: Option<&Ident>, message: fmt::Arguments<'_>, notes: &[String]) -> ! {
    let mut text = format!("{}: error: {message}\n", rank::prefix());
    // Writing to a string cannot fail.
    let _ = match Source::of_construct(ident) {
        Source { place: Some(place), name: Some(function) } => {
            writeln!(text, "  at {place}, in {function}")
        }
        Source { place: Some(place), name: None } => writeln!(text, "  at {place}"),
        _ if ident.is_some() => writeln!(text, "  build with -g to see names and lines"),
        _ => Ok(()),
    };
    text.extend(notes.iter().flat_map(|note| ["  ", note, "\n"]));
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: C's `stdout` is always a stream. Aborting would lose what it has buffered.
    unsafe { libc::fflush(stdout) };
    log::write(&text);
    watchers::aborting();
    std::process::abort()
}

#[cold]
pub(crate) fn stop(ident: Option<&Ident>, error: &Error) -> ! {
    let notes = match error {
        Error::NoImage { .. } => devices::explanation(),
        _ => advice(error).map(String::from).into_iter().collect(),
    };
    // flang places its items but not its regions, and `-g` does not change that.
    let ident = ident.filter(|_| Source::of_construct(ident).place.is_some() || !is_placed(error));
    stop_with(ident, format_args!("{}", describe(error)), &notes)
}

/// Whether the error is about an item whose declaration is known.
fn is_placed(error: &Error) -> bool {
    match error {
        Error::Map(MapError::Overlaps { label, .. } | MapError::Absent { label, .. })
        | Error::OutOfMemory { label, .. } => Source::of_item(*label).place.is_some(),
        _ => false,
    }
}

/// The error's message, with the names of the variables in it.
pub(crate) fn describe(error: &Error) -> String {
    match error {
        Error::Map(MapError::Overlaps { requested, label, existing }) => format!(
            "{}, {requested}, overlaps {}, without lying inside it",
            Source::of_item(*label),
            describe_mapping(existing),
        ),
        Error::Map(MapError::Absent { requested, label }) => {
            format!(
                "{}, {requested}, has the present modifier, but is not mapped",
                Source::of_item(*label)
            )
        }
        Error::OutOfMemory { device, range, label, failure } => {
            let item = Source::of_item(*label);
            let said = if let Failure::Exhausted(said) = failure {
                format!(": {said}")
            } else {
                String::new()
            };
            format!("device {device} has no memory left for {item}, {range}{said}")
        }
        other => other.to_string(),
    }
}

fn describe_mapping(mapping: &Mapping) -> String {
    let how = match mapping.owner {
        Owner::Construct => "is already mapped",
        Owner::Program => "is mapped by omp_target_associate_ptr",
        Owner::Image => "is mapped by declare target",
    };
    format!("{}, {}, which {how}", Source::of_item(mapping.label), mapping.range)
}

fn advice(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Map(MapError::Overlaps { .. }) => {
            "a mapping cannot grow: map the whole section first, or unmap the earlier part"
        }
        Error::Map(MapError::Absent { .. }) => {
            "map all of it first with `target data` or `target enter data`, on the same device"
        }
        Error::OutOfMemory { .. } => "check the section's length, or map less at a time",
        _ => return None,
    })
}
