//! Pointer attachment: making a mapped pointer's device copy point at its pointee's device copy.

use super::enter::Halt;
use super::entry::{Attachment, Claim, EntryId};
use super::item::{MapItem, MapType};
use super::plan::{Plan, Step};
use super::table::{Lookup, Table};
use crate::{DeviceAddr, HostAddr, HostRange};

const POINTER_SIZE: usize = size_of::<usize>();

/// The host bytes of the item's pointer, or of its whole descriptor.
fn pointer_range(item: &MapItem) -> HostRange {
    let len = if item.kind.has(MapType::ATTACH) { item.range.len() } else { 0 };
    HostRange::new(item.base, len.max(POINTER_SIZE)).unwrap_or(HostRange::at(item.base))
}

fn count_in(sorted: &[EntryId], wanted: EntryId) -> usize {
    sorted.partition_point(|&id| id <= wanted) - sorted.partition_point(|&id| id < wanted)
}

impl Table {
    /// Picks the pointers that must be written, and claims the entries that hold them.
    #[inline]
    pub(super) fn claim_pointers(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        let made_entries = !plan.claims.is_empty();
        let may_attach = plan.kinds.has(MapType::POINTER_AND_OBJECT)
            || plan.kinds.has(MapType::ATTACH) && (made_entries || plan.kinds.has(MapType::ALWAYS));
        if !may_attach {
            return Ok(());
        }
        // Under `always`, a mapper may pin an entry for each element of an array.
        plan.pins.sort_unstable();
        for (index, item) in items.iter().enumerate() {
            if !item.kind.has(MapType::POINTER_AND_OBJECT | MapType::ATTACH)
                || item.kind.has(MapType::PRIVATE)
            {
                continue;
            }
            let Lookup::Inside(holder) = self.lookup(pointer_range(item)) else { continue };
            if self.is_claimed_by_another(holder) {
                return Err(Halt::Blocked);
            }
            if self.must_write(item, holder, plan.held[index], read_pointer)? {
                let entry = &mut self.entries[holder];
                if entry.claim.is_none() {
                    // Another construct's copy was planned without this pointer, and would carry
                    // it to the wrong side.
                    if entry.pins > 0 && entry.pins as usize > count_in(&plan.pins, holder) {
                        return Err(Halt::Blocked);
                    }
                    entry.claim = Some(Claim::Attaching);
                    entry.touch(self.construct);
                    plan.claims.push(holder);
                }
                plan.attachments.push((index, holder));
            }
        }
        Ok(())
    }

    fn is_claimed_by_another(&self, id: EntryId) -> bool {
        let entry = &self.entries[id];
        entry.claim.is_some() && !entry.touched_by(self.construct)
    }

    fn must_write(
        &mut self,
        item: &MapItem,
        holder: EntryId,
        held: EntryId,
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
    ) -> Result<bool, Halt> {
        let pointee = if self.entries.contains_key(held) {
            Some(held)
        } else {
            self.entry_for_pointer(item.range.start())
        };
        if pointee.is_some_and(|id| self.is_claimed_by_another(id)) {
            return Err(Halt::Blocked);
        }
        let is_new = |id: EntryId| self.entries[id].claim == Some(Claim::Filling);
        let either_is_new = is_new(holder) || pointee.is_some_and(is_new);
        if item.kind.has(MapType::ATTACH) {
            return Ok(pointee.is_some() && (either_is_new || item.kind.has(MapType::ALWAYS)));
        }
        if either_is_new {
            return Ok(true);
        }
        let attached = self.entries[holder].attachment(item.base).map(|attached| attached.value);
        Ok(attached != self.translate_base(item, held, read_pointer))
    }

    #[inline]
    pub(super) fn record_attachments(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &Plan,
    ) {
        for &(index, holder) in &plan.attachments {
            let item = &items[index];
            let value = self.translate_base(item, plan.held[index], read_pointer);
            let Some(entry) = self.entries.get_mut(holder) else { continue };
            if let Some(value) = value {
                let attachment = Attachment { len: pointer_range(item).len(), value };
                let attachments = entry.attachments.get_or_insert_default();
                attachments.longest = attachments.longest.max(attachment.len);
                attachments.by_pointer.insert(item.base, attachment);
            } else if let Some(attachments) = &mut entry.attachments {
                attachments.by_pointer.remove(&item.base);
            }
        }
    }

    #[inline]
    pub(super) fn list_pointer_writes(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) {
        for &(index, holder) in &plan.attachments {
            let item = &items[index];
            // A pointer to nothing mapped keeps the host's value.
            let value = self
                .translate_base(item, plan.held[index], read_pointer)
                .unwrap_or_else(|| DeviceAddr(item.data_base(read_pointer).0));
            let Some(entry) = self.entries.get(holder) else { continue };
            let (device, label) = (entry.translate(item.base), item.label);
            plan.steps.push(Step::Point { device, value, label });
            let len = pointer_range(item).len().saturating_sub(POINTER_SIZE);
            if len > 0 {
                let (host, device) = (item.base.plus(POINTER_SIZE), device.plus(POINTER_SIZE));
                plan.steps.push(Step::Upload { host, device, len, label });
            }
        }
        if !plan.privates.is_empty() {
            self.list_private_captures(items, read_pointer, plan);
        }
    }

    /// A firstprivate lambda has no entry, but its captures must be translated all the same.
    fn list_private_captures(
        &mut self,
        items: &[MapItem],
        read_pointer: &impl Fn(HostAddr) -> HostAddr,
        plan: &mut Plan,
    ) {
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.kind.is_capture()) {
            if let Some(copy) = plan.privates.iter().find(|copy| copy.original.contains(item.base))
                && let Some(value) = self.translate_base(item, plan.held[index], read_pointer)
            {
                let device = copy.translate(item.base);
                plan.steps.push(Step::Point { device, value, label: item.label });
            }
        }
    }
}
