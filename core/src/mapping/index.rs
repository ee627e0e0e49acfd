//! A table's entries in the order of their addresses.

use alloc::collections::BTreeMap;
use core::ops::Bound;

use slotmap::Key;

use super::entry::EntryId;
use crate::{HostAddr, HostRange};

const NEWEST: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Keyed by end, so that one query finds the entry that holds an address or else the next.
    /// Each value repeats the entry's start, which saves a cache miss in a large table.
    by_end: BTreeMap<HostAddr, (HostAddr, EntryId)>,
    /// The latest keys, and whether each is vacant. These stay in the tree with a null id when their
    /// entries end, or a region in a loop could split and merge a node, and so allocate, every time.
    newest: [(HostAddr, bool); NEWEST],
    oldest: usize,
}

impl Index {
    #[inline]
    pub(super) fn insert(&mut self, range: HostRange, id: EntryId) {
        self.by_end.insert(range.end(), (range.start(), id));
        if let Some(is_vacant) = self.vacancy(range.end()) {
            *is_vacant = false;
            return;
        }
        if let (end, true) = self.newest[self.oldest] {
            self.by_end.remove(&end);
        }
        self.newest[self.oldest] = (range.end(), false);
        self.oldest = (self.oldest + 1) % NEWEST;
    }

    #[inline]
    pub(super) fn remove(&mut self, range: HostRange) {
        if let Some(is_vacant) = self.vacancy(range.end()) {
            *is_vacant = true;
            self.by_end.insert(range.end(), (range.start(), EntryId::null()));
        } else {
            self.by_end.remove(&range.end());
        }
    }

    #[inline]
    fn vacancy(&mut self, end: HostAddr) -> Option<&mut bool> {
        self.newest.iter_mut().find(|(key, _)| *key == end).map(|(_, is_vacant)| is_vacant)
    }

    /// The start, end and id of the first entry that ends after `address`.
    #[inline]
    pub(super) fn first_after(&self, address: HostAddr) -> Option<(HostAddr, HostAddr, EntryId)> {
        let later = self.by_end.range((Bound::Excluded(address), Bound::Unbounded));
        later.map(|(&end, &(start, id))| (start, end, id)).find(|(.., id)| !id.is_null())
    }

    /// The last entry that ends at or before `address`.
    pub(super) fn last_before(&self, address: HostAddr) -> Option<EntryId> {
        self.by_end.range(..=address).map(|(_, &(_, id))| id).rfind(|id| !id.is_null())
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = EntryId> {
        self.by_end.values().map(|&(_, id)| id).filter(|id| !id.is_null())
    }
}
