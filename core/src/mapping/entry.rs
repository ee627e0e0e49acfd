//! One mapped range and its state.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;

use super::item::{Label, MapType};
use super::pool::Block;
use crate::{DeviceAddr, HostAddr, HostRange};

slotmap::new_key_type! {
    pub(super) struct EntryId;
}

/// Who gave an entry its device memory, and so who may end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A `map` clause. The entry ends with its last reference.
    Construct,
    /// The program, through `omp_target_associate_ptr`.
    Program,
    /// A loaded image: a `declare target` variable or function.
    Image,
}

/// An entry's two reference counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// References that `delete` may drop.
    pub dynamic: u64,
    /// References of `ompx_hold` regions.
    pub hold: u64,
}

/// A snapshot of one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The host's bytes.
    pub range: HostRange,
    /// Where their copy starts.
    pub device: DeviceAddr,
    /// How many references there are.
    pub counts: Counts,
    /// Who may end it.
    pub owner: Owner,
    /// The name of the item that made it.
    pub label: Label,
}

/// What the construct that has claimed an entry is doing to it. Others wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Filling,
    Attaching,
    Draining,
}

/// A pointer or descriptor whose device copy must survive copies in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Attachment {
    pub(super) len: usize,
    pub(super) value: DeviceAddr,
}

#[derive(Debug, Default)]
pub(super) struct Attachments {
    pub(super) by_pointer: BTreeMap<HostAddr, Attachment>,
    /// No attachment is longer, so none that starts this far before a range reaches into it.
    pub(super) longest: usize,
}

#[derive(Debug)]
pub(super) struct MapEntry {
    pub(super) range: HostRange,
    pub(super) device: DeviceAddr,
    pub(super) counts: Counts,
    pub(super) owner: Owner,
    pub(super) claim: Option<Claim>,
    /// Leases, and copies in flight that hold no reference. The entry cannot end until they do.
    pub(super) pins: u32,
    /// The last construct that touched the entry, and which counts it moved.
    stamp: u64,
    moved_dynamic: bool,
    moved_hold: bool,
    /// The base of the item that made the entry: pointers between it and `range` translate too.
    pub(super) base: HostAddr,
    pub(super) label: Label,
    pub(super) block: Option<Block>,
    /// Boxed, since most entries have none.
    pub(super) attachments: Option<Box<Attachments>>,
}

impl MapEntry {
    pub(super) fn new(range: HostRange, base: HostAddr, owner: Owner, label: Label) -> Self {
        Self {
            range,
            device: DeviceAddr(0),
            counts: Counts::default(),
            owner,
            claim: None,
            pins: 0,
            stamp: 0,
            moved_dynamic: false,
            moved_hold: false,
            base,
            label,
            block: None,
            attachments: None,
        }
    }

    /// The device address for `host`, which may lie outside the range.
    #[inline]
    pub(super) fn translate(&self, host: HostAddr) -> DeviceAddr {
        self.device.plus(host.0.wrapping_sub(self.range.start().0))
    }

    /// Marks the entry as seen by `construct`, and says whether that is the first time.
    #[inline]
    pub(super) fn touch(&mut self, construct: u64) -> bool {
        if self.stamp == construct {
            return false;
        }
        (self.stamp, self.moved_dynamic, self.moved_hold) = (construct, false, false);
        true
    }

    pub(super) fn touched_by(&self, construct: u64) -> bool {
        self.stamp == construct
    }

    /// The count that `kind` moves, unless this construct has moved it: OpenMP counts a construct
    /// once, however many of its items name the storage.
    #[inline]
    pub(super) fn unmoved_count(&mut self, kind: MapType) -> Option<&mut u64> {
        let (moved, count) = if kind.has(MapType::HOLD) {
            (&mut self.moved_hold, &mut self.counts.hold)
        } else {
            (&mut self.moved_dynamic, &mut self.counts.dynamic)
        };
        (!core::mem::replace(moved, true)).then_some(count)
    }

    #[inline]
    pub(super) fn is_unreferenced(&self) -> bool {
        self.owner == Owner::Construct && self.counts == Counts::default()
    }

    /// Whether nothing refers to the entry or is copying it, so that it must be removed.
    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.is_unreferenced() && self.pins == 0 && self.claim.is_none()
    }

    /// Forgets what the attached pointers hold, so that the next construct writes them again.
    #[cold]
    pub(super) fn doubt_attachments(&mut self) {
        for attachment in self.attachments.iter_mut().flat_map(|all| all.by_pointer.values_mut()) {
            attachment.value = DeviceAddr(0);
        }
    }

    pub(super) fn attachment(&self, pointer: HostAddr) -> Option<Attachment> {
        self.attachments.as_ref()?.by_pointer.get(&pointer).copied()
    }

    /// Calls `visit` with each piece of `range` that is in the entry and holds no attached pointer.
    #[inline]
    pub(super) fn for_each_plain_piece(
        &self,
        range: HostRange,
        mut visit: impl FnMut(HostAddr, usize),
    ) {
        let range = range.intersection(self.range);
        let mut next = range.start();
        if let Some(attachments) = &self.attachments {
            let earliest = HostAddr(next.0.saturating_sub(attachments.longest.saturating_sub(1)));
            for (&pointer, attachment) in attachments.by_pointer.range(earliest..range.end()) {
                if pointer > next {
                    visit(next, pointer.0 - next.0);
                }
                next = next.max(pointer.plus(attachment.len));
            }
        }
        if next < range.end() {
            visit(next, range.end().0 - next.0);
        }
    }

    pub(super) fn snapshot(&self) -> Mapping {
        let Self { range, device, counts, owner, label, .. } = *self;
        Mapping { range, device, counts, owner, label }
    }
}
