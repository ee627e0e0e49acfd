//! What the host has done wrong: a touch of device memory, or a bad address for a routine or a copy.

use offramp_core::check::{Finding, Misuse, Origin};
use offramp_system::memory::is_mapped;

use super::owners::{OwningDevice, keep_longer, owner_of};
use crate::checker::Checker;
use crate::current::current_site;
use crate::report::{Diagnostic, Position, title};

pub(crate) fn host_touches(
    checker: &Checker,
    owner: OwningDevice,
    address: usize,
    is_write: bool,
    frames: &[usize],
) -> ! {
    checker.claim_error();
    let (verb, number) =
        (if is_write { "writes" } else { "reads" }, checker.number_of(owner.index));
    let report =
        Diagnostic::new(checker, format_args!("the host {verb} the memory of device {number}"))
            .position("on host", Position::of_frames(checker, frames))
            .line("address", format_args!("{address:#x}, in {}", owner.title(checker)));
    let fix = match owner.allocation.as_ref().map(|allocation| allocation.origin) {
        Some(Origin::Mapping(_) | Origin::Variable(_)) => {
            "use the host's own copy, and move the data with `target update`"
        }
        _ => "copy the data with omp_target_memcpy, and free it with omp_target_free",
    };
    owner.add_history(report).fix(fix).of(Finding::DeviceAddress).stop()
}

/// Stops if a routine was given a device's address as the host's.
pub(crate) fn unless_on_host(checker: &Checker, routine: &str, address: usize) {
    let is_near = checker.indexes().any(|index| checker.addresses(index).contains(&address));
    if let Some(owner) =
        is_near.then(|| owner_of(checker, address)).flatten().filter(|owner| !owner.is_shared())
    {
        misplaced(checker, routine, "the host", &owner);
    }
}

fn misplaced(checker: &Checker, routine: &str, claimed: &str, owner: &OwningDevice) -> ! {
    checker.claim_error();
    let number = checker.number_of(owner.index);
    let headline = format!(
        "{routine} is told that {} is on {claimed}, but it is on device {number}",
        owner.title(checker)
    );
    let report = owner.add_history(Diagnostic::new(checker, headline).site(current_site()));
    report
        .fix(format_args!("pass {number} as its device number; a copy's destination comes first"))
        .of(Finding::DeviceAddress)
        .stop()
}

/// Stops unless `address`, which is in none of a device's allocations, may be from a kernel's `malloc`.
fn unless_from_a_kernel(checker: &Checker, index: i32, routine: &str, address: usize) {
    let device = format!("device {}", checker.number_of(index));
    let (what, fix) = match owner_of(checker, address) {
        Some(owner) if owner.is_shared() => return,
        Some(owner) if owner.index != index => misplaced(checker, routine, &device, &owner),
        Some(_) => ("in none of its allocations", "check the offsets"),
        None if is_mapped(address) => (
            "the host's",
            "pass omp_get_initial_device() for a host pointer; a copy's destination comes first",
        ),
        None if checker.simulated(index).is_none() => return,
        None => ("in none of its allocations", "check the offsets"),
    };

    checker.claim_error();
    let headline = format!("{routine} is told that {address:#x} is on {device}, but it is {what}");
    Diagnostic::new(checker, headline)
        .site(current_site())
        .fix(fix)
        .of(Finding::DeviceAddress)
        .stop()
}

/// Stops unless a copy may use these bytes of a device.
pub(crate) fn unless_copyable(
    checker: &Checker,
    index: i32,
    (routine, verb): (&str, &str),
    address: usize,
    len: usize,
) {
    let checked = checker.state(index).ledger.check_copy(address, len);
    let (headline, allocation, fix) = match checked {
        Ok(()) => return,
        Err(Misuse::Unknown)
            if checker.simulated(index).is_some_and(|it| it.is_open(address, len)) =>
        {
            return;
        }
        Err(Misuse::Unknown) => return unless_from_a_kernel(checker, index, routine, address),
        Err(Misuse::Freed(it)) => (
            format!("{routine} {verb} {}, which has been freed", title(checker, &it)),
            it.clone(),
            keep_longer(&it),
        ),
        Err(Misuse::Outside(it) | Misuse::NotOwned(it)) => {
            let section = &it.placement.section;
            let side = if address < section.start { "before the start" } else { "past the end" };
            let (offset, size) = (address.wrapping_sub(section.start).cast_signed(), section.len());
            let headline = format!(
                "{routine} {verb} {side} of {}: {len} bytes from byte {offset} of its {size}",
                title(checker, &it)
            );
            (
                headline,
                it,
                "check the length and the offset, which are in bytes, against the allocation's size",
            )
        }
    };

    checker.claim_error();
    let finding =
        if allocation.freed_at.is_some() { Finding::UseAfterFree } else { Finding::OutOfBounds };
    Diagnostic::new(checker, headline)
        .of(finding)
        .site(current_site())
        .history(&allocation)
        .fix(fix)
        .stop()
}

/// Stops unless a routine may free `address`.
pub(crate) fn unless_freeable(checker: &Checker, index: i32, address: usize) {
    const ROUTINE: &str = "omp_target_free";
    let checked = checker.state(index).ledger.check_free(address);
    let (what, fix) = match &checked {
        Ok(()) => return,
        Err(Misuse::Unknown) => {
            if let Some(owner) = owner_of(checker, address).filter(|owner| owner.index != index) {
                misplaced(
                    checker,
                    ROUTINE,
                    &format!("device {}", checker.number_of(index)),
                    &owner,
                );
            }
            (
                format!("{address:#x}, which omp_target_alloc did not return"),
                "free only what omp_target_alloc returned",
            )
        }
        Err(Misuse::Freed(it)) => {
            (format!("{} a second time: a double free", title(checker, it)), "free it once")
        }
        Err(Misuse::Outside(it)) => (
            format!("a pointer that is not the start of {}", title(checker, it)),
            "pass the pointer that omp_target_alloc returned",
        ),
        Err(Misuse::NotOwned(it)) => (
            format!("the device's copy of {}", title(checker, it)),
            "unmap it with `target exit data`",
        ),
    };

    checker.claim_error();
    let report =
        Diagnostic::new(checker, format_args!("{ROUTINE} frees {what}")).site(current_site());
    match checked {
        Err(Misuse::Freed(it) | Misuse::Outside(it) | Misuse::NotOwned(it)) => report.history(&it),
        _ => report,
    }
    .fix(fix)
    .of(Finding::InvalidFree)
    .stop()
}
