//! Spreading a launch's blocks over the host's cores.

use std::iter;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_core::names;
use offramp_device_protocol::{MODE_GENERIC, MODE_SPMD};
use offramp_gpu::LaunchGrid;
use offramp_jit::simulated::STACK_BYTES;
use offramp_system::stacks::StackPool;
use offramp_system::{progress, thread};

use crate::block::{BlockScheduler, EarlyStop};
use crate::context::BlockContext;
use crate::crash::SignalStack;
use crate::fiber::Fibers;
use crate::module::SimKernel;
use crate::monitor;

/// Each worker maps two regions for every thread of a block, and the system allows about 65,000.
const MAX_WORKERS: usize = 16;

/// The most blocks that a worker takes at once.
const MAX_BATCH: u64 = 64;

/// It has no limit of its own, so that one device's kernel never waits for another's.
static STACKS: StackPool = StackPool::new(STACK_BYTES, usize::MAX);

static LAUNCHES: AtomicU64 = AtomicU64::new(0);

/// One launch, as all its blocks see it.
pub(crate) struct SimLaunch<'a> {
    pub(crate) kernel: &'a SimKernel,
    pub(crate) parameters: &'a [*const usize],
    pub(crate) grid: LaunchGrid,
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
        kernel: &'a SimKernel,
        parameters: &'a [*const usize],
        grid: LaunchGrid,
    ) -> Self {
        let mode = kernel.environment.map_or(MODE_SPMD, |environment| environment.mode);
        let LaunchGrid { blocks, threads: [x, y, z] } = grid;
        let mut hidden_arguments: [u32; 64] = [0; 64];
        hidden_arguments[..5].copy_from_slice(&[blocks[0], blocks[1], blocks[2], x | y << 16, z]);

        Self {
            kernel,
            parameters,
            grid,
            may_end_early: mode & MODE_GENERIC != 0,
            may_meet_apart: mode == MODE_GENERIC,
            hidden_arguments,
            next_block: AtomicU64::new(0),
            stop: OnceLock::new(),
        }
    }

    /// How many fibers a block may need.
    pub(crate) fn most_fibers(&self) -> usize {
        let threads: u32 = self.grid.threads.iter().product();
        if self.kernel.thread_loop.is_some() { 1 } else { threads as usize }
    }

    /// Hands out the next blocks. Those of a large grid go in batches, so that the cores seldom meet.
    fn take_batch(&self) -> Range<u64> {
        let count: u64 = self.block_count();
        let size: u64 = (count / (16 * MAX_WORKERS as u64)).clamp(1, MAX_BATCH);
        let first: u64 = self.next_block.fetch_add(size, Ordering::Relaxed);
        first..first.saturating_add(size).min(count)
    }

    /// How far the launch with this `number` has got.
    fn describe(&self, number: u64) -> String {
        let symbol: &str = &self.kernel.symbol;
        let region = names::region(symbol).map(|(function, line)| format!("{function}_l{line}"));
        let count: u64 = self.block_count();
        format!(
            "simulating launch {number}, `{}`, at block {} of {count}",
            region.unwrap_or_else(|| symbol.replace('$', "::")).escape_debug(),
            self.next_block.load(Ordering::Relaxed).min(count)
        )
    }

    fn block_count(&self) -> u64 {
        self.grid.blocks.iter().fold(1, |product: u64, &count| product.saturating_mul(count.into()))
    }
}

/// The coordinates of the element `index` in a box of this size, with x changing fastest.
pub(crate) fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    if index < x {
        return [index as u32, 0, 0];
    }
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// One core's part. Blocks start in order, as on a GPU, so one may wait for an earlier one.
///
/// # Safety
/// The kernel must accept the parameters.
unsafe fn take_blocks(run: &SimLaunch<'_>) {
    // One more is for signals.
    let mut stacks = STACKS.lend(run.most_fibers() + 1);
    let signal_stack: Option<SignalStack> = SignalStack::lend(&mut stacks);
    let context = BlockContext::new(run);
    let mut scheduler = BlockScheduler::new(&context, Fibers::new(&context, stacks));

    context.enter(|| {
        let batches = iter::repeat_with(|| run.take_batch()).take_while(|batch| !batch.is_empty());
        for block in batches.flatten().take_while(|_| run.stop.get().is_none()) {
            // SAFETY: the caller's promise.
            if let Err(stop) = unsafe { scheduler.run_block(block) } {
                run.stop.get_or_init(|| stop);
            }
        }
    });

    let mut stacks = scheduler.fibers.into_stacks();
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
    let part = || unsafe { take_blocks(run) };
    let work = || if monitor::is_attached() { part() } else { thread::spread(workers, &part) };
    let number: u64 = LAUNCHES.fetch_add(1, Ordering::Relaxed) + 1;
    progress::during(&|| run.describe(number), work);
    run.stop.get().cloned().map_or(Ok(()), Err)
}
