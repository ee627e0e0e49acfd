//! The `ordered` regions of flang's loops. They do not come through a loop that dispatches.
//!
//! Each thread of a team publishes the first iteration that it has yet to finish, counted over all
//! the team's loops. An `ordered` region waits until no other thread is behind its own.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_system::thread::wait;
use smallvec::SmallVec;

use crate::libomp::{self, Location};
use crate::{position, teams};

/// How far each thread of one team has come.
pub(crate) struct TeamProgress(SmallVec<[AtomicU64; 16]>);

/// One thread's part in a team's [`TeamProgress`].
struct TeamMember<'a> {
    team: &'a [AtomicU64],
    number: usize,
    /// A region that clang compiled may be nested in this one, and has loops that dispatch.
    level: u32,
    /// The iterations of the team's earlier loops.
    passed: Cell<u64>,
}

thread_local! {
    static MEMBER: Cell<*const TeamMember<'static>> = const { Cell::new(ptr::null()) };
}

impl TeamProgress {
    pub(crate) fn new(most_threads: usize) -> Self {
        Self((0..most_threads).map(|_| AtomicU64::new(0)).collect())
    }

    /// Runs this thread's `region` as a member of the team.
    pub(crate) fn join(&self, region: impl FnOnce()) {
        let thread = position::thread();
        let member = TeamMember {
            team: &self.0[..thread.count as usize],
            number: thread.number as usize,
            level: position::level(),
            passed: Cell::new(0),
        };
        let outer = MEMBER.replace((&raw const member).cast());
        region();
        MEMBER.set(outer);
    }
}

/// What `work` gives, if this thread's innermost team is one of flang's.
fn with_member<T>(work: impl FnOnce(&TeamMember<'_>) -> T) -> Option<T> {
    // SAFETY: `join` keeps the member alive for as long as the cell names it.
    let member = unsafe { MEMBER.get().as_ref() };
    member.filter(|member| member.level == position::level()).map(work)
}

/// This thread has finished its iterations before `next`, in the team's current loop.
pub(crate) fn reach(next: u64) {
    with_member(|member| {
        member.team[member.number].store(member.passed.get() + next, Ordering::Release);
    });
}

/// This thread has finished its part of a loop of `trips` iterations.
pub(crate) fn finish_loop(trips: u64) {
    with_member(|member| {
        member.passed.set(member.passed.get() + trips);
        member.team[member.number].store(member.passed.get(), Ordering::Release);
    });
}

/// # Safety
/// As for libomp's `__kmpc_ordered`.
pub(crate) unsafe extern "C" fn begin(ident: Location, thread: i32) {
    let waited = with_member(|member| {
        let own: u64 = member.team[member.number].load(Ordering::Relaxed);
        let is_turn = || member.team.iter().all(|other| other.load(Ordering::Acquire) >= own);
        if !is_turn() {
            position::expect_others();
            wait::poll(is_turn);
        }
    });
    // SAFETY: the caller's promise, and the task is not kept.
    unsafe {
        match (waited, teams::current()) {
            (None, Some(task)) => task.begin_ordered(),
            (None, None) if position::level() > 0 => (libomp::get().begin_ordered)(ident, thread),
            _ => {}
        }
    }
}

/// # Safety
/// As for libomp's `__kmpc_end_ordered`.
pub(crate) unsafe extern "C" fn end(ident: Location, thread: i32) {
    // SAFETY: the caller's promise, and the task is not kept.
    unsafe {
        match (with_member(|_| ()), teams::current()) {
            (None, Some(task)) => task.end_ordered(),
            (None, None) if position::level() > 0 => (libomp::get().end_ordered)(ident, thread),
            _ => {}
        }
    }
}
