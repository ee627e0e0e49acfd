//! One GPU thread, as a fiber that runs until it must wait for another.

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::LazyLock;
use std::{io, mem, ptr};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use offramp_device_protocol::TEAM_PAUSE;
use offramp_jit::simulated::Operation;
use offramp_system::arch::FrameRegisters;
use offramp_system::clock;
use offramp_system::stacks::{FiberStack, StackLoan, usable_range};

use crate::crash::{CrashCause, CrashReport};
use crate::grid::{SimLaunch, coordinates};

/// How many atomic or volatile accesses a thread makes before the others get a turn.
const POLLS_PER_TURN: u32 = 64;

/// A call at which the lanes of a warp meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WarpCall {
    pub(crate) site: u32,
    /// The lanes that it names, if it does.
    pub(crate) lanes: u64,
    pub(crate) value: u64,
    /// For a shuffle, the lane to read.
    pub(crate) source: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BarrierCall {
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
pub(crate) enum FiberState {
    /// It can go on, with this answer to its last call.
    Ready(u64),
    Spinning(Spin),
    InWarp(WarpCall),
    AtBarrier(BarrierCall),
    /// It trapped, or raised a signal.
    Crashed,
    /// It called the intrinsic whose name is at this address.
    Lacking(usize),
    Ended,
}

impl FiberState {
    pub(crate) fn lacking_name(address: usize) -> String {
        // SAFETY: the JIT passes a string of the image, which is still loaded.
        unsafe { CStr::from_ptr(ptr::with_exposed_provenance(address)) }
            .to_string_lossy()
            .into_owned()
    }
}

/// What the intrinsics of the running thread need.
struct FiberContext {
    run: *const SimLaunch<'static>,
    block: [u32; 3],
    thread: [u32; 3],
    lane: u32,
    stack: Range<usize>,
    yielder: Cell<*const Yielder<u64, FiberState>>,
    polls: Cell<u32>,
    has_changed_memory: Cell<bool>,
    crash: Cell<CrashReport>,
}

thread_local! {
    static RUNNING: Cell<*const FiberContext> = const { Cell::new(ptr::null()) };
}

/// Whether a thread's turn did anything that could let another go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Headway {
    Made,
    Stalled,
}

pub(crate) struct Fiber {
    pub(crate) state: FiberState,
    context: FiberContext,
    coroutine: mem::ManuallyDrop<Coroutine<u64, FiberState, (), FiberStack>>,
}

impl Fiber {
    /// # Safety
    /// The kernel must accept the run's parameters, and the run must outlive the fiber.
    pub(crate) unsafe fn new(
        run: &SimLaunch<'_>,
        block: [u32; 3],
        number: u32,
        stacks: &mut StackLoan<'_>,
    ) -> io::Result<Self> {
        let stack = stacks.take()?;
        let entry = run.entry;
        let parameters: *const *const usize = run.parameters.as_ptr();
        // SAFETY: the caller's promise. `resume` has made this fiber's context the running one.
        let body = move |yielder: &Yielder<u64, FiberState>, _| unsafe {
            (*RUNNING.get()).yielder.set(yielder);
            entry(parameters);
        };

        let context = FiberContext {
            run: ptr::from_ref(run).cast(),
            block,
            thread: coordinates(number.into(), run.grid.threads),
            lane: number % run.warp_size,
            stack: usable_range(&stack),
            yielder: Cell::new(ptr::null()),
            polls: Cell::new(0),
            has_changed_memory: Cell::new(false),
            crash: Cell::default(),
        };
        Ok(Self {
            state: FiberState::Ready(0),
            context,
            coroutine: mem::ManuallyDrop::new(Coroutine::with_stack(stack, body)),
        })
    }

    /// Runs the thread until it waits.
    pub(crate) fn resume(&mut self) -> Headway {
        let before = self.state;
        self.context.polls.set(0);
        RUNNING.set(&self.context);
        self.state = match self.coroutine.resume(if let FiberState::Ready(answer) = before {
            answer
        } else {
            0
        }) {
            CoroutineResult::Yield(state) => state,
            CoroutineResult::Return(()) => FiberState::Ended,
        };
        RUNNING.set(ptr::null());

        let has_moved: bool = self.context.has_changed_memory.take()
            || !matches!(before, FiberState::Spinning(_))
            || self.state != before;
        if has_moved { Headway::Made } else { Headway::Stalled }
    }

    /// What ended a thread that has crashed.
    pub(crate) fn crash(&self) -> CrashReport {
        self.context.crash.get()
    }

    /// Gives the stack back, wherever the thread has got to.
    pub(crate) fn retire(self, stacks: &mut StackLoan<'_>) {
        let mut coroutine = mem::ManuallyDrop::into_inner(self.coroutine);
        // SAFETY: only GPU code and `hook` are on the stack, and neither has anything to drop.
        unsafe { coroutine.force_reset() };
        stacks.put(coroutine.into_stack());
    }
}

/// If this thread of the host is running a fiber, records the crash that `describe` gives for its stack,
/// and gives that stack.
pub(crate) fn record_crash(
    describe: impl FnOnce(&Range<usize>) -> CrashReport,
) -> Option<Range<usize>> {
    // SAFETY: `resume` keeps the context alive for as long as it is the running one.
    let context = unsafe { RUNNING.get().as_ref() }?;
    context.crash.set(describe(&context.stack));
    Some(context.stack.clone())
}

/// Where a fiber goes on after a signal. It is never resumed.
pub(crate) extern "C" fn leave_crashed() -> ! {
    loop {
        // SAFETY: this runs on a fiber, whose context and yielder `resume` keeps alive.
        unsafe { (*(*RUNNING.get()).yielder.get()).suspend(FiberState::Crashed) };
    }
}

/// What every intrinsic calls.
pub(crate) extern "C" fn hook(operation: Operation, site: u32, a: u64, b: u64, c: u64) -> u64 {
    static EPOCH: LazyLock<u64> = LazyLock::new(clock::now);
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
        Operation::Clock => {
            let epoch: u64 = *EPOCH;
            return clock::now() - epoch;
        }
        Operation::Poll if context.polls.replace(context.polls.get() + 1) < POLLS_PER_TURN => {
            context.has_changed_memory.update(|has| has || a != 0);
            return 0;
        }
        Operation::Poll => FiberState::Spinning(Spin::Busy),
        Operation::Pause => FiberState::Spinning(if a == TEAM_PAUSE.into() {
            Spin::ForTeam
        } else {
            Spin::ForAnyone
        }),
        Operation::Barrier => {
            FiberState::AtBarrier(BarrierCall { site, id: a, count: b, is_aligned: c != 0 })
        }
        Operation::Ballot => {
            FiberState::InWarp(WarpCall { site, lanes: a, value: b, source: None })
        }
        Operation::Shuffle => {
            FiberState::InWarp(WarpCall { site, lanes: a, value: b, source: Some(c) })
        }
        Operation::Trap => {
            let start = FrameRegisters::at_frame(a as usize);
            // SAFETY: the range is the usable part of this fiber's stack.
            context.crash.set(unsafe { CrashReport::new(CrashCause::Trap, start, &context.stack) });
            FiberState::Crashed
        }
        Operation::Unsupported => FiberState::Lacking(a as usize),
    })
}
