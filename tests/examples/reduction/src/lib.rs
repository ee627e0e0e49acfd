//! A sum in three steps: within each warp, within each block, and across the blocks.

#![no_std]

use offramp::device::*;
use offramp::kernel;

/// The most warps that a block can have.
const WARPS: usize = 32;

/// The first lane gets the sum of its warp, which must be full.
fn sum_warp(thread: &Thread, own: u64) -> u64 {
    let distances = (0..thread.warp_size().ilog2()).map(|step| 1 << step);
    distances.fold(own, |sum, distance| sum.wrapping_add(thread.shuffle_down(sum, distance)))
}

/// Adds `values` to `total[0]`. A block's size must be a multiple of the warp's.
#[kernel]
pub fn sum(
    thread: &Thread,
    values: &[u32],
    total: &[Atomic<u64>],
    #[shared] of_warps: &[Atomic<u64>; WARPS],
) {
    let own = values.iter().skip(thread.index().x).step_by(thread.grid_size().x);
    let of_warp = sum_warp(thread, own.map(|&value| u64::from(value)).sum());
    let at = thread.index_in_block().x;
    if thread.lane() == 0 {
        of_warps[at / thread.warp_size()].store(of_warp);
    }
    thread.barrier();
    if at == 0 {
        let warps = thread.block_size().x / thread.warp_size();
        total[0].fetch_add(of_warps[..warps].iter().map(Atomic::load).sum());
    }
}
