//! The threads and stacks that all launches in a process share.

use std::num::NonZero;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use corosensei::stack::DefaultStack;
use offramp_plugin::Failure;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// Each stack takes two of the 65,000 or so mappings that a process may have.
const MAX_STACKS: usize = 16 << 10;

pub(super) struct Pool {
    /// The child of a `fork` has none of the threads, and so makes a pool of its own.
    process: u32,
    /// One fewer than the cores, since the launching thread works too.
    helpers: Option<ThreadPool>,
    stacks: Mutex<Stacks>,
    returned: Condvar,
}

#[derive(Default)]
struct Stacks {
    spare: Vec<DefaultStack>,
    lent: usize,
}

pub(super) fn get() -> Result<&'static Pool, Failure> {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    loop {
        let known = POOL.load(Ordering::Acquire);
        // SAFETY: a pool that has been published is never freed.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.process == process) {
            return Ok(pool);
        }
        let count = std::thread::available_parallelism().map_or(1, NonZero::get) - 1;
        let builder =
            ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "offramp-cpu".into());
        let helpers = (count > 0).then(|| builder.build()).transpose();
        let helpers =
            helpers.map_err(|why| Failure::new(format_args!("cannot start threads: {why}")))?;
        let made = Pool { process, helpers, stacks: Mutex::default(), returned: Condvar::new() };
        let made = Box::into_raw(Box::new(made));
        if POOL.compare_exchange(known, made, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            drop(unsafe { Box::from_raw(made) });
        }
    }
}

impl Pool {
    pub(super) fn cores(&self) -> usize {
        self.helpers.as_ref().map_or(0, ThreadPool::current_num_threads) + 1
    }

    /// Runs `work` on this thread and on others, at most `most` in all, and waits for them.
    pub(super) fn run_on(&self, most: u64, work: &(dyn Fn() + Sync)) {
        let Some(helpers) = &self.helpers else { return work() };
        helpers.in_place_scope(|scope| {
            (1..most.min(self.cores() as u64)).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    }

    /// The right to `count` stacks, once other blocks leave room for them.
    pub(super) fn lend_stacks(&'static self, count: usize) -> Loan {
        let stacks = self.stacks.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.returned.wait_while(stacks, |stacks| stacks.lent + count > MAX_STACKS);
        let mut stacks = waited.unwrap_or_else(PoisonError::into_inner);
        stacks.lent += count;
        let kept = stacks.spare.len().saturating_sub(count);
        Loan { pool: self, count, stacks: stacks.spare.split_off(kept) }
    }
}

pub(super) struct Loan {
    pool: &'static Pool,
    count: usize,
    /// Those that exist already. The borrower makes the rest.
    pub(super) stacks: Vec<DefaultStack>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut stacks = self.pool.stacks.lock().unwrap_or_else(PoisonError::into_inner);
        stacks.lent -= self.count;
        stacks.spare.append(&mut self.stacks);
        self.pool.returned.notify_all();
    }
}
