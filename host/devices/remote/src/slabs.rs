//! Small blocks, cut from larger ones so that most allocations need no round trip.

use std::ops::Range;

use hashbrown::HashMap;

/// What is asked of the server at a time. A slab is never given back.
pub(crate) const SLAB: usize = 1 << 20;
pub(crate) const MAX_SMALL: usize = SLAB / 16;

/// What the vendors' drivers align to.
const MIN_SMALL: usize = 256;

#[derive(Default)]
pub(crate) struct Slabs {
    /// What is left of the newest.
    unused: Range<usize>,
    /// The free blocks of each size, which is a power of two.
    free: HashMap<usize, Vec<usize>>,
    /// The size of each block, and whether it is in use.
    blocks: HashMap<usize, (usize, bool)>,
}

/// What became of an address that was given back.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Returned {
    Freed,
    AlreadyFree,
    NotSmall,
}

impl Slabs {
    /// Gives nothing if that needs another slab.
    pub(crate) fn allocate(&mut self, size: usize) -> Option<usize> {
        let size: usize = size.max(MIN_SMALL).next_power_of_two();
        let address: usize = self.free.get_mut(&size).and_then(Vec::pop).or_else(|| {
            let start: Option<usize> = (self.unused.len() >= size).then_some(self.unused.start);
            start.inspect(|_| self.unused.start += size)
        })?;
        self.blocks.insert(address, (size, true));
        Some(address)
    }

    pub(crate) fn add_slab(&mut self, start: usize) {
        self.unused = start..start.saturating_add(SLAB);
    }

    pub(crate) fn release(&mut self, address: usize) -> Returned {
        match self.blocks.get_mut(&address) {
            None => Returned::NotSmall,
            Some((_, false)) => Returned::AlreadyFree,
            Some((size, is_used)) => {
                *is_used = false;
                self.free.entry(*size).or_default().push(address);
                Returned::Freed
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_do_not_overlap_and_are_freed_once() {
        let mut slabs = Slabs::default();
        assert_eq!(slabs.allocate(1), None);
        slabs.add_slab(SLAB);
        let offsets = [1, 257, 256, MAX_SMALL].map(|size| slabs.allocate(size).unwrap() - SLAB);
        assert_eq!(offsets, [0, 256, 768, 1024]);

        let returned = [SLAB + 256, SLAB + 256, 8].map(|address| slabs.release(address));
        assert_eq!(returned, [Returned::Freed, Returned::AlreadyFree, Returned::NotSmall]);
        assert_eq!(slabs.allocate(500), Some(SLAB + 256));
        assert_eq!(std::iter::from_fn(|| slabs.allocate(MAX_SMALL)).count(), 14);
    }
}
