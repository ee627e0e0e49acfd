//! `LIBOMPTARGET_PROFILE`: every construct, copy and kernel, in Chrome's trace format.

mod file;
mod paged;
mod titles;

use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};

use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::{Detail, Event, Outcome, Phase, Runtime, Shutdown, Tool};
use offramp_system::deferral::defer_signals;
use offramp_system::fork::PerProcess;
use offramp_system::sync::Mutex;
use offramp_system::{clock, rank, stderr, thread};
use serde_json::json;

use self::file::TraceFile;
pub(crate) use self::file::tagged;
use self::titles::Title;
use crate::names::{self, Names};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    Call,
    /// A copy or a kernel inside a call.
    Step,
}

/// Work that has begun.
struct OpenSpan {
    thread: u32,
    level: Nesting,
    /// All of its record but the phase and the times.
    fields: String,
    start: u64,
}

#[derive(Default)]
enum TraceOutput {
    #[default]
    Unopened,
    Open(TraceFile),
    Closed,
}

#[derive(Default)]
struct TraceState {
    output: TraceOutput,
    process: u32,
    /// Records that are not in the file yet.
    pending: String,
    /// Outermost first.
    unfinished: Vec<OpenSpan>,
}

/// Writes every call, copy and kernel to a file. The child of a `fork` writes one of its own.
pub struct Trace {
    path: PathBuf,
    state: PerProcess<Mutex<TraceState>>,
    names: Names,
}

/// Nanoseconds, shown as the format's microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

fn push_record(text: &mut String, process: u32, fields: &str, timing: fmt::Arguments<'_>) {
    // Writing to a string cannot fail.
    let _ = write!(text, ",\n{{{fields},\"pid\":{process},{timing}}}");
}

impl TraceState {
    fn open(&mut self, path: &Path) {
        self.process = std::process::id();
        let rank = rank::in_job().map(|rank| format!(" rank {rank}")).unwrap_or_default();
        let process = json!({"name": "process_name", "ph": "M", "pid": self.process, "tid": 0,
            "ts": 0, "args": {"name": names::program() + &rank}});
        let header = format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{process}");
        match TraceFile::create(path, &header) {
            Ok(file) => self.output = TraceOutput::Open(file),
            Err(error) => self.give_up(path, &error),
        }
    }

    fn give_up(&mut self, path: &Path, error: &io::Error) {
        stderr::warn(format_args!("cannot write the trace {}: {error}", path.display()));
        self.output = TraceOutput::Closed;
    }

    /// What is running now, which is what a trace should end with if the process dies.
    fn running(&self) -> String {
        let mut text = String::new();
        for OpenSpan { fields, start, .. } in &self.unfinished {
            let timing = format_args!(r#""ph":"B","ts":{}"#, Micros(*start));
            push_record(&mut text, self.process, fields, timing);
        }
        text
    }

    fn flush(&mut self) {
        let (finished, running) = (std::mem::take(&mut self.pending), self.running());
        if let TraceOutput::Open(file) = &mut self.output
            && let Err(error) = file.write(&finished, &running)
        {
            // Even a full disk lets what is no longer running be blanked out.
            let (_, path) = (file.end(""), file.path.clone());
            self.give_up(&path, &error);
        }
    }

    fn finish(&mut self) {
        self.flush();
        let running: String = self.running();
        if let TraceOutput::Open(file) = &mut self.output {
            match (file.end(&running), file.path.clone()) {
                (Ok(true), _) => {}
                (Ok(false), _) => self.output = TraceOutput::Closed,
                (Err(error), path) => self.give_up(&path, &error),
            }
        }
    }
}

impl Trace {
    /// The file is made when there is first something to trace.
    pub fn new(path: &Path, symbolizer: Option<Symbolizer>) -> Self {
        // The program may change its folder before a child of its own opens a trace.
        let path: PathBuf = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Self { path, state: PerProcess::new(), names: Names::new(symbolizer) }
    }

    fn with(&self, work: impl FnOnce(&mut TraceState)) {
        let mut state = self.state.get().lock();
        if let TraceOutput::Unopened = state.output {
            state.open(&self.path);
        }
        if let TraceOutput::Open(_) = state.output {
            work(&mut state);
        }
    }

    fn span_begins(&self, level: Nesting, title: &Title) {
        let thread: u32 = thread::id();
        let fields: String = title.fields(thread);
        self.with(|state| {
            state.unfinished.push(OpenSpan { thread, level, fields, start: clock::now() });
            state.flush();
            // The write is not part of the work.
            state.unfinished.last_mut().into_iter().for_each(|span| span.start = clock::now());
        });
    }

    /// Ends this thread's innermost span, if it is of this level.
    fn span_ends(&self, level: Nesting) {
        let (end, thread) = (clock::now(), thread::id());
        self.with(|state| {
            let is_own = |span: &OpenSpan| span.thread == thread;
            let innermost = state.unfinished.iter().rposition(is_own);
            let Some(index) = innermost.filter(|&it| state.unfinished[it].level == level) else {
                return;
            };

            let OpenSpan { fields, start, .. } = state.unfinished.remove(index);
            let (start, duration) = (Micros(start), Micros(end - start));
            let timing = format_args!(r#""ph":"X","ts":{start},"dur":{duration}"#);
            push_record(&mut state.pending, state.process, &fields, timing);
            if !state.unfinished.iter().any(is_own) {
                state.flush();
            }
        });
    }

    fn instant(&self, title: &Title) {
        let fields: String = title.fields(thread::id());
        self.with(|state| {
            let timing = format_args!(r#""ph":"i","s":"t","ts":{}"#, Micros(clock::now()));
            push_record(&mut state.pending, state.process, &fields, timing);
        });
    }
}

impl Tool for Trace {
    fn detail(&self) -> Detail {
        Detail::Everything
    }

    fn observe(&self, runtime: &Runtime, event: Event<'_>) {
        defer_signals(|| self.record(runtime, event));
    }

    fn finish(&self, shutdown: Shutdown) {
        defer_signals(|| match shutdown {
            Shutdown::Abort => self.with(TraceState::finish),
            Shutdown::Exit => self.state.get().lock().finish(),
        });
    }
}

impl Trace {
    fn record(&self, runtime: &Runtime, event: Event<'_>) {
        let names: &Names = &self.names;
        names.follow(event);
        match event {
            // A shell or launcher that only inherits the setting never gets here.
            Event::Started(_) | Event::Retired(_) => self.with(|_| {}),
            Event::Begin(site, request) => {
                let title = Title::of_request(names, site, request);
                title.iter().for_each(|title| self.span_begins(Nesting::Call, title));
            }
            Event::End(_, request, outcome) => {
                if outcome == Outcome::Failed {
                    self.span_ends(Nesting::Step);
                }
                if titles::is_traced(request) {
                    self.span_ends(Nesting::Call);
                }
            }
            Event::Mapping(site, device, note) => {
                Title::of_note(names, site, device, note)
                    .iter()
                    .for_each(|title| self.instant(title));
            }
            Event::Copy(Phase::Begin, site, device, step) => {
                self.span_begins(Nesting::Step, &Title::of_step(names, site, device, step));
            }
            Event::Launch(Phase::Begin, site, device, run) => {
                self.span_begins(
                    Nesting::Step,
                    &Title::of_kernel(names, runtime, site, device, run),
                );
            }
            Event::Copy(Phase::End, ..) | Event::Launch(Phase::End, ..) => {
                self.span_ends(Nesting::Step)
            }
            _ => {}
        }
    }
}
