//! What a kernel has done wrong: a crash of its worker, or a write outside a block.

use offramp_core::HostAddr;
use offramp_core::check::{Allocation, AllocationName, Damage, Finding, Memory, Origin};
use offramp_core::mapping::{MapItem, MapType};
use offramp_plugin::Failure;
use offramp_system::loader::LoadedObject;
use offramp_system::memory::is_mapped;
use offramp_worker::Trouble;
use offramp_worker::protocol::{Batch, CrashCause, CrashReport};

use super::owners::{beside, keep_longer, owner_of, widen};
use crate::checker::Checker;
use crate::current::current_site;
use crate::devices::KernelHistory;
use crate::report::{Diagnostic, Language, Position, spelling, title};

/// An access below this address is taken to go through a null pointer.
const NULL_REACH: usize = 64 << 10;

/// How far past a pointer an access may be, and still be taken to go through it.
const REACH: usize = 1 << 30;

/// How much of each mapping is searched for a host pointer.
const SEARCHED_BYTES: usize = 16 << 20;

/// Of the kernels that were running, the one that starts last before the faulting line.
fn likeliest(
    checker: &Checker,
    index: i32,
    kernels: &[usize],
    line: Option<&str>,
) -> KernelHistory {
    let state = checker.state(index);
    let mut known: Vec<KernelHistory> =
        kernels.iter().filter_map(|it| state.kernels.get(it).cloned()).collect();
    drop(state);

    let split = |place: &str| {
        let (path, line) = place.rsplit_once(':')?;
        Some((path.rsplit('/').next()?.to_owned(), line.parse::<u32>().ok()?))
    };
    if let Some((file, line)) = line.and_then(split).filter(|_| known.len() > 1) {
        known.sort_by_cached_key(|kernel| {
            split(&Position::of(checker, kernel.site)?.text)
                .filter(|start| start.0 == file && start.1 <= line)
        });
    }

    known.pop().filter(|kernel| kernel.site.caller.0 != 0).unwrap_or_else(|| {
        let mut unknown = KernelHistory::default();
        unknown.site = current_site();
        unknown
    })
}

/// How a kernel came by a host address.
enum Provenance {
    /// A pointer that the construct passed as it was.
    Parameter(MapItem),
    /// A pointer at this offset in mapped data.
    Member(Allocation, usize),
}

/// The nearest pointer at or below `address`, among the kernel's parameters and the device's data.
fn route_to(
    checker: &Checker,
    index: i32,
    kernel: &KernelHistory,
    address: usize,
) -> Option<Provenance> {
    let distance =
        |pointer: usize| address.checked_sub(pointer).filter(|&it| it < REACH && pointer != 0);
    let passed = kernel.items.iter().filter_map(|item| {
        let is_pointer = item.kind.has(MapType::LITERAL) || item.range.is_empty();
        let is_parameter = is_pointer && item.kind.has(MapType::PARAMETER);
        Some((distance(item.base.0).filter(|_| is_parameter)?, Provenance::Parameter(*item)))
    });
    let passed = passed.min_by_key(|(distance, _)| *distance);

    let state = checker.state(index);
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
    let stored = stored
        .map(|(distance, allocation, at)| (distance, Provenance::Member(allocation.clone(), at)));

    passed.into_iter().chain(stored).min_by_key(|(distance, _)| *distance).map(|(_, route)| route)
}

/// Whether the host has a function's address there, in one of its loaded files.
fn is_table_of_functions(checker: &Checker, index: i32, address: usize) -> bool {
    let mut word = [0; size_of::<usize>()];
    let is_read: bool = checker.state(index).memory.read_host(HostAddr(address), &mut word);
    let function = HostAddr(usize::from_ne_bytes(word));
    is_read
        && LoadedObject::holding(HostAddr(address)).is_some()
        && LoadedObject::holding(function).is_some_and(|object| object.is_code(function))
}

/// The name that the construct has for the pointer at `offset` in `holder`.
fn member_at(
    checker: &Checker,
    kernel: &KernelHistory,
    holder: &Allocation,
    offset: usize,
) -> Option<String> {
    let pointer: HostAddr = holder.host()?.start().plus(offset);
    let is_it = |item: &&MapItem| match item.kind.has(MapType::POINTER_AND_OBJECT | MapType::ATTACH)
    {
        true => item.base == pointer,
        false => item.range.start() == pointer && item.range.len() == size_of::<usize>(),
    };
    let names = kernel
        .items
        .iter()
        .filter(is_it)
        .filter_map(|item| spelling(checker, &AllocationName::Item(item.label)));
    let members =
        names.map(|name| name.trim_end_matches("[:0]").trim_end_matches("[0:0]").to_owned());
    members.into_iter().find(|name| name.contains('.') || name.contains("->"))
}

fn touches_host<'a>(
    checker: &'a Checker,
    index: i32,
    kernel: &KernelHistory,
    verb: &str,
    address: usize,
    start: impl FnOnce(String) -> Diagnostic<'a>,
) -> Diagnostic<'a> {
    let holds = |it: &&Allocation| match it.origin {
        Origin::Mapping(host) | Origin::Variable(host) => host.contains(HostAddr(address)),
        _ => false,
    };
    let mapped = checker.state(index).ledger.allocations().find(holds).cloned();
    let route: Option<Provenance> = route_to(checker, index, kernel, address);
    if let Some(Provenance::Member(holder, _)) = &route
        && is_table_of_functions(checker, index, address)
    {
        let what: String = title(checker, holder);
        return start(format!("a kernel makes a virtual call on {what}, which the host built"))
            .variable(&holder.name)
            .fix("its table of virtual functions is the host's; construct it in a target region with placement `new`, or call the function by its class's name");
    }

    let report = start(match &mapped {
        Some(mapped) => {
            format!(
                "a kernel {verb} the host's copy of {}, not the device's",
                title(checker, mapped)
            )
        }
        None => format!("a kernel {verb} host memory that is not mapped"),
    });

    match route {
        Some(Provenance::Parameter(item)) => {
            let name = AllocationName::Item(item.label);
            let pointer = spelling(checker, &name).unwrap_or_else(|| "p".into());
            report.variable(&name).fix(match (item.kind.has(MapType::LITERAL), mapped) {
                (true, Some(_)) => format!("`{pointer}` is passed as it is: name it in `map`, not in `is_device_ptr` or `firstprivate`"),
                _ if Language::of(&name) == Language::Fortran => format!("map what it points to, as in `map({pointer})`"),
                _ => format!("map what it points to, as in `map({pointer}[0:n])`"),
            })
        }
        Some(Provenance::Member(holder, offset)) => {
            let whole = spelling(checker, &holder.name).unwrap_or_else(|| "s".into());
            let example = match (
                member_at(checker, kernel, &holder, offset),
                whole.split_once('['),
                holder.origin,
            ) {
                _ if Language::of(&holder.name) == Language::Fortran => format!("{whole}%member"),
                (Some(member), ..) => format!("{member}[0:n]"),
                (_, Some(("this", _)), _) => "member[0:n]".into(),
                (_, Some((array, _)), _) => {
                    format!("{array}[i][0:n])` or `map({array}[i].member[0:n]")
                }
                (_, None, Origin::Variable(host)) if host.len() == size_of::<usize>() => {
                    format!("{whole}[0:n]")
                }
                (_, None, _) => format!("{whole}.member[0:n]"),
            };
            (report.variable(&holder.name))
                .line(
                    "pointer",
                    format_args!(
                        "byte {offset} of {} holds a host address",
                        title(checker, &holder)
                    ),
                )
                .fix(format_args!(
                    "map what that points to as well, as in `map({example})`, or declare a mapper"
                ))
        }
        None => report
            .line("address", HostAddr(address))
            .fix("map the data, and every pointer that leads to it"),
    }
}

/// The pointer among a kernel's parameters that points into `allocation`, which has no name itself.
pub(crate) fn add_pointer<'a>(
    checker: &Checker,
    report: Diagnostic<'a>,
    kernel: &KernelHistory,
    allocation: Option<&Allocation>,
) -> Diagnostic<'a> {
    let slot =
        allocation.filter(|it| spelling(checker, &it.name).is_none()).map(|it| &it.placement.slot);
    let pointer =
        kernel.items.iter().find(|item| slot.is_some_and(|slot| slot.contains(&item.base.0)));
    pointer
        .into_iter()
        .fold(report, |report, item| report.variable(&AllocationName::Item(item.label)))
}

/// A kernel has used `address` in an allocation's slot, where it may not.
fn strays<'a>(
    checker: &'a Checker,
    allocation: &Allocation,
    kernel: &KernelHistory,
    verb: &str,
    address: usize,
    start: impl FnOnce(String) -> Diagnostic<'a>,
) -> Diagnostic<'a> {
    let (headline, fix) = match (allocation.freed_at, allocation.origin) {
        (Some(_), Origin::Routine | Origin::Shared) => (
            format!("a kernel {verb} {}, which has been freed", title(checker, allocation)),
            keep_longer(allocation),
        ),
        (Some(_), _) => (
            format!(
                "a kernel {verb} {}, which has been unmapped and freed",
                title(checker, allocation)
            ),
            keep_longer(allocation),
        ),
        (None, _) => {
            (format!("a kernel {verb} {}", beside(checker, allocation, address)), widen(allocation))
        }
    };
    let finding =
        if allocation.freed_at.is_some() { Finding::UseAfterFree } else { Finding::OutOfBounds };
    add_pointer(checker, start(headline).of(finding), kernel, Some(allocation))
        .history(allocation)
        .fix(fix)
}

fn fault(checker: &Checker, index: i32, crash: CrashReport) -> Diagnostic<'_> {
    let kernel = likeliest(checker, index, &crash.kernels, crash.line().as_deref());
    let start = |headline: String| {
        Diagnostic::new(checker, headline).site(kernel.site).in_kernel(crash.line())
    };
    let (verb, address) = match crash.cause {
        CrashCause::Read(address) => ("reads", address),
        CrashCause::Write(address) => ("writes", address),
        CrashCause::Jump(address) if is_mapped(address) => return calls_host(start),
        CrashCause::WildAccess => {
            return start(format!("a kernel {}", crash.cause)).fix(
                "if the pointer is in mapped data, send it with `to`, and map what it points to",
            );
        }
        cause => return start(format!("a kernel {cause}")),
    };
    bad_address(checker, index, &kernel, (verb, address), start)
}

pub(crate) fn calls_host<'a>(start: impl FnOnce(String) -> Diagnostic<'a>) -> Diagnostic<'a> {
    let report =
        start("a kernel calls a function of the host's".into()).of(Finding::UnmappedAccess);
    report.fix("take the function's address on the device, or mark it `declare target indirect`")
}

/// A kernel has used an address that it may not. `start` takes a headline.
pub(crate) fn bad_address<'a>(
    checker: &'a Checker,
    index: i32,
    kernel: &KernelHistory,
    (verb, address): (&str, usize),
    start: impl FnOnce(String) -> Diagnostic<'a>,
) -> Diagnostic<'a> {
    let start = |headline: String| start(headline).of(Finding::UnmappedAccess);
    let own = checker.state(index).ledger.find(address).cloned();
    match (own, owner_of(checker, address)) {
        (Some(Allocation { origin: Origin::Variable(_), name, .. }), _) => {
            start("a kernel writes to a constant".into()).of(Finding::KernelFault).variable(&name)
        }
        (Some(allocation), _) => strays(checker, &allocation, kernel, verb, address, start),
        (None, Some(owner)) if owner.index != index => {
            let (here, there) = (checker.number_of(index), checker.number_of(owner.index));
            let report = start(format!(
                "a kernel on device {here} {verb} {} on device {there}",
                owner.title(checker)
            ));
            owner.add_history(add_pointer(checker, report, kernel, owner.allocation.as_ref())).fix(format_args!(
                "run it with `device({there})`, or copy the data to device {here} with omp_target_memcpy"
            ))
        }
        (None, None) if address < NULL_REACH => {
            let is_null = |item: &&MapItem| item.base.0 == 0 && !item.kind.has(MapType::LITERAL);
            let report = start(format!("a kernel {verb} through a null pointer"));
            let named =
                kernel.items.iter().find(is_null).map(|item| AllocationName::Item(item.label));
            named
                .iter()
                .fold(report, Diagnostic::variable)
                .fix("set the pointer, and map what it points to")
        }
        (None, None)
            if is_mapped(address)
                || route_to(checker, index, kernel, address)
                    .is_some_and(|route| matches!(route, Provenance::Parameter(_))) =>
        {
            touches_host(checker, index, kernel, verb, address, start)
        }
        _ => start(format!("a kernel {verb} {address:#x}, which is in no allocation"))
            .of(Finding::OutOfBounds)
            .fix("check the kernel's indexes and pointers"),
    }
}

/// Reports the end of a device's worker. A refusal is only put into words.
pub(crate) fn trouble(checker: &Checker, index: i32, trouble: Trouble) -> Failure {
    match trouble {
        Trouble::Crashed(crash) => {
            checker.claim_error();
            fault(checker, index, *crash).stop()
        }
        Trouble::Gone(_) => failed(checker, index, &trouble.into()),
        Trouble::Refused(failure) => failure,
    }
}

pub(crate) fn failed(checker: &Checker, index: i32, failure: &Failure) -> ! {
    checker.claim_error();
    Diagnostic::new(
        checker,
        format_args!("device {} cannot go on: {failure}", checker.number_of(index)),
    )
    .site(current_site())
    .stop()
}

/// A red zone does not say who wrote to it, so the last kernels are run again to find out.
pub(crate) fn damage(
    checker: &Checker,
    index: i32,
    Damage { allocation, address }: &Damage,
    batch: &Batch,
) -> ! {
    checker.claim_error();
    let memory = checker.state(index).memory.clone();
    allocation.paint(&memory);
    let (kernel, line) = match memory.worker().hunt(batch, *address) {
        Some((kernel, line)) => (Some(kernel), line),
        None => (batch.calls.last().map(|call| call.kernel), None),
    };
    let kernel = likeliest(checker, index, kernel.as_slice(), None);
    let start = |headline: String| match line {
        Some(_) => Diagnostic::new(checker, headline).site(kernel.site).in_kernel(line),
        None => Diagnostic::new(checker, headline)
            .site(kernel.site)
            .line("in kernel", "not known; it may be an earlier one"),
    };
    strays(checker, allocation, &kernel, "writes", *address, start).stop()
}
