//! Running a kernel that has a block function, with its blocks spread over the cores.

mod block;
mod panics;
mod pool;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_device_protocol::native::Entry;
use offramp_plugin::Failure;
use offramp_plugin::table::Shape;

pub(crate) use panics::install_hook;

use self::block::Runner;

const MAX_THREADS: u32 = 1024;

/// Each core takes about this many runs of blocks, so that uneven work evens out.
const RUNS_FOR_EACH_CORE: u64 = 32;

#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) entry: Entry,
    /// Whether it is Rust, which may panic and has destructors to run.
    pub(crate) unwinds: bool,
}

/// One launch, as all its blocks see it.
struct Run<'a> {
    kernel: Kernel,
    values: &'a [usize],
    blocks: [u32; 3],
    threads: [u32; 3],
    thread_count: u32,
    shared_bytes: usize,
}

impl Kernel {
    /// # Safety
    /// `values` must have the addresses of the values that the kernel takes.
    pub(crate) unsafe fn run(self, values: &[usize], shape: &Shape) -> Result<(), Failure> {
        let (blocks, threads) =
            (shape.teams.map(|it| it.max(1)), shape.threads.map(|it| it.max(1)));
        let thread_count = threads.into_iter().fold(1, u32::saturating_mul);
        if thread_count > MAX_THREADS {
            return Err(Failure::new(format_args!(
                "a block of {threads:?} threads has more than {MAX_THREADS}"
            )));
        }
        let shared_bytes = shape.group_memory as usize;
        let run = Run { kernel: self, values, blocks, threads, thread_count, shared_bytes };
        // SAFETY: the caller's promise.
        unsafe {
            if blocks == [1; 3] { Runner::new(&run)?.run_blocks([0; 3], 1) } else { run.spread() }
        }
    }
}

impl Run<'_> {
    /// # Safety
    /// As for [`Kernel::run`].
    unsafe fn spread(&self) -> Result<(), Failure> {
        let [width, height, depth] = self.blocks.map(u64::from);
        let (count, pool) = ((width * height).saturating_mul(depth), pool::get()?);
        let step = (count / (pool.cores() as u64 * RUNS_FOR_EACH_CORE)).max(1);
        let (next, failure) = (AtomicU64::new(0), OnceLock::<Failure>::new());
        let take_blocks = || {
            // The runtime repeats a launch that is out of memory, so that must mean that no block ran.
            // A core that has none leaves its blocks to the others.
            let Ok(mut runner) = Runner::new(self) else { return Ok(()) };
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
        pool.run_on(count, &|| {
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
