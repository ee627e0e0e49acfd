//! Turning a signal in a kernel into a failure of its launch.

use std::ffi::c_int;
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use offramp_plugin::FaultKind;
use offramp_system::arch::{self, FrameRegisters};
use offramp_system::signal::{self, Delivery, Signal, SignalAction, SignalHandler};
use offramp_system::stacks::{FiberStack, StackLoan, usable_range};

use crate::context;

const SIGNALS: [c_int; 4] = [signal::SIGSEGV, signal::SIGBUS, signal::SIGFPE, signal::SIGILL];

/// A fault this near to the end of a stack is in its guard page.
const GUARD_REACH: usize = 64 << 10;

/// What the program had for each of [`SIGNALS`].
static EARLIER: OnceLock<[SignalAction; SIGNALS.len()]> = OnceLock::new();

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum SimCrashCause {
    #[default]
    Trap,
    Overflow,
    Read(usize),
    Write(usize),
    Jump(usize),
    /// The processor does not say where.
    Access,
    Division,
}

impl SimCrashCause {
    fn of(signal: &Signal<'_>, stack: &Range<usize>) -> Self {
        let address: usize = signal.address();
        let is_near = |other: usize| address.abs_diff(other) < GUARD_REACH;
        match signal.number {
            signal::SIGFPE => Self::Division,
            signal::SIGILL => Self::Trap,
            _ if signal.lacks_address() => Self::Access,
            _ if is_near(stack.start) && is_near(signal.thread.stack_pointer()) => Self::Overflow,
            _ if address == signal.thread.instruction() => Self::Jump(address),
            _ if signal.thread.is_write() => Self::Write(address),
            _ => Self::Read(address),
        }
    }

    pub(crate) fn kind(self) -> FaultKind {
        match self {
            Self::Trap | Self::Division => FaultKind::Other,
            Self::Overflow => FaultKind::StackOverflow,
            Self::Read(_) | Self::Write(_) | Self::Jump(_) | Self::Access => FaultKind::Access,
        }
    }
}

impl fmt::Display for SimCrashCause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trap => write!(out, "reached a trap"),
            Self::Overflow => write!(out, "overflowed its stack"),
            Self::Read(address) => write!(out, "read the invalid address {address:#x}"),
            Self::Write(address) => write!(out, "wrote to the invalid address {address:#x}"),
            Self::Jump(address) => write!(out, "called the invalid address {address:#x}"),
            Self::Access => write!(out, "used an invalid or misaligned address"),
            Self::Division => write!(out, "divided an integer by zero, or overflowed in dividing"),
        }
    }
}

/// How a thread ended, and the addresses of its innermost calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SimCrashReport {
    pub(crate) cause: SimCrashCause,
    pub(crate) frames: [usize; 8],
}

impl SimCrashReport {
    /// The JIT keeps frame pointers, so the calls are found by those.
    ///
    /// # Safety
    /// All of `stack` must be readable.
    pub(crate) unsafe fn new(
        cause: SimCrashCause,
        start: FrameRegisters,
        stack: &Range<usize>,
    ) -> Self {
        // SAFETY: the caller's promise.
        Self { cause, frames: unsafe { arch::walk_frames(start, stack) } }
    }
}

struct SimCrashHandler;

impl SignalHandler for SimCrashHandler {
    fn handle(signal: &mut Signal<'_>) {
        let describe = |stack: &Range<usize>| {
            // SAFETY: `record_crash` gives the usable part of the running fiber's stack.
            unsafe {
                SimCrashReport::new(
                    SimCrashCause::of(signal, stack),
                    signal.thread.frame_registers(),
                    stack,
                )
            }
        };

        // A signal that another process sent is not the kernel's doing.
        let Some(stack) = signal.is_fault().then(|| context::record_crash(describe)).flatten()
        else {
            let index = SIGNALS.iter().position(|&caught| caught == signal.number).unwrap_or(0);
            return EARLIER
                .get()
                .map_or_else(SignalAction::default, |all| all[index])
                .pass_on(signal);
        };

        // SAFETY: the fiber is never resumed, so it no longer needs the middle of its stack.
        unsafe { signal.thread.divert(context::leave_crashed, stack.start.midpoint(stack.end)) };
    }
}

/// Installs the handler, once.
pub(crate) fn catch_signals() {
    // SAFETY: the handler takes no lock and allocates nothing, and the plugin is never unloaded.
    let install =
        |number| unsafe { signal::install::<SimCrashHandler>(number, Delivery::OnSignalStack) };
    EARLIER.get_or_init(|| SIGNALS.map(install));
}

/// The stack that a thread of the host handles signals on, since a fiber's may be full.
pub(crate) struct SignalStack(FiberStack);

impl SignalStack {
    /// Gives this thread one, unless it has its own.
    pub(crate) fn lend(stacks: &mut StackLoan<'_>) -> Option<Self> {
        let stack: FiberStack = (!signal::has_stack()).then(|| stacks.take().ok())??;
        // SAFETY: the result owns the memory until it is taken back.
        unsafe { signal::set_stack(Some(usable_range(&stack))) };
        Some(Self(stack))
    }

    pub(crate) fn take_back(self, stacks: &mut StackLoan<'_>) {
        // SAFETY: this gives the thread no memory.
        unsafe { signal::set_stack(None) };
        stacks.put(self.0);
    }
}
