//! `target update`: copying between ranges that are mapped already.

use super::enter::Halt;
use super::entry::EntryId;
use super::item::{MapItem, MapType};
use super::plan::{Change, Plan};
use super::table::{Lookup, Table};
use super::{MapError, Progress, Sharing};

impl Table {
    /// Lists the copies for whatever parts of the items are mapped.
    pub fn update(
        &mut self,
        items: &[MapItem],
        sharing: Sharing,
        plan: &mut Plan,
    ) -> Result<Progress, MapError> {
        plan.restart();
        let mut moving = items.iter().filter(|item| item.kind.is_storage());
        if let Err(halt) = moving.try_for_each(|item| self.update_item(item, sharing, plan)) {
            self.unpin(plan);
            plan.steps.clear();
            return halt.into_answer();
        }
        Ok(Progress::Planned)
    }

    #[inline]
    fn update_item(
        &mut self,
        item: &MapItem,
        sharing: Sharing,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        match self.lookup(item.range) {
            Lookup::Inside(id) => self.copy_part(id, item, plan),
            _ if item.kind.has(MapType::PRESENT) && sharing == Sharing::Copies => {
                Err(Halt::absent(item))
            }
            Lookup::Overlapping(first) => {
                let mut next = Some(first);
                while let Some(id) = next
                    && self.entries[id].range.start() < item.range.end()
                {
                    self.copy_part(id, item, plan)?;
                    next = self.first_ending_after(self.entries[id].range.end());
                }
                Ok(())
            }
            Lookup::Outside => {
                plan.note(item.label, || Change::Missed(item.range));
                Ok(())
            }
        }
    }

    #[inline]
    fn copy_part(&mut self, id: EntryId, item: &MapItem, plan: &mut Plan) -> Result<(), Halt> {
        let entry = &mut self.entries[id];
        if entry.claim.is_some() {
            return Err(Halt::Blocked);
        }
        plan.pin(id, entry);
        if item.kind.has(MapType::TO) {
            plan.upload(entry, item);
        }
        if item.kind.has(MapType::FROM) {
            plan.download(entry, item);
        }
        Ok(())
    }
}
