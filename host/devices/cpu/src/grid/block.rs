//! Running the threads of one block on one core.
//!
//! One fiber loops over the threads of block after block. If a thread waits for the others, it keeps
//! that fiber, and each later thread of its block gets its own.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::{io, ptr};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use offramp_device_protocol::native::{Block, SHARED_ALIGNMENT, WARP_SIZE, WHOLE_BLOCK};
use offramp_plugin::{Failure, Fault, FaultKind};
use offramp_system::stacks::{FiberStack, StackLoan, StackPool};

use super::{BlockKernel, BlockLaunch, panics};

/// As much as NVIDIA allows a thread.
const STACK_SIZE: usize = 512 << 10;

/// Their mappings are half of those that a process may have.
const MAX_STACKS: usize = 16 << 10;

static STACKS: StackPool = StackPool::new(STACK_SIZE, MAX_STACKS);

thread_local! {
    /// The first fiber's stack, between launches.
    static FIRST_STACK: Cell<Option<FiberStack>> = const { Cell::new(None) };
}

/// What a thread waits for: the value of a lane, or [`WHOLE_BLOCK`].
#[derive(Clone, Copy)]
struct ThreadWait {
    thread: u32,
    lane: u32,
    value: u64,
}

/// A fiber resumes with what it waited for, or with nothing if it is to unwind.
type Resumption = Option<u64>;
type ThreadFiber = Coroutine<Resumption, ThreadWait, std::thread::Result<()>, FiberStack>;

/// What a fiber passes its kernel as the block.
#[repr(C)]
struct FiberBlock {
    block: Block,
    yielder: *const Yielder<Resumption, ThreadWait>,
    has_waited: Cell<bool>,
}

unsafe extern "C-unwind" fn meet(block: *const Block, thread: u32, lane: u32, value: u64) -> u64 {
    // SAFETY: a kernel passes back the block that it was given, which starts its own fiber's seat.
    let (seat, yielder) = unsafe {
        let seat = &*block.cast::<FiberBlock>();
        (seat, &*seat.yielder)
    };
    seat.has_waited.set(true);
    yielder
        .suspend(ThreadWait { thread, lane, value })
        .unwrap_or_else(|| panic::resume_unwind(Box::new(())))
}

/// The block that is running or is next, and how many are left, counting that one.
type BlockCursor = Cell<([u32; 3], u64)>;

#[inline]
fn advance(cursor: &BlockCursor, [width, height, _]: [u32; 3]) {
    let (index, left) = cursor.get();
    let next = match index {
        [x, y, z] if x + 1 < width => [x + 1, y, z],
        [_, y, z] if y + 1 < height => [0, y + 1, z],
        [_, _, z] => [0, 0, z + 1],
    };
    cursor.set((next, left - 1));
}

#[derive(Clone, Copy)]
enum ThreadState {
    Ready(u64),
    Waiting(ThreadWait),
    Ended,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct SharedLine([u8; SHARED_ALIGNMENT]);

/// One core's part in a launch.
pub(super) struct BlockRunner<'a> {
    run: &'a BlockLaunch<'a>,
    shared: Vec<SharedLine>,
    first_stack: Option<FiberStack>,
    loan: Option<StackLoan<'static>>,
}

fn lack_of_stack(why: io::Error) -> Failure {
    Failure::new(format_args!("there is no memory for a thread's stack: {why}"))
}

/// Runs the fiber until it waits or ends.
#[inline]
fn resume(fiber: &mut ThreadFiber, answer: u64) -> Result<ThreadState, Box<Fault>> {
    match panics::quietly(|| fiber.resume(Some(answer))) {
        CoroutineResult::Yield(wait) => Ok(ThreadState::Waiting(wait)),
        CoroutineResult::Return(Ok(())) => Ok(ThreadState::Ended),
        CoroutineResult::Return(Err(panic)) => Err(panics::describe(&*panic).into()),
    }
}

/// A fault of the cursor's block. Its thread is known only if that has a fiber to itself.
#[cold]
fn in_block(
    fault: Fault,
    run: &BlockLaunch<'_>,
    cursor: &BlockCursor,
    thread: Option<u32>,
) -> Failure {
    let [width, height, _] = run.threads;
    let thread = thread.or((run.thread_count == 1).then_some(0));
    let thread =
        thread.map(|number| [number % width, number / width % height, number / width / height]);
    Fault { team: Some(cursor.get().0), thread, ..fault }.into()
}

impl<'a> BlockRunner<'a> {
    #[inline]
    pub(super) fn new(run: &'a BlockLaunch<'a>) -> Result<Self, Failure> {
        let lines: usize = run.shared_bytes.div_ceil(SHARED_ALIGNMENT);
        let mut shared: Vec<SharedLine> = Vec::new();
        shared.try_reserve_exact(lines).map_err(|_| Failure::OutOfMemory)?;
        shared.resize(lines, SharedLine([0; SHARED_ALIGNMENT]));
        let first_stack = FIRST_STACK.try_with(Cell::take).ok().flatten();
        Ok(Self { run, shared, first_stack, loan: None })
    }

    /// A fiber that runs one thread of the cursor's block, or else whole blocks until a thread has waited.
    ///
    /// # Safety
    /// The kernel must accept the run's values, and the fiber must be retired before `self` or the
    /// cursor ends.
    #[inline]
    unsafe fn fiber(
        &mut self,
        stack: FiberStack,
        cursor: &BlockCursor,
        thread: Option<u32>,
    ) -> ThreadFiber {
        let BlockLaunch { kernel, values, blocks: count, threads: size, thread_count, .. } =
            *self.run;
        let (first, end) = thread.map_or((0, thread_count), |thread| (thread, thread + 1));
        let values: *const *const u8 = values.as_ptr().cast();
        let shared = self.shared.as_mut_ptr().cast();
        let cursor: *const BlockCursor = cursor;

        Coroutine::with_stack(stack, move |yielder: &Yielder<Resumption, ThreadWait>, _| {
            // SAFETY: the caller's promise.
            let blocks = || unsafe {
                while let (index, 1..) = (*cursor).get() {
                    let block = Block { index, count, size, shared, meet };
                    let seat = FiberBlock { block, yielder, has_waited: Cell::new(false) };
                    (kernel.entry)(values, ptr::from_ref(&seat).cast(), first, end);
                    if thread.is_some() || seat.has_waited.get() {
                        return;
                    }
                    advance(&*cursor, count);
                }
            };
            panic::catch_unwind(AssertUnwindSafe(blocks))
        })
    }

    /// Runs `count` blocks, from `first` on.
    ///
    /// # Safety
    /// The kernel must accept the run's values.
    #[inline]
    pub(super) unsafe fn run_blocks(&mut self, first: [u32; 3], count: u64) -> Result<(), Failure> {
        let cursor = BlockCursor::new((first, count));
        while cursor.get().1 > 0 {
            let stack = self
                .first_stack
                .take()
                .map_or_else(|| STACKS.make_stack().map_err(lack_of_stack), Ok)?;
            // SAFETY: the caller's promise. The fiber ends here or in `take_turns`.
            unsafe {
                let mut fiber = self.fiber(stack, &cursor, None);
                match resume(&mut fiber, 0) {
                    Ok(ThreadState::Waiting(wait)) => self.take_turns(&cursor, fiber, wait)?,
                    ended => {
                        self.first_stack = Some(fiber.into_stack());
                        return ended
                            .map(drop)
                            .map_err(|fault| in_block(*fault, self.run, &cursor, None));
                    }
                }
            }
            advance(&cursor, self.run.blocks);
        }
        Ok(())
    }

    /// Finishes a block whose first fiber has come to wait.
    ///
    /// # Safety
    /// As for [`BlockRunner::run_blocks`].
    #[inline(never)]
    unsafe fn take_turns(
        &mut self,
        cursor: &BlockCursor,
        first: ThreadFiber,
        wait: ThreadWait,
    ) -> Result<(), Failure> {
        let count: u32 = self.run.thread_count;
        let lead = wait.thread as usize;
        let mut states: Vec<ThreadState> = vec![ThreadState::Ready(0); count as usize];
        states[..lead].fill(ThreadState::Ended);
        states[lead] = ThreadState::Waiting(wait);

        let mut fibers: Vec<ThreadFiber> = Vec::with_capacity(states.len() - lead);
        fibers.push(first);
        let started = (wait.thread + 1..count).try_for_each(|thread| {
            let loan = self.loan.get_or_insert_with(|| STACKS.lend(count as usize));
            let stack: FiberStack = loan.take().map_err(lack_of_stack)?;
            // SAFETY: the caller's promise; every fiber is retired below.
            fibers.push(unsafe { self.fiber(stack, cursor, Some(thread)) });
            Ok(())
        });
        let finished = started.and_then(|()| finish(self.run, cursor, &mut states, &mut fibers));

        let mut stacks = fibers.into_iter().map(|fiber| retire(fiber, self.run.kernel));
        self.first_stack = stacks.next();
        if let Some(loan) = &mut self.loan {
            stacks.rev().for_each(|stack| loan.put(stack));
        }
        finished
    }
}

impl Drop for BlockRunner<'_> {
    #[inline]
    fn drop(&mut self) {
        // A thread that is ending has no more use for it.
        let _ = FIRST_STACK.try_with(|kept| kept.set(self.first_stack.take()));
    }
}

/// `fibers` are those of the last threads.
fn finish(
    run: &BlockLaunch<'_>,
    cursor: &BlockCursor,
    states: &mut [ThreadState],
    fibers: &mut [ThreadFiber],
) -> Result<(), Failure> {
    let lead: usize = states.len() - fibers.len();
    loop {
        for (thread, (state, fiber)) in
            (lead as u32..).zip(states[lead..].iter_mut().zip(&mut *fibers))
        {
            if let ThreadState::Ready(answer) = *state {
                *state = resume(fiber, answer)
                    .map_err(|fault| in_block(*fault, run, cursor, Some(thread)))?;
            }
        }

        let at_barrier = |state: &&ThreadState| matches!(state, ThreadState::Waiting(wait) if wait.lane == WHOLE_BLOCK);
        let waiting: usize = states.iter().filter(at_barrier).count();
        if waiting == states.len() {
            states.fill(ThreadState::Ready(0));
            continue;
        }
        if states.chunks_mut(WARP_SIZE as usize).map(shuffle).sum::<usize>() > 0 {
            continue;
        }

        let ended: usize =
            states.iter().filter(|state| matches!(state, ThreadState::Ended)).count();
        if ended == states.len() {
            return Ok(());
        }
        let index: [u32; 3] = cursor.get().0;
        let shuffling: usize = states.len() - waiting - ended;
        let report = format!(
            "some threads of block {index:?} never reach a barrier: {waiting} wait at it, \
             {shuffling} wait at a shuffle, and {ended} have ended"
        );
        return Err(in_block(Fault::new(FaultKind::Deadlock, report), run, cursor, None));
    }
}

/// Answers the warp's shuffle if every lane that has not ended has come to it. Counts the lanes answered.
fn shuffle(warp: &mut [ThreadState]) -> usize {
    let mut values: [u64; WARP_SIZE as usize] = [0; WARP_SIZE as usize];
    for (value, state) in values.iter_mut().zip(&*warp) {
        match state {
            ThreadState::Waiting(wait) if wait.lane == WHOLE_BLOCK => return 0,
            ThreadState::Waiting(wait) => *value = wait.value,
            ThreadState::Ready(_) | ThreadState::Ended => {}
        }
    }

    let mut answered: usize = 0;
    for state in warp {
        if let ThreadState::Waiting(wait) = *state {
            *state = ThreadState::Ready(values[(wait.lane % WARP_SIZE) as usize]);
            answered += 1;
        }
    }
    answered
}

/// Ends the fiber wherever it is, and gives its stack back.
fn retire(mut fiber: ThreadFiber, kernel: BlockKernel) -> FiberStack {
    while kernel.unwinds && cfg!(panic = "unwind") && fiber.started() && !fiber.done() {
        fiber.resume(None);
    }
    if !fiber.done() {
        // SAFETY: it has not started, or its code has no destructors that unwinding would run.
        unsafe { fiber.force_reset() };
    }
    fiber.into_stack()
}
