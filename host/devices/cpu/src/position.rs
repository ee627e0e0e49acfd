//! Where a kernel's thread is, whether [`teams`] runs the kernel or libomp does.

use crate::{libomp, teams};

/// One of the teams of a league, or of the threads of a team.
#[derive(Clone, Copy)]
pub(crate) struct Worker {
    pub(crate) number: u32,
    pub(crate) count: u32,
}

impl Worker {
    pub(crate) const ALONE: Self = Self { number: 0, count: 1 };
}

#[inline]
fn ask<T>(own: impl FnOnce(&teams::ImplicitTask<'_>) -> T, host: impl FnOnce() -> T) -> T {
    // SAFETY: the task is not kept.
    unsafe { teams::current() }.map_or_else(host, own)
}

pub(crate) fn level() -> u32 {
    ask(|task| task.level, || (libomp::get().level)().cast_unsigned())
}

pub(crate) fn team() -> Worker {
    ask(
        |task| Worker { number: task.group.number, count: task.group.count },
        || of_libomp(libomp::get().team_number, libomp::get().team_count),
    )
}

pub(crate) fn thread() -> Worker {
    // In a league, libomp counts a team's threads before any parallel region has started them.
    let in_libomp = || match level() {
        0 => Worker::ALONE,
        _ => of_libomp(libomp::get().thread_number, libomp::get().thread_count),
    };
    ask(|task| Worker { number: task.number, count: task.team_size() }, in_libomp)
}

/// The number that the kernel passes to its runtime.
pub(crate) fn global_number() -> i32 {
    // SAFETY: the function accepts a null location.
    ask(|_| 0, || unsafe { (libomp::common().global_thread_number)(std::ptr::null()) })
}

/// Makes sure that the team's other threads will run while this one waits for them.
pub(crate) fn expect_others() {
    ask(|task| task.expect_others(), || ());
}

fn of_libomp(number: extern "C" fn() -> i32, count: extern "C" fn() -> i32) -> Worker {
    Worker { number: number().cast_unsigned(), count: count().cast_unsigned() }
}
