//! Copies that leave the host's buffer, or that use one which has been freed.

use std::ops::Range;

use offramp_core::check::{Allocation, AllocationName, Finding};
use offramp_core::mapping::Label;
use offramp_system::interposer::CallStack;
use offramp_system::{arch, memory};

use crate::checker::Checker;
use crate::current::current_site;
use crate::report::{Diagnostic, Language, Position, in_clause, spelling, title};
use crate::warnings::Given;

/// Where the host's buffer of a mapping was freed, if it was.
pub(crate) fn freed_at(checker: &Checker, allocation: &Allocation) -> Option<CallStack> {
    let mut calls: CallStack = [0; _];
    (checker.host.interposer?.was_freed)(allocation.host()?.start().0, &mut calls).then_some(calls)
}

/// Ends a report of a mapping whose buffer was freed in these calls.
pub(crate) fn add_free<'a>(
    checker: &Checker,
    report: Diagnostic<'a>,
    allocation: &Allocation,
    calls: &CallStack,
) -> Diagnostic<'a> {
    let item: String = in_clause(checker, &allocation.name);
    let exit =
        Language::of(&allocation.name).directive(&format!("target exit data map(delete: {item})"));
    (report.of(Finding::UseAfterFree).position("freed", Position::of_frames(checker, calls)))
        .fix(format_args!("unmap it before it is freed or moved, as with {exit}"))
}

pub(super) fn unless_freed(checker: &Checker, verb: &str, allocation: &Allocation) {
    let Some(calls) = freed_at(checker, allocation) else { return };
    checker.claim_error();
    let what: String = title(checker, allocation);
    let headline =
        format!("a construct's copy {verb} the host's buffer of {what}, which has been freed");
    add_free(
        checker,
        Diagnostic::new(checker, headline).site(current_site()).history(allocation),
        allocation,
        &calls,
    )
    .stop()
}

/// The first of these bytes that the process cannot read.
fn first_unreadable(bytes: &Range<usize>) -> Option<usize> {
    let pages =
        memory::pages_of(bytes).step_by(memory::page_size()).map(|page| page.max(bytes.start));
    // SAFETY: the checker's handler is installed as a device starts.
    pages.into_iter().find(|&address| !unsafe { arch::copy_if_readable(address, &mut [0]) })
}

/// Reports a copy whose `len` bytes at `start` are not all in one of the host's buffers. Only one that
/// just reads can go on.
pub(crate) fn unless_in_buffer(
    checker: &Checker,
    (routine, verb): (&str, &str),
    start: usize,
    len: usize,
    mapping: Option<&Allocation>,
) {
    let bytes: Range<usize> = start..start.saturating_add(len).min(1 << arch::ADDRESS_BITS);
    if checker.indexes().next().is_none() {
        return;
    }
    let gap: Option<usize> = first_unreadable(&bytes);
    let (mut block, readable) = ([0; 2], gap.unwrap_or(bytes.end) - start);
    let leaves: bool =
        checker.host.interposer.is_some_and(|it| (it.leaves_block)(start, readable, &mut block));
    let buffer: Option<Range<usize>> = match leaves {
        true => Some(block[0]..block[0] + block[1]),
        false => checker.host.statics.left_by(&bytes),
    };
    if buffer.is_none() && gap.is_none() {
        return;
    }

    let name: AllocationName =
        mapping.map_or(AllocationName::Item(Label::default()), |it| it.name.clone());
    let can_go_on: bool = verb == "reads" && gap.is_none();
    if !can_go_on {
        checker.claim_error();
    } else if !checker.is_new(Given(Finding::OutOfBounds, current_site(), name.clone())) {
        return;
    }

    let of: String =
        spelling(checker, &name).map(|name| format!(" of `{name}`")).unwrap_or_default();
    let headline: String = match buffer {
        Some(buffer) => {
            let side: &str = if start < buffer.start { "before the start" } else { "past the end" };
            let (offset, size) = (start.wrapping_sub(buffer.start).cast_signed(), buffer.len());
            format!(
                "{routine} {verb} {side} of the host's buffer{of}: {len} bytes from byte {offset} of its {size}"
            )
        }
        None => format!("{routine} {verb} {len} bytes{of}, of which the host has only {readable}"),
    };
    let report = Diagnostic::new(checker, headline)
        .of(Finding::OutOfBounds)
        .site(current_site())
        .variable(&name);
    let report = report.fix(match (mapping, Language::of(&name)) {
        (None, _) => {
            "check the length and the offset, which are in bytes, against the buffer's size"
        }
        (_, Language::C) => {
            "map no more than was allocated; a section is [start:length], not [start:end]"
        }
        (_, Language::Fortran) => "keep the section within the array's bounds",
    });
    if !can_go_on {
        report.stop();
    }
    report.give();
}
