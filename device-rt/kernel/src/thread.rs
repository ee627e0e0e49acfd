//! One thread of a launch: where it is, and how it meets the others.

use bytemuck::Pod;

use crate::Xyz;
use crate::place::Place;

/// The thread that is running a kernel. Every kernel takes `&Thread` first.
pub struct Thread(pub(crate) Place);

impl Thread {
    /// Its place in the whole grid.
    #[inline(always)]
    pub fn index(&self) -> Xyz {
        let (block, size, own) = (self.block_index(), self.block_size(), self.index_in_block());
        Xyz {
            x: block.x * size.x + own.x,
            y: block.y * size.y + own.y,
            z: block.z * size.z + own.z,
        }
    }

    /// The size of the whole grid, in threads.
    #[inline(always)]
    pub fn grid_size(&self) -> Xyz {
        let (count, size) = (self.block_count(), self.block_size());
        Xyz { x: count.x * size.x, y: count.y * size.y, z: count.z * size.z }
    }

    /// Its place in its block.
    #[inline(always)]
    pub fn index_in_block(&self) -> Xyz {
        self.0.thread()
    }

    /// The size of each block, in threads.
    #[inline(always)]
    pub fn block_size(&self) -> Xyz {
        Xyz::widen(self.0.threads())
    }

    /// Its block's place in the grid.
    #[inline(always)]
    pub fn block_index(&self) -> Xyz {
        Xyz::widen(self.0.block())
    }

    /// The size of the grid, in blocks.
    #[inline(always)]
    pub fn block_count(&self) -> Xyz {
        Xyz::widen(self.0.blocks())
    }

    /// The threads in a full warp: 64 on some AMD GPUs, and 32 everywhere else. A block's threads fill
    /// its warps in order, with `x` changing fastest.
    #[inline(always)]
    pub fn warp_size(&self) -> usize {
        self.0.warp_size() as usize
    }

    /// Its number in its warp.
    #[inline(always)]
    pub fn lane(&self) -> usize {
        self.number() as usize % self.warp_size()
    }

    #[inline(always)]
    fn number(&self) -> u32 {
        let (Xyz { x, y, z }, [width, height, _]) = (self.0.thread(), self.0.threads());
        (z as u32 * height + y as u32) * width + x as u32
    }

    /// Waits until every thread of the block has come here, and makes what they wrote visible.
    ///
    /// If some end without coming, the `cpu` device fails the launch, and a GPU may not wait for them.
    #[inline(always)]
    pub fn barrier(&self) {
        self.0.barrier(self.number());
    }

    /// The `value` that `lane` passes, or this thread's own if the warp has no such lane.
    ///
    /// Every thread of the warp must make the call. What is read from one that does not is unspecified.
    #[inline(always)]
    pub fn shuffle<T: Pod>(&self, mut value: T, lane: usize) -> T {
        let (number, own) = (self.number(), self.lane() as u32);
        let [x, y, z] = self.0.threads();
        let lanes = (x * y * z - (number - own)).min(self.0.warp_size());
        let lane = if lane < lanes as usize { lane as u32 } else { own };
        for part in bytemuck::bytes_of_mut(&mut value).chunks_mut(4) {
            let mut word: [u8; 4] = [0; 4];
            word[..part.len()].copy_from_slice(part);
            let word = self.0.shuffle(number, lanes, u32::from_ne_bytes(word), lane).to_ne_bytes();
            part.copy_from_slice(&word[..part.len()]);
        }
        value
    }

    /// [`Thread::shuffle`] from the lane that is `distance` above this one.
    #[inline(always)]
    pub fn shuffle_down<T: Pod>(&self, value: T, distance: usize) -> T {
        self.shuffle(value, self.lane().saturating_add(distance))
    }
}
