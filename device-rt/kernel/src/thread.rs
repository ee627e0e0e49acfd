//! One thread of a launch: where it is, and how it meets the others.

use bytemuck::Pod;

use crate::Xyz;
use crate::place::{Place, ShuffledWord};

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
    pub(crate) fn number(&self) -> u32 {
        let (Xyz { x, y, z }, [width, height, _]) = (self.0.thread(), self.0.threads());
        (z as u32 * height + y as u32) * width + x as u32
    }

    #[inline(always)]
    fn threads_in_block(&self) -> u32 {
        let [x, y, z] = self.0.threads();
        x * y * z
    }

    /// Its warp's number in the block.
    #[inline(always)]
    pub(crate) fn warp(&self) -> usize {
        (self.number() / self.0.warp_size()) as usize
    }

    #[inline(always)]
    pub(crate) fn warp_count(&self) -> usize {
        self.threads_in_block().div_ceil(self.0.warp_size()) as usize
    }

    /// The threads in its warp, which may be the block's last and not full.
    #[inline(always)]
    pub(crate) fn lanes(&self) -> u32 {
        (self.threads_in_block() - (self.number() - self.lane() as u32)).min(self.0.warp_size())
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
        let (number, lanes) = (self.number(), self.lanes());
        let lane = if lane < lanes as usize { lane } else { self.lane() } as u32;
        for part in bytemuck::bytes_of_mut(&mut value).chunks_mut(size_of::<ShuffledWord>()) {
            let mut word: ShuffledWord = 0;
            bytemuck::bytes_of_mut(&mut word)[..part.len()].copy_from_slice(part);
            let word = self.0.shuffle(number, lanes, word, lane).to_ne_bytes();
            part.copy_from_slice(&word[..part.len()]);
        }
        value
    }

    /// [`Thread::shuffle`] from the lane that is `distance` above this one.
    #[inline(always)]
    pub fn shuffle_down<T: Pod>(&self, value: T, distance: usize) -> T {
        self.shuffle(value, self.lane().saturating_add(distance))
    }

    /// [`Thread::shuffle`] from the lane that is `distance` below this one.
    #[inline(always)]
    pub fn shuffle_up<T: Pod>(&self, value: T, distance: usize) -> T {
        self.shuffle(value, self.lane().checked_sub(distance).unwrap_or(usize::MAX))
    }

    /// [`Thread::shuffle`] from the lane whose number differs from this one's in the bits of `mask`.
    #[inline(always)]
    pub fn shuffle_xor<T: Pod>(&self, value: T, mask: usize) -> T {
        self.shuffle(value, self.lane() ^ mask)
    }

    /// A bit for each lane of the warp that passes `true`, with lane 0 lowest.
    ///
    /// Every thread of the warp must make the call. The bit of one that does not is unspecified.
    #[inline(always)]
    pub fn ballot(&self, vote: bool) -> u64 {
        self.0.ballot(self.number(), self.lanes(), vote)
    }

    /// Whether any lane of the warp passes `true`. It is a [`Thread::ballot`].
    #[inline(always)]
    pub fn any(&self, vote: bool) -> bool {
        self.ballot(vote) != 0
    }

    /// Whether every lane of the warp passes `true`. It is a [`Thread::ballot`].
    #[inline(always)]
    pub fn all(&self, vote: bool) -> bool {
        self.ballot(!vote) == 0
    }

    /// Has the block's threads see what this one wrote earlier before what it writes later, and orders
    /// its reads likewise. It waits for no other thread.
    #[inline(always)]
    pub fn block_fence(&self) {
        self.0.block_fence();
    }

    /// As [`Thread::block_fence`], for all the threads of the launch.
    #[inline(always)]
    pub fn device_fence(&self) {
        self.0.device_fence();
    }
}
