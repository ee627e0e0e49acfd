//! What the child of a `fork` finds.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use offramp_core::HostAddr;
use offramp_system::fork::{self, ForkMutex, Generation, Guarded, PerProcess, Release, Side};
use offramp_system::loader::LoadedObject;
use offramp_system::process::{exit_at_once, set_alarm};
use offramp_system::stacks::StackPool;
use offramp_system::sync::Mutex;
use offramp_system::thread;

/// Fails unless `check` passes in a child. A child that hangs is ended by its alarm.
#[track_caller]
fn in_child(check: impl FnOnce()) {
    // SAFETY: the child runs only the check, and then exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        set_alarm(20);
        exit_at_once(panic::catch_unwind(AssertUnwindSafe(check)).is_err().into());
    }
    let mut status = 0;
    // SAFETY: the call only writes the status.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0, "the child failed");
}

#[test]
fn each_process_in_a_line_has_its_own_generation() {
    let parent = Generation::current();
    in_child(|| {
        let child = Generation::current();
        assert!(!parent.is_current() && child.is_current());
        in_child(|| assert!(!parent.is_current() && !child.is_current()));
    });
    assert!(parent.is_current());
}

#[test]
fn a_child_starts_a_per_process_value_afresh_though_it_was_locked() {
    let value: PerProcess<Mutex<u32>> = PerProcess::new();
    let mut held = value.get().lock();
    *held = 7;
    in_child(|| {
        assert!(value.existing().is_none());
        assert_eq!(*value.get().lock(), 0);
    });
    drop(held);
    assert_eq!(*value.get().lock(), 7);
}

#[test]
fn a_per_process_value_is_dropped_only_by_its_own_process() {
    let token: Arc<()> = Arc::new(());
    let mut value: Option<PerProcess<Arc<()>>> = Some(PerProcess::new());
    value.as_ref().unwrap().get_or_init(|| Arc::clone(&token));
    in_child(|| {
        drop(value.take());
        assert_eq!(Arc::strong_count(&token), 2);
    });
    drop(value);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_fork_waits_for_a_change_that_is_half_made() {
    let pair: ForkMutex<[u32; 2]> = ForkMutex::new();
    let half_made = Barrier::new(2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut pair = pair.lock();
            pair[0] = 1;
            half_made.wait();
            std::thread::sleep(Duration::from_millis(50));
            pair[1] = 1;
        });
        half_made.wait();
        in_child(|| assert_eq!(*pair.lock(), [1, 1]));
    });
}

#[test]
fn a_guarded_value_learns_its_side_and_is_not_kept_alive() {
    #[derive(Default)]
    struct Witness(Mutex<Option<Side>>);
    impl Guarded for Witness {
        fn hold(&self) -> Release<'_> {
            let mut seen = self.0.lock();
            Box::new(move |side| *seen = Some(side))
        }
    }

    let witness: Arc<Witness> = Arc::default();
    fork::guard_shared(&witness);
    in_child(|| {
        assert_eq!(*witness.0.lock(), Some(Side::Child));
        // Here no other test's `fork` can be holding it.
        let fresh: Arc<Witness> = Arc::default();
        fork::guard_shared(&fresh);
        assert!(Arc::into_inner(fresh).is_some());
        in_child(|| assert_eq!(*witness.0.lock(), Some(Side::Child)));
    });
    assert_eq!(*witness.0.lock(), Some(Side::Parent));
}

#[test]
fn a_child_handler_runs_once_and_only_in_the_child() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    fork::in_child(|| _ = CALLS.fetch_add(1, Ordering::Relaxed));
    in_child(|| assert_eq!(CALLS.load(Ordering::Relaxed), 1));
    assert_eq!(CALLS.load(Ordering::Relaxed), 0);
}

#[test]
fn a_child_can_ask_the_loader_though_another_thread_was_asking() {
    let address = HostAddr(libc::getpid as *const () as usize);
    let is_done = AtomicBool::new(false);
    LoadedObject::holding(address).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                LoadedObject::all();
            }
        });
        let forks =
            || (0..20).for_each(|_| in_child(|| assert!(LoadedObject::holding(address).is_some())));
        let outcome = panic::catch_unwind(forks);
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn a_child_has_threads_and_stacks_of_its_own() {
    let run_elsewhere = || {
        let runner = AtomicU32::new(0);
        let job = || runner.store(thread::id(), Ordering::Relaxed);
        let float_mode = offramp_system::arch::FloatMode::current();
        let surroundings = thread::Surroundings { float_mode, cpus: None, stack_size: 0 };
        // SAFETY: the job only stores to an atomic.
        unsafe { thread::lend(&job, surroundings) }.unwrap().finish();
        assert!(![0, thread::id()].contains(&runner.into_inner()));
    };
    let meet_a_helper = || {
        let all = Barrier::new(thread::cores().min(2));
        thread::spread(2, &|| _ = all.wait());
    };
    let pool = StackPool::new(64 << 10, 1);
    let whole_pool = pool.lend(1);

    run_elsewhere();
    meet_a_helper();
    in_child(|| {
        run_elsewhere();
        meet_a_helper();
        pool.lend(1).take().unwrap();
    });
    drop(whole_pool);
}
