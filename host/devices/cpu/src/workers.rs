//! Threads that libomp did not create, on which a kernel starts outside any team.
//!
//! A worker is parked for reuse and never joined: a thread that has used libomp blocks in its own
//! exit while hidden tasks are pending.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use offramp_plugin::Failure;
use rustix::thread::futex;

use crate::shared;

/// How often to look before sleeping: a few microseconds, about the cost of a sleep.
const SPINS: u32 = 200;

/// A one-bit signal from one thread to another.
#[derive(Default)]
struct Signal(AtomicU32);

impl Signal {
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

type Job<'a> = &'a dyn Fn();

#[derive(Default)]
pub(crate) struct Worker {
    job: AtomicPtr<c_void>,
    started: Signal,
    finished: Signal,
}

/// Runs `job` on a worker, and waits for it.
///
/// # Safety
/// `job` must be sound to call from another thread, and must not unwind.
pub(crate) unsafe fn run(job: Job<'_>) -> Result<(), Failure> {
    let idle = shared::lock().idle_workers.pop();
    let worker = idle.map_or_else(spawn, Ok)?;
    worker.job.store((&raw const job).cast_mut().cast(), Ordering::Relaxed);
    worker.started.raise();
    worker.finished.wait_and_clear();
    shared::lock().idle_workers.push(worker);
    Ok(())
}

/// Uses `pthread_create` directly, because `std::thread` takes the loader lock on the new thread.
fn spawn() -> Result<&'static Worker, Failure> {
    let worker: &'static Worker = Box::leak(Box::default());
    let mut thread = MaybeUninit::<libc::pthread_t>::uninit();
    let argument = ptr::from_ref(worker).cast_mut().cast();
    // SAFETY: `serve` takes a worker, and this one lives as long as the process.
    match unsafe { libc::pthread_create(thread.as_mut_ptr(), ptr::null(), serve, argument) } {
        0 => Ok(worker),
        code => {
            let cause = std::io::Error::from_raw_os_error(code);
            Err(Failure::new(format_args!("cannot start a thread for the kernel: {cause}")))
        }
    }
}

extern "C" fn serve(worker: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` passes a worker that lives as long as the process.
    let worker = unsafe { &*worker.cast::<Worker>() };
    loop {
        worker.started.wait_and_clear();
        // SAFETY: `run` keeps the job alive until `finished` is raised.
        unsafe { (*worker.job.load(Ordering::Relaxed).cast::<Job<'_>>())() };
        worker.finished.raise();
    }
}
