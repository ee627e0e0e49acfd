//! Running a job on a thread that belongs to no OpenMP team, and waiting for it.
//!
//! Such a thread is parked for reuse and never ends: one that has used libomp blocks in its own exit
//! while hidden tasks are pending.

use std::ffi::c_void;
use std::io;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use rustix::thread::futex;

use crate::fork::PerProcess;
use crate::sync::Mutex;

/// How often to look before sleeping: a few microseconds, about the cost of a sleep.
const SPINS: u32 = 200;

/// A one-bit signal from one thread to another.
#[derive(Default)]
struct Wakeup(AtomicU32);

impl Wakeup {
    const CLEAR: u32 = 0;
    const RAISED: u32 = 1;
    const SLEEPING: u32 = 2;

    fn raise(&self) {
        if self.0.swap(Self::RAISED, Ordering::Release) == Self::SLEEPING {
            // The only errors are for a bad address.
            let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
        }
    }

    fn wait_and_clear(&self) {
        for _ in 0..SPINS {
            if self.0.load(Ordering::Relaxed) == Self::RAISED {
                break;
            }
            std::hint::spin_loop();
        }
        while self.0.swap(Self::SLEEPING, Ordering::Acquire) != Self::RAISED {
            // An early return only means looking again.
            let _ = futex::wait(&self.0, futex::Flags::PRIVATE, Self::SLEEPING, None);
        }
        self.0.store(Self::CLEAR, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct StandbyThread {
    /// Points at a `&dyn Fn()`.
    job: AtomicPtr<c_void>,
    started: Wakeup,
    finished: Wakeup,
}

/// Runs `job` on a thread that is doing nothing else, and waits for it. Fails if none can be started.
///
/// # Safety
/// `job` must be sound to call from another thread, and must not unwind.
pub unsafe fn run_on_another(job: &dyn Fn()) -> io::Result<()> {
    static IDLE: PerProcess<Mutex<Vec<&'static StandbyThread>>> = PerProcess::new();
    let idle: Option<&StandbyThread> = IDLE.get().lock().pop();
    let thread: &StandbyThread = idle.map_or_else(StandbyThread::start, Ok)?;

    thread.job.store((&raw const job).cast_mut().cast(), Ordering::Relaxed);
    thread.started.raise();
    thread.finished.wait_and_clear();

    IDLE.get().lock().push(thread);
    Ok(())
}

impl StandbyThread {
    fn start() -> io::Result<&'static Self> {
        let thread: &'static Self = Box::leak(Box::default());
        super::spawn(|| thread.serve()).map(|()| thread)
    }

    fn serve(&self) {
        loop {
            self.started.wait_and_clear();
            // SAFETY: `run_on_another` keeps the job alive until `finished` is raised.
            unsafe { (*self.job.load(Ordering::Relaxed).cast::<&dyn Fn()>())() };
            self.finished.raise();
        }
    }
}
