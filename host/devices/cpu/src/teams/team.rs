//! The `parallel` construct, and what its threads share.
//!
//! A region may have more threads than its share of the cores. Those then run one after another, until
//! one has to wait for the rest. Only then does each get a real thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

use offramp_system::arch::FloatMode;
use offramp_system::stderr;
use offramp_system::sync::Mutex;
use offramp_system::thread::wait::{Barrier, WordLock};
use offramp_system::thread::{self, Loan};

use super::dispatch::SharedDispatch;
use super::task::ImplicitTask;
use super::watchdog;

pub(super) struct Team<'a> {
    pub(super) size: u32,
    master: &'a ImplicitTask<'a>,
    body: &'a dyn Fn(u32),
    float_mode: FloatMode,
    /// Some threads have no real thread waiting to run them.
    is_short_staffed: AtomicBool,
    /// The first thread that has not begun, unless each was given a real one.
    pub(super) unstarted: AtomicU32,
    /// The threads that [`Team::staff`] borrowed, once it has been called.
    loans: Mutex<Option<Vec<Loan>>>,
    /// Calls [`Team::run_unstarted`].
    relief: Cell<Option<*const dyn Fn()>>,
    barrier: Barrier,
    lock: WordLock,
    singles: AtomicU64,
    broadcast: AtomicPtr<c_void>,
    pub(super) dispatch: SharedDispatch,
}

impl ImplicitTask<'_> {
    /// How many threads a parallel region gets that asks for `threads`, or for 0 by default.
    #[inline]
    pub(crate) fn threads_for(&self, threads: u32) -> u32 {
        let asked: u32 = if threads == 0 { self.max_threads() } else { threads };
        if asked == 1 || self.active_level.cast_signed() >= self.max_active_levels() {
            return 1;
        }
        let outer: u32 = self.ancestors().map(ImplicitTask::team_size).product();
        asked.min(self.thread_limit() / outer).max(1)
    }

    /// Runs a parallel region with the clauses that have been pushed.
    ///
    /// # Safety
    /// As for [`Self::fork_team`].
    #[inline]
    pub(super) unsafe fn parallel(&self, body: impl Fn(u32)) {
        // SAFETY: the caller's promise.
        unsafe { self.fork_team(self.threads_for(self.clauses.get().threads), body) }
    }

    /// Calls `body` with the number of each of `size` threads, and returns when all have.
    ///
    /// # Safety
    /// `body` must be sound to call from other threads.
    #[inline]
    pub(crate) unsafe fn fork_team(&self, size: u32, body: impl Fn(u32)) {
        let binding: i32 = self.clauses.take().binding;
        if size == 1 {
            self.only_child().enter(|| body(0));
        } else {
            // SAFETY: the caller's promise.
            unsafe { Team::run(self, size, binding, &body) };
        }
    }

    /// Makes sure that the team's other threads will run while this one waits for them.
    pub(crate) fn expect_others(&self) {
        if let Some(team) = self.team {
            team.staff();
        }
    }

    #[inline]
    pub(crate) fn barrier(&self) {
        if let Some(team) = self.team {
            team.staff();
            team.barrier.wait(team.size);
        }
    }

    /// Whether this thread is the first to reach its next `single` construct.
    pub(super) fn wins_single(&self) -> bool {
        let met: u64 = self.singles.replace(self.singles.get() + 1);
        self.team.is_none_or(|team| {
            team.singles
                .compare_exchange(met, met + 1, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
        })
    }

    /// Has every other thread `copy` what the `source` thread passes.
    pub(super) fn broadcast(&self, source: Option<*mut c_void>, copy: impl FnOnce(*mut c_void)) {
        let Some(team) = self.team else { return };
        if let Some(data) = source {
            team.broadcast.store(data, Ordering::Relaxed);
        }
        self.barrier();
        if source.is_none() {
            copy(team.broadcast.load(Ordering::Relaxed));
        }
        self.barrier();
    }

    /// What guards a reduction here: of the league outside any parallel region, and else of the team.
    #[inline]
    pub(super) fn reduction_lock(&self) -> Option<&WordLock> {
        if self.level == 0 { self.group.lock } else { self.team.map(|team| &team.lock) }
    }
}

impl Team<'_> {
    /// # Safety
    /// As for [`ImplicitTask::fork_team`].
    #[inline(never)]
    unsafe fn run(master: &ImplicitTask<'_>, size: u32, binding: i32, body: &dyn Fn(u32)) {
        let team = Team {
            size,
            master,
            body,
            float_mode: FloatMode::current(),
            is_short_staffed: AtomicBool::new(false),
            unstarted: AtomicU32::new(1),
            loans: Mutex::new(None),
            relief: None.into(),
            barrier: Barrier::default(),
            lock: WordLock::default(),
            singles: AtomicU64::new(0),
            broadcast: AtomicPtr::default(),
            dispatch: SharedDispatch::default(),
        };
        let team: &Team<'_> = &team;
        let relief = || team.run_unstarted();
        // SAFETY: only loans use it, and they all end below.
        team.relief
            .set(Some(unsafe { std::mem::transmute::<&dyn Fn(), *const dyn Fn()>(&relief) }));
        let workers: u32 = size.min(master.allotment().cores);

        if workers > 1 && master.has_host_threads() {
            let work = |worker: u32, workers: u32| match worker {
                _ if workers == size => team.run_member(worker),
                0 => team.lead(workers),
                _ => {
                    team.is_short_staffed.store(true, Ordering::Relaxed);
                    team.run_unstarted();
                }
            };
            // SAFETY: the caller's promise. The master's task does not change meanwhile.
            unsafe { master.on_host_threads(workers, binding, work) };
        } else {
            // SAFETY: as above.
            unsafe { master.with_helpers(workers - 1, &relief, |helpers| team.lead(helpers + 1)) };
        }

        let loans: Option<Vec<Loan>> = team.loans.lock().replace(Vec::new());
        loans.into_iter().flatten().for_each(Loan::recall);
    }

    /// Runs thread 0, and then any that the other `workers` have not begun.
    fn lead(&self, workers: u32) {
        let run = || {
            self.run_member(0);
            self.run_unstarted();
        };
        if workers < self.size {
            self.is_short_staffed.store(true, Ordering::Relaxed);
            watchdog::watch(self, run);
        } else {
            run();
        }
    }

    fn run_member(&self, number: u32) {
        self.master.member(self, number).enter(|| (self.body)(number));
    }

    fn run_unstarted(&self) {
        let claim = || Some(self.unstarted.fetch_add(1, Ordering::Relaxed));
        let numbers = std::iter::from_fn(claim).take_while(|&number| number < self.size);
        numbers.for_each(|number| self.run_member(number));
    }

    /// Gives a real thread to each that has not begun.
    #[inline]
    pub(super) fn staff(&self) {
        if self.is_short_staffed.load(Ordering::Relaxed) {
            self.borrow_threads();
        }
    }

    #[cold]
    fn borrow_threads(&self) {
        let Some(relief) = self.relief.get() else { return };
        let borrow = |_| {
            let surroundings = self.master.region.surroundings(self.float_mode, None);
            // SAFETY: `run`'s caller vouches for the body, and `run` ends the loan.
            unsafe { thread::lend(&*relief, surroundings) }.unwrap_or_else(|cause| {
                let size: u32 = self.size;
                stderr::error(format_args!("cannot start a kernel's {size} threads: {cause}"));
                std::process::abort()
            })
        };
        let unstarted = || self.unstarted.load(Ordering::Relaxed)..self.size;
        self.loans.lock().get_or_insert_with(|| unstarted().map(borrow).collect());
        self.is_short_staffed.store(false, Ordering::Relaxed);
    }
}
