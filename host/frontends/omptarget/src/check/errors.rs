//! The errors: working out what an address is, and putting the mistake into words. Each ends the
//! program, and must be called with no device's state locked.

use offramp_core::HostAddr;
use offramp_core::check::{Allocation, Damage, Memory, Misuse, Name, Origin};
use offramp_core::mapping::{MapItem, MapType};
use offramp_isolation::protocol::{Batch, Cause, LastWords};
use offramp_isolation::{PAGE, Trouble};
use offramp_plugin::Failure;

use super::devices::{Kernel, state};
use super::memory::is_host_memory;
use super::report::{Position, Report, spelling, take_the_floor, title};
use super::{current_site, index_of};
use crate::global;

/// How far past a pointer an access may be, and still be taken to go through it.
const REACH: usize = 1 << 30;

/// How much of each mapping is searched for a host pointer.
const SEARCHED_BYTES: usize = 16 << 20;

/// The device that has an address, and its allocation there.
pub(super) struct Owner {
    index: usize,
    allocation: Option<Allocation>,
}

fn number_of(index: usize) -> usize {
    let mut devices = global::runtime().devices();
    devices.find(|device| index_of(device) == Some(index)).map_or(index, |device| device.number())
}

pub(super) fn owner_of(address: usize) -> Option<Owner> {
    offramp_isolation::devices().filter(|(_, device)| device.is_ours()).find_map(
        |(index, device)| {
            let allocation = state(index).ledger.find(address).cloned();
            (allocation.is_some() || device.addresses().contains(&address))
                .then_some(Owner { index, allocation })
        },
    )
}

impl Owner {
    fn title(&self) -> String {
        self.allocation.as_ref().map_or_else(|| "memory".into(), title)
    }

    fn add_history(&self, report: Report) -> Report {
        self.allocation.iter().fold(report, Report::history)
    }

    /// Whether the host, and so any routine, may use it.
    fn is_shared(&self) -> bool {
        self.allocation
            .as_ref()
            .is_some_and(|it| it.origin == Origin::Shared && it.freed_at.is_none())
    }
}

/// Where `address` is, for one that is outside the allocation.
fn beside(allocation: &Allocation, address: usize) -> String {
    let (section, name) = (&allocation.placement.section, title(allocation));
    let len = section.len();
    match address.checked_sub(section.start) {
        Some(offset) => format!("past the end of {name}, at byte {offset} of its {len}"),
        None => format!("before the start of {name}, at byte -{}", section.start - address),
    }
}

fn widen(allocation: &Allocation) -> &'static str {
    match allocation.origin {
        Origin::Routine | Origin::Shared => "check the bounds, or allocate more",
        _ => {
            "check the loop's bounds, or map a section that covers them; a section is [start:length]"
        }
    }
}

fn keep_longer(allocation: &Allocation) -> &'static str {
    match allocation.origin {
        Origin::Routine | Origin::Shared => "free it after its last use",
        _ => "keep it mapped until its last use, or take its device address again",
    }
}

/// Of the kernels that were running, the one that starts last before the faulting line.
fn likeliest(index: usize, kernels: &[usize], line: Option<&str>) -> Kernel {
    let state = state(index);
    let mut known: Vec<Kernel> =
        kernels.iter().filter_map(|it| state.kernels.get(it).cloned()).collect();
    drop(state);
    let split = |place: &str| {
        let (path, line) = place.rsplit_once(':')?;
        Some((path.rsplit('/').next()?.to_owned(), line.parse::<u32>().ok()?))
    };
    if let Some((file, line)) = line.and_then(split).filter(|_| known.len() > 1) {
        known.sort_by_cached_key(|kernel| {
            split(&Position::of(kernel.site)?.text)
                .filter(|start| start.0 == file && start.1 <= line)
        });
    }
    known.pop().filter(|kernel| kernel.site.caller.0 != 0).unwrap_or_else(|| {
        let mut unknown = Kernel::default();
        unknown.site = current_site();
        unknown
    })
}

/// How a kernel came by a host address.
enum Route {
    /// A pointer that the construct passed as it was.
    Parameter(MapItem),
    /// A pointer at this offset in mapped data.
    Member(Allocation, usize),
}

/// The nearest pointer at or below `address`, among the kernel's parameters and the device's data.
fn route_to(index: usize, kernel: &Kernel, address: usize) -> Option<Route> {
    let distance =
        |pointer: usize| address.checked_sub(pointer).filter(|&it| it < REACH && pointer != 0);
    let passed = kernel.items.iter().filter_map(|item| {
        let is_pointer = item.kind.has(MapType::LITERAL) || item.range.is_empty();
        let is_parameter = is_pointer && item.kind.has(MapType::PARAMETER);
        Some((distance(item.base.0).filter(|_| is_parameter)?, Route::Parameter(*item)))
    });
    let passed = passed.min_by_key(|(distance, _)| *distance);
    let state = state(index);
    let is_named = |allocation: &Allocation| match allocation.origin {
        Origin::Mapping(host) => kernel.items.iter().any(|item| host.contains(item.range.start())),
        _ => false,
    };
    let stored = state.ledger.allocations().filter(|it| it.origin != Origin::Private).filter_map(
        |allocation| {
            let section = &allocation.placement.section;
            let first = section.start.next_multiple_of(size_of::<usize>()).min(section.end);
            let bytes = state.memory.device(first..section.end.min(first + SEARCHED_BYTES))?;
            let words =
                bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).enumerate();
            let (distance, at) =
                words.filter_map(|(at, word)| Some((distance(word)?, at))).min()?;
            Some((distance, allocation, first - section.start + at * size_of::<usize>()))
        },
    );
    let stored = stored.min_by_key(|(distance, allocation, _)| (*distance, !is_named(allocation)));
    let stored =
        stored.map(|(distance, allocation, at)| (distance, Route::Member(allocation.clone(), at)));
    passed.into_iter().chain(stored).min_by_key(|(distance, _)| *distance).map(|(_, route)| route)
}

fn touches_host(
    index: usize,
    kernel: &Kernel,
    verb: &str,
    address: usize,
    start: impl FnOnce(String) -> Report,
) -> Report {
    let holds = |it: &&Allocation| match it.origin {
        Origin::Mapping(host) | Origin::Variable(host) => host.contains(HostAddr(address)),
        _ => false,
    };
    let mapped = state(index).ledger.allocations().find(holds).cloned();
    let report = start(match &mapped {
        Some(mapped) => {
            format!("a kernel {verb} the host's copy of {}, not the device's", title(mapped))
        }
        None => format!("a kernel {verb} host memory that is not mapped"),
    });
    match route_to(index, kernel, address) {
        Some(Route::Parameter(item)) => {
            let name = Name::Item(item.label);
            let pointer = spelling(&name).unwrap_or_else(|| "p".into());
            report.variable(&name).fix(match (item.kind.has(MapType::LITERAL), mapped) {
                (true, Some(_)) => format!("`{pointer}` is passed as it is: name it in `map`, not in `is_device_ptr` or `firstprivate`"),
                _ => format!("map what it points to, as in `map({pointer}[0:n])`"),
            })
        }
        Some(Route::Member(holder, offset)) => {
            let whole = spelling(&holder.name).unwrap_or_else(|| "s".into());
            let example = match (whole.split_once('['), holder.origin) {
                (Some((array, _)), _) => format!("{array}[i][0:n])` or `map({array}[i].member"),
                (None, Origin::Variable(host)) if host.len() == size_of::<usize>() => whole,
                (None, _) => format!("{whole}.member"),
            };
            (report.variable(&holder.name))
                .line("pointer", format_args!("byte {offset} of {} holds a host address", title(&holder)))
                .fix(format_args!("map what that points to as well, as in `map({example}[0:n])`, or declare a mapper"))
        }
        None => report
            .line("address", HostAddr(address))
            .fix("map the data, and every pointer that leads to it"),
    }
}

/// The pointer among a kernel's parameters that points into `allocation`, which has no name itself.
fn add_pointer(report: Report, kernel: &Kernel, allocation: Option<&Allocation>) -> Report {
    let slot = allocation.filter(|it| spelling(&it.name).is_none()).map(|it| &it.placement.slot);
    let pointer =
        kernel.items.iter().find(|item| slot.is_some_and(|slot| slot.contains(&item.base.0)));
    pointer.into_iter().fold(report, |report, item| report.variable(&Name::Item(item.label)))
}

/// A kernel has used `address` in an allocation's slot, where it may not.
fn strays(
    allocation: &Allocation,
    kernel: &Kernel,
    verb: &str,
    address: usize,
    start: impl FnOnce(String) -> Report,
) -> Report {
    let (headline, fix) = match (allocation.freed_at, allocation.origin) {
        (Some(_), Origin::Routine | Origin::Shared) => (
            format!("a kernel {verb} {}, which has been freed", title(allocation)),
            keep_longer(allocation),
        ),
        (Some(_), _) => (
            format!("a kernel {verb} {}, which has been unmapped and freed", title(allocation)),
            keep_longer(allocation),
        ),
        (None, _) => {
            (format!("a kernel {verb} {}", beside(allocation, address)), widen(allocation))
        }
    };
    add_pointer(start(headline), kernel, Some(allocation)).history(allocation).fix(fix)
}

fn fault(index: usize, words: LastWords) -> Report {
    let kernel = likeliest(index, &words.kernels, words.line.as_deref());
    let start =
        |headline: String| Report::new(headline).site(kernel.site).in_kernel(words.line.clone());
    let (verb, address) = match words.cause {
        Cause::Read(address) => ("reads", address),
        Cause::Write(address) => ("writes", address),
        Cause::Jump(address) if is_host_memory(address) => {
            return start("a kernel calls a function of the host's".into()).fix(
                "take the function's address on the device, or mark it `declare target indirect`",
            );
        }
        Cause::WildAccess => {
            return start(format!("a kernel {}", words.cause)).fix(
                "if the pointer is in mapped data, send it with `to`, and map what it points to",
            );
        }
        cause => return start(format!("a kernel {cause}")),
    };
    let own = state(index).ledger.find(address).cloned();
    match (own, owner_of(address)) {
        (Some(Allocation { origin: Origin::Variable(_), name, .. }), _) => {
            start("a kernel writes to a constant".into()).variable(&name)
        }
        (Some(allocation), _) => strays(&allocation, &kernel, verb, address, start),
        (None, Some(owner)) if owner.index != index => {
            let (here, there) = (number_of(index), number_of(owner.index));
            let report = start(format!(
                "a kernel on device {here} {verb} {} on device {there}",
                owner.title()
            ));
            owner.add_history(add_pointer(report, &kernel, owner.allocation.as_ref())).fix(format_args!(
                "run it with `device({there})`, or copy the data to device {here} with omp_target_memcpy"
            ))
        }
        (None, None) if address < 16 * PAGE => {
            let is_null = |item: &&MapItem| item.base.0 == 0 && !item.kind.has(MapType::LITERAL);
            let report = start(format!("a kernel {verb} through a null pointer"));
            let named = kernel.items.iter().find(is_null).map(|item| Name::Item(item.label));
            named
                .iter()
                .fold(report, Report::variable)
                .fix("set the pointer, and map what it points to")
        }
        (None, None)
            if is_host_memory(address)
                || route_to(index, &kernel, address)
                    .is_some_and(|route| matches!(route, Route::Parameter(_))) =>
        {
            touches_host(index, &kernel, verb, address, start)
        }
        _ => start(format!("a kernel {verb} {address:#x}, which is in no allocation"))
            .fix("check the kernel's indexes and pointers"),
    }
}

/// Reports the end of a device's worker. A refusal is only put into words.
pub(super) fn trouble(index: usize, trouble: Trouble) -> Failure {
    match trouble {
        Trouble::Fault(words) => {
            take_the_floor();
            fault(index, *words).stop("")
        }
        Trouble::Gone(_) => failed(index, &Failure::new(trouble)),
        Trouble::Refused(why) => Failure::new(why),
    }
}

pub(super) fn failed(index: usize, failure: &Failure) -> ! {
    take_the_floor();
    Report::new(format_args!("device {} cannot go on: {failure}", number_of(index)))
        .site(current_site())
        .stop("")
}

/// A red zone does not say who wrote to it, so the last kernels are run again to find out.
pub(super) fn damage(index: usize, Damage { allocation, address }: &Damage, batch: &Batch) -> ! {
    take_the_floor();
    let memory = state(index).memory;
    allocation.paint(&memory);
    let (kernel, line) = match memory.0.hunt(batch, *address) {
        Some((kernel, line)) => (Some(kernel), line),
        None => (batch.calls.last().map(|call| call.kernel), None),
    };
    let kernel = likeliest(index, kernel.as_slice(), None);
    let start = |headline: String| match line {
        Some(_) => Report::new(headline).site(kernel.site).in_kernel(line),
        None => Report::new(headline)
            .site(kernel.site)
            .line("in kernel", "not known; it may be an earlier one"),
    };
    strays(allocation, &kernel, "writes", *address, start).stop("")
}

pub(super) fn host_touches(owner: Owner, address: usize, is_write: bool, frames: &[usize]) -> ! {
    take_the_floor();
    let (verb, number) = (if is_write { "writes" } else { "reads" }, number_of(owner.index));
    let report = Report::new(format_args!("the host {verb} the memory of device {number}"))
        .position("on host", Position::of_frames(frames))
        .line("address", format_args!("{address:#x}, in {}", owner.title()));
    let fix = match owner.allocation.as_ref().map(|allocation| allocation.origin) {
        Some(Origin::Mapping(_) | Origin::Variable(_)) => {
            "use the host's own copy, and move the data with `target update`"
        }
        _ => "copy the data with omp_target_memcpy, and free it with omp_target_free",
    };
    owner.add_history(report).fix(fix).stop("")
}

/// Stops if a routine was given a device's address as the host's.
pub(super) fn unless_on_host(routine: &str, address: usize) {
    let is_near =
        offramp_isolation::devices().any(|(_, device)| device.addresses().contains(&address));
    if let Some(owner) =
        is_near.then(|| owner_of(address)).flatten().filter(|owner| !owner.is_shared())
    {
        misplaced(routine, "the host", &owner);
    }
}

fn misplaced(routine: &str, claimed: &str, owner: &Owner) -> ! {
    take_the_floor();
    let number = number_of(owner.index);
    let headline = format!(
        "{routine} is told that {} is on {claimed}, but it is on device {number}",
        owner.title()
    );
    let report = owner.add_history(Report::new(headline).site(current_site()));
    report
        .fix(format_args!("pass {number} as its device number; a copy's destination comes first"))
        .stop("")
}

/// Stops unless `address`, which is in none of a device's allocations, may be from a kernel's `malloc`.
fn unless_from_a_kernel(index: usize, routine: &str, address: usize) {
    let device = format!("device {}", number_of(index));
    let (what, fix) = match owner_of(address) {
        Some(owner) if owner.is_shared() => return,
        Some(owner) if owner.index != index => misplaced(routine, &device, &owner),
        Some(_) => ("in none of its allocations", "check the offsets"),
        None if is_host_memory(address) => (
            "the host's",
            "pass omp_get_initial_device() for a host pointer; a copy's destination comes first",
        ),
        None => return,
    };
    take_the_floor();
    let headline = format!("{routine} is told that {address:#x} is on {device}, but it is {what}");
    Report::new(headline).site(current_site()).fix(fix).stop("")
}

/// Stops unless a copy may use these bytes of a device.
pub(super) fn unless_copyable(
    index: usize,
    (routine, verb): (&str, &str),
    address: usize,
    len: usize,
) {
    let checked = state(index).ledger.check_copy(address, len);
    let (headline, allocation, fix) = match checked {
        Ok(()) => return,
        Err(Misuse::Unknown) => return unless_from_a_kernel(index, routine, address),
        Err(Misuse::Freed(it)) => (
            format!("{routine} {verb} {}, which has been freed", title(&it)),
            it.clone(),
            keep_longer(&it),
        ),
        Err(Misuse::Outside(it) | Misuse::NotOwned(it)) => {
            let section = &it.placement.section;
            let side = if address < section.start { "before the start" } else { "past the end" };
            let (offset, size) = (address.wrapping_sub(section.start).cast_signed(), section.len());
            let headline = format!(
                "{routine} {verb} {side} of {}: {len} bytes from byte {offset} of its {size}",
                title(&it)
            );
            (
                headline,
                it,
                "check the length and the offset, which are in bytes, against the allocation's size",
            )
        }
    };
    take_the_floor();
    Report::new(headline).site(current_site()).history(&allocation).fix(fix).stop("")
}

/// Stops unless a routine may free `address`.
pub(super) fn unless_freeable(index: usize, address: usize) {
    const ROUTINE: &str = "omp_target_free";
    let checked = state(index).ledger.check_free(address);
    let (what, fix) = match &checked {
        Ok(()) => return,
        Err(Misuse::Unknown) => {
            if let Some(owner) = owner_of(address).filter(|owner| owner.index != index) {
                misplaced(ROUTINE, &format!("device {}", number_of(index)), &owner);
            }
            (
                format!("{address:#x}, which omp_target_alloc did not return"),
                "free only what omp_target_alloc returned",
            )
        }
        Err(Misuse::Freed(it)) => {
            (format!("{} a second time: a double free", title(it)), "free it once")
        }
        Err(Misuse::Outside(it)) => (
            format!("a pointer that is not the start of {}", title(it)),
            "pass the pointer that omp_target_alloc returned",
        ),
        Err(Misuse::NotOwned(it)) => {
            (format!("the device's copy of {}", title(it)), "unmap it with `target exit data`")
        }
    };
    take_the_floor();
    let report = Report::new(format_args!("{ROUTINE} frees {what}")).site(current_site());
    match checked {
        Err(Misuse::Freed(it) | Misuse::Outside(it) | Misuse::NotOwned(it)) => report.history(&it),
        _ => report,
    }
    .fix(fix)
    .stop("")
}
