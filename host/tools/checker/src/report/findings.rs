//! What has been found and checked so far, and what the run ends with.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use offramp_core::check::{Finding, Level, Policy};
use offramp_system::fork::PerProcess;
use offramp_system::stdio::CStream;
use offramp_system::sync::Mutex;
use offramp_system::{environment, rank, stderr};

use super::{Words, printable, sarif};

/// A finding that has been given.
#[derive(Clone, Copy)]
pub(crate) struct FindingId(usize);

struct FindingEntry {
    finding: Finding,
    /// Its line and variable.
    about: String,
    count: u64,
}

#[derive(Default)]
struct Launches {
    count: u64,
    /// Each with its device's index.
    kernels: HashSet<(i32, usize)>,
}

#[derive(Default)]
struct Tally {
    entries: Vec<FindingEntry>,
    known: HashMap<(Finding, String), usize>,
    exact: Launches,
    sampled: Launches,
    has_errors: bool,
    /// Whether a checked device has had any call.
    has_checked: bool,
    notes: Vec<String>,
    is_concluded: bool,
}

pub(crate) struct Findings {
    pub(super) policy: Policy,
    sarif: Option<PathBuf>,
    /// The exit status after any finding, if the user has chosen one.
    status: Option<i32>,
    /// The child of a `fork` answers for its own findings.
    tally: PerProcess<Mutex<Tally>>,
}

fn read_policy() -> Policy {
    let mut policy = Policy::default();
    for (name, level) in
        [("OFFRAMP_CHECK_ALLOW", Level::Allow), ("OFFRAMP_CHECK_DENY", Level::Deny)]
    {
        let list = std::env::var_os(name).unwrap_or_default();
        for word in list.to_string_lossy().split(',').filter(|word| !word.trim().is_empty()) {
            match word.parse() {
                Ok(selector) => policy.0.push((selector, level)),
                Err(why) => stderr::warn(format_args!("part of {name} is ignored: {why}")),
            }
        }
    }
    policy
}

fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

impl Launches {
    fn describe(&self, how: &str) -> Option<String> {
        let kernels: String = counted(self.kernels.len() as u64, "kernel", "kernels");
        (self.count > 0)
            .then(|| format!("{} of {kernels} {how}", counted(self.count, "launch", "launches")))
    }
}

impl Tally {
    fn summary(&self) -> String {
        let parts = [self.exact.describe("exactly"), self.sampled.describe("by sampling")];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        let checked: String =
            if parts.is_empty() { "no kernel".into() } else { parts.join(", and ") };
        let found: String = match self.entries.len() {
            0 => "no findings".into(),
            count => counted(count as u64, "finding", "findings"),
        };

        let mut text: String = format!("checked {checked}: {found}\n");
        for FindingEntry { finding, about, count } in &self.entries {
            // A race that is known is not looked for again.
            let repeats: String = if *count > 1 && *finding != Finding::Race {
                format!(", {count} times")
            } else {
                String::new()
            };
            text += &format!("  {}: {}{repeats}\n", finding.name(), printable(about));
        }
        text.extend(self.notes.iter().map(|note| format!("  note: {note}\n")));
        text
    }
}

impl Findings {
    /// The exit status after an error.
    pub(crate) const FAILED: i32 = 1;

    pub(crate) fn from_environment() -> Self {
        let sarif = environment::path("OFFRAMP_CHECK_REPORT");
        Self {
            policy: read_policy(),
            // The program may change its folder.
            sarif: sarif.and_then(|path| std::path::absolute(path).ok()),
            status: environment::number("OFFRAMP_CHECK_EXITCODE", 1..=255).map(|it| it as i32),
            tally: PerProcess::new(),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Tally) -> T) -> T {
        work(&mut self.tally.get().lock())
    }

    pub(crate) fn count_call(&self) {
        self.with(|tally| tally.has_checked = true);
    }

    pub(crate) fn count_exact(&self, kernel: (i32, usize)) {
        self.with(|tally| {
            tally.exact.count += 1;
            tally.exact.kernels.insert(kernel);
        });
    }

    /// Counts a launch of `kernel`, with any others that have not been counted.
    pub(crate) fn count_sampled(&self, kernel: (i32, usize), launches: u64) {
        self.with(|tally| tally.sampled.kernels.insert(kernel));
        self.count_more_sampled(launches);
    }

    pub(crate) fn count_more_sampled(&self, launches: u64) {
        self.with(|tally| tally.sampled.count += launches);
    }

    pub(crate) fn count_repeats(&self, FindingId(index): FindingId, repeats: u64) {
        self.with(|tally| {
            tally.entries.get_mut(index).into_iter().for_each(|it| it.count += repeats)
        });
    }

    /// Has the summary say what was left unchecked.
    pub(crate) fn note(&self, note: String) {
        self.with(|tally| tally.notes.extend((!tally.notes.contains(&note)).then_some(note)));
    }

    pub(super) fn add(&self, words: &Words, level: Level) -> FindingId {
        let variable = words.detail("variable").and_then(|it| it.text.split(", ").next());
        let about: Vec<&str> = words.place().into_iter().chain(variable).collect();
        let about: String =
            if words.place().is_some() { about.join(", ") } else { words.headline.clone() };
        // With no line to go by, only the same words are the same finding.
        let key: String =
            if words.place().is_some() { about.clone() } else { words.body() + &about };

        let (index, is_new) = self.with(|tally| {
            tally.has_errors |= level == Level::Deny;
            let index: usize =
                *tally.known.entry((words.finding, key)).or_insert(tally.entries.len());
            let is_new: bool = index == tally.entries.len();
            tally.entries.extend(is_new.then_some(FindingEntry {
                finding: words.finding,
                about,
                count: 0,
            }));
            tally.entries[index].count += 1;
            (index, is_new)
        });

        if is_new {
            let severity: &str = if level == Level::Deny { "error" } else { "warning" };
            let (headline, name) = (printable(&words.headline), words.finding.name());
            // What the program printed before comes first.
            CStream::Out.flush();
            stderr::write(&format!(
                "{}: {severity}: {headline} [{name}]\n{}",
                rank::prefix(),
                words.body()
            ));
            self.write_sarif(|path| sarif::add_result(path, words, severity));
        }
        FindingId(index)
    }

    fn write_sarif(&self, write: impl FnOnce(&std::path::Path) -> std::io::Result<()>) {
        if let Some(path) = &self.sarif
            && let Err(why) = write(path)
        {
            stderr::warn(format_args!("the report {} cannot be written: {why}", path.display()));
        }
    }

    pub(crate) fn has_checked(&self) -> bool {
        self.with(|tally| tally.has_checked)
    }

    /// Under `--deny`, a run in which nothing was checked fails.
    pub(crate) fn nothing_was_checked(&self) {
        if self.policy.denies_any() {
            stderr::error(format_args!("nothing was checked, so --deny fails the run"));
            self.with(|tally| tally.has_errors = true);
        }
    }

    /// Prints the summary, once. Gives the exit status, unless the program's own is to stand.
    pub(crate) fn conclude(&self) -> Option<i32> {
        let (summary, is_shown, has_checked, status) = self.with(|tally| {
            let has_findings: bool = !tally.entries.is_empty();
            let is_first: bool = !std::mem::replace(&mut tally.is_concluded, true);
            let is_shown: bool = has_findings || tally.exact.count + tally.sampled.count > 0;
            let chosen: Option<i32> = self.status.filter(|_| has_findings || tally.has_errors);
            let status: Option<i32> = chosen.or(tally.has_errors.then_some(Self::FAILED));
            (is_first.then(|| tally.summary()), is_shown, tally.has_checked, status)
        });

        if let Some(summary) = summary {
            if is_shown {
                CStream::Out.flush();
                stderr::write(&format!("{}: {summary}", rank::prefix()));
            }
            self.write_sarif(|path| sarif::add_invocation(path, &summary, has_checked));
        }
        status
    }
}
