//! A thread on the CPU: one turn of a loop over its block.

use core::cell::Cell;
use core::hint;

pub use offramp_device_protocol::native::{Block, Entry};
use offramp_device_protocol::native::{WARP_SIZE, WHOLE_BLOCK};

use crate::{Thread, Xyz};

/// The sizes are copied out of the block, so that the optimiser knows that no store changes them.
pub(crate) struct Place {
    thread: [usize; 3],
    threads: [u32; 3],
    block: [u32; 3],
    blocks: [u32; 3],
    runner: *const Block,
    has_met: Cell<bool>,
}

impl Place {
    #[inline(always)]
    pub(crate) fn thread(&self) -> Xyz {
        self.thread.into()
    }

    #[inline(always)]
    pub(crate) fn threads(&self) -> [u32; 3] {
        self.threads
    }

    #[inline(always)]
    pub(crate) fn block(&self) -> [u32; 3] {
        self.block
    }

    #[inline(always)]
    pub(crate) fn blocks(&self) -> [u32; 3] {
        self.blocks
    }

    #[inline(always)]
    pub(crate) fn warp_size(&self) -> u32 {
        WARP_SIZE
    }

    #[inline(always)]
    fn meet(&self, number: u32, lane: u32, value: u64) -> u64 {
        self.has_met.set(true);
        // SAFETY: a place exists only while its block runs, and cannot leave its thread.
        unsafe { ((*self.runner).meet)(self.runner, number, lane, value) }
    }

    #[inline(always)]
    pub(crate) fn barrier(&self, number: u32) {
        self.meet(number, WHOLE_BLOCK, 0);
    }

    #[inline(always)]
    pub(crate) fn shuffle(&self, number: u32, _lanes: u32, value: u32, lane: u32) -> u32 {
        self.meet(number, lane, value.into()) as u32
    }
}

/// The body of a kernel's [`Entry`].
///
/// # Safety
/// The arguments must be those of the entry. The launch's one value must be a `Packed`, and the
/// block's shared memory must have room for a `Shared`, which any bits must be valid for.
/// Whatever is below an index that `is_inside` must be inside too.
#[inline(always)]
pub unsafe fn run_threads<Packed: Copy, Shared>(
    (values, runner, first, end): (*const *const u8, *const Block, u32, u32),
    is_inside: impl Fn(&Packed, usize) -> bool,
    kernel: impl Fn(&Thread, &Packed, &Shared),
) {
    // SAFETY: the caller's promise.
    let (packed, Block { index: block, count: blocks, size: threads, shared, .. }) =
        unsafe { (values.read().cast::<Packed>().read(), runner.read()) };
    // SAFETY: the caller's promise.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let [width, height, _] = threads;
    let [mut start, mut y, mut z] = match first {
        0 => [0; 3],
        _ => [first % width, first / width % height, first / width / height],
    };
    let mut left = end - first;
    while left > 0 {
        let row_end = width.min(start + left);
        let (row, offset) = (start as usize..row_end as usize, block[0] as usize * width as usize);
        macro_rules! run_row {
            (|$x:ident| $($before:expr)?) => {
                for $x in row {
                    $($before;)?
                    let (thread, has_met) = ([$x, y as usize, z as usize], Cell::new(false));
                    let thread = Thread(Place { thread, threads, block, blocks, runner, has_met });
                    kernel(&thread, &packed, shared);
                    if thread.0.has_met.get() {
                        return;
                    }
                }
            };
        }
        // A copy of the loop for rows inside every slice sheds its bounds checks, and so can use SIMD.
        if is_inside(&packed, offset + row.end - 1) {
            // SAFETY: the caller's promise, since no index in the row is greater than that one.
            run_row!(|x| unsafe { hint::assert_unchecked(is_inside(&packed, offset + x)) });
        } else {
            run_row!(|x|);
        }
        left -= row_end - start;
        (start, y, z) = if y + 1 < height { (0, y + 1, z) } else { (0, 0, z + 1) };
    }
}
