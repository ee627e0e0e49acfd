//! Places in the program's source.

use std::fmt;
use std::path::{Path, PathBuf};

use offramp_core::HostAddr;
use offramp_core::check::SourceSite;
use offramp_diagnostics::{Source, Symbolizer};
use offramp_system::loader::LoadedObject;
use offramp_system::signal;

use crate::checker::Checker;

/// Gives a line for each call at these addresses, each in its ELF file, that is in a program's own source.
type FindLines = fn(&[(&Path, usize)]) -> Vec<String>;

/// Who reads the host's debug information.
pub(crate) enum Lines {
    Worker(Symbolizer),
    Here(FindLines),
}

/// One call in a kernel's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourceFrame {
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) function: String,
}

impl SourceFrame {
    pub(crate) fn new(file: &str, line: u32, function: &str) -> Self {
        let file: String = offramp_lines::shorten(Path::new(file)).display().to_string();
        Self { file, line, function: function.into() }
    }

    pub(crate) fn is_own(&self) -> bool {
        offramp_lines::is_own(&self.file)
    }

    /// Whether its function is a region's body, whose caller is only the construct again.
    pub(crate) fn is_outlined(&self) -> bool {
        ["__omp_", "omp_outlined", ".omp_", "_omp_reduction"]
            .iter()
            .any(|it| self.function.contains(it))
    }
}

impl fmt::Display for SourceFrame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)?;
        if self.is_outlined() || self.function.is_empty() {
            return Ok(());
        }
        write!(out, ", in {}", self.function)
    }
}

/// A place in the host's code.
pub(crate) struct Position {
    /// `file:line`, or else an address in a file.
    pub(crate) text: String,
    pub(super) function: Option<String>,
    pub(super) is_line: bool,
    /// The lines of the calls that led to it, as far as they are known.
    pub(super) callers: Vec<String>,
}

impl Position {
    pub(crate) fn of(checker: &Checker, site: SourceSite) -> Option<Self> {
        let line =
            |text: String, function| Self { text, function, is_line: true, callers: Vec::new() };
        if let Some(place) = site.rust {
            return Some(line(format!("{}:{}", place.file(), place.line()), None));
        }
        let source = Source::at(site.location);
        match source.line() {
            Some(text) => Some(line(text, source.name)),
            // A return address may be the first of the next line.
            None => Self::of_frames(checker, &[site.caller.0.checked_sub(1)?]),
        }
    }

    /// The same for the call that this thread is in, with its callers.
    pub(super) fn of_this_call(checker: &Checker, site: SourceSite) -> Option<Self> {
        let position: Self = Self::of(checker, site)?;
        let frames: [usize; 64] = signal::backtrace(None);
        let first: usize = frames.iter().position(|&it| it + 1 == site.caller.0).unwrap_or(0);
        let Some(innermost) = Self::of_frames(checker, &frames[first..]).filter(|it| it.is_line)
        else {
            return Some(position);
        };

        // A Rust program has the runtime's own calls in front.
        let lines = [innermost.text].into_iter().chain(innermost.callers);
        let is_before = |line: &String| site.rust.is_some() && !line.ends_with(&position.text);
        let callers =
            lines.skip_while(is_before).skip(1).filter(|line| *line != position.text).collect();
        Some(Self { callers, ..position })
    }

    /// The innermost of the host's code addresses that is in the program's own source.
    pub(crate) fn of_frames(checker: &Checker, frames: &[usize]) -> Option<Self> {
        let own = HostAddr::of(Self::of_frames as *const ());
        let is_foreign = |object: &LoadedObject| {
            let is_ours: bool =
                object.range.contains(own) || object.path().ends_with("libofframp_interposer.so");
            !is_ours || matches!(checker.lines, Lines::Here(_))
        };
        let in_file = |&address: &usize| {
            let object = LoadedObject::holding(HostAddr(address)).filter(is_foreign)?;
            Some((object.path().canonicalize().ok()?, address - object.bias))
        };
        let files: Vec<(PathBuf, usize)> = frames.iter().filter_map(in_file).collect();
        let borrowed: Vec<(&Path, usize)> = files.iter().map(|(file, at)| (&**file, *at)).collect();
        let (file, offset) = files.first()?;

        let mut lines: Vec<String> = match &checker.lines {
            Lines::Worker(symbolizer) => symbolizer.stack(&borrowed),
            Lines::Here(find) => find(&borrowed),
        };
        lines.dedup();
        let mut lines = lines.into_iter();
        let line: Option<String> = lines.next();
        let is_line: bool = line.is_some();
        let text: String = line.unwrap_or_else(|| {
            format!("{}+{offset:#x}", file.file_name().unwrap_or_default().display())
        });
        Some(Self { text, function: None, is_line, callers: lines.collect() })
    }
}
