//! A runtime's errors, with the names of the variables in them, and what to do about each.

use offramp_core::mapping::{MapError, Mapping, Owner};
use offramp_plugin::Failure;
use offramp_runtime::internal::Error;

use crate::source::Source;

/// Whether the error is about an item whose declaration is known.
pub fn is_placed(error: &Error) -> bool {
    match error {
        Error::Map(MapError::Overlaps { label, .. } | MapError::Absent { label, .. })
        | Error::OutOfMemory { label, .. } => Source::of_item(*label).place.is_some(),
        _ => false,
    }
}

/// The error's message, with the names of the variables in it.
pub fn describe(error: &Error) -> String {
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

/// How to put the error right, if there is a usual way.
pub fn advice(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Map(MapError::Overlaps { .. }) => {
            "a mapping cannot grow: map the whole section first, or unmap the earlier part"
        }
        Error::Map(MapError::Absent { .. }) => {
            "map all of it first with `target data` or `target enter data`, on the same device"
        }
        Error::Disagreement { .. } => "build all with the same `#pragma omp requires`",
        Error::OutOfMemory { .. } => "check the section's length, or map less at a time",
        _ => return None,
    })
}
