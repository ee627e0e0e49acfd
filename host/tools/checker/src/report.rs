//! The form of a report, and the names and lines in it.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use offramp_core::HostAddr;
use offramp_core::check::{Allocation, Name, Origin, Site};
use offramp_core::mapping::Label;
use offramp_diagnostics::{Source, without_column};
use offramp_system::loader::LoadedObject;
use offramp_system::stdio::CStream;
use offramp_system::{rank, stderr};

use crate::checker::Checker;

/// A headline, and labelled lines under it.
#[must_use]
pub(crate) struct Report<'a> {
    checker: &'a Checker,
    headline: String,
    lines: String,
    lacks_debug_information: bool,
}

/// A place in the program.
pub(crate) struct Position {
    /// `file:line`, or else an address in a file.
    pub(crate) text: String,
    function: Option<String>,
    is_line: bool,
}

impl Position {
    pub(crate) fn of(checker: &Checker, site: Site) -> Option<Self> {
        let source = Source::at(site.location);
        match source.line() {
            Some(text) => Some(Self { text, function: source.name, is_line: true }),
            // A return address may be the first of the next line.
            None => Self::of_frames(checker, &[site.caller.0.checked_sub(1)?]),
        }
    }

    /// The innermost of the host's code addresses that is in the program's own source.
    pub(crate) fn of_frames(checker: &Checker, frames: &[usize]) -> Option<Self> {
        let own = HostAddr::of(Self::of_frames as *const ());
        let in_file = |&address: &usize| {
            let object =
                LoadedObject::holding(HostAddr(address)).filter(|it| !it.range.contains(own))?;
            Some((object.path().canonicalize().ok()?, address - object.bias))
        };
        let files: Vec<(PathBuf, usize)> = frames.iter().filter_map(in_file).collect();
        let borrowed: Vec<(&Path, usize)> = files.iter().map(|(file, at)| (&**file, *at)).collect();

        let line = checker.symbolizer.locate(&borrowed);
        let (file, offset) = files.first()?;
        let is_line = line.is_some();
        let text = line.unwrap_or_else(|| {
            format!("{}+{offset:#x}", file.file_name().unwrap_or_default().display())
        });
        Some(Self { text, function: None, is_line })
    }
}

/// flang names an array's descriptor, but gives its elements only the place of the declaration.
fn name_declared_at(checker: &Checker, place: &str) -> Option<String> {
    let mut labels: HashSet<Label> = HashSet::new();
    for (index, _) in checker.devices() {
        let label = |name: &Name| if let Name::Item(label) = name { Some(*label) } else { None };
        labels.extend(checker.state(index).ledger.names().filter_map(label));
    }
    let mut sources = labels.into_iter().map(Source::of_item);
    sources.find(|it| it.name.is_some() && it.place.as_deref() == Some(place))?.name
}

/// The source's name for a variable of a Fortran module, or for a C++ one outside any template.
fn unmangled(symbol: &str) -> Option<String> {
    if symbol.starts_with("_Q") {
        return Some(symbol.rsplit_once('E')?.1.into());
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

fn source_of(checker: &Checker, name: &Name) -> Source {
    match name {
        Name::Item(label) => match Source::of_item(*label) {
            Source { name: None, place: Some(place) } => {
                Source { name: name_declared_at(checker, &place), place: Some(place) }
            }
            source => source,
        },
        Name::Symbol(symbol) => {
            Source { name: Some(unmangled(symbol).unwrap_or_else(|| symbol.clone())), place: None }
        }
    }
}

/// What the program calls it, if that is known.
pub(crate) fn spelling(checker: &Checker, name: &Name) -> Option<String> {
    source_of(checker, name).name
}

/// What to call an allocation in a headline.
pub(crate) fn title(checker: &Checker, allocation: &Allocation) -> String {
    match (spelling(checker, &allocation.name), allocation.origin) {
        (Some(name), _) => format!("`{name}`"),
        (_, Origin::Routine | Origin::Shared) => "a block from omp_target_alloc".into(),
        (_, Origin::Private) => "a region's private copy".into(),
        (_, Origin::Mapping(_) | Origin::Variable(_)) => "a mapping".into(),
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(checker: &'a Checker, headline: impl Display) -> Self {
        Self {
            checker,
            headline: headline.to_string(),
            lines: String::new(),
            lacks_debug_information: false,
        }
    }

    pub(crate) fn line(mut self, label: &str, text: impl Display) -> Self {
        // Writing to a string cannot fail.
        let _ = writeln!(self.lines, "  {:11}{text}", format!("{label}:"));
        self
    }

    pub(crate) fn position(mut self, label: &str, position: Option<Position>) -> Self {
        let Some(Position { text, function, is_line }) = position else { return self };
        self.lacks_debug_information |= !is_line;
        match function {
            Some(function) => self.line(label, format_args!("{text}, in {function}")),
            None => self.line(label, text),
        }
    }

    /// The construct, or the call of a routine, at `site`.
    pub(crate) fn site(self, site: Site) -> Self {
        let checker: &Checker = self.checker;
        self.position(
            if site.location.0 == 0 { "call" } else { "construct" },
            Position::of(checker, site),
        )
    }

    /// The line in a kernel, if it is known.
    pub(crate) fn in_kernel(self, line: Option<String>) -> Self {
        line.into_iter().fold(self, |report, line| report.line("in kernel", line))
    }

    pub(crate) fn variable(self, name: &Name) -> Self {
        match source_of(self.checker, name) {
            Source { name: Some(name), place: Some(place) } => self
                .line("variable", format_args!("`{name}`, declared at {}", without_column(&place))),
            Source { name: Some(name), place: None } => {
                self.line("variable", format_args!("`{name}`"))
            }
            Source { name: None, place: Some(place) } => {
                self.line("variable", format_args!("declared at {}", without_column(&place)))
            }
            Source { name: None, place: None } => self,
        }
    }

    /// An allocation's variable, and where it was made and freed.
    pub(crate) fn history(self, allocation: &Allocation) -> Self {
        let (made, ended) = match allocation.origin {
            Origin::Routine | Origin::Shared => ("allocated", "freed"),
            _ => ("mapped", "unmapped"),
        };
        let (checker, len) = (self.checker, allocation.placement.section.len());
        let bare =
            |site: Site| Position::of(checker, site).map(|it| Position { function: None, ..it });
        let made_at = bare(allocation.made_at)
            .map(|it| Position { text: format!("{}, {len} bytes", it.text), ..it });
        self.variable(&allocation.name)
            .position(made, made_at)
            .position(ended, allocation.freed_at.and_then(bare))
    }

    pub(crate) fn fix(self, text: impl Display) -> Self {
        self.line("fix", text)
    }

    pub(crate) fn print(mut self, severity: &str, tag: &str) {
        if self.lacks_debug_information {
            self = self.line("note", "build with -g to see names and lines");
        }
        let prefix = rank::prefix();
        // What the program printed before comes first.
        CStream::Out.flush();
        stderr::write(&format!("{prefix}: {severity}: {}{tag}\n{}", self.headline, self.lines));
    }

    /// Prints an error, and ends the program.
    pub(crate) fn stop(self, tag: &str) -> ! {
        let checker: &Checker = self.checker;
        self.print("error", tag);
        checker.stop()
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
