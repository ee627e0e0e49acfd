//! Reductions and scans over a warp and over a block.

use bytemuck::Pod;

use crate::{SharedCell, Thread};

/// The shared memory that a block's reduction or scan works in: a cell for each warp that it can have.
///
/// A kernel takes it as `#[shared] scratch: &Scratch<T>`. One serves any number of calls.
pub type Scratch<T> = [SharedCell<T>; 32];

/// In each of these, every thread of the warp or the block must make the call. The last warp need not be
/// full. `combine` must be associative, and gets the earlier threads' part first.
impl Thread {
    /// The values of all the warp's lanes, combined.
    #[inline(always)]
    pub fn warp_reduce<T: Pod>(&self, value: T, combine: impl Fn(T, T) -> T) -> T {
        self.shuffle(self.reduce_into_first_lane(value, &combine), 0)
    }

    /// The values of the lanes up to and including this one, combined.
    #[inline(always)]
    pub fn warp_scan<T: Pod>(&self, mut value: T, combine: impl Fn(T, T) -> T) -> T {
        for distance in self.distances() {
            let below: T = self.shuffle_up(value, distance);
            if distance <= self.lane() {
                value = combine(below, value);
            }
        }
        value
    }

    /// The values of all the block's threads, combined. It includes barriers.
    #[inline(always)]
    pub fn block_reduce<T: Pod>(
        &self,
        value: T,
        scratch: &Scratch<T>,
        combine: impl Fn(T, T) -> T,
    ) -> T {
        let of_warp: T = self.reduce_into_first_lane(value, &combine);
        let warps: Option<T> =
            self.combine_warps(self.lane() == 0, of_warp, self.warp_count(), scratch, &combine);
        warps.unwrap_or(of_warp)
    }

    /// The values of the block's threads up to and including this one, combined. It includes barriers.
    #[inline(always)]
    pub fn block_scan<T: Pod>(
        &self,
        value: T,
        scratch: &Scratch<T>,
        combine: impl Fn(T, T) -> T,
    ) -> T {
        let in_warp: T = self.warp_scan(value, &combine);
        let is_last: bool = self.lane() + 1 == self.lanes() as usize;
        let earlier: Option<T> =
            self.combine_warps(is_last, in_warp, self.warp(), scratch, &combine);
        earlier.map_or(in_warp, |earlier| combine(earlier, in_warp))
    }

    #[inline(always)]
    fn distances(&self) -> impl Iterator<Item = usize> {
        (0..self.warp_size().trailing_zeros()).map(|step| 1 << step)
    }

    #[inline(always)]
    fn reduce_into_first_lane<T: Pod>(&self, mut value: T, combine: &impl Fn(T, T) -> T) -> T {
        for distance in self.distances() {
            let above: T = self.shuffle_down(value, distance);
            if self.lane() + distance < self.lanes() as usize {
                value = combine(value, above);
            }
        }
        value
    }

    /// Combines the values of the first `count` warps, each from its one lane that `speaks`.
    #[inline(always)]
    fn combine_warps<T: Pod>(
        &self,
        speaks: bool,
        value: T,
        count: usize,
        scratch: &Scratch<T>,
        combine: &impl Fn(T, T) -> T,
    ) -> Option<T> {
        if speaks && let Some(cell) = scratch.get(self.warp()) {
            cell.set(value);
        }
        self.barrier();
        let combined: Option<T> = scratch.iter().take(count).map(SharedCell::get).reduce(combine);
        // The next call may write the scratch at once.
        self.barrier();
        combined
    }
}
