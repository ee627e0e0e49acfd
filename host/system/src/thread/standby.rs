//! Lending a job a thread of its own, which belongs to no OpenMP team.
//!
//! Such a thread is parked for reuse and never ends: one that has used libomp blocks in its own exit
//! while hidden tasks are pending.

use std::cell::UnsafeCell;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{CpuMask, spawn_with_stack, wait};
use crate::arch::FloatMode;
use crate::fork::PerProcess;
use crate::sync::Mutex;

static IDLE: PerProcess<Mutex<Vec<&'static StandbyThread>>> = PerProcess::new();

/// What a job needs of the thread that it runs on.
#[derive(Clone, Copy)]
pub struct Surroundings {
    /// Its rounding mode and the like.
    pub float_mode: FloatMode,
    /// The cores that it may use. With none, the thread keeps those that it has.
    pub cpus: Option<CpuMask>,
    /// The least size of its stack.
    pub stack_size: usize,
}

struct StandbyJob {
    work: *const dyn Fn(),
    surroundings: Surroundings,
}

struct StandbyThread {
    state: AtomicU32,
    /// The borrower's while the thread is idle, and the thread's while it runs.
    job: UnsafeCell<Option<StandbyJob>>,
    stack_size: usize,
}

// SAFETY: `state` hands the job from one thread to the other, and `lend`'s caller vouches for its work.
unsafe impl Sync for StandbyThread {}

const WAITING: u32 = 0;
const ASLEEP: u32 = 1;
const OFFERED: u32 = 2;
const RUNNING: u32 = 3;
/// The borrower sleeps until the job has ended.
const AWAITED: u32 = 4;

/// A thread that has been given a job. It must be ended by [`Loan::finish`] or [`Loan::recall`].
#[must_use]
pub struct Loan(&'static StandbyThread);

/// Starts `work` on a thread that is doing nothing else. Fails if none can be started.
///
/// # Safety
/// `work` must be sound to call from another thread, must not unwind, and must outlive the loan.
pub unsafe fn lend(work: &dyn Fn(), surroundings: Surroundings) -> io::Result<Loan> {
    let thread: &StandbyThread = {
        let mut idle = IDLE.get().lock();
        let fitting = idle.iter().rposition(|idle| idle.stack_size >= surroundings.stack_size);
        fitting.map(|index| idle.remove(index))
    }
    .map_or_else(|| StandbyThread::start(surroundings.stack_size), Ok)?;

    // SAFETY: the thread is idle and this one's, and the caller keeps the work alive.
    unsafe {
        let work = std::mem::transmute::<&dyn Fn(), *const dyn Fn()>(work);
        *thread.job.get() = Some(StandbyJob { work, surroundings });
    }
    if thread.state.swap(OFFERED, Ordering::Release) == ASLEEP {
        wait::wake(&thread.state, 1);
    }
    Ok(Loan(thread))
}

impl Loan {
    /// Waits until the job has run.
    pub fn finish(self) {
        let state: &AtomicU32 = &self.0.state;
        let has_ended = || state.load(Ordering::Acquire) < OFFERED;
        if !wait::spin(has_ended) {
            wait::poll(|| state.load(Ordering::Relaxed) != OFFERED);
            let _ = state.compare_exchange(RUNNING, AWAITED, Ordering::Relaxed, Ordering::Relaxed);
            while !has_ended() {
                wait::sleep(state, AWAITED);
            }
        }
        IDLE.get().lock().push(self.0);
    }

    /// Takes the job back if it has not begun, and otherwise waits for it.
    pub fn recall(self) {
        let state: &AtomicU32 = &self.0.state;
        let _ = state.compare_exchange(OFFERED, WAITING, Ordering::Relaxed, Ordering::Relaxed);
        self.finish();
    }
}

impl StandbyThread {
    fn start(stack_size: usize) -> io::Result<&'static Self> {
        let (state, job) = (AtomicU32::new(WAITING), UnsafeCell::new(None));
        let thread: &'static Self = Box::leak(Box::new(Self { state, job, stack_size }));
        spawn_with_stack(stack_size, || thread.serve()).map(|()| thread)
    }

    fn serve(&self) {
        // The name is only for debuggers and profilers.
        let _ = rustix::thread::set_name(c"offramp-standby");
        let mut bound_to: Option<CpuMask> = None;
        loop {
            self.take_job();
            // SAFETY: the job is this thread's until the state changes.
            let Some(StandbyJob { work, surroundings }) = (unsafe { &*self.job.get() }) else {
                return;
            };
            if let Some(cpus) = surroundings.cpus.filter(|&cpus| bound_to != Some(cpus)) {
                cpus.bind_this_thread();
                bound_to = Some(cpus);
            }
            // SAFETY: the work outlives the loan, and is all that computes in this mode.
            unsafe {
                surroundings.float_mode.set();
                (**work)();
            }

            if self.state.swap(WAITING, Ordering::Release) == AWAITED {
                wait::wake(&self.state, i32::MAX);
            }
        }
    }

    fn take_job(&self) {
        let change = |from: u32, to: u32| {
            self.state.compare_exchange(from, to, Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        while !(wait::spin(|| self.state.load(Ordering::Relaxed) == OFFERED)
            && change(OFFERED, RUNNING))
        {
            change(WAITING, ASLEEP);
            while self.state.load(Ordering::Relaxed) == ASLEEP {
                wait::sleep(&self.state, ASLEEP);
            }
        }
    }
}
