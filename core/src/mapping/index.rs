//! A table's entries in the order of their addresses.
//!
//! A tree of 100,000 entries misses the cache at each level. So entries are hashed by the span of the address
//! space that they end in, and only the spans are in a tree, which most look-ups never reach.

use alloc::collections::BTreeSet;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::entry::EntryId;
use crate::{HostAddr, HostRange};

const SPAN_BITS: u32 = 12;

/// How many empty spans are kept, or a region in a loop would change the tree, and so allocate, every time.
const VACANT_SPANS: usize = 8;

/// An entry's start, end and id.
type Extent = (HostAddr, HostAddr, EntryId);

#[derive(Debug, Default)]
pub(super) struct Index {
    /// The entries whose last byte is in each span, in order.
    spans: HashMap<usize, SmallVec<[Extent; 1]>>,
    /// The keys of `spans`.
    order: BTreeSet<usize>,
    /// The spans that were emptied last. Some may have been filled again.
    vacated: [usize; VACANT_SPANS],
    oldest: usize,
}

#[inline]
fn span_of(address: HostAddr) -> usize {
    address.0 >> SPAN_BITS
}

/// No entry is empty.
#[inline]
fn last_byte(range: HostRange) -> HostAddr {
    HostAddr(range.end().0.wrapping_sub(1))
}

/// The place of the first extent that ends after `address`. It starts from where that would be if they were evenly
/// spread, and so reads one cache line as a rule.
#[inline]
fn place(extents: &[Extent], address: HostAddr) -> usize {
    let guess: usize = (address.0 % (1 << SPAN_BITS) * extents.len()) >> SPAN_BITS;
    let (before, after) = extents.split_at(guess);
    let is_earlier = |&(_, end, _): &Extent| end <= address;
    match after.iter().take_while(|extent| is_earlier(extent)).count() {
        0 => before.iter().rposition(is_earlier).map_or(0, |last| last + 1),
        passed => guess + passed,
    }
}

impl Index {
    #[inline]
    pub(super) fn insert(&mut self, range: HostRange, id: EntryId) {
        let span: usize = span_of(last_byte(range));
        let extents = self.spans.entry(span).or_insert_with(|| {
            self.order.insert(span);
            SmallVec::new()
        });
        extents.insert(place(extents, last_byte(range)), (range.start(), range.end(), id));
    }

    /// The range must be that of an entry.
    #[inline]
    pub(super) fn remove(&mut self, range: HostRange) {
        let span: usize = span_of(last_byte(range));
        let Some(extents) = self.spans.get_mut(&span) else { return };
        extents.remove(place(extents, last_byte(range)));
        if !extents.is_empty() || self.vacated.contains(&span) {
            return;
        }

        let forgotten: usize = core::mem::replace(&mut self.vacated[self.oldest], span);
        self.oldest = (self.oldest + 1) % VACANT_SPANS;
        if self.spans.get(&forgotten).is_some_and(SmallVec::is_empty) {
            self.spans.remove(&forgotten);
            self.order.remove(&forgotten);
        }
    }

    /// The first entry that ends after `address`.
    #[inline]
    pub(super) fn first_after(&self, address: HostAddr) -> Option<Extent> {
        let span: usize = span_of(address);
        let near = self.spans.get(&span).and_then(|extents| extents.get(place(extents, address)));
        near.or_else(|| self.order.range(span + 1..).find_map(|later| self.spans[later].first()))
            .copied()
    }

    /// The last entry that ends at or before `address`.
    pub(super) fn last_before(&self, address: HostAddr) -> Option<EntryId> {
        let earlier = self.order.range(..=span_of(address)).flat_map(|span| &self.spans[span]);
        earlier.rev().find(|&&(_, end, _)| end <= address).map(|&(.., id)| id)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = EntryId> {
        self.order.iter().flat_map(|span| &self.spans[span]).map(|&(.., id)| id)
    }
}
