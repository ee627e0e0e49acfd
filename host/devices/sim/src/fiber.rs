//! One GPU thread, as a fiber that runs until it must wait for another.

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;
use std::{io, mem, ptr};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use offramp_device_protocol::TEAM_PAUSE;
use offramp_jit::simulated::{Operation, STACK_BYTES};

use crate::crash::{Cause, Crash};
use crate::grid::{Run, coordinates};

/// How many atomic or volatile accesses a thread makes before the others get a turn.
const POLLS_PER_TURN: u32 = 64;

/// A call at which the lanes of a warp meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Meeting {
    pub(crate) site: u32,
    /// The lanes that it names, if it does.
    pub(crate) lanes: u64,
    pub(crate) value: u64,
    /// For a shuffle, the lane to read.
    pub(crate) source: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub(crate) site: u32,
    pub(crate) id: u64,
    /// 0 means every thread of the block.
    pub(crate) count: u64,
    pub(crate) is_aligned: bool,
}

/// Why a thread is giving up its turn though it could go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spin {
    /// It has polled a lot, and may be either working or waiting.
    Busy,
    /// It is waiting for its own block.
    ForTeam,
    /// It is waiting for any other thread.
    ForAnyone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// It can go on, with this answer to its last call.
    Ready(u64),
    Spinning(Spin),
    InWarp(Meeting),
    AtBarrier(Barrier),
    /// It trapped, or raised a signal.
    Crashed,
    /// It called the intrinsic whose name is at this address.
    Lacking(usize),
    Ended,
}

impl State {
    pub(crate) fn lacking_name(address: usize) -> String {
        // SAFETY: the JIT passes a string of the image, which is still loaded.
        unsafe { CStr::from_ptr(ptr::with_exposed_provenance(address)) }
            .to_string_lossy()
            .into_owned()
    }
}

/// What the intrinsics of the running thread need.
struct Context {
    run: *const Run<'static>,
    block: [u32; 3],
    thread: [u32; 3],
    lane: u32,
    stack: Range<usize>,
    yielder: Cell<*const Yielder<u64, State>>,
    polls: Cell<u32>,
    has_changed_memory: Cell<bool>,
    crash: Cell<Crash>,
}

thread_local! {
    static RUNNING: Cell<*const Context> = const { Cell::new(ptr::null()) };
}

/// Stacks that one worker reuses from block to block, and leaves for the next launch.
pub(crate) struct Stacks(Vec<DefaultStack>);

/// Only ever tried, so that a `fork` at the wrong moment costs nothing but reuse.
static IDLE_STACKS: Mutex<Vec<Vec<DefaultStack>>> = Mutex::new(Vec::new());

impl Stacks {
    pub(crate) fn borrow() -> Self {
        Self(IDLE_STACKS.try_lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_default())
    }

    pub(crate) fn take(&mut self) -> io::Result<DefaultStack> {
        self.0.pop().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok)
    }

    pub(crate) fn put(&mut self, stack: DefaultStack) {
        self.0.push(stack);
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        if let Ok(mut idle) = IDLE_STACKS.try_lock() {
            idle.push(mem::take(&mut self.0));
        }
    }
}

pub(crate) struct Fiber {
    pub(crate) state: State,
    context: Context,
    coroutine: mem::ManuallyDrop<Coroutine<u64, State, (), DefaultStack>>,
}

impl Fiber {
    /// # Safety
    /// The kernel must accept the run's parameters, and the run must outlive the fiber.
    pub(crate) unsafe fn new(
        run: &Run<'_>,
        block: [u32; 3],
        number: u32,
        stacks: &mut Stacks,
    ) -> io::Result<Self> {
        let stack = stacks.take()?;
        let (entry, parameters) = (run.entry, run.parameters.as_ptr());
        // SAFETY: the caller's promise. `resume` has made this fiber's context the running one.
        let body = move |yielder: &Yielder<u64, State>, _| unsafe {
            (*RUNNING.get()).yielder.set(yielder);
            entry(parameters);
        };
        let context = Context {
            run: ptr::from_ref(run).cast(),
            block,
            thread: coordinates(number.into(), run.grid.threads),
            lane: number % run.warp_size,
            stack: stack.limit().get()..stack.base().get(),
            yielder: Cell::new(ptr::null()),
            polls: Cell::new(0),
            has_changed_memory: Cell::new(false),
            crash: Cell::default(),
        };
        Ok(Self {
            state: State::Ready(0),
            context,
            coroutine: mem::ManuallyDrop::new(Coroutine::with_stack(stack, body)),
        })
    }

    /// Runs the thread until it waits. Says whether it did anything that could let another go on.
    pub(crate) fn resume(&mut self) -> bool {
        let before = self.state;
        self.context.polls.set(0);
        RUNNING.set(&self.context);
        self.state =
            match self.coroutine.resume(if let State::Ready(answer) = before { answer } else { 0 })
            {
                CoroutineResult::Yield(state) => state,
                CoroutineResult::Return(()) => State::Ended,
            };
        RUNNING.set(ptr::null());
        self.context.has_changed_memory.take()
            || !matches!(before, State::Spinning(_))
            || self.state != before
    }

    /// What ended a thread that has crashed.
    pub(crate) fn crash(&self) -> Crash {
        self.context.crash.get()
    }

    /// Gives the stack back, wherever the thread has got to.
    pub(crate) fn retire(self, stacks: &mut Stacks) {
        let mut coroutine = mem::ManuallyDrop::into_inner(self.coroutine);
        // SAFETY: only GPU code and `hook` are on the stack, and neither has anything to drop.
        unsafe { coroutine.force_reset() };
        stacks.put(coroutine.into_stack());
    }
}

/// If this thread of the host is running a fiber, records the crash that `describe` gives for its stack,
/// and gives that stack.
pub(crate) fn record_crash(describe: impl FnOnce(&Range<usize>) -> Crash) -> Option<Range<usize>> {
    // SAFETY: `resume` keeps the context alive for as long as it is the running one.
    let context = unsafe { RUNNING.get().as_ref() }?;
    context.crash.set(describe(&context.stack));
    Some(context.stack.clone())
}

/// Where a fiber goes on after a signal. It is never resumed.
pub(crate) extern "C" fn leave_crashed() -> ! {
    loop {
        // SAFETY: as in `hook`.
        unsafe { (*(*RUNNING.get()).yielder.get()).suspend(State::Crashed) };
    }
}

/// What every intrinsic calls.
pub(crate) extern "C" fn hook(operation: Operation, site: u32, a: u64, b: u64, c: u64) -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    // SAFETY: an image's code runs only inside `resume`, which keeps the context, its run and its
    // yielder alive. A fiber does not move once it has started.
    let (context, run, yielder) = unsafe {
        let context = &*RUNNING.get();
        (context, &*context.run, &*context.yielder.get())
    };
    let on_axis = |values: [u32; 3]| values.get(a as usize).copied().unwrap_or(0).into();
    yielder.suspend(match operation {
        Operation::Thread => return on_axis(context.thread),
        Operation::Threads => return on_axis(run.grid.threads),
        Operation::Block => return on_axis(context.block),
        Operation::Blocks => return on_axis(run.grid.blocks),
        Operation::Lane => return context.lane.into(),
        Operation::HiddenArguments => {
            return run.hidden_arguments.as_ptr().expose_provenance() as u64;
        }
        Operation::IsPrivate => return context.stack.contains(&(a as usize)).into(),
        Operation::Clock => return EPOCH.elapsed().as_nanos() as u64,
        Operation::Poll if context.polls.replace(context.polls.get() + 1) < POLLS_PER_TURN => {
            context.has_changed_memory.update(|has| has || a != 0);
            return 0;
        }
        Operation::Poll => State::Spinning(Spin::Busy),
        Operation::Pause => {
            State::Spinning(if a == TEAM_PAUSE.into() { Spin::ForTeam } else { Spin::ForAnyone })
        }
        Operation::Barrier => {
            State::AtBarrier(Barrier { site, id: a, count: b, is_aligned: c != 0 })
        }
        Operation::Ballot => State::InWarp(Meeting { site, lanes: a, value: b, source: None }),
        Operation::Shuffle => State::InWarp(Meeting { site, lanes: a, value: b, source: Some(c) }),
        Operation::Trap => {
            context.crash.set(Crash::new(Cause::Trap, None, a as usize, &context.stack));
            State::Crashed
        }
        Operation::Unsupported => State::Lacking(a as usize),
    })
}
