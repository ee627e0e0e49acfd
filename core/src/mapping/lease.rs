//! Leases: a promise that a region's data stays where it is, so that the region can run again and
//! again without touching the table.

use alloc::vec::Vec;

use super::entry::EntryId;
use super::item::{MapItem, MapType};
use super::plan::Plan;
use super::table::{Lookup, Table};

/// A pin on each entry of a region that finds all its data present and copies nothing.
///
/// A construct that would end one of the entries, or attach a pointer in it, is
/// [blocked](super::Progress::Blocked) until the lease ends.
#[derive(Debug)]
#[must_use = "a lease that is not ended blocks other constructs for ever"]
pub struct Lease {
    entries: Vec<EntryId>,
}

impl Lease {
    /// Whether a region with an item of this type could run under a lease.
    #[inline]
    pub fn allows(kind: MapType) -> bool {
        !kind.has(MapType::ALWAYS | MapType::POINTER_AND_OBJECT | MapType::PRIVATE | MapType::HOLD)
    }
}

impl Table {
    /// A lease for a region with these items, and in `parameters` its kernel's parameters.
    pub fn lease(&mut self, items: &[MapItem], parameters: &mut Vec<usize>) -> Option<Lease> {
        parameters.clear();
        for item in items {
            if !Lease::allows(item.kind) {
                return None;
            }
            let is_null = item.range.is_empty() && item.range.start().0 == 0;
            let mut word = item.base.0;
            if item.kind.is_storage() && (!is_null || item.kind.has(MapType::PRESENT)) {
                let Lookup::Inside(id) = self.lookup(item.range) else { return None };
                let entry = &self.entries[id];
                if entry.claim.is_some() || entry.is_unreferenced() {
                    return None;
                }
                word = entry.translate(item.base).0;
            }
            if item.kind.has(MapType::PARAMETER) {
                parameters.push(word);
            }
        }
        // Collected only now, so that a refusal allocates nothing.
        let found =
            items.iter().filter(|item| item.kind.is_storage()).map(|item| self.lookup(item.range));
        let mut entries: Vec<EntryId> = found
            .filter_map(|found| if let Lookup::Inside(id) = found { Some(id) } else { None })
            .collect();
        entries.sort_unstable();
        entries.dedup();
        for &id in &entries {
            self.entries[id].pins += 1;
        }
        Some(Lease { entries })
    }

    /// Ends a lease. If its region `is_running`, the region gets the references that it would have
    /// taken, and must [exit](Table::exit) as a construct of its own.
    pub fn end_lease(&mut self, lease: Lease, is_running: bool, plan: &mut Plan) {
        for &id in &lease.entries {
            if let Some(entry) = self.entries.get_mut(id) {
                entry.counts.dynamic += u64::from(is_running);
            }
        }
        plan.pins = lease.entries;
        self.unpin(plan);
    }
}
