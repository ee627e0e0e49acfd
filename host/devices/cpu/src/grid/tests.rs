use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use offramp_device_protocol::native::Block;
use offramp_plugin::table::{Convention, Shape};

use super::BlockKernel;

/// A size that nothing else allocates.
const SHARED_BYTES: u32 = 64 * 1237;
const BLOCKS: u32 = 64;

static REQUESTS: AtomicU64 = AtomicU64::new(0);
static BLOCKS_RUN: AtomicU64 = AtomicU64::new(0);

/// Has shared memory for only the first core that asks.
struct Scarce;

// SAFETY: it is the system's allocator, but for refusing.
unsafe impl GlobalAlloc for Scarce {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() == SHARED_BYTES as usize && REQUESTS.fetch_add(1, Ordering::Relaxed) > 0 {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Scarce = Scarce;

extern "C-unwind" fn count_block(_: *const *const u8, _: *const Block, _: u32, _: u32) {
    BLOCKS_RUN.fetch_add(1, Ordering::Relaxed);
    std::thread::sleep(Duration::from_micros(200));
}

#[test]
fn a_launch_that_is_out_of_memory_has_run_no_block() {
    let kernel = BlockKernel { entry: count_block, unwinds: false };
    let single = Shape::single(Convention::Values);
    let shape = Shape { teams: [BLOCKS, 1, 1], group_memory: SHARED_BYTES, ..single };
    // SAFETY: the kernel takes no values.
    let launch = || unsafe { kernel.run(&[], &shape) };
    assert_eq!((launch(), BLOCKS_RUN.load(Ordering::Relaxed)), (Ok(()), BLOCKS.into()));
    assert!(launch().is_err_and(|why| why.is_out_of_memory()));
    assert_eq!(BLOCKS_RUN.load(Ordering::Relaxed), BLOCKS.into());
}
