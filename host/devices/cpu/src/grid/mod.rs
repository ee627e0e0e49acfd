//! Running a kernel that has a block function, with its blocks spread over the cores.

mod block;
mod overflow;
mod panics;
mod rounds;
mod stacks;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_device_protocol::native::Entry;
use offramp_plugin::Failure;
use offramp_plugin::table::Shape;
use offramp_system::thread;

pub(crate) use overflow::catch_overflows;
pub(crate) use panics::install_hook;

use self::block::BlockRunner;

const MAX_THREADS: u32 = 1024;

/// Each core takes about this many runs of blocks, so that uneven work evens out.
const RUNS_FOR_EACH_CORE: u64 = 32;

/// A grid-stride loop has even work, and is the faster the more neighbouring blocks a core has.
const STRIDED_RUNS_FOR_EACH_CORE: u64 = 2;

/// In narrower blocks, a grid-stride loop is faster thread by thread than pass by pass.
const NARROWEST_FOR_PASSES: u32 = 8;

pub(crate) struct BlockKernel {
    pub(crate) entry: Entry,
    /// Its name if it is Rust, which may panic and has destructors to run.
    pub(crate) rust_name: Option<Box<str>>,
}

/// One launch, as all its blocks see it.
struct BlockLaunch<'a> {
    kernel: &'a BlockKernel,
    values: &'a [usize],
    blocks: [u32; 3],
    threads: [u32; 3],
    thread_count: u32,
    shared_bytes: usize,
    /// How often the grid repeats, if neighbouring threads are to take each turn of its loop together.
    passes: Option<u64>,
}

impl BlockKernel {
    /// # Safety
    /// `values` must have the addresses of the values that the kernel takes.
    pub(crate) unsafe fn run(&self, values: &[usize], shape: &Shape) -> Result<(), Failure> {
        let blocks: [u32; 3] = shape.teams.map(|it| it.max(1));
        let threads: [u32; 3] = shape.threads.map(|it| it.max(1));
        let thread_count = threads.into_iter().fold(1, u32::saturating_mul);
        if thread_count > MAX_THREADS {
            return Err(Failure::new(format_args!(
                "a block of {threads:?} threads has more than {MAX_THREADS}"
            )));
        }

        let shared_bytes = shape.group_memory as usize;
        let mut run = BlockLaunch {
            kernel: self,
            values,
            blocks,
            threads,
            thread_count,
            shared_bytes,
            passes: None,
        };
        // SAFETY: the caller's promise.
        unsafe {
            if self.rust_name.is_some() && threads[0] >= NARROWEST_FOR_PASSES {
                run.passes = block::count_passes(&run);
            }
            if blocks == [1; 3] {
                BlockRunner::new(&run)?.run_blocks([0; 3], 1)
            } else {
                run.spread()
            }
        }
    }
}

impl BlockLaunch<'_> {
    /// # Safety
    /// As for [`BlockKernel::run`].
    unsafe fn spread(&self) -> Result<(), Failure> {
        let [width, height, depth] = self.blocks.map(u64::from);
        let count: u64 = (width * height).saturating_mul(depth);
        let runs: u64 = match self.passes {
            Some(2..) => STRIDED_RUNS_FOR_EACH_CORE,
            _ => RUNS_FOR_EACH_CORE,
        };
        let step: u64 = (count / (thread::cores() as u64 * runs)).max(1);

        let next = AtomicU64::new(0);
        let failure: OnceLock<Failure> = OnceLock::new();
        let take_blocks = || {
            // The runtime repeats a launch that is out of memory, so that must mean that no block ran.
            // A core that has none leaves its blocks to the others.
            let Ok(mut runner) = BlockRunner::new(self) else { return Ok(()) };
            loop {
                let first = next.fetch_add(step, Ordering::Relaxed);
                if first >= count || failure.get().is_some() {
                    return Ok(());
                }
                let index = [first % width, first / width % height, first / width / height];
                // SAFETY: the caller's promise.
                unsafe { runner.run_blocks(index.map(|it| it as u32), step.min(count - first)) }?;
            }
        };

        thread::spread(count as usize, &|| {
            if let Err(why) = take_blocks() {
                failure.get_or_init(|| why);
            }
        });

        match failure.into_inner() {
            Some(why) => Err(why),
            None if next.into_inner() == 0 => Err(Failure::OutOfMemory),
            None => Ok(()),
        }
    }
}
