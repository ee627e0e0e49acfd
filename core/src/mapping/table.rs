//! The set of mapped ranges: look-up, entries that the program or an image owns, and commits.

use alloc::boxed::Box;
use alloc::vec::Vec;

use slotmap::{Key, SlotMap};

use super::entry::{Claim, EntryId, MapEntry, Mapping, Owner};
use super::index::Index;
use super::item::Label;
use super::plan::Plan;
use super::pool::Pool;
use super::{MapError, Progress};
use crate::{DeviceAddr, HostAddr, HostRange};

const RECENT_BITS: u32 = 10;

/// How a range lies against the table's entries.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Inside(EntryId),
    /// The first entry that has some of the range, but not all.
    Overlapping(EntryId),
    Outside,
}

/// The mapped ranges of one device. They never overlap.
#[derive(Debug)]
pub struct Table {
    pub(super) entries: SlotMap<EntryId, MapEntry>,
    index: Index,
    /// Where each address was last found. A stale hint fails the range check.
    recent: Box<[(HostAddr, EntryId); 1 << RECENT_BITS]>,
    /// The serial number of the construct that is being planned.
    pub(super) construct: u64,
    pub(super) pool: Pool,
}

#[inline]
fn recent_index(address: HostAddr) -> usize {
    ((address.0 as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - RECENT_BITS)) as usize
}

impl Table {
    /// An empty table that keeps up to `pool_cap` bytes of freed device memory for reuse.
    pub fn new(pool_cap: usize) -> Self {
        Self {
            entries: SlotMap::with_key(),
            index: Index::default(),
            recent: Box::new([(HostAddr(0), EntryId::null()); 1 << RECENT_BITS]),
            construct: 0,
            pool: Pool::new(pool_cap),
        }
    }

    /// This table, which keeps no freed block of more than `bytes`.
    #[must_use]
    pub fn pooling_up_to(mut self, bytes: usize) -> Self {
        self.pool.largest = bytes;
        self
    }

    /// The mapping that holds `address`. The answer is to wait while it is half copied.
    pub fn mapping_at(&mut self, address: HostAddr) -> (Progress, Option<Mapping>) {
        match self.lookup(HostRange::at(address)) {
            Lookup::Inside(id) if self.entries[id].claim.is_some() => (Progress::Blocked, None),
            Lookup::Inside(id) => (Progress::Planned, Some(self.entries[id].snapshot())),
            _ => (Progress::Planned, None),
        }
    }

    /// Every mapping, by address.
    pub fn mappings(&self) -> impl Iterator<Item = Mapping> {
        self.index.ids().map(|id| self.entries[id].snapshot())
    }

    /// Maps `range` to memory that `owner` manages. Repeating an association is harmless.
    pub fn associate(
        &mut self,
        range: HostRange,
        device: DeviceAddr,
        owner: Owner,
        label: Label,
    ) -> Result<(), MapError> {
        let range = range.hull(HostRange::new(range.start(), 1).unwrap_or(range));
        if let Lookup::Inside(id) | Lookup::Overlapping(id) = self.lookup(range) {
            let existing = self.entries[id].snapshot();
            let is_repeat = existing.range.start() == range.start()
                && existing.range.covers(range)
                && (existing.device, existing.owner) == (device, owner);
            return if is_repeat {
                Ok(())
            } else {
                Err(MapError::Overlaps { requested: range, label, existing })
            };
        }
        let mut entry = MapEntry::new(range, range.start(), owner, label);
        entry.device = device;
        self.insert(entry);
        Ok(())
    }

    /// Ends the association that the program made at `start`.
    pub fn disassociate(&mut self, start: HostAddr) -> Result<Progress, MapError> {
        let requested = HostRange::at(start);
        let Lookup::Inside(id) = self.lookup(requested) else {
            return Err(MapError::NotAssociated { requested });
        };
        let entry = &self.entries[id];
        if entry.owner != Owner::Program || entry.range.start() != start {
            return Err(MapError::NotAssociated { requested });
        }
        if entry.counts.hold > 0 {
            return Err(MapError::Held { existing: entry.snapshot() });
        }
        if entry.claim.is_some() || entry.pins > 0 {
            return Ok(Progress::Blocked);
        }
        self.remove(id, &mut Vec::new());
        Ok(Progress::Planned)
    }

    /// Ends an image's entry at `start`, if its copy is the one at `device`.
    pub fn forget_global(&mut self, start: HostAddr, device: DeviceAddr) {
        if let Lookup::Inside(id) = self.lookup(HostRange::at(start))
            && (self.entries[id].owner, self.entries[id].device) == (Owner::Image, device)
        {
            self.remove(id, &mut Vec::new());
        }
    }

    /// Records that the plan's steps are done, which lets blocked constructs go on.
    pub fn commit(&mut self, plan: &mut Plan) {
        self.unpin(plan);
        for id in plan.claims.drain(..) {
            let Some(entry) = self.entries.get_mut(id) else { continue };
            entry.claim = None;
            if entry.is_finished() {
                self.remove(id, &mut plan.surplus);
            }
        }
    }

    /// Keeps no more freed memory for reuse.
    pub fn stop_pooling(&mut self) {
        self.pool.cap = 0;
    }

    /// Moves all pooled memory to the plan's surplus.
    pub fn trim(&mut self, plan: &mut Plan) {
        self.pool.trim_to(0, &mut plan.surplus);
    }

    /// Drops the work of constructs that will never commit, as in the child of a `fork`.
    pub fn abandon_constructs(&mut self, plan: &mut Plan) {
        let mut unfinished: Vec<EntryId> = Vec::new();
        for (id, entry) in &mut self.entries {
            entry.pins = 0;
            match entry.claim.take() {
                Some(Claim::Filling | Claim::Draining) => unfinished.push(id),
                _ if entry.is_finished() => unfinished.push(id),
                Some(Claim::Attaching) => entry.doubt_attachments(),
                None => {}
            }
        }
        for id in unfinished {
            self.remove(id, &mut plan.surplus);
        }
    }

    pub(super) fn unpin(&mut self, plan: &mut Plan) {
        for id in plan.pins.drain(..) {
            if let Some(entry) = self.entries.get_mut(id) {
                entry.pins = entry.pins.saturating_sub(1);
                // A cancelled construct may have taken the last reference with it.
                if entry.is_finished() {
                    self.remove(id, &mut plan.surplus);
                }
            }
        }
    }

    #[inline]
    pub(super) fn lookup(&mut self, range: HostRange) -> Lookup {
        let (address, hint) = self.recent[recent_index(range.start())];
        if address == range.start()
            && self.entries.get(hint).is_some_and(|entry| entry.range.covers(range))
        {
            return Lookup::Inside(hint);
        }
        self.search(range)
    }

    fn search(&mut self, range: HostRange) -> Lookup {
        match self.index.first_after(range.start()) {
            Some((start, end, id)) if start <= range.start() && range.end() <= end => {
                self.recent[recent_index(range.start())] = (range.start(), id);
                Lookup::Inside(id)
            }
            Some((start, _, id)) if start < range.end() => Lookup::Overlapping(id),
            _ => Lookup::Outside,
        }
    }

    #[inline]
    pub(super) fn first_ending_after(&self, address: HostAddr) -> Option<EntryId> {
        self.index.first_after(address).map(|(.., id)| id)
    }

    /// The entry that a pointer translates by: the one that holds it, or else a neighbour whose
    /// extended range (from its base to its bytes) does.
    pub(super) fn entry_for_pointer(&mut self, pointer: HostAddr) -> Option<EntryId> {
        if let Lookup::Inside(id) = self.lookup(HostRange::at(pointer)) {
            return Some(id);
        }
        if pointer.0 == 0 {
            return None;
        }
        let next = self.first_ending_after(pointer).filter(|&id| self.entries[id].base <= pointer);
        next.or_else(|| {
            let previous = self.index.last_before(pointer)?;
            (pointer <= self.entries[previous].base).then_some(previous)
        })
    }

    #[inline]
    pub(super) fn insert(&mut self, entry: MapEntry) -> EntryId {
        let range = entry.range;
        let id = self.entries.insert(entry);
        self.index.insert(range, id);
        self.recent[recent_index(range.start())] = (range.start(), id);
        id
    }

    #[inline]
    pub(super) fn remove(&mut self, id: EntryId, surplus: &mut Vec<super::Block>) {
        if let Some(entry) = self.entries.remove(id) {
            self.index.remove(entry.range);
            if let Some(block) = entry.block {
                self.pool.give(block, surplus);
            }
        }
    }
}
