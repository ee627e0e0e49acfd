//! The stacks that a core's fibers run on.

use std::cell::{Cell, UnsafeCell};
use std::{io, ptr};

use offramp_device_protocol::native::{ENDED, Seat};
use offramp_system::arch::{FiberContext, FiberStart, new_fiber};
use offramp_system::stacks::{FiberStack, StackLoan, StackPool, usable_range};

use super::BlockLaunch;

/// As much as NVIDIA allows a thread.
pub(super) const STACK_KIB: usize = 512;

/// Their mappings are half of those that a process may have.
const MAX_STACKS: usize = 16 << 10;

pub(super) static STACKS: StackPool = StackPool::new(STACK_KIB << 10, MAX_STACKS);

thread_local! {
    /// The lead's stack, between launches.
    static KEPT: Cell<Option<FiberStack>> = const { Cell::new(None) };
}

/// The stack of the fiber that loops over threads.
pub(super) struct LeadStack(Option<FiberStack>);

impl LeadStack {
    #[inline]
    pub(super) fn take() -> Self {
        Self(KEPT.try_with(Cell::take).ok().flatten())
    }

    #[inline]
    pub(super) fn get(&mut self) -> io::Result<&FiberStack> {
        match &mut self.0 {
            Some(stack) => Ok(stack),
            none => Ok(none.insert(STACKS.make_stack()?)),
        }
    }
}

impl Drop for LeadStack {
    #[inline]
    fn drop(&mut self) {
        // A thread that is ending has no more use for it.
        let _ = KEPT.try_with(|kept| kept.set(self.0.take()));
    }
}

/// A stack and a seat for each thread of a block. Between blocks, all have ended.
pub(super) struct ThreadFibers {
    /// With the scheduler's at the end.
    seats: Vec<UnsafeCell<Seat>>,
    starts: Vec<FiberContext>,
    stacks: Vec<FiberStack>,
    loan: StackLoan<'static>,
}

impl ThreadFibers {
    pub(super) fn new(run: &BlockLaunch<'_>, start: FiberStart) -> io::Result<Self> {
        let ([width, height, _], count) = (run.threads, run.thread_count);
        let seat = |thread: u32| {
            let [x, y, z] = [thread % width, thread / width % height, thread / width / height];
            UnsafeCell::new(Seat { wait: ENDED, place: x | y << 10 | z << 20, ..Seat::default() })
        };
        let mut fibers = Self {
            seats: (0..=count).map(seat).collect(),
            starts: Vec::with_capacity(count as usize),
            stacks: Vec::with_capacity(count as usize),
            loan: STACKS.lend(count as usize),
        };

        for thread in 0..count as usize {
            let stack: FiberStack = fibers.loan.take()?;
            // Five cache lines apart, or the tops of all would share a few sets of the processor's cache.
            let top: usize = usable_range(&stack).end - thread * 320 % 4096;
            // SAFETY: the stack is free, and both its end and the gap are multiples of 16.
            fibers.starts.push(unsafe { new_fiber(start, top) });
            fibers.stacks.push(stack);
        }
        Ok(fibers)
    }

    pub(super) fn seats(&self) -> *mut [Seat] {
        ptr::slice_from_raw_parts_mut(UnsafeCell::raw_get(self.seats.as_ptr()), self.seats.len())
    }

    pub(super) fn starts(&self) -> &[FiberContext] {
        &self.starts
    }

    pub(super) fn stacks(&self) -> &[FiberStack] {
        &self.stacks
    }
}

impl Drop for ThreadFibers {
    fn drop(&mut self) {
        self.stacks.drain(..).rev().for_each(|stack| self.loan.put(stack));
    }
}
