//! Device memory that is kept for reuse, by size class.
//!
//! The pool keeps what a loop is reusing, and gives back the rest. Its clock counts requests. A class learns
//! how long its blocks lie idle before they are wanted again, and lets go of those that have lain much longer.
//! Until a class has been wanted twice, its blocks are kept on trust, of which there is only so much.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::{DeviceAddr, HostAddr, HostRange};

/// The alignment of every block that the caller supplies.
pub const BLOCK_ALIGNMENT: usize = 64;

/// The largest host alignment that a copy keeps.
const PAGE: usize = 4096;

/// Four classes to each doubling, so that at most a fifth of a block is wasted.
const CLASSES_PER_DOUBLING: usize = 4;

/// The most bytes that are kept on trust.
const TRUST: usize = 96 << 20;

/// Idle blocks are looked for when one of this size comes back, and otherwise after this many requests.
const LARGE: usize = 1 << 20;
const SWEEP_INTERVAL: u64 = 1 << 10;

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
        Self::class_size(range.len() + slack)
    }

    /// The size of the smallest class that has this many bytes.
    #[inline]
    pub fn class_size(bytes: usize) -> usize {
        let size: usize = bytes.max(BLOCK_ALIGNMENT);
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

#[derive(Debug, Default)]
struct SizeClass {
    /// Each block with the time that it came back, oldest first.
    blocks: VecDeque<(Block, u64)>,
    /// How long a block may be idle. It is 0 while the class is on trust.
    patience: u64,
    /// When the last block that was let go had come back.
    last_lost: Option<u64>,
}

/// Blocks that are kept for reuse.
#[derive(Debug)]
pub struct Pool {
    classes: Vec<SizeClass>,
    bytes: usize,
    bytes_on_trust: usize,
    now: u64,
    next_sweep: u64,
    pub(super) cap: usize,
    /// No larger block is kept.
    pub(super) largest: usize,
}

impl Pool {
    /// One that keeps at most `cap` bytes.
    pub fn new(cap: usize) -> Self {
        Self {
            classes: Vec::new(),
            bytes: 0,
            bytes_on_trust: 0,
            now: 0,
            next_sweep: 0,
            cap,
            largest: cap,
        }
    }

    /// A block of this size, which must be [a class's](Block::class_size).
    #[inline]
    pub fn take(&mut self, size: usize) -> Option<Block> {
        self.now += 1;
        let class: &mut SizeClass = self.classes.get_mut(class(size))?;
        let held: usize = class.blocks.len();
        let kept: Option<(Block, u64)> = class.blocks.pop_back();

        // A block that was let go too soon teaches as much as one that was kept.
        let idle_since: u64 = kept.map(|(_, since)| since).or_else(|| class.last_lost.take())?;
        if class.patience == 0 {
            self.bytes_on_trust -= held * size;
        }
        class.patience = class.patience.max(2 * (self.now - idle_since) + 2);

        let (block, _) = kept?;
        self.bytes -= block.size;
        Some(block)
    }

    /// Keeps `block` if it is likely to be wanted. What the pool lets go goes to `surplus`.
    #[inline]
    pub fn give(&mut self, block: Block, surplus: &mut Vec<Block>) {
        let index: usize = class(block.size);
        if self.classes.len() <= index {
            self.classes.resize_with(index + 1, SizeClass::default);
        }
        let is_on_trust: bool = self.classes[index].patience == 0;
        if block.size > self.cap.min(self.largest) {
            return surplus.push(block);
        }

        // The newest size is the likeliest to be asked for again, so others make room for it.
        if block.size >= LARGE || self.now >= self.next_sweep {
            self.sweep(surplus);
        }
        if self.bytes + block.size > self.cap {
            self.trim_to(self.cap - block.size, surplus);
        }
        if is_on_trust && self.bytes_on_trust + block.size > TRUST {
            let room: usize = TRUST.saturating_sub(block.size);
            self.let_go(surplus, |pool, class, _| {
                class.patience == 0 && pool.bytes_on_trust > room
            });
            if block.size > TRUST {
                self.classes[index].last_lost = Some(self.now);
                return surplus.push(block);
            }
        }

        self.classes[index].blocks.push_back((block, self.now));
        self.bytes += block.size;
        self.bytes_on_trust += if is_on_trust { block.size } else { 0 };
    }

    /// Gives up the largest blocks until at most `bytes` are kept.
    pub fn trim_to(&mut self, bytes: usize, surplus: &mut Vec<Block>) {
        self.let_go(surplus, |pool, _, _| pool.bytes > bytes);
    }

    fn sweep(&mut self, surplus: &mut Vec<Block>) {
        self.next_sweep = self.now + SWEEP_INTERVAL;
        self.let_go(surplus, |_, class, idle| class.patience > 0 && idle > class.patience);
    }

    /// Goes from the largest class down, and gives up each one's oldest block for as long as `should` says.
    /// That is told how long the block has been idle.
    #[inline(never)]
    fn let_go(
        &mut self,
        surplus: &mut Vec<Block>,
        should: impl Fn(&Self, &SizeClass, u64) -> bool,
    ) {
        for index in (0..self.classes.len()).rev() {
            while let Some(&(block, since)) = self.classes[index].blocks.front()
                && should(self, &self.classes[index], self.now - since)
            {
                let class: &mut SizeClass = &mut self.classes[index];
                class.blocks.pop_front();
                class.last_lost = Some(since);
                self.bytes -= block.size;
                self.bytes_on_trust -= if class.patience == 0 { block.size } else { 0 };
                surplus.push(block);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// Takes a block of each size, gives all back, and says how many the pool lacked.
    fn region(pool: &mut Pool, sizes: &[usize]) -> usize {
        let misses = sizes.iter().filter(|&&size| pool.take(size).is_none()).count();
        for &size in sizes {
            pool.give(Block { address: DeviceAddr(0), size }, &mut Vec::new());
        }
        misses
    }

    #[test]
    fn an_array_that_grows_leaves_nothing_behind() {
        let mut pool = Pool::new(usize::MAX / 2);
        for size in [8, 10, 16, 24, 40, 64, 96, 128, 192, 256] {
            region(&mut pool, &[size * MIB]);
            assert!(pool.bytes <= TRUST);
        }
        assert_eq!(pool.bytes, 0);
    }

    #[test]
    fn a_loop_of_unlike_phases_soon_allocates_nothing() {
        let mut pool = Pool::new(usize::MAX / 2);
        let step = |pool: &mut Pool| {
            let small: usize = (0..3_000).map(|_| region(pool, &[64, 4096])).sum();
            small + region(pool, &[512 * MIB; 20]) + region(pool, &[128 * MIB, 2 * MIB])
        };
        let misses: Vec<usize> = (0..6).map(|_| step(&mut pool)).collect();
        assert_eq!(misses[2..], [0; 4]);
    }

    #[test]
    fn what_a_finished_loop_used_is_given_back() {
        let mut pool = Pool::new(usize::MAX / 2);
        (0..5).for_each(|_| _ = region(&mut pool, &[256 * MIB; 4]));
        assert_eq!(pool.bytes, 1024 * MIB);
        (0..2 * SWEEP_INTERVAL).for_each(|_| _ = region(&mut pool, &[64]));
        assert_eq!((pool.bytes, pool.bytes_on_trust), (64, 0));
    }
}
