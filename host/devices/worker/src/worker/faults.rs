//! The signals that device code raises, and the worker's last words.
//!
//! The faulting thread may hold any lock, so it only writes down what happened. A thread of its own
//! then finds the source line and tells the host.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use offramp_isolation::frames::{self, Interrupted};
use offramp_isolation::local::{MAILBOXES, Socket};
use offramp_isolation::protocol::{self, Cause, Frames, LastWords};

use crate::{SOCKET, images, output, watch};

/// If the reporter is held up this long, by a lock that the faulting thread has, the worker just ends.
const REPORT_SECONDS: u32 = 20;

/// A fault this near to the stack pointer is the stack's end.
const STACK_REACH: usize = 64 << 10;

struct Fault {
    cause: Cause,
    frames: Frames,
    kernel: usize,
}

static FAULT: OnceLock<Fault> = OnceLock::new();

/// The kernel that each mailbox's thread is running, or 0.
static RUNNING: [AtomicUsize; MAILBOXES] = [const { AtomicUsize::new(0) }; _];

thread_local! {
    /// Threads that a kernel starts have none.
    static MAILBOX: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Records the kernel that this thread runs now, or 0.
#[inline]
pub(crate) fn running(mailbox: usize, kernel: usize) {
    MAILBOX.set(Some(mailbox));
    RUNNING[mailbox].store(kernel, Ordering::Relaxed);
}

pub(crate) fn kernel_of(mailbox: usize) -> usize {
    RUNNING[mailbox].load(Ordering::Relaxed)
}

fn die(cause: Cause, frames: Frames) -> ! {
    let _ = FAULT.set(Fault { cause, frames, kernel: MAILBOX.get().map_or(0, kernel_of) });
    // SAFETY: `alarm` takes any number.
    unsafe { libc::alarm(REPORT_SECONDS) };
    loop {
        std::thread::sleep(Duration::from_secs(1));
    }
}

extern "C" fn handle(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the field is plain data, whichever signal this is.
    let (address, mut thread) = (unsafe { info.si_addr() }.addr(), Interrupted(context));
    let stack = *thread.register(libc::REG_RSP) as usize;
    let cause = match signal {
        libc::SIGTRAP if watch::has_stepped(&mut thread) => return,
        libc::SIGSEGV | libc::SIGBUS if info.si_code == libc::SI_KERNEL => Cause::WildAccess,
        libc::SIGSEGV if info.si_code <= 0 => Cause::Signal(signal),
        libc::SIGSEGV if thread.is_fetch() => {
            // There is no code to unwind through, but a call has just pushed where it came from.
            // SAFETY: the stack pointer is valid, since that push succeeded.
            let caller = unsafe { std::ptr::with_exposed_provenance::<usize>(stack).read() };
            let mut frames = Frames::default();
            frames[0] = caller.saturating_sub(1);
            die(Cause::Jump(address), frames)
        }
        libc::SIGSEGV if watch::lets_through(address, &mut thread) => return,
        libc::SIGSEGV if address.abs_diff(stack) < STACK_REACH => Cause::StackOverflow,
        libc::SIGSEGV if thread.is_write() => Cause::Write(address),
        libc::SIGSEGV => Cause::Read(address),
        _ => Cause::Signal(signal),
    };
    watch::give_up();
    die(cause, thread.frames())
}

fn report() {
    let Fault { cause, frames, kernel } = FAULT.wait();
    let all = (0..MAILBOXES).map(kernel_of).filter(|&kernel| kernel != 0);
    let kernels = if *kernel == 0 { all.collect() } else { vec![*kernel] };
    let words =
        LastWords { cause: *cause, kernels, line: images::locate(frames), output: output::take() };
    // If the host has gone, there is no one to tell.
    let _ = protocol::send(&mut Socket(SOCKET), &words);
    crate::leave(1)
}

/// Gives this thread room to handle the overflow of its own stack.
pub(crate) fn add_signal_stack() {
    const SIZE: usize = 256 << 10;
    let room: &'static mut [u8] = vec![0; SIZE].leak();
    let stack = libc::stack_t { ss_sp: room.as_mut_ptr().cast(), ss_flags: 0, ss_size: SIZE };
    // SAFETY: the memory is never freed.
    unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
}

pub(crate) fn catch() -> std::io::Result<()> {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        die(Cause::Exit(status), frames::of_this_thread())
    }
    // The first backtrace loads a library, which a signal handler must not.
    frames::of_this_thread();
    std::thread::Builder::new().spawn(report)?;
    // SAFETY: the handler ignores its argument.
    unsafe { on_exit(exiting, std::ptr::null_mut()) };
    install_handler();
    Ok(())
}

/// A plugin may install its own as it starts, so this is done again afterwards.
pub(crate) fn install_handler() {
    // SAFETY: the action is zeroed but for a handler of the kind that its flags name.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP]
        {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
