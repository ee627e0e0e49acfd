//! The softmax of each row of a matrix, in two ways.

use offramp::device::*;
use offramp::kernel;

use crate::BLOCK;

/// For short rows: a thread has each.
#[kernel]
pub fn by_threads(_: &Thread, mut matrix: Rows<f32>) {
    let Some(row) = matrix.own() else { return };
    let largest: f32 = row.iter().copied().fold(f32::MIN, f32::max);
    row.iter_mut().for_each(|value| *value = (*value - largest).exp());
    let sum: f32 = row.iter().sum();
    row.iter_mut().for_each(|value| *value /= sum);
}

/// For long rows: a block has each. The grid is one block wide, so it repeats along the row.
#[kernel(max_threads = BLOCK, fma)]
pub fn by_blocks(thread: &Thread, mut matrix: Disjoint<f32>, #[shared] scratch: &Scratch<f32>) {
    let own_largest: f32 = matrix.iter_mut().map(|(_, value)| *value).fold(f32::MIN, f32::max);
    let largest: f32 = thread.block_reduce(own_largest, scratch, f32::max);

    let mut own_sum: f32 = 0.0;
    for (_, value) in matrix.iter_mut() {
        *value = native::exp(*value - largest);
        own_sum += *value;
    }

    let scale: f32 = native::recip(thread.block_reduce(own_sum, scratch, |a, b| a + b));
    matrix.iter_mut().for_each(|(_, value)| *value *= scale);
}
