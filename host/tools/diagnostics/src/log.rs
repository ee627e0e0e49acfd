//! What a runtime's events print: warnings, `LIBOMPTARGET_DEBUG` and `LIBOMPTARGET_INFO`.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};

use offramp_core::mapping::{Change, MapItem, MapType, Mapping, Note, Owner, Step};
use offramp_runtime::internal::{Detail, Device, Event, Phase, Request, Runtime, Site, Tool};
use offramp_system::{rank, stderr};

use crate::source::Source;

/// The bits of `LIBOMPTARGET_INFO`, which are LLVM's.
const ARGUMENTS: u32 = 0x1;
const EXISTING_MAPPINGS: u32 = 0x2;
const TABLES: u32 = 0x4;
const MAPPING_CHANGES: u32 = 0x8;
const LAUNCHES: u32 = 0x10;
const COPIES: u32 = 0x20;
const MISSING_MAPPINGS: u32 = 0x40;

/// Prints warnings, and while debugging each step that plugins, libraries and devices take.
pub struct Messages {
    pub is_debugging: bool,
}

impl Tool for Messages {
    fn detail(&self) -> Detail {
        Detail::Off
    }

    fn observe(&self, _: &Runtime, event: Event<'_>) {
        match event {
            Event::Warning(message) => stderr::warn(message),
            Event::Progress(message) if self.is_debugging => {
                stderr::write(&format!("{}: {message}\n", rank::prefix()));
            }
            _ => {}
        }
    }
}

/// Prints the constructs, mappings, copies and launches that its mask chooses.
#[derive(Default)]
pub struct InfoLog {
    mask: AtomicU32,
}

impl InfoLog {
    pub fn set_mask(&self, mask: u32) {
        self.mask.store(mask, Ordering::Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.wants(u32::MAX)
    }

    fn wants(&self, bits: u32) -> bool {
        self.mask.load(Ordering::Relaxed) & bits != 0
    }
}

fn info(device: usize, message: fmt::Arguments<'_>) {
    stderr::write(&format!("{}: device {device}: {message}\n", rank::prefix()));
}

fn list_items(what: &str, site: &Site, device: &Device, items: &[MapItem]) {
    let place = Source::of_call(site.location).place.unwrap_or_else(|| "an unknown place".into());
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

/// Prints each of the device's mappings.
#[cold]
pub fn dump_table(device: &Device) {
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

impl Tool for InfoLog {
    fn detail(&self) -> Detail {
        Detail::Everything
    }

    fn observe(&self, _: &Runtime, event: Event<'_>) {
        match event {
            Event::Begin(site, Request::Construct { kind, device, items })
                if self.wants(ARGUMENTS) =>
            {
                list_items(kind.name(), site, device, items);
            }
            Event::End(_, Request::Construct { device, .. }, _) if self.wants(TABLES) => {
                dump_table(device);
            }
            Event::Mapping(_, device, note) => log_mapping(self, device.number(), note),
            Event::Copy(Phase::Begin, _, device, step) if self.wants(COPIES) => {
                log_copy(device.number(), step);
            }
            Event::Launch(Phase::Begin, _, device, kernel) if self.wants(LAUNCHES) => {
                let count = |n: u32| if n == 0 { "default".into() } else { n.to_string() };
                let (name, shape) = (kernel.name.to_string_lossy(), kernel.grid);
                let (teams, threads) = (count(shape.teams[0]), count(shape.threads[0]));
                info(
                    device.number(),
                    format_args!("launching {name}, teams {teams}, threads {threads}"),
                );
            }
            _ => {}
        }
    }
}

fn log_mapping(log: &InfoLog, device: usize, note: &Note) {
    let (bit, verb, mapping) = match &note.change {
        Change::Created(mapping) => (MAPPING_CHANGES, "mapping", mapping),
        Change::Removed(mapping) => (MAPPING_CHANGES, "unmapping", mapping),
        Change::Found(mapping) => (EXISTING_MAPPINGS, "found", mapping),
        Change::Missed(range) if log.wants(MISSING_MAPPINGS) => {
            return info(
                device,
                format_args!("{}, {range}, is not mapped", Source::of_item(note.label)),
            );
        }
        Change::Missed(_) => return,
    };
    if log.wants(bit) {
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
