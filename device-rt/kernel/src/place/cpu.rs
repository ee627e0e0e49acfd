//! A thread on the CPU: one turn of a loop over its block.

use core::cell::Cell;
use core::sync::atomic::{self, Ordering};
use core::{hint, ptr};

use offramp_device_protocol::native::{ALL_PASSES, BALLOT, ENDED, Seat, WARP_SIZE, WHOLE_BLOCK};
pub use offramp_device_protocol::native::{Block, Entry};
use offramp_system::arch::switch_fiber;

use crate::{Thread, Xyz};

/// What one shuffle moves.
pub(crate) type ShuffledWord = u64;

/// The sizes are copied out of the block, so that the optimiser knows that no store changes them.
pub(crate) struct Place {
    thread: [usize; 3],
    threads: [u32; 3],
    block: [u32; 3],
    blocks: [u32; 3],
    pass_start: Option<Xyz>,
    runner: *const Block,
    /// Null until the thread has a fiber to itself.
    seat: Cell<*mut Seat>,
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

    /// Where the grid lies over the data, if this run of the thread is one turn of its grid-stride loop.
    #[inline(always)]
    pub(crate) fn pass_start(&self) -> Option<Xyz> {
        self.pass_start
    }

    /// A block runs on one thread of the host.
    #[inline(always)]
    pub(crate) fn block_fence(&self) {
        atomic::compiler_fence(Ordering::SeqCst);
    }

    #[inline(always)]
    pub(crate) fn device_fence(&self) {
        atomic::fence(Ordering::SeqCst);
    }

    #[inline(always)]
    fn meet(&self, number: u32, wait: u32, value: u64) -> u64 {
        let mut own: *mut Seat = self.seat.get();
        // SAFETY: a place exists only while its block runs, and cannot leave its thread. The plugin has
        // chained its seat to one that is ready to go on, and gives it a seat when it first meets.
        unsafe {
            if !own.is_null() {
                (*own).wait = wait;
                if wait != WHOLE_BLOCK {
                    (*own).value = value;
                }
                own = switch_fiber(own.cast(), (*own).next.cast()).cast();
                hint::assert_unchecked(!own.is_null());
                if !(*own).next.is_null() {
                    self.seat.set(own);
                    return (*own).value;
                }
            }

            hint::cold_path();
            self.seat.set(ptr::null_mut());
            let answer: u64 = ((*self.runner).meet)(self.runner, number, wait, value);
            self.seat.set((*self.runner).seats.add(number as usize));
            hint::assert_unchecked(!self.seat.get().is_null());
            answer
        }
    }

    #[inline(always)]
    pub(crate) fn barrier(&self, number: u32) {
        self.meet(number, WHOLE_BLOCK, 0);
    }

    #[inline(always)]
    pub(crate) fn ballot(&self, number: u32, _lanes: u32, vote: bool) -> u64 {
        self.meet(number, BALLOT, vote.into())
    }

    #[inline(always)]
    pub(crate) fn shuffle(&self, number: u32, _lanes: u32, value: u64, lane: u32) -> u64 {
        self.meet(number, lane, value)
    }
}

/// The arguments of an [`Entry`].
type EntryArguments = (*const *const u8, *const Block, u32, u32);

/// The body of a kernel's [`Entry`].
///
/// # Safety
/// The arguments must be those of the entry. The launch's one value must be a `Packed`, and `kernel` must
/// be sound to call with it and the block's shared memory. Whatever is below an index that `is_inside` must
/// be inside too.
#[inline(always)]
pub unsafe fn run_threads<Packed: Copy>(
    arguments: EntryArguments,
    is_inside: impl Fn(&Packed, usize) -> bool,
    kernel: impl Fn(&Thread, &Packed, *mut u8),
) {
    // SAFETY: the caller's promise.
    unsafe { run_rows(arguments, None, &is_inside, &kernel) };
}

/// As [`run_threads`], for a kernel that is one loop over its thread's share of a slice of this `size`.
///
/// Thread by thread, that would stride through memory. So neighbours take each turn of the loop together.
///
/// # Safety
/// As for [`run_threads`]. The kernel must not meet other threads, nor use any other slice's share.
#[inline(always)]
pub unsafe fn run_passes<Packed: Copy>(
    arguments @ (values, runner, first, end): EntryArguments,
    size: impl Fn(&Packed) -> Xyz,
    is_inside: impl Fn(&Packed, usize) -> bool,
    kernel: impl Fn(&Thread, &Packed, *mut u8),
) {
    // SAFETY: the caller's promise.
    let (size, Block { count, size: threads, pass, .. }) =
        unsafe { (size(&*values.read().cast()), runner.read()) };
    let grid: [usize; 3] = [0, 1, 2].map(|axis| count[axis] as usize * threads[axis] as usize);
    let (across, down) = (size.x.div_ceil(grid[0]), size.y.div_ceil(grid[1]));

    // SAFETY: the caller's promise. The plugin lends a block that it has given no threads for writing.
    unsafe {
        if first == end {
            let passes: usize =
                across.saturating_mul(down).saturating_mul(size.z.div_ceil(grid[2]));
            (*runner.cast_mut()).pass = passes as u64;
        } else if pass == ALL_PASSES {
            run_rows(arguments, None, &|_: &Packed, _| false, &kernel);
        } else {
            let (x, row) = (pass as usize % across, pass as usize / across);
            let start: Xyz = [x * grid[0], row % down * grid[1], row / down * grid[2]].into();
            run_rows(arguments, Some(start), &is_inside, &kernel);
        }
    }
}

/// # Safety
/// As for [`run_threads`].
#[inline(always)]
unsafe fn run_rows<Packed: Copy>(
    (values, runner, first, end): EntryArguments,
    pass_start: Option<Xyz>,
    is_inside: &impl Fn(&Packed, usize) -> bool,
    kernel: &impl Fn(&Thread, &Packed, *mut u8),
) {
    // SAFETY: the caller's promise.
    let (packed, Block { index: block, count: blocks, size: threads, shared, seats, .. }) =
        unsafe { (values.read().cast::<Packed>().read(), runner.read()) };
    let [width, height, _] = threads;
    let offset: usize = block[0] as usize * width as usize + pass_start.map_or(0, |start| start.x);
    // Runs one thread, and gives its seat.
    macro_rules! run {
        ($block:expr, $thread:expr, $seat:expr) => {{
            let (block, thread, seat) = ($block, $thread, Cell::new($seat));
            let thread = Thread(Place { thread, threads, block, blocks, pass_start, runner, seat });
            kernel(&thread, &packed, shared);
            thread.0.seat.get()
        }};
    }

    if !seats.is_null() {
        // The fiber stays here from block to block, which spares a call and a mispredicted return.
        let mut own: *mut Seat = seats.wrapping_add(first as usize);
        loop {
            // SAFETY: a thread that has a fiber is given alone, and has a seat.
            let (block, place) = unsafe { ((*runner).index, (*own).place) };
            own = run!(block, [0, 10, 20].map(|shift| (place >> shift & 1023) as usize), own);
            if own.is_null() {
                return;
            }
            // SAFETY: the next fiber is ready to go on, and this one has nothing to drop if it never does.
            unsafe {
                (*own).wait = ENDED;
                own = switch_fiber(own.cast(), (*own).next.cast()).cast();
            }
        }
    }

    let (mut y, mut z, mut left) = (0, 0, end);
    while left > 0 {
        // A copy of the loop for rows inside every slice sheds its bounds checks, and so can use SIMD.
        if is_inside(&packed, offset + width as usize - 1) {
            for x in 0..width as usize {
                // SAFETY: the caller's promise, since no index in the row is greater than that one.
                unsafe { hint::assert_unchecked(is_inside(&packed, offset + x)) };
                if !run!(block, [x, y, z], ptr::null_mut()).is_null() {
                    return;
                }
            }
        } else {
            for x in 0..width as usize {
                if !run!(block, [x, y, z], ptr::null_mut()).is_null() {
                    return;
                }
            }
        }
        left -= width;
        (y, z) = if y + 1 < height as usize { (y + 1, z) } else { (0, z + 1) };
    }
}
