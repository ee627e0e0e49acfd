//! Spreading a launch's blocks over the host's cores.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_device_protocol::{MODE_GENERIC, MODE_SPMD};
use offramp_gpu::Grid;

use crate::block::{self, Stop};
use crate::crash::SignalStack;
use crate::fiber::Stacks;
use crate::module::{Entry, Kernel};

/// Each worker maps two regions for every thread of a block, and the system allows about 65,000.
const MAX_WORKERS: usize = 16;

/// One launch, as all its blocks see it.
pub(crate) struct Run<'a> {
    pub(crate) entry: Entry,
    pub(crate) parameters: &'a [*const usize],
    pub(crate) grid: Grid,
    pub(crate) warp_size: u32,
    /// Whether threads may end while others go on to a barrier, as a main thread's neighbours do.
    pub(crate) may_end_early: bool,
    /// Whether warps may meet at a barrier from different calls, as workers and their main thread do.
    pub(crate) may_meet_apart: bool,
    /// AMD's hidden kernel arguments: three block counts, and three block sizes of 16 bits.
    pub(crate) hidden_arguments: [u32; 64],
    next_block: AtomicU64,
    pub(crate) stop: OnceLock<Stop>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(kernel: &Kernel, parameters: &'a [*const usize], grid: Grid) -> Self {
        let mode = kernel.environment.map_or(MODE_SPMD, |environment| environment.mode);
        let (Grid { blocks, threads: [x, y, z] }, mut hidden_arguments) = (grid, [0; 64]);
        hidden_arguments[..5].copy_from_slice(&[blocks[0], blocks[1], blocks[2], x | y << 16, z]);
        let (next_block, stop) = (AtomicU64::new(0), OnceLock::new());
        Self {
            entry: kernel.entry,
            parameters,
            grid,
            warp_size: kernel.warp_size,
            may_end_early: mode & MODE_GENERIC != 0,
            may_meet_apart: mode == MODE_GENERIC,
            hidden_arguments,
            next_block,
            stop,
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

/// Blocks start in order, as on a GPU, so one may wait for an earlier one.
extern "C" fn work(run: *mut c_void) -> *mut c_void {
    // SAFETY: `run` joins every worker before its argument ends.
    let run = unsafe { &*run.cast::<Run<'_>>() };
    let mut stacks = Stacks::borrow();
    let signal_stack = SignalStack::lend(&mut stacks);
    while run.stop.get().is_none() {
        let index = run.next_block.fetch_add(1, Ordering::Relaxed);
        if index >= run.block_count() {
            break;
        }
        let block = coordinates(index, run.grid.blocks);
        // SAFETY: the caller of `run` vouches for the kernel.
        if let Err(stop) = unsafe { block::run(run, block, &mut stacks) } {
            run.stop.get_or_init(|| stop);
        }
    }
    signal_stack.into_iter().for_each(|stack| stack.take_back(&mut stacks));
    ptr::null_mut()
}

/// Runs every block. It uses `pthread_create` directly, because `std::thread` takes the loader lock on
/// the new thread, and this may be inside a library's constructor.
///
/// # Safety
/// The kernel must accept the parameters.
pub(crate) unsafe fn run(run: &Run<'_>) -> Result<(), Stop> {
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = *CORES.get_or_init(|| {
        std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS)
    });
    let argument = ptr::from_ref(run).cast_mut().cast();
    // If a helper cannot start, the others do its share.
    let spawn = |_| {
        let mut thread = MaybeUninit::<libc::pthread_t>::uninit();
        // SAFETY: `work` takes a run, and the thread is joined below.
        unsafe {
            (libc::pthread_create(thread.as_mut_ptr(), ptr::null(), work, argument) == 0)
                .then(|| thread.assume_init())
        }
    };
    let helpers: Vec<libc::pthread_t> =
        (1..run.block_count().min(cores as u64)).filter_map(spawn).collect();
    work(argument);
    for helper in helpers {
        // SAFETY: each thread is joined once.
        unsafe { libc::pthread_join(helper, ptr::null_mut()) };
    }
    run.stop.get().cloned().map_or(Ok(()), Err)
}
