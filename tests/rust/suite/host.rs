//! The host's side of the API, and what only the CPU device does.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex, OnceLock, mpsc};

use kernels::*;
use offramp::device::*;
use offramp::{Device, Error, Grid, Result, Runtime, kernel};

fn cpu() -> Device {
    Runtime::with_plugins(&["cpu"]).best_device().unwrap()
}

fn refusal<T: std::fmt::Debug>(result: Result<T>) -> String {
    match result {
        Err(Error::InvalidArgument(why)) => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_grid_that_no_gpu_takes_is_refused() {
    let device = cpu();
    for block in [[0, 1, 1], [1025, 1, 1], [33, 32, 1], [1, 1, 65], [usize::MAX; 3]] {
        assert!(
            refusal(device.launch(Grid::covering(9, block), nothing())).starts_with("a block has")
        );
    }
    for blocks in [[1 << 31, 1, 1], [1 << 30, 1, 1], [1, 65536, 1], [usize::MAX; 3]] {
        assert!(refusal(device.launch(Grid::new(blocks, 4), nothing())).starts_with("a grid has"));
    }
}

#[test]
fn memory_of_another_device_is_refused() -> Result<()> {
    let devices = Runtime::with_plugins(&["cpu"]).devices();
    let (own, mut other, mut stranger) =
        (devices[0].zeros(1)?, devices[1].zeros(1)?, cpu().zeros(1)?);
    for device in &devices[..2] {
        assert!(
            refusal(device.launch(Grid::new(1, 1), gather(&own, &mut other)))
                .contains("`kernels::gather`")
        );
    }
    refusal(devices[0].launch(Grid::new(1, 1), count_visits(&mut stranger)));
    refusal(stranger.slice_mut(..).copy_from_device(&own));
    assert_eq!(stranger.to_vec()?, [0]);
    Ok(())
}

#[test]
fn sizes_that_disagree_are_refused() -> Result<()> {
    let mut buffer = cpu().upload(&[1, 2, 3, 4])?;
    assert!(
        refusal(buffer.slice_mut(..).copy_from(&[1; 3])).contains("4 elements on one side and 3")
    );
    refusal(buffer.slice(1..).copy_to(&mut [0; 4]));
    refusal(buffer.slice_mut(..).shaped([3, 2]));
    refusal(buffer.slice_mut(..).shaped([4, (1 << 62) + 1]));
    assert!(catch_unwind(AssertUnwindSafe(|| buffer.slice(2..5).len())).is_err());
    assert_eq!(buffer.slice(1..=3).slice(1..).to_vec()?, [3, 4]);
    Ok(())
}

#[test]
fn too_much_memory_is_an_error() {
    for len in [1 << 58, usize::MAX] {
        assert!(matches!(cpu().zeros::<u64>(len), Err(Error::OutOfMemory { .. })));
    }
}

#[test]
fn a_program_with_several_runtimes_can_fork() {
    let devices = [cpu(), cpu()];
    let mut child = std::process::Command::new("true");
    // SAFETY: the closure does nothing. Having one makes `std` use `fork`.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut child, || Ok(())) };
    assert!(child.status().unwrap().success());
    assert_ne!(devices[0], devices[1]);
}

#[test]
fn no_device_says_why() {
    let Err(Error::NoDevice(why)) = Runtime::with_plugins(&["cdua"]).best_device() else {
        panic!()
    };
    assert!(why.contains("plugin cdua is skipped"), "{why}");
}

#[test]
fn a_kernel_outside_the_library_runs_only_on_the_cpu_and_says_so() -> Result<()> {
    #[kernel]
    fn local(_: &Thread) {}

    let runtime = Runtime::with_plugins(&["sim", "cpu"]);
    assert_eq!(runtime.best_device()?.plugin(), "cpu");
    let Err(Error::Image(why)) = runtime.devices()[0].launch(Grid::new(1, 1), local()) else {
        panic!()
    };
    assert!(why.contains("only the kernels in a package's library"), "{why}");
    Ok(())
}

#[test]
fn the_cpu_uses_every_core() -> Result<()> {
    static ALL: OnceLock<Barrier> = OnceLock::new();
    static SEEN: Mutex<Vec<std::thread::ThreadId>> = Mutex::new(Vec::new());

    #[kernel]
    fn meet(_: &Thread) {
        SEEN.lock().unwrap().push(std::thread::current().id());
        ALL.get().unwrap().wait();
    }

    let cores = std::thread::available_parallelism().unwrap().get();
    ALL.get_or_init(|| Barrier::new(cores));
    cpu().launch(Grid::new(cores, 1), meet())?;
    assert_eq!(SEEN.lock().unwrap().iter().collect::<HashSet<_>>().len(), cores);
    Ok(())
}

#[test]
fn a_barrier_that_some_threads_miss_is_an_error() {
    let Err(Error::Device(why)) = cpu().launch(Grid::new(3, 8), leave_early()) else { panic!() };
    assert!(why.contains("never reach a barrier: 7 wait at it"), "{why}");
}

#[test]
fn threads_that_wait_when_another_panics_are_unwound() {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[kernel]
    fn fail_late(thread: &Thread) {
        let _held = Counted;
        assert!(thread.index().x < 6);
        thread.barrier();
    }

    assert!(matches!(cpu().launch(Grid::new(1, 9), fail_late()), Err(Error::Panic { .. })));
    assert_eq!(DROPPED.load(Ordering::Relaxed), 7);
}

#[test]
fn a_late_block_that_fails_unwinds_its_waiting_threads() {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Enough blocks that the failing one is not the first of its core's run.
    #[kernel]
    fn stop(thread: &Thread, panics: u32) {
        let is_failing: bool = thread.block_index().x == 5;
        let _held = is_failing.then(|| Counted);
        thread.barrier();
        if is_failing && thread.index_in_block().x == 3 {
            return assert!(panics == 0);
        }
        thread.barrier();
    }

    let grid = Grid::new(1 << 16, 9);
    assert!(matches!(cpu().launch(grid, stop(1)), Err(Error::Panic { .. })));
    assert!(matches!(cpu().launch(grid, stop(0)), Err(Error::Device(_))));
    assert_eq!(DROPPED.load(Ordering::Relaxed), 18);
}

/// The test below runs this with a variable that makes the recursion endless.
#[test]
fn kernels_may_recurse() -> Result<()> {
    fn descend(depth: usize) -> usize {
        let frame = std::hint::black_box([depth; 64]);
        if depth == 0 { 0 } else { descend(depth - 1) + std::hint::black_box(frame)[1] - depth + 1 }
    }

    #[kernel]
    fn deep(thread: &Thread, depth: usize, waits: u32, mut depths: Disjoint<usize>) {
        if waits != 0 {
            thread.barrier();
        }
        *depths.own().unwrap() = descend(if thread.index().x == 77 { depth } else { 9 });
    }

    let waits: Option<u32> = std::env::var("OVERFLOW").ok().and_then(|it| it.parse().ok());
    let mut depths = cpu().zeros(128)?;
    let depth: usize = if waits.is_some() { 1 << 30 } else { 9 };
    depths
        .device()
        .clone()
        .launch(Grid::new(16, 8), deep(depth, waits.unwrap_or(0), &mut depths))?;
    assert_eq!(depths.to_vec()?, [9; 128]);
    Ok(())
}

#[test]
fn a_stack_overflow_names_its_kernel() -> anyhow::Result<()> {
    for waits in ["0", "1"] {
        let run = offramp_tests::Run::plain(std::env::current_exe()?).env("OVERFLOW", waits);
        let outcome = run.args(["--exact", "host::kernels_may_recurse"]).finish()?;
        assert!(
            !outcome.said(&["kernel `rust::host::deep` overflowed its stack"])?.status.success()
        );
    }
    Ok(())
}

#[test]
fn a_long_panic_keeps_its_whole_message() {
    #[kernel]
    fn fail_at_length(thread: &Thread) {
        panic!("{:>2000}", thread.index().x);
    }

    let result = cpu().launch(Grid::new(1, 1), fail_at_length());
    let Err(Error::Panic { message, .. }) = result else { panic!("{result:?}") };
    assert_eq!(message, format!("{:>2000}", 0));
}

#[test]
fn a_queue_keeps_its_order_and_overlaps_with_others() -> Result<()> {
    let device = cpu();
    let (first, second, (release, released)) = (device.queue()?, device.queue()?, mpsc::channel());
    let blocked = first.submit(move |_| Ok(released.recv().unwrap()));
    let behind = first.submit(|device| device.launch(Grid::new(1, 0), nothing()));
    assert_eq!(second.submit(|device| device.upload(&[5])?.to_vec()).wait()?, [5]);
    assert!(!blocked.is_done() && !behind.is_done());
    release.send(7).unwrap();
    refusal(behind.wait());
    assert!(blocked.is_done());
    assert_eq!(blocked.wait()?, 7);
    let panicked = first.submit::<()>(|_| panic!("in host code"));
    let last = first.submit(|_| Ok(8));
    drop(first);
    assert!(last.is_done() && catch_unwind(AssertUnwindSafe(|| panicked.wait())).is_err());
    Ok(())
}
