//! How the `cpu` plugin runs a grid.
//!
//! A kernel's [`Entry`] is a loop over the threads of one block, so that a kernel with no barrier is
//! as fast as any loop. Only when a thread first calls [`Block::meet`] do the rest get stacks.

/// Put in front of a kernel's name, this names its [`Entry`] in a shared object.
pub const ENTRY_PREFIX: &str = "offramp.block.";

/// The threads that take part in a shuffle.
pub const WARP_SIZE: u32 = 32;

/// What [`Block::shared`] is aligned to.
pub const SHARED_ALIGNMENT: usize = 64;

/// In place of a lane, asks [`Block::meet`] for a barrier.
pub const WHOLE_BLOCK: u32 = u32::MAX;

/// Runs the threads of `block` that are numbered from `first` up to `end`, in order, but returns after
/// any that has called [`Block::meet`]. Threads are numbered with x changing fastest. `values` has the
/// address of each of the launch's values.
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
}
