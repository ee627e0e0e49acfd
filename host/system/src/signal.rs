//! Handling the signals that faults raise, beside the program's own handlers.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{mem, ptr};

pub use libc::{SIGABRT, SIGALRM, SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
pub use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::arch::{self, Interrupted};

/// A signal that is being handled.
pub struct Signal<'a> {
    /// Which it is.
    pub number: c_int,
    /// The registers of the thread that it has interrupted.
    pub thread: Interrupted<'a>,
    info: &'a mut libc::siginfo_t,
}

impl Signal<'_> {
    /// Whether an instruction raised it, and not `kill` or its kin.
    pub fn is_fault(&self) -> bool {
        self.info.si_code > 0
    }

    /// Whether it is a fault whose address the processor does not give.
    pub fn lacks_address(&self) -> bool {
        self.info.si_code == libc::SI_KERNEL
    }

    /// The address of a fault.
    pub fn address(&self) -> usize {
        // SAFETY: the field is plain data, whichever signal this is.
        unsafe { self.info.si_addr() }.addr()
    }
}

/// What is done with a signal.
pub trait SignalHandler {
    /// Runs on the interrupted thread, which may hold any lock.
    fn handle(signal: &mut Signal<'_>);
}

/// Where and how often a handler runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// On the thread's signal stack if it has one, so that an overflow can be handled.
    OnSignalStack,
    /// On the stack that the action before it asked for.
    AsBefore,
    /// Once, after which the signal has its default action.
    Once,
}

/// What the process does with one signal.
#[derive(Clone, Copy)]
pub struct SignalAction(libc::sigaction);

impl Default for SignalAction {
    fn default() -> Self {
        // SAFETY: all zeros are the default action.
        Self(unsafe { mem::zeroed() })
    }
}

impl SignalAction {
    /// The action that the signal `number` has now.
    pub fn of(number: c_int) -> Self {
        let mut action = Self::default();
        // SAFETY: this only fills the record.
        unsafe { libc::sigaction(number, ptr::null(), &mut action.0) };
        action
    }

    /// Whether the program neither handles nor ignores the signal.
    pub fn is_default(&self) -> bool {
        self.0.sa_sigaction == libc::SIG_DFL
    }

    /// Does what this action would have done with `signal`.
    pub fn pass_on(&self, signal: &mut Signal<'_>) {
        type Handler = extern "C" fn(c_int, &mut libc::siginfo_t, &mut libc::ucontext_t);
        let is_plain = [libc::SIG_DFL, libc::SIG_IGN].contains(&self.0.sa_sigaction);
        if is_plain || self.0.sa_flags & libc::SA_RESETHAND != 0 {
            // A fault happens again on return, and meets the action.
            // SAFETY: the process had this action before.
            unsafe { libc::sigaction(signal.number, &self.0, ptr::null_mut()) };
            if !signal.is_fault() {
                raise(signal.number);
            }
            return;
        }

        // SAFETY: the program installed the handler, and one that takes less ignores the other arguments.
        let handler = unsafe { mem::transmute::<usize, Handler>(self.0.sa_sigaction) };
        handler(signal.number, signal.info, signal.thread.context());
    }
}

/// Makes `H` handle the signal `number`, and gives the action that it replaces.
///
/// # Safety
/// `H` must be sound to run between any two instructions, and its object must never be unloaded.
pub unsafe fn install<H: SignalHandler>(number: c_int, delivery: Delivery) -> SignalAction {
    extern "C" fn handle<H: SignalHandler>(
        number: c_int,
        info: &mut libc::siginfo_t,
        context: &mut libc::ucontext_t,
    ) {
        H::handle(&mut Signal { number, thread: Interrupted::new(context), info });
    }

    let mut action = SignalAction::default();
    action.0.sa_sigaction = handle::<H> as *const () as usize;
    action.0.sa_flags = libc::SA_SIGINFO
        | match delivery {
            Delivery::OnSignalStack => libc::SA_ONSTACK,
            Delivery::AsBefore => SignalAction::of(number).0.sa_flags & libc::SA_ONSTACK,
            Delivery::Once => libc::SA_RESETHAND,
        };

    let mut replaced = SignalAction::default();
    // SAFETY: the handler is of the kind that the flags name, and the caller vouches for what it does.
    unsafe { libc::sigaction(number, &action.0, &mut replaced.0) };
    replaced
}

/// Gives the signal `number` its default action.
pub fn reset(number: c_int) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(number, libc::SIG_DFL) };
}

/// Makes the process ignore the signal `number`.
pub fn ignore(number: c_int) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(number, libc::SIG_IGN) };
}

/// Lets every signal reach this thread.
pub fn unblock_all() {
    // SAFETY: zeros are an empty set, and only this thread's mask changes.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
}

/// Sends the signal `number` to this thread. A signal handler may call this.
pub fn raise(number: c_int) {
    // SAFETY: `raise` takes any number.
    unsafe { libc::raise(number) };
}

/// Whether this thread has a stack to handle signals on.
pub fn has_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: this only fills the record.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack.ss_flags & libc::SS_DISABLE == 0
}

/// Gives this thread a stack to handle signals on, or takes it away.
///
/// # Safety
/// The memory must be writable and have no other use, until it is taken away or the thread ends.
pub unsafe fn set_stack(memory: Option<Range<usize>>) {
    let ss_flags: c_int = if memory.is_some() { 0 } else { libc::SS_DISABLE };
    let memory: Range<usize> = memory.unwrap_or_default();
    let ss_sp: *mut c_void = ptr::with_exposed_provenance_mut(memory.start);
    let stack = libc::stack_t { ss_sp, ss_flags, ss_size: memory.len() };
    // SAFETY: the caller's promise.
    unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
}

/// This thread's innermost calls by the unwind tables, and then zeros. A handler passes the instruction
/// that was `interrupted`, to start there, and must itself begin with [`arch::recover`]. The first call loads a
/// library, so it must not be a handler's.
pub fn backtrace<const N: usize>(interrupted: Option<usize>) -> [usize; N] {
    // Twice as many, since the handler's own come first.
    let mut all = [[ptr::null_mut::<c_void>(); N]; 2];
    let all: &mut [*mut c_void] = all.as_flattened_mut();
    // SAFETY: the buffer is that long, and the mask is put back. The unwinder holds no lock where it follows
    // a wrong address, and each handler that asks for a backtrace recovers from that.
    unsafe {
        if interrupted.is_some() {
            // flang's kernels have tables that are wrong between calls.
            let (mut faults, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigaddset(&mut faults, SIGSEGV);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &faults, &mut before);
            let (function, buffer) = (libc::backtrace as *const (), all.as_mut_ptr());
            arch::call_unless_it_faults(function.addr(), buffer.expose_provenance(), all.len());
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        } else {
            libc::backtrace(all.as_mut_ptr(), all.len() as c_int);
        }
    }

    let mut all = all.iter().map(|frame| frame.addr()).take_while(|&frame| frame != 0);
    if interrupted.is_some() {
        all.find(|&frame| Some(frame) == interrupted);
    }
    // A return address may be the first of the next line.
    let mut calls = interrupted.into_iter().chain(all.map(|frame| frame.saturating_sub(1)));
    std::array::from_fn(|_| calls.next().unwrap_or(0))
}
