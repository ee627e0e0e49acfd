//! A matrix product in which each block stages tiles of both factors in shared memory.

#![no_std]

use offramp::device::*;
use offramp::kernel;

/// A block has this many threads on each side.
pub const TILE: usize = 16;

type Tile = [[Atomic<f32>; TILE]; TILE];

/// `a` has `depth` columns, and `b` as many rows.
#[kernel]
pub fn multiply(
    thread: &Thread,
    depth: usize,
    a: &[f32],
    b: &[f32],
    mut product: Disjoint<f32>,
    #[shared] a_tile: &Tile,
    #[shared] b_tile: &Tile,
) {
    let (at, local, size) = (thread.index(), thread.index_in_block(), product.size());
    let mut sum: f32 = 0.0;
    for start in (0..depth).step_by(TILE) {
        let (column, row) = (start + local.x, start + local.y);
        let from_a = if at.y < size.y && column < depth { a[at.y * depth + column] } else { 0.0 };
        let from_b = if at.x < size.x && row < depth { b[row * size.x + at.x] } else { 0.0 };
        a_tile[local.y][local.x].store(from_a);
        b_tile[local.y][local.x].store(from_b);
        thread.barrier();
        sum +=
            (0..TILE).map(|k| a_tile[local.y][k].load() * b_tile[k][local.x].load()).sum::<f32>();
        thread.barrier();
    }
    if let Some(element) = product.own() {
        *element = sum;
    }
}
