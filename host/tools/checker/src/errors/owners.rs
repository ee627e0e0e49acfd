//! Whose an address is, and the words for where it lies.

use std::ops::Range;

use offramp_core::check::{Allocation, Origin};

use crate::checker::Checker;
use crate::report::{Diagnostic, Language, title};

/// The device that has an address, and its allocation there.
pub(crate) struct OwningDevice {
    pub(super) index: i32,
    pub(super) allocation: Option<Allocation>,
}

pub(crate) fn owner_of(checker: &Checker, address: usize) -> Option<OwningDevice> {
    checker.indexes().find_map(|index| {
        let allocation = checker.state(index).ledger.find(address).cloned();
        (allocation.is_some() || checker.addresses(index).contains(&address))
            .then_some(OwningDevice { index, allocation })
    })
}

impl OwningDevice {
    pub(super) fn title(&self, checker: &Checker) -> String {
        self.allocation.as_ref().map_or_else(|| "memory".into(), |it| title(checker, it))
    }

    pub(super) fn add_history<'a>(&self, report: Diagnostic<'a>) -> Diagnostic<'a> {
        self.allocation.iter().fold(report, Diagnostic::history)
    }

    /// Whether the host, and so any routine, may use it.
    pub(super) fn is_shared(&self) -> bool {
        self.allocation
            .as_ref()
            .is_some_and(|it| it.origin == Origin::Shared && it.freed_at.is_none())
    }
}

/// Where `address` is, for one that is outside the allocation.
pub(super) fn beside(checker: &Checker, allocation: &Allocation, address: usize) -> String {
    outside(&title(checker, allocation), &allocation.placement.section, address)
}

/// The same for the object called `name`.
pub(crate) fn outside(name: &str, section: &Range<usize>, address: usize) -> String {
    let len = section.len();
    match address.checked_sub(section.start) {
        Some(offset) => format!("past the end of {name}, at byte {offset} of its {len}"),
        None => format!("before the start of {name}, at byte -{}", section.start - address),
    }
}

pub(super) fn widen(allocation: &Allocation) -> &'static str {
    match allocation.origin {
        Origin::Routine | Origin::Shared => "check the bounds, or allocate more",
        _ if allocation.made_at.rust.is_some() => "check the bounds, or allocate more",
        _ if Language::of(&allocation.name) == Language::Fortran => {
            "check the loop's bounds, or map a section that covers them"
        }
        _ => {
            "check the loop's bounds, or map a section that covers them; a section is [start:length]"
        }
    }
}

pub(super) fn keep_longer(allocation: &Allocation) -> &'static str {
    match allocation.origin {
        Origin::Routine | Origin::Shared => "free it after its last use",
        _ => "keep it mapped until its last use, or take its device address again",
    }
}
