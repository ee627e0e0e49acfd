//! The end of a construct: dropping references, and listing what to copy back.

use alloc::vec::Vec;

use slotmap::Key;

use super::enter::Halt;
use super::entry::{Claim, EntryId};
use super::item::{MapItem, MapType};
use super::plan::{Change, Plan, Step};
use super::table::{Lookup, Table};
use super::{Ending, MapError, Progress, Sharing};
use crate::{HostAddr, HostRange};

impl Table {
    /// Drops each item's reference. Entries that lose their last are copied back and ended.
    pub fn exit(
        &mut self,
        items: &[MapItem],
        sharing: Sharing,
        ending: Ending,
        plan: &mut Plan,
    ) -> Result<Progress, MapError> {
        plan.restart();
        self.construct += 1;
        let pieces: Vec<MapItem>;
        let mut items: &[MapItem] = items;
        if ending == Ending::Standalone && self.find_items(items, sharing, plan)? {
            pieces = self.split_at_entries(items);
            items = &pieces;
            self.find_items(items, sharing, plan)?;
        }
        match self.drop_references(items, plan) {
            Ok(false) if !plan.narrate && !plan.kinds.has(MapType::ALWAYS) => {}
            Ok(_) => {
                self.list_downloads(items, plan);
                self.remove_unreferenced(plan);
            }
            Err(halt) => {
                for (id, counts) in plan.counted.drain(..) {
                    self.entries[id].counts = counts;
                }
                return halt.into_answer();
            }
        }
        plan.holds_references = false;
        self.release_privates(plan);
        Ok(Progress::Planned)
    }

    /// Lists the copies back that a region which has been filled but not committed is sure to make,
    /// so that they can be queued behind its kernel. No other construct can refer to its new entries,
    /// and an older one is pinned until the commit, so that no pointer is attached in it meanwhile. One
    /// that is getting a pointer now is left to [`Table::exit`].
    ///
    /// Says whether it has a new entry that is not copied back, which others might want to share.
    pub fn foresee_exit(
        &mut self,
        items: &[MapItem],
        plan: &mut Plan,
        downloads: &mut Vec<Step>,
    ) -> bool {
        let mut has_new_input: bool = false;
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.kind.is_storage()) {
            let id: EntryId = plan.held[index];
            let Some(entry) = self.entries.get_mut(id) else { continue };
            let is_new = entry.claim == Some(Claim::Filling);
            if !item.kind.has(MapType::FROM) {
                has_new_input |= is_new && item.kind.has(MapType::TO);
            } else if is_new || item.kind.has(MapType::ALWAYS) && entry.claim.is_none() {
                if !is_new {
                    plan.pin(id, entry);
                }
                let label = item.label;
                entry.for_each_plain_piece(item.range, |host, len| {
                    downloads.push(Step::Download {
                        host,
                        device: entry.translate(host),
                        len,
                        label,
                    });
                });
            }
        }
        has_new_input
    }

    /// Says whether any item reaches beyond the entry that it found.
    fn find_items(
        &mut self,
        items: &[MapItem],
        sharing: Sharing,
        plan: &mut Plan,
    ) -> Result<bool, MapError> {
        let mut any_overlaps: bool = false;
        plan.held.clear();
        plan.kinds = MapType::NONE;
        for item in items {
            plan.kinds = plan.kinds | item.kind;
            let must_be_present = item.kind.has(MapType::PRESENT) && sharing == Sharing::Copies;
            plan.held.push(match item.kind.is_storage().then(|| self.lookup(item.range)) {
                Some(Lookup::Inside(id)) => id,
                Some(_) if must_be_present => {
                    return Err(MapError::Absent { requested: item.range, label: item.label });
                }
                // Ignoring the part that is mapped would lose its data.
                Some(Lookup::Overlapping(id)) => {
                    any_overlaps = true;
                    id
                }
                Some(Lookup::Outside) | None => EntryId::null(),
            });
        }
        Ok(any_overlaps)
    }

    /// Replaces an item that spans several entries with one for each, so that all are released.
    #[cold]
    fn split_at_entries(&mut self, items: &[MapItem]) -> Vec<MapItem> {
        let mut pieces: Vec<MapItem> = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            let spans: bool =
                item.kind.is_storage() && matches!(self.lookup(item.range), Lookup::Overlapping(_));
            // An implicit item took a reference to the first entry only.
            if !spans || item.kind.has(MapType::IMPLICIT) || is_hull(item, &items[index + 1..]) {
                pieces.push(*item);
                continue;
            }
            let mut next: HostAddr = item.range.start();
            while let Some(id) = self.first_ending_after(next)
                && self.entries[id].range.start() < item.range.end()
            {
                let range: HostRange = self.entries[id].range;
                pieces.push(MapItem { range: range.intersection(item.range), ..*item });
                next = range.end();
            }
        }
        pieces
    }

    /// Says whether any entry lost its last reference.
    #[inline]
    fn drop_references(&mut self, items: &[MapItem], plan: &mut Plan) -> Result<bool, Halt> {
        let mut any_ended = false;
        for (item, &id) in items.iter().zip(&plan.held) {
            let Some(entry) = self.entries.get_mut(id) else { continue };
            if entry.claim.is_some() {
                return Err(Halt::Blocked);
            }
            if entry.touch(self.construct) {
                plan.counted.push((id, entry.counts));
            }
            // `map(delete: t%v)` names the descriptor of `v`, but is not meant to end `t`.
            let is_component = item.kind.has(MapType::DESCRIPTOR) && entry.range != item.range;
            if item.kind.has(MapType::DELETE) && !item.kind.has(MapType::HOLD) && !is_component {
                entry.counts.dynamic = 0;
            } else if let Some(count) = entry.unmoved_count(item.kind) {
                *count = count.saturating_sub(1);
            }
            if entry.is_unreferenced() {
                if entry.pins > 0 {
                    return Err(Halt::Blocked);
                }
                any_ended = true;
            }
        }
        Ok(any_ended)
    }

    #[inline]
    fn list_downloads(&mut self, items: &[MapItem], plan: &mut Plan) {
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.kind.is_storage()) {
            let id = plan.held[index];
            let Some(entry) = self.entries.get_mut(id) else {
                plan.note(item.label, || Change::Missed(item.range));
                continue;
            };
            let is_last = entry.is_unreferenced();
            if !is_last {
                plan.note(item.label, || Change::Found(entry.snapshot()));
            }
            if !item.kind.has(MapType::FROM) || !(is_last || item.kind.has(MapType::ALWAYS)) {
                continue;
            }
            if !is_last {
                plan.pin(id, entry);
            } else if entry.claim.replace(Claim::Draining).is_none() {
                plan.claims.push(id);
            }
            plan.download(entry, item);
        }
    }

    /// Entries that are being copied back stay until the commit.
    #[inline]
    fn remove_unreferenced(&mut self, plan: &mut Plan) {
        for index in 0..plan.counted.len() {
            let id = plan.counted[index].0;
            let entry = &self.entries[id];
            if entry.is_unreferenced() {
                plan.note(entry.label, || Change::Removed(entry.snapshot()));
                if entry.claim.is_none() {
                    self.remove(id, &mut plan.surplus);
                }
            }
        }
    }
}

/// Whether `item` is only the span that a compiler puts before a struct's members. It also covers
/// the members between them, which the program did not name.
fn is_hull(item: &MapItem, later: &[MapItem]) -> bool {
    let is_member = |other: &MapItem| {
        other.kind.is_storage() && !other.range.is_empty() && item.range.covers(other.range)
    };
    !item.kind.has(MapType::FROM) && later.iter().any(is_member)
}
