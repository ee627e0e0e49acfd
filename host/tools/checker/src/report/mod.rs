//! The form of a report.

mod findings;
mod names;
mod places;
mod sarif;

use std::fmt::Display;

use offramp_core::check::{Allocation, AllocationName, Finding, Level, Origin, SourceSite};
use offramp_diagnostics::{Source, without_column};

pub(crate) use self::findings::{FindingId, Findings};
use self::names::source_of;
pub(crate) use self::names::{Language, in_clause, spelling, title, unmangled};
pub(crate) use self::places::{Lines, Position, SourceFrame};
use crate::checker::Checker;
use crate::current::current_site;

/// The most calls that are shown of one stack.
const MAX_CALLERS: usize = 8;

/// The labels of the line that a finding is filed under, the best first.
const MAIN_LABELS: [&str; 4] = ["in kernel", "on host", "construct", "call"];

/// One line under a headline.
struct ReportLine {
    label: &'static str,
    text: String,
    /// `file:line`, if it starts with that.
    place: Option<String>,
}

/// All that is said of one finding.
pub(crate) struct Words {
    finding: Finding,
    headline: String,
    details: Vec<ReportLine>,
}

impl Words {
    fn detail(&self, label: &str) -> Option<&ReportLine> {
        self.details.iter().find(|detail| detail.label == label)
    }

    /// The line that it is filed under.
    fn place(&self) -> Option<&str> {
        MAIN_LABELS.iter().find_map(|label| self.detail(label)?.place.as_deref())
    }

    fn body(&self) -> String {
        let line = |ReportLine { label, text, .. }: &ReportLine| {
            format!(
                "  {:11}{}\n",
                if label.is_empty() { String::new() } else { format!("{label}:") },
                printable(text)
            )
        };
        self.details.iter().map(line).collect()
    }
}

/// Names and paths come from the program, and must not steer a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

/// A report that is being put together.
#[must_use]
pub(crate) struct Diagnostic<'a> {
    checker: &'a Checker,
    words: Words,
    lacks_debug_information: bool,
}

impl<'a> Diagnostic<'a> {
    /// Of a kernel's fault, unless it is said to be of something else.
    pub(crate) fn new(checker: &'a Checker, headline: impl Display) -> Self {
        let words = Words {
            finding: Finding::KernelFault,
            headline: headline.to_string(),
            details: Vec::new(),
        };
        Self { checker, words, lacks_debug_information: false }
    }

    pub(crate) fn of(mut self, finding: Finding) -> Self {
        self.words.finding = finding;
        self
    }

    pub(crate) fn line(mut self, label: &'static str, text: impl Display) -> Self {
        self.words.details.push(ReportLine { label, text: text.to_string(), place: None });
        self
    }

    fn placed(mut self, label: &'static str, place: String, text: impl Display) -> Self {
        self.words.details.push(ReportLine { label, text: text.to_string(), place: Some(place) });
        self
    }

    pub(crate) fn position(mut self, label: &'static str, position: Option<Position>) -> Self {
        let Some(Position { text, function, is_line, callers }) = position else { return self };
        self.lacks_debug_information |= !is_line;
        let whole: String = function.map_or_else(|| text.clone(), |it| format!("{text}, in {it}"));
        let report =
            if is_line { self.placed(label, text, whole) } else { self.line(label, whole) };
        let callers = callers.into_iter().take(MAX_CALLERS);
        callers.fold(report, |report, line| {
            report.placed("", line.clone(), format_args!("called from {line}"))
        })
    }

    /// The construct, or the call of a routine, at `site`.
    pub(crate) fn site(self, site: SourceSite) -> Self {
        let find = if site == current_site() { Position::of_this_call } else { Position::of };
        let position: Option<Position> = find(self.checker, site);
        self.position(if site.location.0 == 0 { "call" } else { "construct" }, position)
    }

    /// The line in a kernel, if it is known.
    pub(crate) fn in_kernel(self, line: Option<String>) -> Self {
        line.into_iter().fold(self, |report, line| report.placed("in kernel", line.clone(), line))
    }

    /// A stack in a kernel, from its first call in the program's own source to its region.
    pub(crate) fn frames(self, label: &'static str, frames: &[SourceFrame]) -> Self {
        let frames: &[SourceFrame] =
            &frames[frames.iter().position(SourceFrame::is_own).unwrap_or(0)..];
        let count: usize =
            frames.iter().position(SourceFrame::is_outlined).map_or(frames.len(), |it| it + 1);
        let shown = frames.iter().take(count.min(1 + MAX_CALLERS)).enumerate();
        shown.fold(self, |report, (depth, frame)| {
            let place: String = format!("{}:{}", frame.file, frame.line);
            match depth {
                0 => report.placed(label, place, frame),
                _ => report.placed("", place, format_args!("called from {frame}")),
            }
        })
    }

    pub(crate) fn variable(self, name: &AllocationName) -> Self {
        let Source { name, place } = source_of(self.checker, name);
        let declared = place.map(|place| format!("declared at {}", without_column(&place)));
        let parts: Vec<String> =
            name.map(|name| format!("`{name}`")).into_iter().chain(declared).collect();
        if parts.is_empty() { self } else { self.line("variable", parts.join(", ")) }
    }

    /// An allocation's variable, and where it was made and freed.
    pub(crate) fn history(self, allocation: &Allocation) -> Self {
        let (made, ended) = match allocation.origin {
            Origin::Routine | Origin::Shared => ("allocated", "freed"),
            _ => ("mapped", "unmapped"),
        };
        let (checker, len) = (self.checker, allocation.placement.section.len());
        let bare = |site: SourceSite| {
            Position::of(checker, site).map(|it| Position {
                function: None,
                callers: Vec::new(),
                ..it
            })
        };

        let mut report: Self =
            self.variable(&allocation.name).position(made, bare(allocation.made_at));
        if let Some(detail) = report.words.details.last_mut().filter(|detail| detail.label == made)
        {
            detail.text += &format!(", {len} bytes");
        }
        report.position(ended, allocation.freed_at.and_then(bare))
    }

    /// Which element of `width` bytes is at this offset. With no width, only the byte is known.
    pub(crate) fn element(self, language: Language, offset: isize, width: usize) -> Self {
        let first = isize::from(language == Language::Fortran);
        match offset.checked_div_euclid(width.cast_signed()) {
            Some(index) => self.line(
                "element",
                format_args!("{}, counted from {first} in steps of {width} bytes", index + first),
            ),
            None => self.line("element", format_args!("the one at byte {offset}")),
        }
    }

    pub(crate) fn fix(self, text: impl Display) -> Self {
        self.line("fix", text)
    }

    fn finish(self) -> Words {
        match self.lacks_debug_information {
            true => self.line("note", "build with -g to see names and lines").words,
            false => self.words,
        }
    }

    /// Prints it, unless it is silenced or has been given. The program goes on.
    pub(crate) fn give(self) -> Option<FindingId> {
        let (findings, words) = (&self.checker.findings, self.finish());
        let places: Vec<&str> =
            MAIN_LABELS.iter().filter_map(|it| words.detail(it)?.place.as_deref()).collect();
        let level: Level = findings.policy.level(words.finding, &places);
        (level != Level::Allow).then(|| findings.add(&words, level))
    }

    /// Prints it as an error, and ends the program.
    pub(crate) fn stop(self) -> ! {
        let checker: &Checker = self.checker;
        checker.findings.add(&self.finish(), Level::Deny);
        checker.stop()
    }
}
