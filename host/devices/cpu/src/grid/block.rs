//! Running the threads of one block on one core.
//!
//! One fiber loops over the threads of block after block. If a thread waits for the others, it keeps
//! that fiber, and each later thread of its block gets its own.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use offramp_device_protocol::native::{Block, SHARED_ALIGNMENT, WARP_SIZE, WHOLE_BLOCK};
use offramp_plugin::Failure;

use super::pool::{self, Loan};
use super::{Kernel, Run, panics};

/// As much as NVIDIA allows a thread.
const STACK_SIZE: usize = 512 << 10;

thread_local! {
    /// The first fiber's stack, between launches.
    static FIRST_STACK: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

/// What a thread waits for: the value of a lane, or [`WHOLE_BLOCK`].
#[derive(Clone, Copy)]
struct Wait {
    thread: u32,
    lane: u32,
    value: u64,
}

/// A fiber resumes with what it waited for, or with nothing if it is to unwind.
type Answer = Option<u64>;
type Fiber = Coroutine<Answer, Wait, std::thread::Result<()>, DefaultStack>;

/// What a fiber passes its kernel as the block.
#[repr(C)]
struct Seat {
    block: Block,
    yielder: *const Yielder<Answer, Wait>,
    has_waited: Cell<bool>,
}

unsafe extern "C-unwind" fn meet(block: *const Block, thread: u32, lane: u32, value: u64) -> u64 {
    // SAFETY: a kernel passes back the block that it was given, which starts its own fiber's seat.
    let (seat, yielder) = unsafe {
        let seat = &*block.cast::<Seat>();
        (seat, &*seat.yielder)
    };
    seat.has_waited.set(true);
    yielder
        .suspend(Wait { thread, lane, value })
        .unwrap_or_else(|| panic::resume_unwind(Box::new(())))
}

/// The block that is running or is next, and how many are left, counting that one.
type Cursor = Cell<([u32; 3], u64)>;

#[inline]
fn advance(cursor: &Cursor, [width, height, _]: [u32; 3]) {
    let (index, left) = cursor.get();
    let next = match index {
        [x, y, z] if x + 1 < width => [x + 1, y, z],
        [_, y, z] if y + 1 < height => [0, y + 1, z],
        [_, _, z] => [0, 0, z + 1],
    };
    cursor.set((next, left - 1));
}

#[derive(Clone, Copy)]
enum State {
    Ready(u64),
    Waiting(Wait),
    Ended,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; SHARED_ALIGNMENT]);

/// One core's part in a launch.
pub(super) struct Runner<'a> {
    run: &'a Run<'a>,
    shared: Vec<Line>,
    first_stack: Option<DefaultStack>,
    loan: Option<Loan>,
}

fn new_stack() -> Result<DefaultStack, Failure> {
    DefaultStack::new(STACK_SIZE)
        .map_err(|why| Failure::new(format_args!("there is no memory for a thread's stack: {why}")))
}

/// Runs the fiber until it waits or ends.
#[inline]
fn resume(fiber: &mut Fiber, answer: u64) -> Result<State, Failure> {
    match panics::quietly(|| fiber.resume(Some(answer))) {
        CoroutineResult::Yield(wait) => Ok(State::Waiting(wait)),
        CoroutineResult::Return(Ok(())) => Ok(State::Ended),
        CoroutineResult::Return(Err(panic)) => Err(Failure::new(panics::describe(&*panic))),
    }
}

impl<'a> Runner<'a> {
    #[inline]
    pub(super) fn new(run: &'a Run<'a>) -> Result<Self, Failure> {
        let (mut shared, lines) = (Vec::new(), run.shared_bytes.div_ceil(SHARED_ALIGNMENT));
        shared.try_reserve_exact(lines).map_err(|_| Failure::OutOfMemory)?;
        shared.resize(lines, Line([0; SHARED_ALIGNMENT]));
        let first_stack = FIRST_STACK.try_with(Cell::take).ok().flatten();
        Ok(Self { run, shared, first_stack, loan: None })
    }

    /// A fiber that runs one thread of the cursor's block, or else whole blocks until a thread has waited.
    ///
    /// # Safety
    /// The kernel must accept the run's values, and the fiber must be retired before `self` or the
    /// cursor ends.
    #[inline]
    unsafe fn fiber(&mut self, stack: DefaultStack, cursor: &Cursor, thread: Option<u32>) -> Fiber {
        let Run { kernel, values, blocks: count, threads: size, thread_count, .. } = *self.run;
        let (first, end) = thread.map_or((0, thread_count), |thread| (thread, thread + 1));
        let (values, shared) = (values.as_ptr().cast(), self.shared.as_mut_ptr().cast());
        let cursor: *const Cursor = cursor;
        Coroutine::with_stack(stack, move |yielder: &Yielder<Answer, Wait>, _| {
            // SAFETY: the caller's promise.
            let blocks = || unsafe {
                while let (index, 1..) = (*cursor).get() {
                    let block = Block { index, count, size, shared, meet };
                    let seat = Seat { block, yielder, has_waited: Cell::new(false) };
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
        let cursor = Cursor::new((first, count));
        while cursor.get().1 > 0 {
            let stack = self.first_stack.take().map_or_else(new_stack, Ok)?;
            // SAFETY: the caller's promise. The fiber ends here or in `take_turns`.
            unsafe {
                let mut fiber = self.fiber(stack, &cursor, None);
                match resume(&mut fiber, 0) {
                    Ok(State::Waiting(wait)) => self.take_turns(&cursor, fiber, wait)?,
                    ended => {
                        self.first_stack = Some(fiber.into_stack());
                        return ended.map(drop);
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
    /// As for [`Runner::run_blocks`].
    #[inline(never)]
    unsafe fn take_turns(
        &mut self,
        cursor: &Cursor,
        first: Fiber,
        wait: Wait,
    ) -> Result<(), Failure> {
        let (count, lead) = (self.run.thread_count, wait.thread as usize);
        let mut states: Vec<State> = vec![State::Ready(0); count as usize];
        states[..lead].fill(State::Ended);
        states[lead] = State::Waiting(wait);
        let mut fibers: Vec<Fiber> = Vec::with_capacity(states.len() - lead);
        fibers.push(first);
        let started = (wait.thread + 1..count).try_for_each(|thread| {
            let loan = match &mut self.loan {
                Some(loan) => loan,
                none => none.insert(pool::get()?.lend_stacks(count as usize)),
            };
            let stack = loan.stacks.pop().map_or_else(new_stack, Ok)?;
            // SAFETY: the caller's promise; every fiber is retired below.
            fibers.push(unsafe { self.fiber(stack, cursor, Some(thread)) });
            Ok(())
        });
        let finished = started.and_then(|()| finish(cursor.get().0, &mut states, &mut fibers));
        let mut stacks = fibers.into_iter().map(|fiber| retire(fiber, self.run.kernel));
        self.first_stack = stacks.next();
        if let Some(loan) = &mut self.loan {
            loan.stacks.extend(stacks.rev());
        }
        finished
    }
}

impl Drop for Runner<'_> {
    #[inline]
    fn drop(&mut self) {
        // A thread that is ending has no more use for it.
        let _ = FIRST_STACK.try_with(|kept| kept.set(self.first_stack.take()));
    }
}

/// `fibers` are those of the last threads.
fn finish(index: [u32; 3], states: &mut [State], fibers: &mut [Fiber]) -> Result<(), Failure> {
    loop {
        let lead = states.len() - fibers.len();
        for (state, fiber) in states[lead..].iter_mut().zip(&mut *fibers) {
            if let State::Ready(answer) = *state {
                *state = resume(fiber, answer)?;
            }
        }
        let at_barrier =
            |state: &&State| matches!(state, State::Waiting(wait) if wait.lane == WHOLE_BLOCK);
        let waiting = states.iter().filter(at_barrier).count();
        if waiting == states.len() {
            states.fill(State::Ready(0));
        } else if states.chunks_mut(WARP_SIZE as usize).map(shuffle).filter(|&it| it).count() == 0 {
            let ended = states.iter().filter(|state| matches!(state, State::Ended)).count();
            let shuffling = states.len() - waiting - ended;
            return if ended == states.len() {
                Ok(())
            } else {
                Err(Failure::new(format_args!(
                    "some threads of block {index:?} never reach a barrier: {waiting} wait at it, \
                     {shuffling} wait at a shuffle, and {ended} have ended"
                )))
            };
        }
    }
}

/// Answers the warp's shuffle if every lane that has not ended has come to it. Says whether it did.
fn shuffle(warp: &mut [State]) -> bool {
    let mut values: [u64; WARP_SIZE as usize] = [0; WARP_SIZE as usize];
    for (value, state) in values.iter_mut().zip(&*warp) {
        match state {
            State::Waiting(wait) if wait.lane == WHOLE_BLOCK => return false,
            State::Waiting(wait) => *value = wait.value,
            State::Ready(_) | State::Ended => {}
        }
    }
    let mut has_answered = false;
    for state in warp {
        if let State::Waiting(wait) = *state {
            *state = State::Ready(values[(wait.lane % WARP_SIZE) as usize]);
            has_answered = true;
        }
    }
    has_answered
}

/// Ends the fiber wherever it is, and gives its stack back.
fn retire(mut fiber: Fiber, kernel: Kernel) -> DefaultStack {
    while kernel.unwinds && cfg!(panic = "unwind") && fiber.started() && !fiber.done() {
        fiber.resume(None);
    }
    if !fiber.done() {
        // SAFETY: it has not started, or its code has no destructors that unwinding would run.
        unsafe { fiber.force_reset() };
    }
    fiber.into_stack()
}
