//! One pass of a radix sort: a stable split of the keys by one bit.

use core::ops::Add;

use offramp::device::*;
use offramp::kernel;

use crate::BLOCK;

fn is_clear(key: u32, bit: u32) -> bool {
    key >> bit & 1 == 0
}

/// Counts each block's keys that have the bit clear.
#[kernel(max_threads = BLOCK)]
pub fn count(
    thread: &Thread,
    bit: u32,
    keys: &[u32],
    #[per_block] mut counts: Disjoint<u32>,
    #[shared] scratch: &Scratch<u32>,
) {
    let own: bool = keys.get(thread.index().x).is_some_and(|&key| is_clear(key, bit));
    let count: u32 = thread.block_reduce(own.into(), scratch, u32::add);
    if let Some(own) = counts.own() {
        *own = count;
    }
}

/// Replaces each count with the sum of those up to it. The grid is one block.
#[kernel(max_threads = BLOCK)]
pub fn accumulate(thread: &Thread, mut counts: Disjoint<u32>, #[shared] scratch: &Scratch<u32>) {
    let (turns, mut earlier) = (counts.size().x.div_ceil(BLOCK), 0);
    let mut own = counts.iter_mut().map(|(_, count)| count);
    for _ in 0..turns {
        let count: Option<&mut u32> = own.next();
        let value: u32 = count.as_deref().copied().unwrap_or(0);
        let sum: u32 = earlier + thread.block_scan(value, scratch, u32::add);
        if let Some(count) = count {
            *count = sum;
        }
        earlier += thread.block_reduce(value, scratch, u32::add);
    }
}

/// Moves the keys that have the bit clear to the front, and keeps the order of both parts.
#[kernel(max_threads = BLOCK)]
pub fn scatter(
    thread: &Thread,
    bit: u32,
    keys: &[u32],
    sums: &[u32],
    sorted: &[SharedCell<u32>],
    #[shared] scratch: &Scratch<u32>,
) {
    let (at, block) = (thread.index().x, thread.block_index().x);
    let own: bool = keys.get(at).is_some_and(|&key| is_clear(key, bit));
    let in_block: u32 = thread.block_scan(own.into(), scratch, u32::add) - u32::from(own);
    let Some(&key) = keys.get(at) else { return };

    let clear_before = (block.checked_sub(1).map_or(0, |before| sums[before]) + in_block) as usize;
    let all_clear = sums[sums.len() - 1] as usize;
    sorted[if own { clear_before } else { all_clear + at - clear_before }].set(key);
}
