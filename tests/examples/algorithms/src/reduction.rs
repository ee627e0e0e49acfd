//! One reduction for any type and any way of combining.

use core::ops::Add;

use offramp::device::*;
use offramp::kernel;

use crate::BLOCK;

/// An associative and commutative way to combine values.
pub trait Operation<T> {
    fn combine(left: T, right: T) -> T;
}

pub struct Sum;

impl<T: Add<Output = T>> Operation<T> for Sum {
    fn combine(left: T, right: T) -> T {
        left + right
    }
}

pub struct Max;

impl<T: PartialOrd> Operation<T> for Max {
    fn combine(left: T, right: T) -> T {
        if right > left { right } else { left }
    }
}

/// Each block combines `EACH` values for each of its threads into one.
#[kernel(instances(<u64, Sum, 8>, <f32, Max, 8>), max_threads = BLOCK)]
pub fn reduce<T: Pod, O: Operation<T>, const EACH: usize>(
    thread: &Thread,
    values: &[T],
    identity: T,
    #[per_block] mut results: Disjoint<T>,
    #[shared] scratch: &Scratch<T>,
) {
    let first: usize = thread.block_index().x * BLOCK * EACH + thread.index_in_block().x;
    let own = (0..EACH).filter_map(|step| values.get(first + step * BLOCK).copied());
    let combined: T = thread.block_reduce(own.fold(identity, O::combine), scratch, O::combine);
    if let Some(result) = results.own() {
        *result = combined;
    }
}
