//! Where blocks go in a device's addresses. Nothing here touches memory.
//!
//! A block in the lower half has pages of its own between closed ones. Each costs the worker two of
//! its roughly 65,000 mappings, so beyond a budget blocks are packed into the upper half, which is
//! always open, with red zones between them. A freed slot stays in quarantine for a while before it is used again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use offramp_core::check::Placement;
use offramp_system::memory::{page_size, pages_of};
use offramp_worker::{Allocator, Released};

/// Each side of a guarded block has this much closed, and half its size more.
const MIN_GUARD: usize = 64 << 10;
const RED_ZONE: usize = 64;

/// Blocks of this size may exceed the budget by a sixteenth, since they are few and dear to paint.
const LARGE: usize = 64 << 10;

const MAX_QUARANTINED_BLOCKS: usize = 1024;
const MAX_QUARANTINED_BYTES: usize = 256 << 20;

/// Free slots keep their pages up to this total, since new pages are slow to get.
const MAX_RETAINED_BYTES: usize = 1 << 30;

/// Slots are alike if they are guarded alike and have room for as much.
type Class = (bool, usize);

struct ArenaSlot {
    start: usize,
    class: Class,
    retained: usize,
}

struct LiveBlock {
    slot: ArenaSlot,
    placement: Placement,
    is_shared: bool,
}

/// The allocator that puts guard pages, or else red zones, around each block.
pub struct GuardedArena {
    addresses: Range<usize>,
    unused: [Range<usize>; 2],
    /// Of a guarded block.
    alignment: usize,
    least_guard: usize,
    guard_budget: usize,
    guarded: usize,
    bytes_left: usize,
    /// By the block's address.
    live: BTreeMap<usize, LiveBlock>,
    quarantine: VecDeque<ArenaSlot>,
    quarantined_bytes: usize,
    free: BTreeMap<Class, Vec<ArenaSlot>>,
    retained_bytes: usize,
}

/// Rounds up to one of four sizes in each doubling.
fn class_size(size: usize, unit: usize) -> usize {
    size.next_multiple_of(((1 << size.ilog2()) / 4).max(unit))
}

fn margin((is_guarded, room): Class, least_guard: usize) -> usize {
    if is_guarded { least_guard + (room / 2).next_multiple_of(page_size()) } else { RED_ZONE }
}

/// How many blocks may have guard pages.
fn guard_budget() -> usize {
    const USUAL_MAPPINGS: usize = 65_530;
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let limit = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(USUAL_MAPPINGS);
    // Half of the mappings are left for images and stacks.
    limit.min(USUAL_MAPPINGS) / 4
}

impl GuardedArena {
    /// What every block is aligned to.
    pub(crate) const ALIGNMENT: usize = 64;

    /// For blocks that are guarded by a shadow, and so need no mappings of their own.
    pub(crate) fn spacious(addresses: Range<usize>, capacity: usize) -> Self {
        /// Each takes several pages of shadow.
        const SPACIOUS_BLOCKS: usize = 4096;
        Self {
            alignment: 256,
            least_guard: 8 * MIN_GUARD,
            ..Self::new(addresses, capacity, SPACIOUS_BLOCKS)
        }
    }

    /// For blocks that all have red zones.
    pub(crate) fn packed(addresses: Range<usize>) -> Self {
        let capacity: usize = addresses.len() / 4;
        Self::new(addresses, capacity, 0)
    }

    /// For [`Workers::new`](offramp_worker::Workers::new).
    pub fn boxed(addresses: Range<usize>, capacity: usize) -> Box<dyn Allocator> {
        Box::new(Self::new(addresses, capacity, guard_budget()))
    }

    fn new(addresses: Range<usize>, capacity: usize, guard_budget: usize) -> Self {
        let middle: usize = addresses.start.midpoint(addresses.end);
        Self {
            unused: [middle..addresses.end, addresses.start..middle],
            addresses,
            alignment: Self::ALIGNMENT,
            least_guard: MIN_GUARD,
            guard_budget,
            guarded: 0,
            bytes_left: capacity,
            live: BTreeMap::new(),
            quarantine: VecDeque::new(),
            quarantined_bytes: 0,
            free: BTreeMap::new(),
            retained_bytes: 0,
        }
    }

    fn take(&mut self, class: Class) -> Option<ArenaSlot> {
        let (unused, len) =
            (&mut self.unused[usize::from(class.0)], class.1 + 2 * margin(class, self.least_guard));
        let is_exhausted = unused.len() < len;
        if is_exhausted {
            self.end_quarantine(0, 0);
        }
        if let Some(slot) = self.free.get_mut(&class).and_then(Vec::pop) {
            self.retained_bytes -= slot.retained;
            return Some(slot);
        }
        let unused = &mut self.unused[usize::from(class.0)];
        (!is_exhausted).then(|| {
            unused.start += len;
            ArenaSlot { start: unused.start - len, class, retained: 0 }
        })
    }

    /// Makes the oldest slots free, until no more than these are in quarantine.
    fn end_quarantine(&mut self, blocks: usize, bytes: usize) {
        while (self.quarantine.len() > blocks || self.quarantined_bytes > bytes)
            && let Some(slot) = self.quarantine.pop_front()
        {
            self.quarantined_bytes -= slot.class.1;
            self.free.entry(slot.class).or_default().push(slot);
        }
    }
}

impl Allocator for GuardedArena {
    fn always_open(&self) -> Range<usize> {
        self.addresses.start.midpoint(self.addresses.end)..self.addresses.end
    }

    fn allocate(&mut self, size: usize, is_shared: bool) -> Option<Placement> {
        let size = Some(size.max(1)).filter(|&size| size <= self.bytes_left)?;
        let extra = if size >= LARGE { self.guard_budget / 16 } else { 0 };
        let may_guard = is_shared || self.guarded < self.guard_budget + extra;
        let guarded = may_guard.then(|| self.take((true, class_size(size, page_size())))).flatten();
        let packed =
            || (!is_shared).then(|| self.take((false, class_size(size, Self::ALIGNMENT))))?;
        let taken = guarded.or_else(packed)?;

        let ((is_guarded, room), margin) = (taken.class, margin(taken.class, self.least_guard));
        let slot = taken.start..taken.start + room + 2 * margin;
        // A guarded block ends as near to the end of a page as its alignment lets it.
        let padded = size.next_multiple_of(self.alignment);
        let lead = if is_guarded { padded.next_multiple_of(page_size()) - padded } else { 0 };
        let section = slot.start + margin + lead..slot.start + margin + lead + size;
        let open = if is_guarded { pages_of(&section) } else { slot.clone() };
        let placement = Placement { slot, open, section, is_guarded };

        self.guarded += usize::from(is_guarded);
        self.bytes_left -= size;
        self.live.insert(
            placement.section.start,
            LiveBlock { slot: taken, placement: placement.clone(), is_shared },
        );
        Some(placement)
    }

    fn release(&mut self, address: usize) -> Option<Released> {
        let LiveBlock { mut slot, placement, is_shared } = self.live.remove(&address)?;
        let (is_guarded, room) = slot.class;
        self.guarded -= usize::from(is_guarded);
        self.bytes_left += placement.section.len();
        let discards = is_guarded && self.retained_bytes + room > MAX_RETAINED_BYTES;
        slot.retained = if discards { 0 } else { room };
        self.retained_bytes += slot.retained;
        self.end_quarantine(MAX_QUARANTINED_BLOCKS - 1, MAX_QUARANTINED_BYTES);
        self.quarantined_bytes += room;
        self.quarantine.push_back(slot);
        Some(Released { placement, was_shared: is_shared, discards })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arena(guard_budget: usize) -> GuardedArena {
        GuardedArena::new(1 << 40..1 << 41, 1 << 30, guard_budget)
    }

    #[test]
    fn guard_pages_give_way_to_red_zones_and_come_back() {
        let mut arena = arena(2);
        let blocks: Vec<_> = (0..4).map(|_| arena.allocate(100, false).unwrap()).collect();
        assert_eq!(
            blocks.iter().map(|it| it.is_guarded).collect::<Vec<_>>(),
            [true, true, false, false]
        );
        assert_eq!(blocks[0].open.end - blocks[0].section.end, 28);
        assert!(blocks[3].section.start - blocks[2].section.end >= 2 * RED_ZONE);
        assert!(arena.release(blocks[0].section.start).is_some());
        assert!(arena.release(blocks[0].section.start).is_none());
        assert!(arena.allocate(100, false).unwrap().is_guarded);
    }

    #[test]
    fn a_freed_slot_leaves_quarantine_and_is_then_used_again() {
        let mut arena = arena(2);
        let mut cycle = || {
            let block = arena.allocate(100, false).unwrap();
            arena.release(block.section.start);
            block.slot
        };
        let first = cycle();
        assert_eq!((0..5000).position(|_| cycle() == first), Some(MAX_QUARANTINED_BLOCKS));
    }

    #[test]
    fn a_shared_block_is_guarded_beyond_the_budget_and_is_known_when_freed() {
        let mut arena = arena(0);
        for is_shared in [true, false] {
            let block = arena.allocate(100, is_shared).unwrap();
            assert_eq!(block.is_guarded, is_shared);
            assert_eq!(arena.release(block.section.start).unwrap().was_shared, is_shared);
        }
    }

    #[test]
    fn the_capacity_bounds_what_is_live() {
        let mut arena = arena(2);
        assert_eq!(arena.allocate(usize::MAX, false), None);
        let all = arena.allocate(1 << 30, false).unwrap();
        assert_eq!(arena.allocate(1, false), None);
        arena.release(all.section.start);
        assert!(arena.allocate(1, false).is_some());
    }
}
