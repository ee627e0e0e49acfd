//! `OFFRAMP_PROFILE`: totals for each kernel, variable and line, printed at exit.

mod report;
mod sampling;
mod waste;

use std::cell::Cell;
use std::ffi::CStr;

use hashbrown::HashMap;
use offramp_core::mapping::{Change, Note};
use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::{
    Action, Detail, Device, Event, KernelRun, Phase, Runtime, Shutdown, Site, Tool, Transfer,
};
use offramp_system::fork::PerProcess;
use offramp_system::sync::{Mutex, MutexGuard};
use offramp_system::{clock, stderr, thread};

use self::sampling::Sampler;
use crate::names::{KernelNames, Names};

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
struct Tables {
    /// Each instance of a template has a symbol of its own.
    kernels: HashMap<(Subject, &'static str), KernelTotals>,
    transfers: HashMap<(Subject, Action), Totals>,
    waste: waste::WasteFinder,
    /// Whether the process has device code, and so deserves a report even if it did nothing.
    is_offloading: bool,
}

/// Totals for each kernel, variable and line, which it prints when it finishes. The child of a `fork`
/// starts afresh.
pub struct Profile {
    tables: PerProcess<Mutex<Tables>>,
    names: Names,
    sampler: Sampler,
}

thread_local! {
    static KERNEL_START: Cell<u64> = const { Cell::new(0) };
    static TRANSFER_START: Cell<(u64, Option<waste::Sent>)> = const { Cell::new((0, None)) };
}

impl Profile {
    pub fn new(symbolizer: Option<Symbolizer>) -> Self {
        Self { tables: PerProcess::new(), names: Names::new(symbolizer), sampler: Sampler::new() }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.get().lock()
    }

    fn kernel_key(&self, runtime: &Runtime, site: &Site, name: &CStr) -> (Subject, &'static str) {
        let KernelNames { short, symbol } = self.names.kernel(runtime, site, name);
        (Subject { line: self.names.line(site), name: short }, symbol)
    }

    fn transfer_begins(&self, transfer: &Transfer<'_>) {
        let sent = waste::examine_upload(transfer, || self.tables());
        TRANSFER_START.set((clock::now(), sent));
    }

    fn transfer_ends(&self, runtime: &Runtime, site: &Site, transfer: &Transfer<'_>) {
        let (start, sent) = TRANSFER_START.get();
        let nanoseconds: u64 = clock::now() - start;
        let subject = Subject { line: self.names.line(site), name: self.names.transfer(transfer) };
        let kernel = (site.kernel.0 != 0).then(|| self.kernel_key(runtime, site, c""));
        let fetched = waste::examine_download(transfer);

        let mut tables = self.tables();
        let totals = tables.transfers.entry((subject, transfer.action)).or_default();
        totals.add(transfer.len, nanoseconds);
        if let Some(sent) = sent.or(fetched) {
            tables.waste.record(subject, transfer, sent, nanoseconds);
        }
        if let Some(kernel) = kernel {
            let KernelTotals { bytes_in, bytes_out, .. } =
                tables.kernels.entry(kernel).or_default();
            let bytes = if transfer.action == Action::ToHost { bytes_out } else { bytes_in };
            *bytes += transfer.len as u64;
        }
    }

    fn kernel_ends(&self, runtime: &Runtime, site: &Site, device: &Device, run: &KernelRun<'_>) {
        let nanoseconds: u64 = clock::now() - KERNEL_START.get();
        let key = self.kernel_key(runtime, site, run.name);

        let mut tables = self.tables();
        let kernel: &mut KernelTotals = tables.kernels.entry(key).or_default();
        kernel.timed.add(0, nanoseconds);
        if nanoseconds < sampling::SHORT {
            kernel.short.add(0, nanoseconds);
        }

        // Only a kernel's key tells its launches from another's.
        if site.kernel.0 != 0 {
            let trip_count: u64 = run.shape.trip_count;
            self.sampler.note_timed(site.kernel, device.number(), trip_count, nanoseconds, || {
                kernel.untimed.entry(thread::id()).or_insert_with(|| Box::leak(Box::default()))
            });
        }
    }
}

impl Tool for Profile {
    fn detail(&self) -> Detail {
        Detail::Kernels
    }

    fn observe(&self, runtime: &Runtime, event: Event<'_>) {
        self.names.follow(event);
        match event {
            Event::Started(_) => self.tables().is_offloading = true,
            Event::Retired(_) => {
                self.tables().is_offloading = true;
                self.sampler.forget();
            }
            Event::Launch(Phase::Begin, ..) => KERNEL_START.set(clock::now()),
            Event::Launch(Phase::End, site, device, run) => {
                self.kernel_ends(runtime, site, device, run)
            }
            Event::Mapping(site, device, Note { change: Change::Created(mapping), .. }) => {
                let name: &str = self.names.variable(mapping.label);
                let subject = Subject { line: self.names.line(site), name };
                self.tables().waste.record_mapping(subject, device.number(), mapping.range);
            }
            _ => match Transfer::of(event) {
                Some((Phase::Begin, _, transfer)) => self.transfer_begins(&transfer),
                Some((Phase::End, site, transfer)) => self.transfer_ends(runtime, site, &transfer),
                None => {}
            },
        }
    }

    fn counts_launch(&self, site: &Site, device: &Device, trip_count: u64) -> bool {
        self.sampler.count_untimed(site.kernel, device.number(), trip_count)
    }

    fn finish(&self, _: Shutdown) {
        let tables = self.tables();
        let is_empty: bool = tables.kernels.is_empty() && tables.transfers.is_empty();
        let text = (!is_empty || tables.is_offloading).then(|| report::format(&tables));
        drop(tables);
        stderr::write(&text.unwrap_or_default());
    }
}
