//! Threads that never take the loader lock, so that a library's constructor may wait for them.
//!
//! A thread of `std::thread` takes that lock as it starts, to register its thread-local destructors.

mod affinity;
mod pool;
mod standby;
pub mod wait;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, ptr};

pub use self::affinity::CpuMask;
pub use self::pool::spread;
pub use self::standby::{Loan, Surroundings, lend};
use crate::sync::RaceCell;

/// The kernel's number for this thread, as `top` and debuggers show it. This is a system call.
#[inline]
pub fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid().cast_unsigned()
}

/// A number that no other running thread of the process has, and that is never 0. It costs no system
/// call, and the thread that calls `fork` keeps it in the child.
#[inline]
pub fn token() -> u64 {
    // SAFETY: this has no preconditions.
    unsafe { libc::pthread_self() }
}

/// How many cores the process could use when it first asked.
pub fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Ordering::Relaxed) == 0 {
        let count: usize = std::thread::available_parallelism().map_or(1, NonZero::get);
        CORES.store(count, Ordering::Relaxed);
    }
    CORES.load(Ordering::Relaxed)
}

/// How many cores the machine has, whichever of them this process is bound to.
pub fn cores_online() -> usize {
    // SAFETY: `sysconf` takes any name.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(1)
}

/// Starts a thread that is never joined. A panic in `work` aborts.
pub fn spawn<F: FnOnce() + Send + 'static>(work: F) -> io::Result<()> {
    spawn_with_stack(0, work)
}

/// As [`spawn`], with a stack of `stack_size` bytes if that is more than the default.
fn spawn_with_stack<F: FnOnce() + Send + 'static>(stack_size: usize, work: F) -> io::Result<()> {
    extern "C" fn start<F: FnOnce()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave up this box.
        let work: Box<F> = unsafe { Box::from_raw(work.cast()) };
        work();
        ptr::null_mut()
    }

    let work: *mut F = Box::into_raw(Box::new(work));
    let mut thread = MaybeUninit::<libc::pthread_t>::uninit();
    let mut attributes = MaybeUninit::<libc::pthread_attr_t>::uninit();
    let attributes: *mut libc::pthread_attr_t = attributes.as_mut_ptr();
    // SAFETY: the attributes are initialised first. The box goes to the thread if that starts, and is
    // otherwise still this function's.
    unsafe {
        let mut default_size: usize = 0;
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_getstacksize(attributes, &mut default_size);
        libc::pthread_attr_setstacksize(attributes, stack_size.max(default_size));
        let code = libc::pthread_create(thread.as_mut_ptr(), attributes, start::<F>, work.cast());
        libc::pthread_attr_destroy(attributes);

        match code {
            0 => {
                libc::pthread_detach(thread.assume_init());
                Ok(())
            }
            code => {
                drop(Box::from_raw(work));
                Err(io::Error::from_raw_os_error(code))
            }
        }
    }
}

/// A function that threads run as they end.
///
/// A `thread_local!` with a destructor would take the loader lock on first use, and be dead in exit
/// handlers. So the cell is kept plain, and one of these frees what it holds.
pub struct ExitHook {
    hook: extern "C" fn(*mut c_void),
    key: RaceCell<Option<libc::pthread_key_t>>,
}

impl ExitHook {
    /// `hook` should ignore its argument.
    pub const fn new(hook: extern "C" fn(*mut c_void)) -> Self {
        Self { hook, key: RaceCell::new() }
    }

    /// Has this thread run the hook, once, as it ends.
    ///
    /// # Safety
    /// The object that holds the hook must never be unloaded.
    pub unsafe fn arm(&self) {
        let key = self.key.get_or_init(|| {
            let mut key: libc::pthread_key_t = 0;
            // SAFETY: the caller keeps the hook loaded.
            (unsafe { libc::pthread_key_create(&mut key, Some(self.hook)) } == 0).then_some(key)
        });
        if let Some(key) = *key {
            // SAFETY: the key is live. Any value but null makes the hook run.
            unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
        }
    }
}
