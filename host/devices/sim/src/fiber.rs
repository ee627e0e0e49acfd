//! Giving a block's threads their turns: on one fiber if the kernel is a loop over them, and otherwise
//! on a fiber for each thread that waits.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::{io, ptr};

use corosensei::stack::{Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use offramp_jit::simulated::Wait;
use offramp_system::stacks::{FiberStack, StackLoan, usable_range};

use crate::context::{BlockContext, Suspension};

/// Why a round ended early. The context's current thread is the cause.
pub(crate) enum RoundHalt {
    Crashed,
    Lacking(String),
    NoStack(io::Error),
}

/// A stack that starts a little below its top. Otherwise the tops of all would share a few sets of the
/// processor's cache.
struct StaggeredStack {
    stack: FiberStack,
    gap: usize,
}

// SAFETY: it is the same guarded stack, less a few aligned bytes at the top.
unsafe impl Stack for StaggeredStack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.stack.base().get() - self.gap).unwrap_or(self.stack.base())
    }

    fn limit(&self) -> StackPointer {
        self.stack.limit()
    }
}

struct Fiber {
    usable: (usize, usize),
    coroutine: ManuallyDrop<Coroutine<(), Suspension, (), StaggeredStack>>,
}

impl Fiber {
    /// A fiber that starts with the thread `number`.
    ///
    /// # Safety
    /// `body` must be sound to run whenever the fiber is resumed, and the context must outlive it.
    #[inline]
    unsafe fn new(
        context: &BlockContext<'_>,
        number: usize,
        stacks: &mut StackLoan<'_>,
        body: unsafe fn(&BlockContext<'_>),
    ) -> Result<Self, RoundHalt> {
        let stack: FiberStack = stacks.take().map_err(RoundHalt::NoStack)?;
        let Range { start, end } = usable_range(&stack);
        let context: *const BlockContext<'static> = ptr::from_ref(context).cast();
        // SAFETY: the caller's promise.
        let run = move |yielder: &Yielder<(), Suspension>, ()| unsafe {
            (*context).yielder.set(yielder);
            body(&*context);
        };

        // Five cache lines apart, which comes to every set in turn.
        let stack = StaggeredStack { stack, gap: number * 320 % 4096 };
        let coroutine = ManuallyDrop::new(Coroutine::with_stack(stack, run));
        Ok(Self { usable: (start, end), coroutine })
    }

    /// Runs it until it waits, and says whether it has ended instead.
    #[inline]
    fn resume(&mut self, context: &BlockContext<'_>) -> Result<bool, RoundHalt> {
        context.stack.set(self.usable);
        let result: CoroutineResult<Suspension, ()> = self.coroutine.resume(());
        context.stack.set((0, 0));
        match result {
            CoroutineResult::Return(()) => Ok(true),
            CoroutineResult::Yield(Suspension::Waiting) => Ok(false),
            CoroutineResult::Yield(Suspension::Crashed) => Err(RoundHalt::Crashed),
            CoroutineResult::Yield(Suspension::Lacking(name)) => {
                Err(RoundHalt::Lacking(Suspension::lacking_name(name)))
            }
        }
    }

    /// Gives the stack back, wherever the fiber has got to.
    #[inline]
    fn retire(self, stacks: &mut StackLoan<'_>) {
        let mut coroutine = ManuallyDrop::into_inner(self.coroutine);
        // SAFETY: only GPU code and its calls back are on the stack, and none has anything to drop.
        unsafe { coroutine.force_reset() };
        stacks.put(coroutine.into_stack().stack);
    }
}

/// # Safety
/// The kernel must accept the run's parameters.
#[inline]
unsafe fn call_kernel(context: &BlockContext<'_>) {
    // SAFETY: the caller's promise.
    unsafe { (context.run.kernel.entry)(context.run.parameters.as_ptr()) };
}

/// Runs the current thread. If that ends in the first round, the next takes over its stack.
///
/// # Safety
/// The kernel must accept the run's parameters.
unsafe fn run_threads(context: &BlockContext<'_>) {
    let count: usize = context.thread_count();
    for number in context.current()..count {
        context.begin_turns(number..count);
        // SAFETY: the caller's promise. The record is this thread's, and it is this thread's turn.
        let has_waited: bool = unsafe {
            call_kernel(context);
            let record = &mut *context.thread(number);
            record.wait = Wait::Ended;
            record.resume_at != 0
        };
        if has_waited {
            return;
        }
    }
}

/// The fibers of the block that one thread of the host is running.
pub(crate) struct Fibers<'a> {
    context: &'a BlockContext<'a>,
    stacks: StackLoan<'static>,
    /// The one of a kernel that is a loop, or else a place for each thread's.
    fibers: Vec<Option<Fiber>>,
}

impl<'a> Fibers<'a> {
    pub(crate) fn new(context: &'a BlockContext<'a>, stacks: StackLoan<'static>) -> Self {
        let fibers: Vec<Option<Fiber>> = (0..context.run.most_fibers()).map(|_| None).collect();
        Self { context, stacks, fibers }
    }

    /// Gives a turn to each of `threads`. In a block's first round that must be all of them.
    ///
    /// # Safety
    /// The kernel must accept the run's parameters, and the context must have been entered.
    pub(crate) unsafe fn take_turns(&mut self, threads: Range<usize>) -> Result<(), RoundHalt> {
        let context: &BlockContext<'_> = self.context;
        if context.run.kernel.thread_loop.is_some() {
            let fiber: &mut Fiber = match &mut self.fibers[0] {
                Some(fiber) => fiber,
                none => {
                    // SAFETY: the caller's promise.
                    none.insert(unsafe { Fiber::new(context, 0, &mut self.stacks, call_kernel) }?)
                }
            };
            context.begin_turns(threads);
            return fiber.resume(context).map(drop);
        }

        let mut number: usize = threads.start;
        while number < threads.end {
            context.begin_turns(number..threads.end);
            // SAFETY: the caller's promise.
            number = unsafe { self.take_turn(number) }? + 1;
        }
        Ok(())
    }

    /// Gives the number of the last thread that ran.
    ///
    /// # Safety
    /// As for [`Self::take_turns`].
    #[inline]
    unsafe fn take_turn(&mut self, number: usize) -> Result<usize, RoundHalt> {
        let context: &BlockContext<'_> = self.context;
        if let Some(fiber) = &mut self.fibers[number] {
            return fiber.resume(context).map(|_| number);
        }

        // SAFETY: the caller's promise.
        let mut fiber = unsafe { Fiber::new(context, number, &mut self.stacks, run_threads) }?;
        let resumed: Result<bool, RoundHalt> = fiber.resume(context);
        let last: usize = context.current();
        // SAFETY: no thread is running. A fiber keeps its own place, so any mark will do.
        unsafe { (*context.thread(last)).resume_at = 1 };
        self.fibers[last] = Some(fiber);
        resumed.map(|_| last)
    }

    /// Ends a block, wherever its threads have got to.
    pub(crate) fn retire(&mut self) {
        // In reverse, so that each thread of the next block gets the same stack, which is in the cache.
        for fiber in self.fibers.iter_mut().rev().filter_map(Option::take) {
            fiber.retire(&mut self.stacks);
        }
    }

    pub(crate) fn into_stacks(self) -> StackLoan<'static> {
        self.stacks
    }
}
