//! Stacks for fibers, which are kept from launch to launch.

use std::io;
use std::ops::Range;

pub use corosensei::stack::DefaultStack as FiberStack;
use corosensei::stack::Stack;

use crate::fork::{ForkMutex, Generation};
use crate::memory::page_size;
use crate::sync::{Condvar, MutexGuard};

/// The addresses of `stack` that can be read and written. Its guard page is just below them.
pub fn usable_range(stack: &FiberStack) -> Range<usize> {
    stack.limit().get() + page_size()..stack.base().get()
}

#[derive(Default)]
struct Stock {
    spare: Vec<FiberStack>,
    lent: usize,
    /// The process whose threads `lent` counts.
    borrower: Generation,
}

/// Stacks of one size. Each takes two of the 65,000 or so mappings that a process may have.
pub struct StackPool {
    stack_size: usize,
    most_lent: usize,
    stock: ForkMutex<Stock>,
    returned: Condvar,
}

impl StackPool {
    /// A pool that lends at most `most_lent` stacks at once.
    pub const fn new(stack_size: usize, most_lent: usize) -> Self {
        Self { stack_size, most_lent, stock: ForkMutex::new(), returned: Condvar::new() }
    }

    /// A stack of the pool's size that is the caller's own.
    pub fn make_stack(&self) -> io::Result<FiberStack> {
        FiberStack::new(self.stack_size)
    }

    /// The right to `count` stacks, once other loans leave room for them. A thread that waits here must
    /// have no other loan.
    pub fn lend(&self, count: usize) -> StackLoan<'_> {
        let is_full = |stock: &mut Stock| stock.lent > 0 && stock.lent + count > self.most_lent;
        let mut stock = self.returned.wait_while(self.stock(), is_full);
        stock.lent += count;

        let kept: usize = stock.spare.len().saturating_sub(count);
        StackLoan { pool: self, count, stacks: stock.spare.split_off(kept) }
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        let process = Generation::current();
        let mut stock = self.stock.lock();
        // The loans of the threads that a child lacks never come back.
        if stock.borrower != process {
            stock.borrower = process;
            stock.lent = 0;
        }
        stock
    }
}

/// One thread's share of a [`StackPool`]. Dropping it returns the stacks that have been put back.
pub struct StackLoan<'a> {
    pool: &'a StackPool,
    count: usize,
    stacks: Vec<FiberStack>,
}

impl StackLoan<'_> {
    /// The stack that was put back last, or a new one.
    #[inline]
    pub fn take(&mut self) -> io::Result<FiberStack> {
        self.stacks.pop().map_or_else(|| self.pool.make_stack(), Ok)
    }

    /// Puts back a stack that nothing runs on.
    #[inline]
    pub fn put(&mut self, stack: FiberStack) {
        self.stacks.push(stack);
    }
}

impl Drop for StackLoan<'_> {
    fn drop(&mut self) {
        let mut stock = self.pool.stock();
        stock.lent = stock.lent.saturating_sub(self.count);
        stock.spare.append(&mut self.stacks);
        self.pool.returned.notify_all();
    }
}
