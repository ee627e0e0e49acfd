//! Which places in a box belong to one thread.

use crate::{Thread, Xyz};

/// What each place belongs to. A warp's or a block's places are its first thread's.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Owner {
    Thread,
    Warp,
    Block,
}

/// The owners form a box, which repeats over the places. No two threads' shares of one size overlap.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) size: Xyz,
    pub(crate) first: Xyz,
    /// The size of the owners' box, unless this run of the thread has only the first place.
    stride: Option<Xyz>,
    is_owner: bool,
}

impl Share {
    #[inline(always)]
    pub(crate) fn new(size: Xyz, thread: &Thread, owner: Owner) -> Self {
        let (block, blocks) = (thread.block_index(), thread.block_count());
        let (first, stride, is_owner) = match (owner, thread.0.pass_start()) {
            (Owner::Thread, None) => (thread.index(), Some(thread.grid_size()), true),
            (Owner::Thread, Some(start)) => {
                let Xyz { x, y, z } = thread.index();
                (Xyz { x: start.x + x, y: start.y + y, z: start.z + z }, None, true)
            }
            (Owner::Warp, _) => {
                let (warp, warps) = (thread.warp(), thread.warp_count());
                let first = Xyz { x: block.x * warps + warp, ..block };
                (first, Some(Xyz { x: blocks.x * warps, ..blocks }), thread.lane() == 0)
            }
            (Owner::Block, _) => (block, Some(blocks), thread.number() == 0),
        };
        Self { size, first, stride, is_owner }
    }

    #[inline(always)]
    pub(crate) fn has_first(&self) -> bool {
        let Self { size, first, is_owner, .. } = *self;
        is_owner && first.x < size.x && first.y < size.y && first.z < size.z
    }

    /// Each place once. Other threads' places differ from it on some axis, by less than the stride.
    #[inline(always)]
    pub(crate) fn places(self) -> impl Iterator<Item = Xyz> {
        let Self { size, first, stride, .. } = self;
        let after = move |&Xyz { x, y, z }: &Xyz| {
            let stride: Xyz = stride?;
            let next = if size.x - x > stride.x {
                Xyz { x: x + stride.x, y, z }
            } else if size.y - y > stride.y {
                Xyz { x: first.x, y: y + stride.y, z }
            } else {
                Xyz { x: first.x, y: first.y, z: z.saturating_add(stride.z) }
            };
            (next.z < size.z).then_some(next)
        };
        core::iter::successors(self.has_first().then_some(first), after)
    }

    /// How many places come before this one.
    #[inline(always)]
    pub(crate) fn rank(&self, Xyz { x, y, z }: Xyz) -> usize {
        (z * self.size.y + y) * self.size.x + x
    }
}
