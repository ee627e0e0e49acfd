//! `OFFRAMP_PROFILE`: totals for each kernel, variable and line, printed at exit.

mod repeats;
mod report;
mod waste;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use hashbrown::HashMap;
use offramp_core::mapping::{Change, Note};
use offramp_runtime::internal::{Event, Phase};

pub(crate) use self::repeats::{count_untimed, forget as stop_sampling};
use crate::calls::{Outcome, Request, Site};
use crate::log;
use crate::watchers::per_process::PerProcess;
use crate::watchers::transfer::{Action, Transfer};
use crate::watchers::{self, Watcher, clock, names};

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
struct Kernel {
    timed: Totals,
    /// The timed launches that stand for the untimed ones.
    short: Totals,
    /// The untimed launches, by thread.
    untimed: HashMap<i32, &'static repeats::Counter>,
    bytes_in: u64,
    bytes_out: u64,
}

#[derive(Default)]
struct Tables {
    /// Each instance of a template has a symbol of its own.
    kernels: HashMap<(Subject, &'static str), Kernel>,
    transfers: HashMap<(Subject, Action), Totals>,
    waste: waste::Ledger,
}

struct Profile {
    tables: PerProcess<Tables>,
    /// Whether the process has device code, and so deserves a report even if it did nothing.
    is_offloading: AtomicBool,
}

static PROFILE: Profile =
    Profile { tables: PerProcess::new(), is_offloading: AtomicBool::new(false) };

thread_local! {
    static KERNEL_START: Cell<u64> = const { Cell::new(0) };
    static TRANSFER_START: Cell<(u64, Option<waste::Sent>)> = const { Cell::new((0, None)) };
}

pub(crate) fn start() {
    watchers::add(&PROFILE);
}

/// Whether this is the only watcher, so that none needs to hear of every launch and item.
#[inline(never)]
pub(crate) fn is_alone() -> bool {
    watchers::is_alone(&PROFILE)
}

fn kernel_key(site: Site) -> (Subject, &'static str) {
    (Subject { line: names::line(site), name: names::kernel(site) }, names::symbol(site))
}

impl Profile {
    fn transfer_begins(&self, transfer: &Transfer) {
        let sent = waste::examine_upload(transfer, || self.tables.lock());
        TRANSFER_START.set((clock::now(), sent));
    }

    fn transfer_ends(&self, site: Site, transfer: &Transfer) {
        let (start, sent) = TRANSFER_START.get();
        let nanoseconds = clock::now() - start;
        let subject = Subject { line: names::line(site), name: transfer.name() };
        let kernel = (site.kernel.0 != 0).then(|| kernel_key(site));
        let fetched = waste::examine_download(transfer);
        let mut tables = self.tables.lock();
        let totals = tables.transfers.entry((subject, transfer.action)).or_default();
        totals.add(transfer.len, nanoseconds);
        if let Some(sent) = sent.or(fetched) {
            tables.waste.record(subject, transfer, sent, nanoseconds);
        }
        if let Some(kernel) = kernel {
            let Kernel { bytes_in, bytes_out, .. } = tables.kernels.entry(kernel).or_default();
            let bytes = if transfer.action == Action::ToHost { bytes_out } else { bytes_in };
            *bytes += transfer.len as u64;
        }
    }

    fn kernel_ends(&self, site: Site, device: usize, trip_count: u64) {
        let nanoseconds = clock::now() - KERNEL_START.get();
        let key = kernel_key(site);
        let mut tables = self.tables.lock();
        let kernel = tables.kernels.entry(key).or_default();
        kernel.timed.add(0, nanoseconds);
        if nanoseconds < repeats::SHORT {
            kernel.short.add(0, nanoseconds);
        }
        if !is_alone() {
            return;
        }
        repeats::note_timed(site.kernel, device, trip_count, nanoseconds, || {
            kernel.untimed.entry(clock::thread_id()).or_insert_with(|| Box::leak(Box::default()))
        });
    }

    fn print(&self) {
        let tables = self.tables.lock();
        let is_empty = tables.kernels.is_empty() && tables.transfers.is_empty();
        let text = (!is_empty || self.is_offloading.load(Ordering::Relaxed))
            .then(|| report::format(&tables));
        drop(tables);
        log::write(&text.unwrap_or_default());
    }
}

impl Watcher for Profile {
    fn begin(&self, _site: Site, request: &Request<'_>) {
        if let Some(transfer) = Transfer::of_request(request) {
            self.transfer_begins(&transfer);
        }
    }

    fn end(&self, site: Site, request: &Request<'_>, outcome: Outcome) {
        if let Some(transfer) = Transfer::of_request(request).filter(|_| outcome == Outcome::Done) {
            self.transfer_ends(site, &transfer);
        }
    }

    fn event(&self, site: Option<Site>, event: Event<'_>) {
        match (event, site) {
            (Event::Started(_), _) => self.is_offloading.store(true, Ordering::Relaxed),
            (Event::Retired(_), _) => {
                self.is_offloading.store(true, Ordering::Relaxed);
                repeats::forget();
            }
            (Event::Launch(Phase::Begin, ..), _) => KERNEL_START.set(clock::now()),
            (Event::Launch(Phase::End, device, kernel), Some(site)) => {
                self.kernel_ends(site, device.0, kernel.shape.trip_count);
            }
            (Event::Copy(phase, device, step), Some(site)) => {
                match (phase, Transfer::of_step(device, step)) {
                    (Phase::Begin, Some(transfer)) => self.transfer_begins(&transfer),
                    (Phase::End, Some(transfer)) => self.transfer_ends(site, &transfer),
                    (_, None) => {}
                }
            }
            (Event::Mapping(device, Note { change: Change::Created(mapping), .. }), Some(site)) => {
                let subject =
                    Subject { line: names::line(site), name: names::variable(mapping.label) };
                self.tables.lock().waste.record_mapping(subject, device.0, mapping.range);
            }
            _ => {}
        }
    }

    fn aborting(&self) {
        self.print();
    }

    fn exiting(&self) {
        self.print();
    }

    fn forked(&self) {
        self.tables.abandon();
        self.is_offloading.store(false, Ordering::Relaxed);
        repeats::forget();
    }
}
