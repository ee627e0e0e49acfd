//! Device memory that is kept for reuse, by size class.

use alloc::vec::Vec;

use crate::{DeviceAddr, HostAddr, HostRange};

/// The alignment of every block that the caller supplies.
pub const BLOCK_ALIGNMENT: usize = 64;

/// The largest host alignment that a copy keeps.
const PAGE: usize = 4096;

/// Four classes to each doubling, so that at most a fifth of a block is wasted.
const CLASSES_PER_DOUBLING: usize = 4;

/// A block of device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its first address.
    pub address: DeviceAddr,
    /// Its size in bytes.
    pub size: usize,
}

impl Block {
    /// The size of block that a copy of `range` needs, in the object at `base`.
    #[inline]
    pub(super) fn size_for(range: HostRange, base: HostAddr) -> usize {
        let slack =
            kept_alignment(range, base) - BLOCK_ALIGNMENT + range.start().0 % BLOCK_ALIGNMENT;
        let size = (range.len() + slack).max(BLOCK_ALIGNMENT);
        size.next_multiple_of(class_step(size))
    }

    /// Where in the block a copy of `range` starts, so that it is aligned as the original is.
    #[inline]
    pub(super) fn place(self, range: HostRange, base: HostAddr) -> DeviceAddr {
        let mask = kept_alignment(range, base) - 1;
        self.address.plus(range.start().0.wrapping_sub(self.address.0) & mask)
    }
}

#[inline]
fn kept_alignment(range: HostRange, base: HostAddr) -> usize {
    let of_address = |address: HostAddr| (address.0 | PAGE).trailing_zeros();
    // An object is at least as large as its alignment, which bounds what chance can cost. The size of
    // an object that is mapped in part is not known.
    let of_range = of_address(range.start()).min((range.len() | 1).ilog2());
    let of_object = if base == range.start() { 0 } else { of_address(base) };
    (1 << of_range.max(of_object)).max(BLOCK_ALIGNMENT)
}

#[inline]
fn class_step(size: usize) -> usize {
    (1 << size.ilog2()) / CLASSES_PER_DOUBLING
}

#[inline]
fn class(size: usize) -> usize {
    let doublings = size.ilog2();
    let within = (size >> (doublings - CLASSES_PER_DOUBLING.ilog2())) % CLASSES_PER_DOUBLING;
    (doublings - BLOCK_ALIGNMENT.ilog2()) as usize * CLASSES_PER_DOUBLING + within
}

#[derive(Debug)]
pub(super) struct Pool {
    classes: Vec<Vec<Block>>,
    bytes: usize,
    pub(super) cap: usize,
}

impl Pool {
    pub(super) fn new(cap: usize) -> Self {
        Self { classes: Vec::new(), bytes: 0, cap }
    }

    #[inline]
    pub(super) fn take(&mut self, size: usize) -> Option<Block> {
        let block = self.classes.get_mut(class(size))?.pop()?;
        self.bytes -= block.size;
        Some(block)
    }

    /// Keeps `block` if it can. What does not fit under the cap goes to `surplus`.
    #[inline]
    pub(super) fn give(&mut self, block: Block, surplus: &mut Vec<Block>) {
        if block.size > self.cap {
            return surplus.push(block);
        }
        if self.bytes + block.size > self.cap {
            // The newest size is the likeliest to be asked for again.
            self.trim_to(self.cap - block.size, surplus);
        }
        let class = class(block.size);
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, Vec::new);
        }
        self.classes[class].push(block);
        self.bytes += block.size;
    }

    /// Gives up the largest blocks until at most `bytes` are kept.
    pub(super) fn trim_to(&mut self, bytes: usize, surplus: &mut Vec<Block>) {
        for class in self.classes.iter_mut().rev() {
            while self.bytes > bytes
                && let Some(block) = class.pop()
            {
                self.bytes -= block.size;
                surplus.push(block);
            }
        }
    }
}
