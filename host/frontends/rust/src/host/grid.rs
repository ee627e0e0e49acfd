//! How many threads a launch has.

use offramp_kernel::Xyz;
use offramp_plugin::table::{Convention, Shape};

use crate::{Error, Result};

const MAX_THREADS: usize = 1024;
const MAX_BLOCK_SIZE: [usize; 3] = [MAX_THREADS, MAX_THREADS, 64];
const MAX_BLOCK_COUNT: [usize; 3] = [i32::MAX as usize, 65535, 65535];

/// The threads of a launch: a box of blocks, each a box of threads.
///
/// Every device has the limits that GPUs have, so that a launch that works on one works on all. A block
/// has up to 1,024 threads, and up to 64 in `z`. A grid has up to 65,535 blocks in `y` and in `z`, and
/// fewer than 2³¹ blocks and 2³² threads in `x`. A grid of no blocks runs nothing.
///
/// ```
/// use offramp::Grid;
///
/// assert_eq!(Grid::covering([1000, 500], [16, 16]), Grid::new([63, 32], [16, 16]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
    shared_bytes: usize,
}

#[inline]
fn axes(size: impl Into<Xyz>) -> [usize; 3] {
    let Xyz { x, y, z } = size.into();
    [x, y, z]
}

impl Grid {
    /// That many blocks, of that size.
    #[inline]
    pub fn new(block_count: impl Into<Xyz>, block_size: impl Into<Xyz>) -> Self {
        Self { blocks: axes(block_count), threads: axes(block_size), shared_bytes: 0 }
    }

    /// The fewest blocks of that size that have a thread for each place in `size`.
    #[inline]
    pub fn covering(size: impl Into<Xyz>, block_size: impl Into<Xyz>) -> Self {
        let (size, threads) = (axes(size), axes(block_size));
        Self::new([0, 1, 2].map(|axis| size[axis].div_ceil(threads[axis].max(1))), threads)
    }

    /// The same, with dynamic shared memory for a foreign [`Kernel`](crate::Kernel). A Rust kernel gets
    /// what it declares, and takes the length of a shared slice as an argument.
    #[inline]
    #[must_use]
    pub fn with_shared_memory(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// The grid as a plugin takes it, or nothing if it is empty.
    #[inline]
    pub(crate) fn shape(&self) -> Result<Option<Shape>> {
        let Self { blocks, threads, shared_bytes } = *self;
        let is_block_valid = (0..3).all(|axis| (1..=MAX_BLOCK_SIZE[axis]).contains(&threads[axis]))
            && threads.iter().product::<usize>() <= MAX_THREADS;
        let is_valid = is_block_valid
            && (0..3).all(|axis| blocks[axis] <= MAX_BLOCK_COUNT[axis])
            && u32::try_from(blocks[0] * threads[0]).is_ok()
            && u32::try_from(shared_bytes).is_ok();
        if !is_valid {
            return Err(self.refusal(is_block_valid));
        }
        Ok((!blocks.contains(&0)).then(|| Shape {
            has_teams: 1,
            teams: blocks.map(|count| count as u32),
            threads: threads.map(|count| count as u32),
            group_memory: shared_bytes as u32,
            ..Shape::single(Convention::Values)
        }))
    }

    #[cold]
    fn refusal(&self, is_block_valid: bool) -> Error {
        let Self { blocks, threads, shared_bytes } = self;
        Error::InvalidArgument(if !is_block_valid {
            format!(
                "a block has from 1 to {MAX_THREADS} threads, and up to 64 in z, not {threads:?}"
            )
        } else if u32::try_from(*shared_bytes).is_err() {
            format!("no device has {shared_bytes} bytes of shared memory")
        } else {
            format!(
                "a grid has up to {MAX_BLOCK_COUNT:?} blocks, and under 2^32 threads in x, not {blocks:?} of {threads:?}"
            )
        })
    }
}
