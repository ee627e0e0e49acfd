use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use offramp_device_protocol::native::{Block, Entry, WHOLE_BLOCK};
use offramp_plugin::table::{Convention, Shape};
use offramp_plugin::{Fault, FaultKind, SourceLine};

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
    let kernel = BlockKernel { entry: count_block, rust_name: None };
    let single = Shape::single(Convention::Values);
    let shape = Shape { teams: [BLOCKS, 1, 1], group_memory: SHARED_BYTES, ..single };
    // SAFETY: the kernel takes no values.
    let launch = || unsafe { kernel.run(&[], &shape) };
    assert_eq!((launch(), BLOCKS_RUN.load(Ordering::Relaxed)), (Ok(()), BLOCKS.into()));
    assert!(launch().is_err_and(|why| why.is_out_of_memory()));
    assert_eq!(BLOCKS_RUN.load(Ordering::Relaxed), BLOCKS.into());
}

/// The fault of a launch of three blocks of two by two threads.
fn fault_of(entry: Entry) -> Fault {
    super::install_hook();
    let shape = Shape { teams: [3, 1, 1], threads: [2, 2, 1], ..Shape::single(Convention::Values) };
    // SAFETY: the kernel takes no values.
    let failure =
        unsafe { BlockKernel { entry, rust_name: Some("kernel".into()) }.run(&[], &shape) }
            .unwrap_err();
    failure.fault().unwrap().clone()
}

#[test]
fn a_panic_gives_its_line_team_and_thread() {
    const LINE: u32 = line!() + 7;
    unsafe extern "C-unwind" fn body(_: *const *const u8, at: *const Block, first: u32, end: u32) {
        // SAFETY: the block is the one that the kernel was given, and each thread is one of its own.
        let wait = |thread: u32| unsafe { ((*at).meet)(at, thread, WHOLE_BLOCK, 0) };
        // SAFETY: the block lasts as long as this call.
        let team: u32 = unsafe { (*at).index[0] };
        wait(first);
        assert!((team, end) != (1, 3), "thread {first}");
    }

    let fault: Fault = fault_of(body);
    assert_eq!((fault.kind, &*fault.message), (FaultKind::Panic, "thread 2"));
    assert_eq!(fault.place, Some(SourceLine { file: file!().into(), line: LINE }));
    assert_eq!((fault.team, fault.thread), (Some([1, 0, 0]), Some([0, 1, 0])));
}

#[test]
fn a_missed_barrier_is_a_deadlock_of_its_team() {
    unsafe extern "C-unwind" fn kernel(_: *const *const u8, at: *const Block, first: u32, _: u32) {
        // SAFETY: the block is the one that the kernel was given, and the thread is one of its own.
        unsafe {
            if (*at).index[0] == 2 && first == 0 {
                ((*at).meet)(at, first, WHOLE_BLOCK, 0);
            }
        }
    }

    let fault: Fault = fault_of(kernel);
    assert_eq!((fault.kind, fault.team), (FaultKind::Deadlock, Some([2, 0, 0])));
    assert!(fault.report.ends_with("1 wait at it, 0 wait at a shuffle, and 3 have ended"));
}
