//! The start of a construct: finding or making each item's entry, and listing what to copy.

use slotmap::Key;

use super::entry::{Claim, Counts, EntryId, MapEntry, Owner};
use super::item::{MapItem, MapType};
use super::plan::{Change, Need, Plan, PrivateCopy, Purpose, Step};
use super::pool::Block;
use super::table::{Lookup, Table};
use super::{MapError, Progress, Sharing};
use crate::{DeviceAddr, HostAddr, HostRange};

/// Why a construct cannot go on now.
pub(super) enum Halt {
    Blocked,
    Refused(MapError),
}

impl Halt {
    pub(super) fn absent(item: &MapItem) -> Self {
        Self::Refused(MapError::Absent { requested: item.range, label: item.label })
    }

    pub(super) fn into_answer(self) -> Result<Progress, MapError> {
        match self {
            Self::Blocked => Ok(Progress::Blocked),
            Self::Refused(error) => Err(error),
        }
    }
}

impl Table {
    /// Takes a reference for each item, and makes the entries that are missing.
    ///
    /// `read_pointer` gives the value of the host pointer that is stored at an address.
    pub fn reserve(
        &mut self,
        items: &[MapItem],
        sharing: Sharing,
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) -> Result<Progress, MapError> {
        plan.restart();
        plan.privates.clear();
        plan.held.clear();
        plan.held.resize(items.len(), EntryId::null());
        self.construct += 1;
        let reserved = self
            .reference_items(items, sharing, read_pointer, plan)
            .and_then(|()| self.claim_pointers(items, read_pointer, plan));
        if let Err(halt) = reserved {
            self.cancel(plan);
            return halt.into_answer();
        }
        plan.holds_references = !plan.counted.is_empty();
        self.list_needs(items, plan);
        Ok(Progress::Planned)
    }

    /// Undoes [`Table::reserve`].
    pub fn cancel(&mut self, plan: &mut Plan) {
        // Others may have counted since the reservation, so subtract rather than restore.
        for (id, added) in plan.counted.drain(..) {
            if let Some(entry) = self.entries.get_mut(id) {
                entry.counts.dynamic = entry.counts.dynamic.saturating_sub(added.dynamic);
                entry.counts.hold = entry.counts.hold.saturating_sub(added.hold);
                if entry.is_finished() {
                    self.remove(id, &mut plan.surplus);
                }
            }
        }
        plan.holds_references = false;
        // After a fill, pointers are on record that may never have been written.
        if !plan.steps.is_empty() {
            for &(_, holder) in &plan.attachments {
                if let Some(entry) = self.entries.get_mut(holder) {
                    entry.doubt_attachments();
                }
            }
        }
        // The new entries have no references now, so they end with their claims.
        self.commit(plan);
        for block in plan.needs.drain(..).filter_map(|need| need.block()) {
            self.pool.give(block, &mut plan.surplus);
        }
        self.release_privates(plan);
    }

    /// Lists the copies and the parameters, once the plan has no shortfall.
    pub fn fill(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) {
        self.install_blocks(items, plan);
        // Recorded first, so that uploads go around them.
        self.record_attachments(items, read_pointer, plan);
        if plan.needs_commit() {
            self.list_uploads(items, plan);
        }
        self.list_private_uploads(items, read_pointer, plan);
        self.list_pointer_writes(items, read_pointer, plan);
        self.list_addresses(items, read_pointer, plan);
        if plan.narrate {
            self.narrate_entry(items, plan);
        }
    }

    #[inline]
    fn reference_items(
        &mut self,
        items: &[MapItem],
        sharing: Sharing,
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        let mut kinds = MapType::NONE;
        let (mut has_empty_items, mut has_overlaps) = (false, false);
        for (index, item) in items.iter().enumerate() {
            kinds = kinds | item.kind;
            if !item.kind.is_storage() {
                continue;
            }
            if item.range.is_empty() {
                has_empty_items = true;
                continue;
            }
            let id = match self.lookup(item.range) {
                Lookup::Inside(id) => id,
                miss => {
                    has_overlaps |= matches!(miss, Lookup::Overlapping(_));
                    match self.resolve_miss(item, miss, sharing, read_pointer, plan)? {
                        Some(id) => id,
                        None => continue,
                    }
                }
            };
            self.reference(id, index, item, plan)?;
        }
        plan.kinds = kinds;
        if has_overlaps {
            self.follow_merges(items, plan);
        }
        // A pointer may point into storage that a later item maps, so these go last.
        if has_empty_items {
            for (index, item) in items.iter().enumerate() {
                if !(item.kind.is_storage() && item.range.is_empty()) {
                    continue;
                }
                if let Lookup::Inside(id) = self.lookup(item.range) {
                    self.reference(id, index, item, plan)?;
                } else if item.kind.has(MapType::PRESENT) && sharing == Sharing::Copies {
                    self.entry_for_pointer(item.range.start()).ok_or(Halt::absent(item))?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn reference(
        &mut self,
        id: EntryId,
        index: usize,
        item: &MapItem,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        let entry = &mut self.entries[id];
        if entry.claim.is_some() && !entry.touched_by(self.construct) {
            return Err(Halt::Blocked);
        }
        entry.touch(self.construct);
        if let Some(count) = entry.unmoved_count(item.kind) {
            *count += 1;
            let is_hold = item.kind.has(MapType::HOLD);
            plan.counted.push((id, Counts { dynamic: (!is_hold).into(), hold: is_hold.into() }));
        }
        if item.kind.has(MapType::ALWAYS) && item.kind.has(MapType::TO) {
            plan.pin(id, entry);
        }
        plan.held[index] = id;
        Ok(())
    }

    /// Decides for an item that no one entry covers. `None` leaves it in the host's memory.
    fn resolve_miss(
        &mut self,
        item: &MapItem,
        miss: Lookup,
        sharing: Sharing,
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) -> Result<Option<EntryId>, Halt> {
        let needs_copy = sharing == Sharing::Copies || item.kind.has(MapType::CLOSE);
        if let Lookup::Overlapping(id) = miss {
            return self.resolve_overlap(item, id, needs_copy, plan).map(Some);
        }
        if !needs_copy {
            return Ok(None);
        }
        if item.kind.has(MapType::PRESENT) {
            return Err(Halt::absent(item));
        }
        let base = item.data_base(read_pointer);
        Ok(Some(self.create(MapEntry::new(item.range, base, Owner::Construct, item.label), plan)))
    }

    #[inline]
    fn create(&mut self, mut entry: MapEntry, plan: &mut Plan) -> EntryId {
        entry.claim = Some(Claim::Filling);
        entry.touch(self.construct);
        let id = self.insert(entry);
        plan.claims.push(id);
        id
    }

    /// Entries that this construct made have no memory yet, so they can grow to fit the item.
    #[cold]
    fn resolve_overlap(
        &mut self,
        item: &MapItem,
        first: EntryId,
        needs_copy: bool,
        plan: &mut Plan,
    ) -> Result<EntryId, Halt> {
        let mut hull = item.range;
        let mut next = Some(first);
        while let Some(id) = next.filter(|&id| self.entries[id].range.start() < item.range.end()) {
            let entry = &self.entries[id];
            if entry.claim.is_some() && !entry.touched_by(self.construct) {
                return Err(Halt::Blocked);
            }
            // An implicit map takes whatever part of the variable is mapped.
            if item.kind.has(MapType::IMPLICIT)
                && entry.claim.is_none()
                && !(item.kind.has(MapType::ONE_PIECE) && self.has_later_piece(id, item.range))
            {
                return Ok(id);
            }
            let entry = &self.entries[id];
            if entry.claim.is_none() {
                let (requested, label, existing) = (item.range, item.label, entry.snapshot());
                return Err(Halt::Refused(MapError::Overlaps { requested, label, existing }));
            }
            hull = hull.hull(entry.range);
            next = self.first_ending_after(entry.range.end());
        }
        if needs_copy && item.kind.has(MapType::PRESENT) {
            return Err(Halt::absent(item));
        }
        Ok(self.merge(first, hull, plan))
    }

    /// Whether an earlier construct has mapped more of `range`, after the entry `id`.
    fn has_later_piece(&mut self, mut id: EntryId, range: HostRange) -> bool {
        while let Some(next) = self.first_ending_after(self.entries[id].range.end())
            && self.entries[next].range.start() < range.end()
        {
            if self.entries[next].claim.is_none() {
                return true;
            }
            id = next;
        }
        false
    }

    /// Replaces this construct's new entries in `hull`, of which `first` is one, with one entry.
    fn merge(&mut self, first: EntryId, hull: HostRange, plan: &mut Plan) -> EntryId {
        let MapEntry { base, label, .. } = self.entries[first];
        let mut kinds: [bool; 2] = [false; 2];
        while let Lookup::Inside(id) | Lookup::Overlapping(id) = self.lookup(hull) {
            let counts = self.entries[id].counts;
            kinds = [kinds[0] || counts.dynamic > 0, kinds[1] || counts.hold > 0];
            self.remove(id, &mut plan.surplus);
        }
        let mut entry = MapEntry::new(hull, base, Owner::Construct, label);
        entry.touch(self.construct);
        for (kind, _) in [MapType::NONE, MapType::HOLD].into_iter().zip(kinds).filter(|k| k.1) {
            if let Some(count) = entry.unmoved_count(kind) {
                *count = 1;
            }
        }
        let counts = entry.counts;
        let merged = self.create(entry, plan);
        plan.counted.push((merged, counts));
        merged
    }

    /// Points the items whose entries were merged at the entries that replaced them.
    #[cold]
    fn follow_merges(&mut self, items: &[MapItem], plan: &mut Plan) {
        for (item, held) in items.iter().zip(&mut plan.held) {
            if !held.is_null()
                && !self.entries.contains_key(*held)
                && let Lookup::Inside(merged) = self.lookup(item.range)
            {
                *held = merged;
            }
        }
    }

    #[inline]
    fn list_needs(&mut self, items: &[MapItem], plan: &mut Plan) {
        let mut need = |purpose: Purpose, range: HostRange, base: HostAddr| {
            let size = Block::size_for(range, base);
            let address = self.pool.take(size).map(|block| block.address);
            plan.needs.push(Need { purpose, size, address });
        };
        for &id in &plan.claims {
            if let Some(entry) = self.entries.get(id)
                && entry.claim == Some(Claim::Filling)
            {
                need(Purpose::Entry(id), entry.range, entry.base);
            }
        }
        if plan.kinds.has(MapType::PRIVATE) {
            for (index, item) in items.iter().enumerate() {
                if item.kind.has(MapType::PRIVATE) && !item.kind.has(MapType::LITERAL) {
                    let original = private_original(item);
                    need(Purpose::Private(index), original, original.start());
                }
            }
        }
    }

    #[inline]
    fn install_blocks(&mut self, items: &[MapItem], plan: &mut Plan) {
        for need in plan.needs.drain(..) {
            let Some(block) = need.block() else { continue };
            match need.purpose {
                Purpose::Entry(id) => {
                    let entry = &mut self.entries[id];
                    (entry.block, entry.device) =
                        (Some(block), block.place(entry.range, entry.base));
                }
                Purpose::Private(item) => {
                    let original = private_original(&items[item]);
                    plan.privates.push(PrivateCopy { item, original, block });
                }
            }
        }
    }

    #[inline]
    fn list_uploads(&self, items: &[MapItem], plan: &mut Plan) {
        for (index, item) in items.iter().enumerate() {
            if item.kind.has(MapType::TO)
                && let Some(entry) = self.entries.get(plan.held[index])
                && (entry.claim == Some(Claim::Filling) || item.kind.has(MapType::ALWAYS))
            {
                plan.upload(entry, item);
            }
        }
    }

    #[inline]
    fn list_private_uploads(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) {
        for index in 0..plan.privates.len() {
            let copy = plan.privates[index];
            let item = &items[copy.item];
            let (host, len, label) = (copy.original.start(), copy.original.len(), item.label);
            let device = copy.translate(host);
            if item.kind.has(MapType::TO | MapType::ATTACH) && len > 0 {
                plan.steps.push(Step::Upload { host, device, len, label });
            }
            if item.kind.has(MapType::ATTACH)
                && let Some(value) = self.translate_base(item, EntryId::null(), read_pointer)
            {
                plan.steps.push(Step::Point { device, value, label });
            }
        }
    }

    /// The device address that stands for the item's base, if its data is mapped.
    #[inline]
    pub(super) fn translate_base(
        &mut self,
        item: &MapItem,
        held: EntryId,
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
    ) -> Option<DeviceAddr> {
        let entry = match self.entries.get(held) {
            Some(entry) => entry,
            // Under unified shared memory an item with bytes may have been left on the host.
            None if item.kind.is_storage() && !item.range.is_empty() => return None,
            None => {
                let id = self.entry_for_pointer(item.range.start())?;
                // Another construct's new entry may have no memory yet.
                Some(&self.entries[id]).filter(|entry| entry.device != DeviceAddr(0))?
            }
        };
        Some(entry.translate(item.data_base(read_pointer)))
    }

    #[inline]
    fn list_addresses(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) {
        plan.parameters.clear();
        plan.returns.clear();
        if !plan.kinds.has(MapType::PARAMETER | MapType::RETURN) {
            return;
        }
        for (index, item) in items.iter().enumerate() {
            if !item.kind.has(MapType::PARAMETER | MapType::RETURN) {
                continue;
            }
            let word = if item.kind.has(MapType::LITERAL) {
                item.base.0
            } else if item.kind.has(MapType::PRIVATE) {
                let copy = plan.privates.binary_search_by_key(&index, |copy| copy.item);
                let copy = copy.ok().map(|place| &plan.privates[place]);
                copy.map_or(0, |copy| copy.translate(item.base).0)
            } else {
                match self.translate_base(item, plan.held[index], read_pointer) {
                    Some(device) => device.0,
                    None if item.kind.has(MapType::NULL_IF_ABSENT) => 0,
                    // Since OpenMP 5.2, a pointer to nothing mapped keeps its value.
                    None => item.data_base(read_pointer).0,
                }
            };
            if item.kind.has(MapType::PARAMETER) {
                plan.parameters.push(word);
            }
            if item.kind.has(MapType::RETURN) {
                plan.returns.push(word);
            }
        }
    }

    #[cold]
    fn narrate_entry(&self, items: &[MapItem], plan: &mut Plan) {
        let mut announced: hashbrown::HashSet<EntryId> = hashbrown::HashSet::new();
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.kind.is_storage()) {
            let id = plan.held[index];
            plan.note(item.label, || match self.entries.get(id) {
                Some(entry) if entry.claim == Some(Claim::Filling) && announced.insert(id) => {
                    Change::Created(entry.snapshot())
                }
                Some(entry) => Change::Found(entry.snapshot()),
                None => Change::Missed(item.range),
            });
        }
    }

    #[inline]
    pub(super) fn release_privates(&mut self, plan: &mut Plan) {
        for copy in plan.privates.drain(..) {
            self.pool.give(copy.block, &mut plan.surplus);
        }
    }
}

/// The host bytes that a private item copies: for a private pointer, the pointer itself.
fn private_original(item: &MapItem) -> HostRange {
    if item.kind.has(MapType::ATTACH) {
        HostRange::new(item.base, item.range.len()).unwrap_or(item.range)
    } else {
        item.range
    }
}
