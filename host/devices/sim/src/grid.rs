//! Spreading a launch's blocks over the host's cores.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_device_protocol::{MODE_GENERIC, MODE_SPMD};
use offramp_gpu::LaunchGrid;
use offramp_jit::simulated::STACK_BYTES;
use offramp_system::stacks::StackPool;
use offramp_system::thread;

use crate::block::{self, EarlyStop};
use crate::crash::SignalStack;
use crate::module::{SimKernel, ThreadEntry};

/// Each worker maps two regions for every thread of a block, and the system allows about 65,000.
const MAX_WORKERS: usize = 16;

/// It has no limit of its own, so that one device's kernel never waits for another's.
static STACKS: StackPool = StackPool::new(STACK_BYTES, usize::MAX);

/// One launch, as all its blocks see it.
pub(crate) struct SimLaunch<'a> {
    pub(crate) entry: ThreadEntry,
    pub(crate) parameters: &'a [*const usize],
    pub(crate) grid: LaunchGrid,
    pub(crate) warp_size: u32,
    /// Whether threads may end while others go on to a barrier, as a main thread's neighbours do.
    pub(crate) may_end_early: bool,
    /// Whether warps may meet at a barrier from different calls, as workers and their main thread do.
    pub(crate) may_meet_apart: bool,
    /// AMD's hidden kernel arguments: three block counts, and three block sizes of 16 bits.
    pub(crate) hidden_arguments: [u32; 64],
    next_block: AtomicU64,
    pub(crate) stop: OnceLock<EarlyStop>,
}

// SAFETY: the parameters are only read, by a kernel that is made to run on many threads.
unsafe impl Sync for SimLaunch<'_> {}

impl<'a> SimLaunch<'a> {
    pub(crate) fn new(
        kernel: &SimKernel,
        parameters: &'a [*const usize],
        grid: LaunchGrid,
    ) -> Self {
        let mode = kernel.environment.map_or(MODE_SPMD, |environment| environment.mode);
        let LaunchGrid { blocks, threads: [x, y, z] } = grid;
        let mut hidden_arguments: [u32; 64] = [0; 64];
        hidden_arguments[..5].copy_from_slice(&[blocks[0], blocks[1], blocks[2], x | y << 16, z]);

        Self {
            entry: kernel.entry,
            parameters,
            grid,
            warp_size: kernel.warp_size,
            may_end_early: mode & MODE_GENERIC != 0,
            may_meet_apart: mode == MODE_GENERIC,
            hidden_arguments,
            next_block: AtomicU64::new(0),
            stop: OnceLock::new(),
        }
    }

    fn block_count(&self) -> u64 {
        self.grid.blocks.iter().fold(1, |product: u64, &count| product.saturating_mul(count.into()))
    }
}

/// The coordinates of the element `index` in a box of this size, with x changing fastest.
pub(crate) fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// One core's part. Blocks start in order, as on a GPU, so one may wait for an earlier one.
///
/// # Safety
/// The kernel must accept the parameters.
unsafe fn take_blocks(run: &SimLaunch<'_>) {
    // One for each thread of a block, and one for signals.
    let mut stacks = STACKS.lend(run.grid.threads.iter().product::<u32>() as usize + 1);
    let signal_stack: Option<SignalStack> = SignalStack::lend(&mut stacks);

    while run.stop.get().is_none() {
        let index = run.next_block.fetch_add(1, Ordering::Relaxed);
        if index >= run.block_count() {
            break;
        }
        let block = coordinates(index, run.grid.blocks);
        // SAFETY: the caller's promise.
        if let Err(stop) = unsafe { block::run(run, block, &mut stacks) } {
            run.stop.get_or_init(|| stop);
        }
    }

    if let Some(stack) = signal_stack {
        stack.take_back(&mut stacks);
    }
}

/// Runs every block.
///
/// # Safety
/// The kernel must accept the parameters.
pub(crate) unsafe fn run(run: &SimLaunch<'_>) -> Result<(), EarlyStop> {
    let workers: usize = run.block_count().min(MAX_WORKERS as u64) as usize;
    // SAFETY: the caller's promise.
    thread::spread(workers, &|| unsafe { take_blocks(run) });
    run.stop.get().cloned().map_or(Ok(()), Err)
}
