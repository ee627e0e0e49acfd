//! `OFFRAMP_PROFILE` and `OFFRAMP_PROFILE_REPORT`: gathering the totals for each kernel, variable and line.

mod findings;
mod history;
mod sampling;
mod summary;
mod waste;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use hashbrown::HashMap;
use offramp_core::mapping::{Change, MapType, Mapping};
use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::{
    Cause, ConstructKind, Detail, Device, Event, KernelRun, MemorySpace, Movement, Outcome, Phase,
    Pointer, Request, Runtime, Shutdown, Site, Tool, Transfer,
};
use offramp_system::deferral::defer_signals;
use offramp_system::fork::PerProcess;
use offramp_system::sync::{Mutex, MutexGuard};
use offramp_system::{clock, rank, stderr, thread};

use self::history::DeviceHistory;
use self::sampling::Sampler;
use crate::names::{KernelNames, Names};
use crate::report::Report;
use crate::trace::tagged;

/// A kernel, variable or routine, and the line that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Subject {
    line: &'static str,
    name: &'static str,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    calls: u64,
    bytes: u64,
    nanoseconds: u64,
}

impl Totals {
    fn add(&mut self, bytes: usize, nanoseconds: u64) {
        self.calls += 1;
        self.bytes += bytes as u64;
        self.nanoseconds += nanoseconds;
    }

    fn absorb(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes += other.bytes;
        self.nanoseconds += other.nanoseconds;
    }
}

#[derive(Default)]
struct KernelTotals {
    timed: Totals,
    /// The timed launches that stand for the untimed ones.
    short: Totals,
    /// The untimed launches, by thread.
    untimed: HashMap<u32, &'static sampling::Counter>,
    bytes_in: u64,
    bytes_out: u64,
}

#[derive(Default)]
struct Tallies {
    /// Each instance of a template has a symbol of its own.
    kernels: HashMap<(Subject, &'static str), KernelTotals>,
    transfers: HashMap<(Subject, Movement), Totals>,
    waste: waste::WasteFinder,
    devices: BTreeMap<usize, DeviceHistory>,
    allocation_ns: u64,
    /// The time that hashing has taken, which is not the program's.
    own_ns: u64,
    /// When the process first heard of the profile.
    start: u64,
    /// Whether the process has device code, and so deserves a report even if it did nothing.
    is_offloading: bool,
}

impl Tallies {
    fn history(&mut self, device: &Device) -> &mut DeviceHistory {
        self.devices.entry(device.number()).or_insert_with(|| DeviceHistory::of(device.origin().0))
    }

    fn since_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.start)
    }
}

/// Where a profile goes when it finishes.
pub(crate) struct Outputs {
    pub(crate) is_printed: bool,
    pub(crate) files: Vec<PathBuf>,
}

/// Totals for each kernel, variable and line. The child of a `fork` starts afresh.
pub(crate) struct Profile {
    tables: PerProcess<Mutex<Tallies>>,
    names: Names,
    sampler: Sampler,
    outputs: Outputs,
    /// The process that the files' names are for.
    first_process: u32,
    /// Whether a launch has begun or ended that the tables do not know of.
    has_launched: AtomicBool,
}

thread_local! {
    static KERNEL_START: Cell<u64> = const { Cell::new(0) };
    /// When the copy was first looked at, when it began, and what it sends.
    static TRANSFER_START: Cell<(u64, u64, Option<waste::Sent>)> = const { Cell::new((0, 0, None)) };
    /// Since when the thread's call has been getting or giving back memory, if it may have been.
    static ALLOCATION_START: Cell<Option<u64>> = const { Cell::new(None) };
    /// The thread's construct, unless it is a launch that is only counted.
    static CONSTRUCT: Cell<Option<ConstructKind>> = const { Cell::new(None) };
}

fn allocation_time(now: u64) -> u64 {
    ALLOCATION_START.take().map_or(0, |start| now - start)
}

impl Profile {
    pub(crate) fn new(outputs: Outputs, symbolizer: Option<Symbolizer>) -> Self {
        let profile = Self {
            tables: PerProcess::new(),
            names: Names::new(symbolizer),
            sampler: Sampler::new(),
            outputs,
            first_process: std::process::id(),
            has_launched: AtomicBool::new(false),
        };
        drop(profile.tables());
        profile
    }

    fn tables(&self) -> MutexGuard<'_, Tallies> {
        let make = || Mutex::new(Tallies { start: clock::now(), ..Tallies::default() });
        let mut tables = self.tables.get_or_init(make).lock();
        if self.has_launched.load(Ordering::Relaxed)
            && self.has_launched.swap(false, Ordering::Relaxed)
        {
            tables.waste.has_launched = true;
            tables.waste.record_use();
        }
        tables
    }

    /// It seldom writes, so threads that launch do not slow each other.
    #[inline]
    fn note_launch(&self) {
        if !self.has_launched.load(Ordering::Relaxed) {
            self.has_launched.store(true, Ordering::Relaxed);
        }
    }

    fn kernel_key(&self, runtime: &Runtime, site: &Site, name: &CStr) -> (Subject, &'static str) {
        let KernelNames { short, symbol } = self.names.kernel(runtime, site, name);
        (Subject { line: self.names.line(site), name: short }, symbol)
    }

    fn transfer_begins(&self, transfer: &Transfer<'_>) {
        ALLOCATION_START.set(None);
        let first_look: u64 = clock::now();
        let sent = defer_signals(|| waste::examine_upload(transfer, || self.tables()));
        TRANSFER_START.set((first_look, clock::now(), sent));
    }

    fn transfer_ends(&self, runtime: &Runtime, site: &Site, transfer: &Transfer<'_>, end: u64) {
        let (first_look, start, sent) = TRANSFER_START.get();
        let nanoseconds: u64 = end - start;
        let subject = Subject { line: self.names.line(site), name: self.names.transfer(transfer) };
        let kernel = (site.kernel.0 != 0).then(|| self.kernel_key(runtime, site, c""));
        let fetched = waste::examine_download(transfer);
        let is_routine: bool = matches!(transfer.cause, Cause::Routine(_));
        let is_update: bool = is_routine || CONSTRUCT.get() == Some(ConstructKind::Update);

        let mut tables = self.tables();
        let totals = tables.transfers.entry((subject, transfer.action)).or_default();
        totals.add(transfer.len, nanoseconds);
        if let Some(sent) = sent.or(fetched) {
            tables.waste.record(subject, transfer, sent, is_update, nanoseconds);
        } else if transfer.action == Movement::ToHost {
            tables.waste.record_small_fetch(transfer);
        }
        if is_routine && matches!(transfer.from.space, MemorySpace::Device(_)) {
            tables.waste.record_use();
        }
        if let Some(kernel) = kernel {
            let KernelTotals { bytes_in, bytes_out, .. } =
                tables.kernels.entry(kernel).or_default();
            let bytes = if transfer.action == Movement::ToHost { bytes_out } else { bytes_in };
            *bytes += transfer.len as u64;
        }

        let (name, at) = ((subject.name, Some(transfer.action)), tables.since_start(start));
        tables.history(transfer.device).copies.add(name, at, nanoseconds);
        tables.own_ns += clock::now() - first_look - nanoseconds;
    }

    fn kernel_ends(
        &self,
        runtime: &Runtime,
        site: &Site,
        device: &Device,
        run: &KernelRun<'_>,
        end: u64,
    ) {
        let nanoseconds: u64 = end - KERNEL_START.get();
        let key = self.kernel_key(runtime, site, run.name);

        self.note_launch();
        let mut tables = self.tables();
        let at: u64 = tables.since_start(KERNEL_START.get());
        tables.history(device).kernels.add((key.0.name, None), at, nanoseconds);
        let kernel: &mut KernelTotals = tables.kernels.entry(key).or_default();
        kernel.timed.add(0, nanoseconds);
        if nanoseconds < sampling::SHORT {
            kernel.short.add(0, nanoseconds);
        }

        // Only a kernel's key tells its launches from another's. A timeline needs every launch.
        if site.kernel.0 != 0 && self.outputs.files.is_empty() {
            let trip_count: u64 = run.shape.trip_count;
            self.sampler.note_timed(site.kernel, device.number(), trip_count, nanoseconds, || {
                kernel.untimed.entry(thread::id()).or_insert_with(|| Box::leak(Box::default()))
            });
        }
    }

    /// A construct has all its memory before it tells of its first mapping.
    fn mapping_begins(&self, site: &Site, device: &Device, mapping: &Mapping, now: u64) {
        let subject =
            Subject { line: self.names.line(site), name: self.names.variable(mapping.label) };
        let time: u64 = allocation_time(now);

        let mut tables = self.tables();
        tables.allocation_ns += time;
        tables.waste.record_mapping(subject, device.number(), mapping.range, time);
        let at: u64 = tables.since_start(now);
        tables.history(device).allocated(at, mapping.device.0, mapping.range.len());
    }

    /// A construct gives its memory back after it has told of its last mapping.
    fn mapping_ends(&self, device: &Device, mapping: &Mapping, now: u64) {
        let mut tables = self.tables();
        tables.waste.record_unmapping(device.number(), mapping.range.start().0);
        let at: u64 = tables.since_start(now);
        tables.history(device).freed(at, mapping.device.0);
    }

    fn call_begins(&self, request: &Request<'_>) {
        if let Request::Construct { kind, items, .. } = *request {
            CONSTRUCT.set(Some(kind));
            // The program wants a device's address, perhaps for MPI or for a library's kernels.
            if kind != ConstructKind::Target
                && items.iter().any(|item| item.kind.has(MapType::RETURN))
            {
                defer_signals(|| self.tables().waste.record_device_pointer());
            }
        }
        ALLOCATION_START.set(Some(clock::now()));
    }

    fn call_ends(&self, request: &Request<'_>, outcome: Outcome) {
        CONSTRUCT.set(None);
        if ALLOCATION_START.get().is_none() {
            return;
        }

        let now: u64 = clock::now();
        defer_signals(|| {
            let mut tables = self.tables();
            let at: u64 = tables.since_start(now);
            tables.allocation_ns += allocation_time(now);
            match (*request, outcome) {
                (
                    Request::Allocate { space: MemorySpace::Device(device), size, .. },
                    Outcome::Allocated(block),
                ) => {
                    tables.history(device).allocated(at, block, size);
                }
                (
                    Request::Free {
                        block: Pointer { space: MemorySpace::Device(device), address },
                        ..
                    },
                    Outcome::Done,
                ) => {
                    tables.history(device).freed(at, address);
                }
                _ => {}
            }
        });
    }

    /// The file for this process: with its rank, or its id if it is the child of a `fork`.
    fn own_file(&self, path: &Path) -> PathBuf {
        let is_stream: bool = path.metadata().is_ok_and(|found| !found.is_file());
        let rank = rank::in_job().map(|rank| format!("rank{rank}"));
        let child = Some(std::process::id())
            .filter(|&id| id != self.first_process)
            .map(|id| id.to_string());
        let tags = rank.into_iter().chain(child).filter(|_| !is_stream);
        tags.fold(path.into(), |path, tag| tagged(&path, &tag))
    }

    fn report(&self) -> Option<Report> {
        let mut tables = self.tables();
        tables.waste.unmap_all();
        let is_empty: bool = tables.kernels.is_empty() && tables.transfers.is_empty();
        (!is_empty || tables.is_offloading)
            .then(|| summary::of(&tables, tables.since_start(clock::now())))
    }
}

/// Signals are deferred wherever a lock is held, since a handler may call `exit`, which finishes the profile.
impl Tool for Profile {
    fn detail(&self) -> Detail {
        Detail::Kernels
    }

    fn observe(&self, runtime: &Runtime, event: Event<'_>) {
        match (Transfer::of(event), event) {
            (Some((Phase::Begin, _, transfer)), _) => self.transfer_begins(&transfer),
            (Some((Phase::End, site, transfer)), _) => {
                let end: u64 = clock::now();
                defer_signals(|| self.transfer_ends(runtime, site, &transfer, end));
            }
            (_, Event::Started(_)) => defer_signals(|| self.tables().is_offloading = true),
            (_, Event::Registering(_)) => defer_signals(|| self.names.follow(event)),
            (_, Event::Retired(_)) => defer_signals(|| {
                self.names.follow(event);
                self.tables().is_offloading = true;
                self.sampler.forget();
            }),
            // Loading an image, and compiling it, is not allocation.
            (_, Event::Loaded(..)) => {
                ALLOCATION_START.set(ALLOCATION_START.get().map(|_| clock::now()))
            }
            (_, Event::Begin(_, request)) => self.call_begins(request),
            (_, Event::End(_, request, outcome)) => self.call_ends(request, outcome),
            (_, Event::Launch(Phase::Begin, ..)) => {
                self.note_launch();
                ALLOCATION_START.set(None);
                KERNEL_START.set(clock::now());
            }
            (_, Event::Launch(Phase::End, site, device, run)) => {
                let end: u64 = clock::now();
                defer_signals(|| self.kernel_ends(runtime, site, device, run, end));
            }
            (_, Event::Mapping(site, device, note)) => match &note.change {
                Change::Created(mapping) => {
                    let now: u64 = clock::now();
                    defer_signals(|| self.mapping_begins(site, device, mapping, now));
                }
                Change::Removed(mapping) => {
                    defer_signals(|| self.mapping_ends(device, mapping, clock::now()));
                    ALLOCATION_START.set(CONSTRUCT.get().map(|_| clock::now()));
                }
                Change::Found(_) | Change::Missed(_) => {}
            },
            _ => {}
        }
    }

    fn counts_launch(&self, site: &Site, device: &Device, trip_count: u64) -> bool {
        self.note_launch();
        self.sampler.count_untimed(site.kernel, device.number(), trip_count)
    }

    fn finish(&self, _: Shutdown) {
        let Some(mut report) = defer_signals(|| self.report()) else { return };
        if self.outputs.is_printed {
            stderr::write(&report.text(&rank::prefix()));
        }

        for finding in report.findings.iter_mut().filter(|_| !self.outputs.files.is_empty()) {
            finding.source = findings::source_at(&finding.line).unwrap_or_default();
        }
        for file in self.outputs.files.iter().map(|path| self.own_file(path)) {
            if let Err(why) = report.write(&file) {
                stderr::warn(format_args!("cannot write the report {}: {why}", file.display()));
            }
        }
    }
}
