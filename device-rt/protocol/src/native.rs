//! How the `cpu` plugin runs a grid.
//!
//! A kernel's [`Entry`] is a loop over the threads of one block, so that a kernel with no barrier is
//! as fast as any loop. Only when a thread first calls [`Block::meet`] do the rest get stacks. From
//! then on each thread has a [`Seat`], and one that waits switches straight to the next.

/// Put in front of a kernel's name, this names its [`Entry`] in a shared object.
pub const ENTRY_PREFIX: &str = "offramp.block.";

/// The threads that take part in a shuffle.
pub const WARP_SIZE: u32 = 32;

/// What [`Block::shared`] is aligned to.
pub const SHARED_ALIGNMENT: usize = 64;

/// In place of a lane, asks [`Block::meet`] for a barrier.
pub const WHOLE_BLOCK: u32 = WARP_SIZE;

/// In place of a lane, asks [`Block::meet`] for a bit from each lane of the warp.
pub const BALLOT: u32 = WARP_SIZE + 1;

/// The [wait](Seat::wait) of a thread that has ended, or has not begun.
pub const ENDED: u32 = WARP_SIZE + 2;

/// As [`Block::pass`], has each thread do all its work at once.
pub const ALL_PASSES: u64 = u64::MAX;

/// Runs the threads of `block` that are numbered from `first` up to `end`, in order, but returns after
/// any that has called [`Block::meet`]. Threads are numbered with x changing fastest. They are
/// all of the block's, or just one if it has [seats](Block::seats). `values` has the
/// address of each of the launch's values.
///
/// Given no threads, a Rust kernel that is one grid-stride loop sets [`Block::pass`] to the number of times
/// that the grid repeats over its data. Its threads never meet.
pub type Entry = unsafe extern "C-unwind" fn(
    values: *const *const u8,
    block: *const Block,
    first: u32,
    end: u32,
);

/// Given [`WHOLE_BLOCK`], waits for every thread of the block. Given a lane, waits for the calling
/// thread's warp, and returns the `value` of that lane.
pub type Meet =
    unsafe extern "C-unwind" fn(block: *const Block, thread: u32, lane: u32, value: u64) -> u64;

/// One block of a launch.
#[repr(C)]
#[derive(Debug)]
pub struct Block {
    /// Its place in the grid.
    pub index: [u32; 3],
    /// The grid's size, in blocks.
    pub count: [u32; 3],
    /// Its size, in threads.
    pub size: [u32; 3],
    /// The shared memory that the launch asked for.
    pub shared: *mut u8,
    /// How its threads wait for each other.
    pub meet: Meet,
    /// Each thread's seat, or null unless all have fibers. A thread that has one may switch to the next
    /// by itself, when it waits and when it has ended. If it is resumed after its end, it runs the next block.
    pub seats: *mut Seat,
    /// Which turn of a grid-stride loop to run, or [`ALL_PASSES`].
    pub pass: u64,
}

/// A thread that has a fiber.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, Default)]
pub struct Seat {
    /// Where the fiber goes on.
    pub context: [usize; 4],
    /// The seat to switch to. A thread that is resumed and finds it null must call [`Block::meet`], to unwind.
    pub next: *mut Seat,
    /// What it brings to a meeting, and then what it gets there.
    pub value: u64,
    /// Its block.
    pub block: *const Block,
    /// What it waits for: a lane, [`WHOLE_BLOCK`], [`BALLOT`] or [`ENDED`].
    pub wait: u32,
    /// Its place in the block, with 10 bits for each axis and x lowest.
    pub place: u32,
}
