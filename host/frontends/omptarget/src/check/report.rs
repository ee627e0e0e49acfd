//! The form of a report, and the names and lines in it.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use offramp_core::HostAddr;
use offramp_core::check::{Allocation, Name, Origin, Site};
use offramp_core::mapping::Label;
use offramp_runtime::internal::LoadedObject;
use offramp_system::rank;

use super::CHECKER;
use super::devices::state;
use crate::source::{Source, without_column};
use crate::{log, watchers};

/// The exit status after an error.
const FAILED: i32 = 1;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn fcloseall() -> i32;
}

/// A headline, and labelled lines under it.
#[must_use]
pub(super) struct Report {
    headline: String,
    lines: String,
    lacks_debug_information: bool,
}

/// A place in the program.
pub(super) struct Position {
    /// `file:line`, or else an address in a file.
    pub(super) text: String,
    function: Option<String>,
    is_line: bool,
}

impl Position {
    pub(super) fn of(site: Site) -> Option<Self> {
        let source = Source::at(site.location);
        match source.line() {
            Some(text) => Some(Self { text, function: source.name, is_line: true }),
            // A return address may be the first of the next line.
            None => Self::of_frames(&[site.caller.0.checked_sub(1)?]),
        }
    }

    /// The innermost of the host's code addresses that is in the program's own source.
    pub(super) fn of_frames(frames: &[usize]) -> Option<Self> {
        let own = HostAddr::of(&raw const CHECKER);
        let in_file = |&address: &usize| {
            let object =
                LoadedObject::holding(HostAddr(address)).filter(|it| !it.range.contains(own))?;
            Some((object.path().canonicalize().ok()?, address - object.bias))
        };
        let files: Vec<(PathBuf, usize)> = frames.iter().filter_map(in_file).collect();
        let borrowed: Vec<(&Path, usize)> = files.iter().map(|(file, at)| (&**file, *at)).collect();
        let line = offramp_isolation::locate_in_file(&CHECKER.get()?.folder, &borrowed);
        let (file, offset) = files.first()?;
        let is_line = line.is_some();
        let text = line.unwrap_or_else(|| {
            format!("{}+{offset:#x}", file.file_name().unwrap_or_default().display())
        });
        Some(Self { text, function: None, is_line })
    }
}

/// flang names an array's descriptor, but gives its elements only the place of the declaration.
fn name_declared_at(place: &str) -> Option<String> {
    let mut labels: HashSet<Label> = HashSet::new();
    for (index, _) in offramp_isolation::devices() {
        let label = |name: &Name| if let Name::Item(label) = name { Some(*label) } else { None };
        labels.extend(state(index).ledger.names().filter_map(label));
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

fn source_of(name: &Name) -> Source {
    match name {
        Name::Item(label) => match Source::of_item(*label) {
            Source { name: None, place: Some(place) } => {
                Source { name: name_declared_at(&place), place: Some(place) }
            }
            source => source,
        },
        Name::Symbol(symbol) => {
            Source { name: Some(unmangled(symbol).unwrap_or_else(|| symbol.clone())), place: None }
        }
    }
}

/// What the program calls it, if that is known.
pub(super) fn spelling(name: &Name) -> Option<String> {
    source_of(name).name
}

/// What to call an allocation in a headline.
pub(super) fn title(allocation: &Allocation) -> String {
    match (spelling(&allocation.name), allocation.origin) {
        (Some(name), _) => format!("`{name}`"),
        (_, Origin::Routine | Origin::Shared) => "a block from omp_target_alloc".into(),
        (_, Origin::Private) => "a region's private copy".into(),
        (_, Origin::Mapping(_) | Origin::Variable(_)) => "a mapping".into(),
    }
}

impl Report {
    pub(super) fn new(headline: impl Display) -> Self {
        Self {
            headline: headline.to_string(),
            lines: String::new(),
            lacks_debug_information: false,
        }
    }

    pub(super) fn line(mut self, label: &str, text: impl Display) -> Self {
        // Writing to a string cannot fail.
        let _ = writeln!(self.lines, "  {:11}{text}", format!("{label}:"));
        self
    }

    pub(super) fn position(mut self, label: &str, position: Option<Position>) -> Self {
        let Some(Position { text, function, is_line }) = position else { return self };
        self.lacks_debug_information |= !is_line;
        match function {
            Some(function) => self.line(label, format_args!("{text}, in {function}")),
            None => self.line(label, text),
        }
    }

    /// The construct, or the call of a routine, at `site`.
    pub(super) fn site(self, site: Site) -> Self {
        self.position(if site.location.0 == 0 { "call" } else { "construct" }, Position::of(site))
    }

    /// The line in a kernel, if it is known.
    pub(super) fn in_kernel(self, line: Option<String>) -> Self {
        line.into_iter().fold(self, |report, line| report.line("in kernel", line))
    }

    pub(super) fn variable(self, name: &Name) -> Self {
        match source_of(name) {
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
    pub(super) fn history(self, allocation: &Allocation) -> Self {
        let (made, ended) = match allocation.origin {
            Origin::Routine | Origin::Shared => ("allocated", "freed"),
            _ => ("mapped", "unmapped"),
        };
        let len = allocation.placement.section.len();
        let bare = |site: Site| Position::of(site).map(|it| Position { function: None, ..it });
        let made_at = bare(allocation.made_at)
            .map(|it| Position { text: format!("{}, {len} bytes", it.text), ..it });
        self.variable(&allocation.name)
            .position(made, made_at)
            .position(ended, allocation.freed_at.and_then(bare))
    }

    pub(super) fn fix(self, text: impl Display) -> Self {
        self.line("fix", text)
    }

    pub(super) fn print(mut self, severity: &str, tag: &str) {
        if self.lacks_debug_information {
            self = self.line("note", "build with -g to see names and lines");
        }
        let prefix = rank::prefix();
        // SAFETY: C's `stdout` is always a stream. What the program printed before comes first.
        unsafe { libc::fflush(stdout) };
        log::write(&format!("{prefix}: {severity}: {}{tag}\n{}", self.headline, self.lines));
    }

    /// Prints an error, and ends the program. Its exit handlers would only use the devices again.
    pub(super) fn stop(self, tag: &str) -> ! {
        self.print("error", tag);
        watchers::aborting();
        offramp_isolation::end_workers();
        // SAFETY: this flushes the program's streams as `exit` would, and the process then ends.
        unsafe {
            fcloseall();
            libc::_exit(FAILED)
        }
    }
}

/// Makes this thread the one that reports an error. Any other waits here for the end.
pub(super) fn take_the_floor() {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    while IS_TAKEN.swap(true, Ordering::Relaxed) {
        std::thread::sleep(Duration::from_secs(1));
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
