//! Locks, the racing cell, and spreading work.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use offramp_system::stacks::{StackPool, usable_range};
use offramp_system::sync::{Mutex, RaceCell};
use offramp_system::thread;

#[test]
fn a_panic_leaves_a_mutex_usable() {
    let mutex: Mutex<u32> = Mutex::new(0);
    let outcome = panic::catch_unwind(|| {
        let mut value = mutex.lock();
        *value = 1;
        panic::resume_unwind(Box::new(()))
    });
    assert!(outcome.is_err());
    assert_eq!(*mutex.lock(), 1);
    assert!(mutex.try_lock().is_some());
}

#[test]
fn racing_initialisers_do_not_wait_and_one_value_is_kept() {
    const THREADS: usize = 4;
    let token: Arc<()> = Arc::new(());
    let cell: RaceCell<(usize, Arc<()>)> = RaceCell::new();
    let all_inside = Barrier::new(THREADS);
    let race = |number: usize| {
        let make = || {
            all_inside.wait();
            (number, Arc::clone(&token))
        };
        cell.get_or_init(make).0
    };

    let seen: [usize; THREADS] = std::thread::scope(|scope| {
        let threads: [_; THREADS] = std::array::from_fn(|number| scope.spawn(move || race(number)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert_eq!(seen, [cell.get().unwrap().0; THREADS]);
    assert_eq!(Arc::strong_count(&token), 2);
    drop(cell);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn work_that_several_threads_spread_is_finished_on_return() {
    const PARTS: usize = 50;
    let launch = || {
        let next = AtomicUsize::new(0);
        let finished = AtomicUsize::new(0);
        let calls = AtomicUsize::new(0);
        thread::spread(3, &|| {
            calls.fetch_add(1, Ordering::Relaxed);
            while next.fetch_add(1, Ordering::Relaxed) < PARTS {
                std::hint::spin_loop();
                finished.fetch_add(1, Ordering::Relaxed);
            }
        });
        assert_eq!(finished.into_inner(), PARTS);
        assert!(calls.into_inner() <= 3);
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..500).for_each(|_| launch())));
    });
}

#[test]
fn a_helpers_panic_reaches_the_caller() {
    let caller: u64 = thread::token();
    let all = Barrier::new(thread::cores().min(2));
    let work = || {
        all.wait();
        if thread::token() != caller || thread::cores() == 1 {
            panic::resume_unwind(Box::new(7));
        }
    };
    let payload = panic::catch_unwind(AssertUnwindSafe(|| thread::spread(2, &work))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&7));
}

#[test]
fn a_returned_stack_is_lent_again() {
    let pool = StackPool::new(64 << 10, 2);
    let mut loan = pool.lend(2);
    let stack = loan.take().unwrap();
    let addresses = usable_range(&stack);
    assert!(addresses.len() >= 64 << 10);
    loan.put(stack);
    drop(loan);
    assert_eq!(usable_range(&pool.lend(1).take().unwrap()), addresses);
}
