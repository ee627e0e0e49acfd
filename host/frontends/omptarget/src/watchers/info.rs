//! What `LIBOMPTARGET_INFO` prints.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use offramp_core::mapping::{Change, MapItem, MapType, Mapping, Note, Owner, Step};
use offramp_runtime::internal::{Device, Event, Phase};
use offramp_system::rank;

use crate::calls::{Outcome, Request, Site};
use crate::source::Source;
use crate::watchers::{self, Watcher};
use crate::{devices, global, log};

/// The bits of `LIBOMPTARGET_INFO`, which are LLVM's.
const ARGUMENTS: u32 = 0x1;
const EXISTING_MAPPINGS: u32 = 0x2;
const TABLES: u32 = 0x4;
const MAPPING_CHANGES: u32 = 0x8;
const LAUNCHES: u32 = 0x10;
const COPIES: u32 = 0x20;
const MISSING_MAPPINGS: u32 = 0x40;

struct Log {
    info: AtomicU32,
}

static LOG: Log = Log { info: AtomicU32::new(0) };

pub(crate) extern "C" fn set_flag(mask: u32) {
    // The environment is read first, or its mask would replace this one later.
    global::get();
    set_mask(mask);
}

pub(crate) fn set_mask(mask: u32) {
    LOG.info.store(mask, Ordering::Relaxed);
    if mask != 0 {
        watchers::add(&LOG);
    }
}

fn wants(bits: u32) -> bool {
    LOG.info.load(Ordering::Relaxed) & bits != 0
}

fn info(device: usize, message: fmt::Arguments<'_>) {
    log::write(&format!("{}: device {device}: {message}\n", rank::prefix()));
}

/// Says, once, why regions run on the host, if the user has asked for any log.
pub(crate) fn explain_fallback() {
    static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    let is_asked = wants(u32::MAX) || log::is_debugging();
    if is_asked && !HAS_EXPLAINED.swap(true, Ordering::Relaxed) {
        let lines = devices::explanation().join("\n  ");
        log::write(&format!(
            "{}: target regions run on the host, since there is no device\n  {lines}\n",
            rank::prefix()
        ));
    }
}

fn list_items(what: &str, site: Site, device: &Device, items: &[MapItem]) {
    let place = Source::at(site.location).place.unwrap_or_else(|| "an unknown place".into());
    info(device.number(), format_args!("{what} at {place} has {} items", items.len()));
    for item in items {
        let (clause, name) = (clause_name(item.kind), Source::of_item(item.label));
        info(device.number(), format_args!("  {clause} {name}, {} bytes", item.range.len()));
    }
}

fn clause_name(kind: MapType) -> &'static str {
    match (kind.has(MapType::TO), kind.has(MapType::FROM)) {
        _ if kind.has(MapType::LITERAL | MapType::PRIVATE) => "firstprivate",
        _ if kind.has(MapType::ATTACH) => "attach",
        _ if kind.has(MapType::DELETE) => "delete",
        (true, true) => "tofrom",
        (true, false) => "to",
        (false, true) => "from",
        (false, false) if kind.has(MapType::RETURN) => "use_device",
        (false, false) => "alloc",
    }
}

pub(crate) extern "C" fn dump_tables() {
    global::runtime().devices().for_each(dump_table);
}

#[cold]
fn dump_table(device: &Device) {
    let mappings = device.mappings();
    info(device.number(), format_args!("the table has {} mappings", mappings.len()));
    for mapping in &mappings {
        info(device.number(), format_args!("  {}", Described(mapping)));
    }
}

struct Described<'a>(&'a Mapping);

impl fmt::Display for Described<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mapping { range, device, counts, owner, label } = self.0;
        write!(f, "{}, {range} as {device}, ", Source::of_item(*label))?;
        match owner {
            Owner::Construct => write!(f, "{} references, {} held", counts.dynamic, counts.hold),
            Owner::Program | Owner::Image => write!(f, "permanent"),
        }
    }
}

impl Watcher for Log {
    fn begin(&self, site: Site, request: &Request<'_>) {
        if let Request::Construct { kind, device, items } = request
            && wants(ARGUMENTS)
        {
            list_items(kind.name(), site, device, items);
        }
    }

    fn end(&self, _site: Site, request: &Request<'_>, _outcome: Outcome) {
        if let Request::Construct { device, .. } = request
            && wants(TABLES)
        {
            dump_table(device);
        }
    }

    fn event(&self, _site: Option<Site>, event: Event<'_>) {
        match event {
            Event::Mapping(device, note) => log_mapping(device.0, note),
            Event::Copy(Phase::Begin, device, step) if wants(COPIES) => log_copy(device.0, step),
            Event::Launch(Phase::Begin, device, kernel) if wants(LAUNCHES) => {
                let count = |n: u32| if n == 0 { "default".into() } else { n.to_string() };
                let (name, shape) = (kernel.name.to_string_lossy(), kernel.shape);
                let (teams, threads) = (count(shape.teams[0]), count(shape.threads[0]));
                info(device.0, format_args!("launching {name}, teams {teams}, threads {threads}"));
            }
            _ => {}
        }
    }
}

fn log_mapping(device: usize, note: &Note) {
    let (bit, verb, mapping) = match &note.change {
        Change::Created(mapping) => (MAPPING_CHANGES, "mapping", mapping),
        Change::Removed(mapping) => (MAPPING_CHANGES, "unmapping", mapping),
        Change::Found(mapping) => (EXISTING_MAPPINGS, "found", mapping),
        Change::Missed(range) if wants(MISSING_MAPPINGS) => {
            return info(
                device,
                format_args!("{}, {range}, is not mapped", Source::of_item(note.label)),
            );
        }
        Change::Missed(_) => return,
    };
    if wants(bit) {
        info(device, format_args!("{verb} {}", Described(mapping)));
    }
}

fn log_copy(number: usize, step: &Step) {
    match *step {
        Step::Upload { host, device, len, label } => {
            let name = Source::of_item(label);
            info(
                number,
                format_args!("copying {name} to the device, {len} bytes from {host} to {device}"),
            );
        }
        Step::Download { host, device, len, label } => {
            let name = Source::of_item(label);
            info(
                number,
                format_args!("copying {name} to the host, {len} bytes from {device} to {host}"),
            );
        }
        Step::Point { device, value, label } => {
            let name = Source::of_item(label);
            info(number, format_args!("attaching the pointer at {device} to {name} at {value}"));
        }
    }
}
