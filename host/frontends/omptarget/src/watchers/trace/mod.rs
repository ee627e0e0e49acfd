//! `LIBOMPTARGET_PROFILE`: every construct, copy and kernel, in Chrome's trace format.

mod file;

use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use offramp_core::mapping::{Change, Note};
use offramp_runtime::internal::{Event, KernelRun, Phase};
use offramp_system::rank;
use serde_json::{Value, json};

use self::file::TraceFile;
use crate::calls::{End, Outcome, Request, Site};
use crate::devices::Place;
use crate::log;
use crate::watchers::per_process::PerProcess;
use crate::watchers::transfer::Transfer;
use crate::watchers::{self, Watcher, clock, names};

const ENDING: &str = "\n]}\n";

/// An event's name, category and arguments.
struct Title(&'static str, &'static str, Value);

/// Work that has begun.
struct Span {
    thread: i32,
    /// All of its record but the phase and the times.
    fields: String,
    start: u64,
}

#[derive(Default)]
enum Output {
    #[default]
    Unopened,
    Open(TraceFile),
    Closed,
}

#[derive(Default)]
struct State {
    output: Output,
    process: u32,
    /// Records that are not in the file yet.
    pending: String,
    /// Outermost first.
    unfinished: Vec<Span>,
}

struct Trace {
    path: OnceLock<PathBuf>,
    state: PerProcess<State>,
}

static TRACE: Trace = Trace { path: OnceLock::new(), state: PerProcess::new() };

pub(crate) fn start(path: &Path) {
    // The program may change its folder before a child of its own opens a trace.
    TRACE.path.get_or_init(|| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    watchers::add(&TRACE);
}

/// Nanoseconds, shown as the format's microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

impl Title {
    fn fields(&self, thread: i32) -> String {
        let (name, category, arguments) = (json!(self.0), self.1, &self.2);
        format!(r#""name":{name},"cat":"{category}","args":{arguments},"tid":{thread}"#)
    }
}

fn push_record(text: &mut String, process: u32, fields: &str, timing: fmt::Arguments<'_>) {
    // Writing to a string cannot fail.
    let _ = write!(text, ",\n{{{fields},\"pid\":{process},{timing}}}");
}

impl State {
    fn open(&mut self, path: &Path) {
        self.process = std::process::id();
        let rank = rank::in_job().map(|rank| format!(" rank {rank}")).unwrap_or_default();
        let process = json!({"name": "process_name", "ph": "M", "pid": self.process, "tid": 0,
            "ts": 0, "args": {"name": names::program() + &rank}});
        self.pending = format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{process}");
        match TraceFile::create(path) {
            Ok(file) => self.output = Output::Open(file),
            Err(error) => self.give_up(path, &error),
        }
        self.flush();
    }

    fn give_up(&mut self, path: &Path, error: &io::Error) {
        log::warn(format_args!("cannot write the trace {}: {error}", path.display()));
        self.output = Output::Closed;
    }

    /// What is running now, which is what a trace should end with if the process dies.
    fn ending(&self) -> String {
        let mut text = String::new();
        for Span { fields, start, .. } in &self.unfinished {
            let timing = format_args!(r#""ph":"B","ts":{}"#, Micros(*start));
            push_record(&mut text, self.process, fields, timing);
        }
        text + ENDING
    }

    fn flush(&mut self) {
        let ending = self.ending();
        if let Output::Open(file) = &mut self.output
            && let Err(error) = file.write(&mut self.pending, &ending)
        {
            // A full disk still has the room that the last ending took.
            let (_, path) = (file.end(ENDING), file.path.clone());
            self.give_up(&path, &error);
        }
    }
}

impl Trace {
    fn with(&self, work: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        if let (Output::Unopened, Some(path)) = (&state.output, self.path.get()) {
            state.open(path);
        }
        if let Output::Open(_) = state.output {
            work(&mut state);
        }
    }

    fn span_begins(&self, title: &Title) {
        let thread = clock::thread_id();
        let fields = title.fields(thread);
        self.with(|state| {
            state.unfinished.push(Span { thread, fields, start: clock::now() });
            state.flush();
            // The write is not part of the work.
            state.unfinished.last_mut().into_iter().for_each(|span| span.start = clock::now());
        });
    }

    fn span_ends(&self) {
        let (end, thread) = (clock::now(), clock::thread_id());
        self.with(|state| {
            let is_own = |span: &Span| span.thread == thread;
            let Some(index) = state.unfinished.iter().rposition(is_own) else { return };
            let Span { fields, start, .. } = state.unfinished.remove(index);
            let (start, duration) = (Micros(start), Micros(end - start));
            let timing = format_args!(r#""ph":"X","ts":{start},"dur":{duration}"#);
            push_record(&mut state.pending, state.process, &fields, timing);
            if !state.unfinished.iter().any(is_own) {
                state.flush();
            }
        });
    }

    fn instant(&self, title: &Title) {
        let fields = title.fields(clock::thread_id());
        self.with(|state| {
            let timing = format_args!(r#""ph":"i","s":"t","ts":{}"#, Micros(clock::now()));
            push_record(&mut state.pending, state.process, &fields, timing);
        });
    }

    fn finish(&self, state: &mut State) {
        state.flush();
        let ending = state.ending();
        if let Output::Open(file) = &mut state.output {
            match (file.end(&ending), file.path.clone()) {
                (Ok(true), _) => {}
                (Ok(false), _) => state.output = Output::Closed,
                (Err(error), path) => state.give_up(&path, &error),
            }
        }
    }
}

fn of_transfer(site: Site, transfer: &Transfer) -> Title {
    let arguments = json!({"line": names::line(site), "device": transfer.device.number(), "bytes": transfer.len});
    Title(transfer.name(), transfer.action.name(), arguments)
}

fn of_kernel(site: Site, device: usize, kernel: &KernelRun<'_>) -> Title {
    let (symbol, shape) = (kernel.name.to_string_lossy(), kernel.shape);
    let arguments = json!({"line": names::line(site), "device": device, "symbol": symbol,
        "teams": shape.teams[0], "threads": shape.threads[0], "iterations": shape.trip_count});
    Title(names::kernel(site), "kernel", arguments)
}

/// `None` for a call that is not traced.
fn of_request(site: Site, request: &Request<'_>) -> Option<Title> {
    let (name, category, device, bytes) = match *request {
        Request::Construct { kind, device, .. } => (kind.name(), "construct", device, None),
        Request::Allocate { place: Place::Device(device), size, .. } => {
            ("omp_target_alloc", "allocate", device, Some(size))
        }
        Request::Free { block: End { place: Place::Device(device), .. } } => {
            ("omp_target_free", "free", device, None)
        }
        _ => return Transfer::of_request(request).map(|transfer| of_transfer(site, &transfer)),
    };
    let mut arguments = json!({"line": names::line(site), "device": device.number()});
    if let Some(bytes) = bytes {
        arguments["bytes"] = bytes.into();
    }
    Some(Title(name, category, arguments))
}

fn of_note(site: Site, device: usize, note: &Note) -> Option<Title> {
    let (category, mapping) = match &note.change {
        Change::Created(mapping) => ("map", mapping),
        Change::Removed(mapping) => ("unmap", mapping),
        _ => return None,
    };
    let arguments =
        json!({"line": names::line(site), "device": device, "bytes": mapping.range.len()});
    Some(Title(names::variable(mapping.label), category, arguments))
}

impl Watcher for Trace {
    fn begin(&self, site: Site, request: &Request<'_>) {
        of_request(site, request).iter().for_each(|title| self.span_begins(title));
    }

    fn end(&self, site: Site, request: &Request<'_>, _outcome: Outcome) {
        if matches!(request, Request::Construct { .. }) || of_request(site, request).is_some() {
            self.span_ends();
        }
    }

    fn event(&self, site: Option<Site>, event: Event<'_>) {
        match (event, site) {
            // A shell or launcher that only inherits the setting never gets here.
            (Event::Started(_) | Event::Retired(_), _) => self.with(|_| {}),
            (Event::Mapping(device, note), Some(site)) => {
                of_note(site, device.0, note).iter().for_each(|title| self.instant(title));
            }
            (Event::Copy(Phase::Begin, device, step), Some(site)) => {
                if let Some(transfer) = Transfer::of_step(device, step) {
                    self.span_begins(&of_transfer(site, &transfer));
                }
            }
            (Event::Launch(Phase::Begin, device, kernel), Some(site)) => {
                self.span_begins(&of_kernel(site, device.0, kernel));
            }
            (Event::Copy(Phase::End, ..) | Event::Launch(Phase::End, ..), Some(_)) => {
                self.span_ends();
            }
            _ => {}
        }
    }

    fn aborting(&self) {
        self.with(|state| self.finish(state));
    }

    fn exiting(&self) {
        self.finish(&mut self.state.lock());
    }

    fn forked(&self) {
        self.state.abandon();
    }
}
