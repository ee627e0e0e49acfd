//! Turning a signal in a kernel into a failure of its launch.

use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::OnceLock;
use std::{fmt, ptr};

use corosensei::stack::{DefaultStack, Stack};

use crate::fiber::{self, Stacks};

const SIGNALS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

/// A fault this near to the end of a stack is in its guard page.
const GUARD_REACH: usize = 64 << 10;

/// What the program had for each of [`SIGNALS`].
static EARLIER: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Cause {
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

impl fmt::Display for Cause {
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
pub(crate) struct Crash {
    pub(crate) cause: Cause,
    pub(crate) frames: [usize; 8],
}

/// The word at `address`, if that is in the usable part of `stack`.
fn word_on(stack: &Range<usize>, address: usize) -> Option<usize> {
    let is_inside =
        (stack.start + GUARD_REACH / 16..stack.end - size_of::<usize>()).contains(&address);
    // SAFETY: the stack is mapped above its guard page.
    is_inside.then(|| unsafe { ptr::with_exposed_provenance::<usize>(address).read_unaligned() })
}

/// The innermost frame pointer that is saved near the top of the stack. Each points to another, further up.
fn saved_frame(stack: &Range<usize>, top: usize) -> Option<usize> {
    let above = |at: usize| word_on(stack, at).filter(|next| (at + 1..stack.end).contains(next));
    let near_top = (top..top.saturating_add(GUARD_REACH / 16)).step_by(size_of::<usize>());
    near_top.filter_map(above).find(|&frame| above(frame).is_some())
}

impl Crash {
    /// `interrupted` has the instruction and the stack pointer of a signal. The JIT keeps frame pointers.
    pub(crate) fn new(
        cause: Cause,
        interrupted: Option<[usize; 2]>,
        frame: usize,
        stack: &Range<usize>,
    ) -> Self {
        // A function of the C library may have no frame, and its caller is then on top of the stack.
        let innermost =
            interrupted.map(|[at, top]| [at, word_on(stack, top).unwrap_or(0).wrapping_sub(1)]);
        // Code outside the image may keep something else in that register.
        let lost = interrupted.filter(|_| word_on(stack, frame).is_none());
        let frame = lost.and_then(|[_, top]| saved_frame(stack, top)).unwrap_or(frame);
        let callers =
            std::iter::successors(Some(frame), |&frame| word_on(stack, frame)).map_while(|frame| {
                Some(word_on(stack, frame.checked_add(size_of::<usize>())?)?.wrapping_sub(1))
            });

        let mut frames = [0; 8];
        frames
            .iter_mut()
            .zip(innermost.into_iter().flatten().chain(callers))
            .for_each(|(slot, at)| *slot = at);
        Self { cause, frames }
    }
}

extern "C" fn handle(signal: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    const IS_WRITE: usize = 2;
    let registers = &mut context.uc_mcontext.gregs;
    let [at, top, frame, error] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP, libc::REG_ERR]
        .map(|it| registers[it as usize] as usize);
    // SAFETY: the field is plain data, whichever signal this is.
    let address = unsafe { info.si_addr() }.addr();
    let describe = |stack: &Range<usize>| {
        let cause = match signal {
            libc::SIGFPE => Cause::Division,
            libc::SIGILL => Cause::Trap,
            _ if info.si_code == libc::SI_KERNEL => Cause::Access,
            _ if address.abs_diff(stack.start) < GUARD_REACH
                && address.abs_diff(top) < GUARD_REACH =>
            {
                Cause::Overflow
            }
            _ if address == at => Cause::Jump(address),
            _ if error & IS_WRITE != 0 => Cause::Write(address),
            _ => Cause::Read(address),
        };
        Crash::new(cause, Some([at, top]), frame, stack)
    };

    // A signal that another process sent is not the kernel's doing.
    let Some(stack) = (info.si_code > 0).then(|| fiber::record_crash(describe)).flatten() else {
        return pass_on(signal, info, context);
    };
    // The thread goes on as if it had called this, in the middle of its stack, which it no longer needs.
    registers[libc::REG_RIP as usize] = fiber::leave_crashed as *const () as i64;
    registers[libc::REG_RSP as usize] =
        ((stack.start.midpoint(stack.end) & !15) - size_of::<usize>()) as i64;
}

/// Does what the program would have done with a signal.
fn pass_on(signal: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let index = SIGNALS.iter().position(|&caught| caught == signal).unwrap_or(0);
    // SAFETY: all zeros are the default action.
    let earlier = EARLIER.get().map_or(unsafe { mem::zeroed() }, |all| all[index]);
    let is_plain = [libc::SIG_DFL, libc::SIG_IGN].contains(&earlier.sa_sigaction);
    // SAFETY: the program installed the handler, and one that takes less ignores the other arguments.
    unsafe {
        if is_plain || earlier.sa_flags & libc::SA_RESETHAND != 0 {
            // A fault happens again on return, and meets that action.
            libc::sigaction(signal, &earlier, ptr::null_mut());
            if info.si_code <= 0 {
                libc::raise(signal);
            }
            return;
        }
        type Handler = extern "C" fn(c_int, &mut libc::siginfo_t, &mut libc::ucontext_t);
        mem::transmute::<usize, Handler>(earlier.sa_sigaction)(signal, info, context);
    }
}

/// Installs the handler, once.
pub(crate) fn catch_signals() {
    // SAFETY: the action is zeroed but for a handler of the kind that its flags name, and the plugin is
    // never unloaded.
    EARLIER.get_or_init(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        SIGNALS.map(|signal| {
            let mut earlier: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, &action, &mut earlier);
            earlier
        })
    });
}

/// The stack that a thread of the host handles signals on, since a fiber's may be full.
pub(crate) struct SignalStack(DefaultStack);

impl SignalStack {
    /// Gives this thread one, unless it has its own.
    pub(crate) fn lend(stacks: &mut Stacks) -> Option<Self> {
        let mut own = MaybeUninit::<libc::stack_t>::zeroed();
        // SAFETY: this only fills the record.
        let has_own = unsafe {
            libc::sigaltstack(ptr::null(), own.as_mut_ptr());
            own.assume_init().ss_flags & libc::SS_DISABLE == 0
        };
        let stack = (!has_own).then(|| stacks.take().ok())??;
        let start = stack.limit().get() + GUARD_REACH;
        set_signal_stack(ptr::with_exposed_provenance_mut(start), stack.base().get() - start, 0);
        Some(Self(stack))
    }

    pub(crate) fn take_back(self, stacks: &mut Stacks) {
        set_signal_stack(ptr::null_mut(), 0, libc::SS_DISABLE);
        stacks.put(self.0);
    }
}

fn set_signal_stack(ss_sp: *mut c_void, ss_size: usize, ss_flags: c_int) {
    // SAFETY: a `SignalStack` owns the memory until it is taken back.
    unsafe { libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags, ss_size }, ptr::null_mut()) };
}
