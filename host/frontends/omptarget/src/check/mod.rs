//! The checker: runs kernels on isolated devices, follows their memory, and reports mistakes.
//!
//! `offramp_core::check` decides. This module tells it of each call, and [`devices`] of each launch.

mod devices;
mod errors;
mod host_faults;
mod memory;
mod report;
mod warnings;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::HostAddr;
use offramp_core::check::{self, Level, Origin, Policy, Transfer};
use offramp_core::mapping::{Change, MapItem, MapType, Step};
use offramp_core::registry::{Library, Requirements};
use offramp_isolation::{Isolated, inner};
use offramp_plugin::table::{self, ErrorText, Image, MemoryKind, Status, Table};
use offramp_plugin::table_of;
use offramp_runtime::internal::{Config, Device, Event, Phase};

use self::devices::Checked;
use crate::calls::{ConstructKind, End, Outcome, Request, Site};
use crate::devices::Place;
use crate::watchers::{self, Watcher};
use crate::{global, log};

/// The name of the plugin whose devices are checked.
const PLUGIN: &str = "isolated";

struct Checker {
    /// The installation's folder of plugins.
    folder: PathBuf,
    policy: Policy,
    /// The plugin that the workers run, for a program that must run in one process after all.
    inner: Option<&'static Table>,
    needs_shared_memory: AtomicBool,
    has_kernels: AtomicBool,
}

static CHECKER: OnceLock<Checker> = OnceLock::new();

thread_local! {
    /// The items of the `target` construct that this thread is in.
    static ITEMS: Cell<Option<NonNull<[MapItem]>>> = const { Cell::new(None) };
}

/// Whether the checker is the only watcher. It sees launches from below, and needs no events of them.
#[inline]
pub(crate) fn is_alone() -> bool {
    CHECKER.get().is_some_and(watchers::is_alone)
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
                Err(why) => log::warn(format_args!("part of {name} is ignored: {why}")),
            }
        }
    }
    policy
}

/// Turns the checker on, and gives `config` with checked devices in place of those that it selects.
pub(crate) fn start(config: Config, lib: &Path) -> Config {
    static ON_CPU: Table = table_of::<Isolated<Checked<false>>>();
    static ON_SIM: Table = table_of::<Isolated<Checked<true>>>();
    let selected = config.selection.as_deref().unwrap_or_default();
    let (name, checked) = match selected.first().map(String::as_str) {
        Some("sim") => ("sim", &ON_SIM),
        _ => ("cpu", &ON_CPU),
    };
    for other in selected.iter().filter(|&other| other != name && other != PLUGIN) {
        log::warn(format_args!(
            "OFFRAMP_DEVICES names `{other}`, but only `{name}` is checked and used"
        ));
    }
    let folder = lib.join("offramp");
    let inner = inner::table(&folder, name).ok();
    let (needs_shared_memory, has_kernels) = (AtomicBool::new(false), AtomicBool::new(false));
    let made = Checker { folder, policy: read_policy(), inner, needs_shared_memory, has_kernels };
    watchers::add(CHECKER.get_or_init(|| made));
    let mut linked_plugins: Vec<(String, &'static Table)> = vec![(PLUGIN.into(), checked)];
    linked_plugins.extend(inner.map(|inner| {
        let mut gated: Table = *inner;
        gated.recognizes = Some(recognizes_if_needed);
        gated.start = Some(start_if_needed);
        (name.into(), &*Box::leak(Box::new(gated)))
    }));
    let selection = Some(linked_plugins.iter().map(|(name, _)| name.clone()).collect());
    Config { linked_plugins, selection, ..config }
}

/// The unchecked plugin, if the program requires what a worker cannot give.
fn stand_in() -> Option<&'static Table> {
    CHECKER.get().filter(|checker| checker.needs_shared_memory.load(Ordering::Relaxed))?.inner
}

unsafe extern "C" fn recognizes_if_needed(image: &Image<'_>) -> i32 {
    // SAFETY: the runtime keeps the table's contract.
    stand_in()
        .and_then(|table| table.recognizes)
        .map_or(0, |recognizes| unsafe { recognizes(image) })
}

unsafe extern "C" fn start_if_needed(count: &mut i32, error: *mut ErrorText) -> Status {
    // SAFETY: the runtime keeps the table's contract.
    stand_in()
        .and_then(|table| table.start)
        .map_or(table::OK, |start| unsafe { start(count, error) })
}

/// Hears of a library before any device is started for it.
pub(crate) fn registering(library: &Library) {
    let Some(checker) = CHECKER.get() else { return };
    checker.has_kernels.fetch_or(!library.images.is_empty(), Ordering::Relaxed);
    if library.requirements.unwrap_or_default().includes(Requirements::UNIFIED_SHARED_MEMORY)
        && offramp_isolation::devices().next().is_none()
        && !checker.needs_shared_memory.swap(true, Ordering::Relaxed)
    {
        log::warn(format_args!(
            "nothing is checked: {} requires unified_shared_memory, so its kernels may use any address",
            library.name
        ));
    }
}

impl From<Site> for check::Site {
    fn from(site: Site) -> Self {
        Self { location: site.location, caller: site.caller.address() }
    }
}

/// The call that this thread is in.
fn current_site() -> check::Site {
    watchers::current().map(Into::into).unwrap_or_default()
}

/// The checker's index for a device, if it is checked.
fn index_of(device: &Device) -> Option<usize> {
    let (plugin, index) = device.origin();
    (plugin == PLUGIN).then_some(index as usize)
}

fn index_at(place: Place) -> Option<usize> {
    if let Place::Device(device) = place { index_of(device) } else { None }
}

/// # Safety
/// The host must have these bytes for as long as the result is used.
unsafe fn host_bytes<'a>(host: HostAddr, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(host.0), len) }
}

fn check_end(routine: &str, verb: &str, end: End, len: usize) {
    match end.place {
        Place::Host => errors::unless_on_host(routine, end.address),
        place => index_at(place).into_iter().for_each(|index| {
            errors::unless_copyable(index, (routine, verb), end.address, len);
        }),
    }
}

fn record_copy(to: End, from: End, len: usize) {
    // SAFETY: the copy has just used the bytes at this end, which is the host's.
    let bytes = |end: End| unsafe { host_bytes(HostAddr(end.address), len) };
    if let Some(index) = index_at(from.place) {
        let transfer = match to.place {
            Place::Host => Transfer::Fetched(HostAddr(to.address), bytes(to)),
            Place::Device(_) => Transfer::Forwarded,
        };
        devices::state(index).ledger.copied(from.address, transfer);
    }
    if let Some(index) = index_at(to.place) {
        let transfer = match from.place {
            Place::Host => Transfer::Sent(HostAddr(from.address), bytes(from)),
            Place::Device(_) => Transfer::Set(len),
        };
        devices::state(index).ledger.copied(to.address, transfer);
    }
}

fn follow_step(index: usize, phase: Phase, step: &Step) {
    let (device, len, verb) = match *step {
        Step::Upload { device, len, .. } => (device, len, "writes"),
        Step::Download { device, len, .. } => (device, len, "reads"),
        Step::Point { device, .. } => (device, size_of::<usize>(), "writes"),
    };
    if matches!(phase, Phase::Begin) {
        return errors::unless_copyable(index, ("a construct's copy", verb), device.0, len);
    }
    // SAFETY: the copy has just used these bytes, and the construct has not ended.
    let bytes = |host: HostAddr| unsafe { host_bytes(host, len) };
    let transfer = match *step {
        Step::Upload { host, .. } => Transfer::Sent(host, bytes(host)),
        Step::Download { host, .. } => Transfer::Fetched(host, bytes(host)),
        Step::Point { .. } => Transfer::Set(len),
    };
    devices::state(index).ledger.copied(device.0, transfer);
}

/// An update skips what is not mapped, without a word.
fn check_update(device: &Device, items: &[MapItem]) {
    let moves =
        |item: &&MapItem| item.kind.has(MapType::TO | MapType::FROM) && !item.range.is_empty();
    for item in items.iter().filter(moves) {
        let mut next = item.range.start();
        while next < item.range.end()
            && let Some(mapping) = device.mapping_at(next)
        {
            next = mapping.range.end();
        }
        if next < item.range.end() {
            let last = HostAddr(item.range.end().0 - 1);
            let is_partly = next > item.range.start() || device.mapping_at(last).is_some();
            warnings::unmapped_update(item, is_partly);
        }
    }
}

impl Watcher for Checker {
    fn begin(&self, _: Site, request: &Request<'_>) {
        match *request {
            Request::Construct { kind: ConstructKind::Target, items, .. } => {
                ITEMS.set(Some(items.into()))
            }
            Request::Copy { routine, to, from, len } if len > 0 => {
                check_end(routine, "reads", from, len);
                check_end(routine, "writes", to, len);
            }
            Request::Fill { to, len: len @ 1.., .. } => {
                check_end("omp_target_memset", "writes", to, len)
            }
            Request::Free { block, .. } => match (block.place, index_at(block.place)) {
                (Place::Host, _) => errors::unless_on_host("omp_target_free", block.address),
                (_, Some(index)) => errors::unless_freeable(index, block.address),
                _ => {}
            },
            _ => {}
        }
    }

    fn end(&self, _: Site, request: &Request<'_>, outcome: Outcome) {
        match (*request, outcome) {
            (Request::Construct { kind: ConstructKind::Target, .. }, _) => ITEMS.set(None),
            (Request::Construct { kind: ConstructKind::Update, device, items }, _)
                if index_of(device).is_some() =>
            {
                check_update(device, items);
            }
            (Request::Allocate { place, kind, .. }, Outcome::Allocated(address)) => {
                let origin =
                    if kind == MemoryKind::Device { Origin::Routine } else { Origin::Shared };
                if let Some(index) = index_at(place) {
                    let mut state = devices::state(index);
                    let memory = state.memory;
                    state.ledger.claim_for_routine(address, origin, &memory);
                }
            }
            (Request::Copy { to, from, len: len @ 1.., .. }, Outcome::Done) => {
                record_copy(to, from, len)
            }
            (Request::Fill { to, len: len @ 1.., .. }, Outcome::Done) => {
                if let Some(index) = index_at(to.place) {
                    devices::state(index).ledger.copied(to.address, Transfer::Set(len));
                }
            }
            _ => {}
        }
        offramp_isolation::give_way_to_exit();
    }

    fn event(&self, _: Option<Site>, event: Event<'_>) {
        let (Event::Started(number) | Event::Mapping(number, _) | Event::Copy(_, number, _)) =
            event
        else {
            return;
        };
        let device = global::existing().and_then(|global| global.runtime.device(number.0));
        let Some((device, index)) = device.and_then(|device| Some((device, index_of(device)?)))
        else {
            return;
        };
        match event {
            Event::Started(_) => {
                // A block that is kept for reuse could not fault once it is unmapped.
                device.stop_pooling();
                host_faults::catch();
            }
            Event::Mapping(_, note) => {
                if let Change::Created(mapping) = &note.change {
                    let mut state = devices::state(index);
                    let memory = state.memory;
                    state.ledger.claim_for_mapping(
                        mapping,
                        |placement| memory.0.narrow(placement),
                        &memory,
                    );
                }
            }
            Event::Copy(phase, _, step) => follow_step(index, phase, step),
            _ => {}
        }
    }

    fn exiting(&self) {
        if self.has_kernels.load(Ordering::Relaxed) && global::runtime().device_count() == 0 {
            log::warn(format_args!(
                "nothing was checked, since no device could run the program's images; \
                 check GPU images with `--device sim`"
            ));
        }
    }
}
