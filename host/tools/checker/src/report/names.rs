//! What the program calls its variables, and the language that advice is to be in.

use std::collections::HashSet;

use offramp_core::check::{Allocation, AllocationName, Origin};
use offramp_core::mapping::Label;
use offramp_diagnostics::Source;

use crate::checker::Checker;

/// The language of an OpenMP program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    C,
    Fortran,
}

impl Language {
    pub(crate) fn of(name: &AllocationName) -> Self {
        let is_fortran: bool = match name {
            AllocationName::Item(label) => Source::is_from_flang(*label),
            AllocationName::Symbol(symbol) => symbol.starts_with("_Q"),
        };
        if is_fortran { Self::Fortran } else { Self::C }
    }

    /// A directive as it is written, in quotes.
    pub(crate) fn directive(self, text: &str) -> String {
        match self {
            Self::C => format!("`#pragma omp {text}`"),
            Self::Fortran => format!("`!$omp {text}`"),
        }
    }
}

/// The variable as a clause would have it.
pub(crate) fn in_clause(checker: &Checker, name: &AllocationName) -> String {
    spelling(checker, name).unwrap_or_else(|| "...".into())
}

/// flang names an array's descriptor, but gives its elements only the place of the declaration.
fn name_declared_at(checker: &Checker, place: &str) -> Option<String> {
    let mut labels: HashSet<Label> = HashSet::new();
    for index in checker.indexes() {
        let label = |name: &AllocationName| {
            if let AllocationName::Item(label) = name { Some(*label) } else { None }
        };
        labels.extend(checker.state(index).ledger.names().filter_map(label));
    }
    let mut sources = labels.into_iter().map(Source::of_item);
    sources.find(|it| it.name.is_some() && it.place.as_deref() == Some(place))?.name
}

/// The source's name for a variable of a Fortran module, or for a C++ one outside any template.
pub(crate) fn unmangled(symbol: &str) -> Option<String> {
    if symbol.starts_with("_Q") {
        return Some(symbol.rsplit_once('E')?.1.into());
    }
    // clang makes the name of a `static` one unique.
    if let Some((name, _)) =
        symbol.split_once("__static__").or_else(|| symbol.split_once(".static."))
    {
        return Some(unmangled(name).unwrap_or_else(|| name.into()));
    }
    let mut rest = symbol.strip_prefix("_Z")?.trim_start_matches('N');
    let mut parts: Vec<&str> = Vec::new();
    while !matches!(rest, "" | "E") {
        let counted = rest.trim_start_matches('L');
        let (len, named) = counted.split_at(counted.find(|c: char| !c.is_ascii_digit())?);
        let part;
        (part, rest) = named.split_at_checked(len.parse().ok()?)?;
        parts.push(part);
    }
    Some(parts.join("::"))
}

pub(super) fn source_of(checker: &Checker, name: &AllocationName) -> Source {
    match name {
        AllocationName::Item(label) => match Source::of_item(*label) {
            Source { name: None, place: Some(place) } => {
                Source { name: name_declared_at(checker, &place), place: Some(place) }
            }
            source => source,
        },
        AllocationName::Symbol(symbol) => {
            Source { name: Some(unmangled(symbol).unwrap_or_else(|| symbol.clone())), place: None }
        }
    }
}

/// What the program calls it, if that is known.
pub(crate) fn spelling(checker: &Checker, name: &AllocationName) -> Option<String> {
    source_of(checker, name).name
}

/// What to call an allocation in a headline.
pub(crate) fn title(checker: &Checker, allocation: &Allocation) -> String {
    match (spelling(checker, &allocation.name), allocation.origin) {
        (Some(name), _) => format!("`{name}`"),
        (_, _) if allocation.made_at.rust.is_some() => "a buffer".into(),
        (_, Origin::Routine | Origin::Shared) => "a block from omp_target_alloc".into(),
        (_, Origin::Private) => "a region's private copy".into(),
        (_, Origin::Mapping(_) | Origin::Variable(_)) => "a mapping".into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn plain_variables_are_unmangled() {
        let names =
            ["_QMledgerErates", "_ZL6factor", "_ZN4mathL2piE", "_ZN1aIiE1bE", "_Z9a", "plain"];
        let expected = [Some("rates"), Some("factor"), Some("math::pi"), None, None, None];
        assert_eq!(names.map(super::unmangled), expected.map(|name| name.map(String::from)));
    }
}
