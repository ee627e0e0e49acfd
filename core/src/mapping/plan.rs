//! The buffer that a construct is planned into. Reusing one keeps warm constructs off the heap.

use alloc::vec::Vec;

use super::entry::{Counts, EntryId, MapEntry, Mapping};
use super::item::{Label, MapItem, MapType};
use super::pool::Block;
use crate::{DeviceAddr, HostAddr, HostRange};

/// One thing for the device to do. Steps run in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub enum Step {
    /// Copy from the host to the device.
    Upload { host: HostAddr, device: DeviceAddr, len: usize, label: Label },
    /// Copy from the device to the host.
    Download { host: HostAddr, device: DeviceAddr, len: usize, label: Label },
    /// Store the pointer `value` in device memory.
    Point { device: DeviceAddr, value: DeviceAddr, label: Label },
}

/// What a construct did to the table for one item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It made this entry.
    Created(Mapping),
    /// It found this entry.
    Found(Mapping),
    /// It ended this entry.
    Removed(Mapping),
    /// It found nothing for this range.
    Missed(HostRange),
}

/// A change, and the name of the item behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    /// What happened.
    pub change: Change,
    /// The item's name.
    pub label: Label,
}

/// Device memory that the plan needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub(super) purpose: Purpose,
    pub(super) size: usize,
    pub(super) address: Option<DeviceAddr>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Entry(EntryId),
    /// The index of a private item.
    Private(usize),
}

impl Need {
    pub(super) fn block(&self) -> Option<Block> {
        self.address.map(|address| Block { address, size: self.size })
    }
}

/// A region's own copy of the item at `item`.
#[derive(Clone, Copy, Debug)]
pub(super) struct PrivateCopy {
    pub(super) item: usize,
    pub(super) original: HostRange,
    pub(super) block: Block,
}

impl PrivateCopy {
    pub(super) fn translate(&self, host: HostAddr) -> DeviceAddr {
        self.block
            .place(self.original, self.original.start())
            .plus(host.0.wrapping_sub(self.original.start().0))
    }
}

/// The decisions for one construct.
#[derive(Debug, Default)]
pub struct Plan {
    /// Whether to record [`Plan::notes`].
    pub narrate: bool,
    /// For each item, the entry that it holds a reference to, or the null key.
    pub(super) held: Vec<EntryId>,
    /// Each entry whose counts moved, with what a reservation added, or what they were before an exit.
    pub(super) counted: Vec<(EntryId, Counts)>,
    /// Whether a reservation's references are still to be dropped.
    pub(super) holds_references: bool,
    pub(super) claims: Vec<EntryId>,
    pub(super) pins: Vec<EntryId>,
    pub(super) needs: Vec<Need>,
    /// Items whose pointer must be written, each with the entry that holds the pointer.
    pub(super) attachments: Vec<(usize, EntryId)>,
    pub(super) privates: Vec<PrivateCopy>,
    /// The union of the items' types, which lets whole passes be skipped.
    pub(super) kinds: MapType,
    pub(super) steps: Vec<Step>,
    pub(super) parameters: Vec<usize>,
    pub(super) returns: Vec<usize>,
    pub(super) surplus: Vec<Block>,
    pub(super) notes: Vec<Note>,
}

impl Plan {
    /// The sizes of the blocks that the pool could not supply, each with a place for its address.
    pub fn shortfall(&mut self) -> impl Iterator<Item = (usize, &mut Option<DeviceAddr>)> {
        let unmet = self.needs.iter_mut().filter(|need| need.address.is_none());
        unmet.map(|need| (need.size, &mut need.address))
    }

    /// The item behind the first block that is still missing.
    pub fn unsupplied_item<'a>(&self, items: &'a [MapItem]) -> Option<&'a MapItem> {
        let need = self.needs.iter().find(|need| need.address.is_none())?;
        items.get(match need.purpose {
            Purpose::Entry(id) => self.held.iter().position(|&held| held == id)?,
            Purpose::Private(item) => item,
        })
    }

    /// What the device must do before the commit.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Drops the steps that are `done` already, which must be in the same order.
    pub fn skip_steps(&mut self, done: &[Step]) {
        let mut done = done.iter().peekable();
        self.steps.retain(|step| done.next_if_eq(&step).is_none());
    }

    /// The kernel's parameters: one word for each item of type [`MapType::PARAMETER`].
    pub fn parameters(&self) -> &[usize] {
        &self.parameters
    }

    /// One address for each item of type [`MapType::RETURN`].
    pub fn returns(&self) -> &[usize] {
        &self.returns
    }

    /// Whether other constructs may be waiting for this plan's commit.
    pub fn needs_commit(&self) -> bool {
        !(self.claims.is_empty() && self.pins.is_empty())
    }

    /// Whether the region has anything to give back when it ends.
    pub fn holds_anything(&self) -> bool {
        self.holds_references || !self.privates.is_empty()
    }

    /// Takes a block that the table no longer wants, for the caller to free.
    pub fn take_surplus(&mut self) -> Option<Block> {
        self.surplus.pop()
    }

    /// What the last call did to the table, if [`Plan::narrate`] is set.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Forgets the last call's work, but not what an open region holds.
    #[inline]
    pub(super) fn restart(&mut self) {
        self.counted.clear();
        self.claims.clear();
        self.pins.clear();
        self.needs.clear();
        self.attachments.clear();
        self.steps.clear();
        self.notes.clear();
    }

    #[inline]
    pub(super) fn note(&mut self, label: Label, change: impl FnOnce() -> Change) {
        if self.narrate {
            self.notes.push(Note { change: change(), label });
        }
    }

    #[inline]
    pub(super) fn pin(&mut self, id: EntryId, entry: &mut MapEntry) {
        if self.pins.last() != Some(&id) {
            entry.pins += 1;
            self.pins.push(id);
        }
    }

    #[inline]
    pub(super) fn upload(&mut self, entry: &MapEntry, item: &MapItem) {
        let label = item.label;
        entry.for_each_plain_piece(item.range, |host, len| {
            self.steps.push(Step::Upload { host, device: entry.translate(host), len, label });
        });
    }

    #[inline]
    pub(super) fn download(&mut self, entry: &MapEntry, item: &MapItem) {
        let label = item.label;
        entry.for_each_plain_piece(item.range, |host, len| {
            self.steps.push(Step::Download { host, device: entry.translate(host), len, label });
        });
    }
}
