//! The signals that device code raises, and the worker's crash report.
//!
//! The faulting thread may hold any lock, so it only writes down what happened. A thread of its own
//! then finds the source line and tells the host.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use offramp_system::process;
use offramp_system::signal::{
    self, Delivery, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, Signal, SignalHandler,
};

use super::probe::Probe;
use super::{images, output};
use crate::protocol::{CrashCause, CrashReport, Frames};
use crate::transport::MAILBOXES;

/// If the reporter is held up this long, by a lock that the faulting thread has, the worker just ends.
const REPORT_SECONDS: u32 = 20;

/// A fault this near to the stack pointer is the stack's end.
const STACK_REACH: usize = 64 << 10;

struct Crash {
    cause: CrashCause,
    frames: Frames,
    kernel: usize,
}

static CRASH: OnceLock<Crash> = OnceLock::new();

/// The kernel that each mailbox's thread is running, or 0.
static RUNNING: [AtomicUsize; MAILBOXES] = [const { AtomicUsize::new(0) }; _];

thread_local! {
    /// Threads that a kernel starts have none.
    static MAILBOX: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Records the kernel that this thread runs now, or 0.
#[inline]
pub(super) fn running(mailbox: usize, kernel: usize) {
    MAILBOX.set(Some(mailbox));
    RUNNING[mailbox].store(kernel, Ordering::Relaxed);
}

/// The kernel that the mailbox's thread is running, or 0.
pub fn kernel_of(mailbox: usize) -> usize {
    RUNNING[mailbox].load(Ordering::Relaxed)
}

fn die(cause: CrashCause, frames: Frames) -> ! {
    let _ = CRASH.set(Crash { cause, frames, kernel: MAILBOX.get().map_or(0, kernel_of) });
    process::set_alarm(REPORT_SECONDS);
    loop {
        std::thread::sleep(Duration::from_secs(1));
    }
}

struct CrashHandler<P>(PhantomData<P>);

impl<P: Probe> SignalHandler for CrashHandler<P> {
    fn handle(signal: &mut Signal<'_>) {
        if offramp_system::arch::recover(signal) || P::handles(signal) {
            return;
        }

        let (address, thread) = (signal.address(), &signal.thread);
        let cause: CrashCause = match signal.number {
            SIGSEGV | SIGBUS if signal.lacks_address() => CrashCause::WildAccess,
            SIGSEGV if !signal.is_fault() => CrashCause::Signal(SIGSEGV),
            SIGSEGV if thread.is_fetch() => {
                // There is no code to unwind through, but the call has just left where it came from.
                let mut frames = Frames::default();
                // SAFETY: the fetch faulted, so nothing has run since the call.
                frames[0] = unsafe { thread.return_address() }.saturating_sub(1);
                die(CrashCause::Jump(address), frames)
            }
            SIGSEGV if address.abs_diff(thread.stack_pointer()) < STACK_REACH => {
                CrashCause::StackOverflow
            }
            SIGSEGV if thread.is_write() => CrashCause::Write(address),
            SIGSEGV => CrashCause::Read(address),
            number => CrashCause::Signal(number),
        };

        P::give_up();
        die(cause, signal::backtrace(Some(thread.instruction())))
    }
}

fn report(tell: impl FnOnce(&CrashReport)) {
    let Crash { cause, frames, kernel } = CRASH.wait();
    let all = (0..MAILBOXES).map(kernel_of).filter(|&kernel| kernel != 0);
    let kernels: Vec<usize> = if *kernel == 0 { all.collect() } else { vec![*kernel] };
    let crash = CrashReport {
        cause: *cause,
        kernels,
        place: images::locate(frames),
        output: output::take(),
    };

    tell(&crash);
    process::exit_at_once(1)
}

/// Gives this thread room to handle the overflow of its own stack.
pub(super) fn add_signal_stack() {
    const SIZE: usize = 256 << 10;
    let start: usize = vec![0_u8; SIZE].leak().as_mut_ptr().expose_provenance();
    // SAFETY: the memory is never freed, and has no other use.
    unsafe { signal::set_stack(Some(start..start + SIZE)) };
}

/// Has a crash, or a kernel's `exit`, go to `tell`. The process ends after that.
pub(super) fn catch<P: Probe>(
    tell: impl FnOnce(&CrashReport) + Send + 'static,
) -> std::io::Result<()> {
    // The first backtrace loads a library, which a signal handler must not.
    let _: Frames = signal::backtrace(None);
    std::thread::Builder::new().spawn(|| report(tell))?;

    let exiting = |status: i32| die(CrashCause::Exit(status), signal::backtrace(None));
    // SAFETY: this is part of the program, which is never unloaded.
    unsafe { process::at_exit_with_status(exiting) };
    install_handler::<P>();
    Ok(())
}

/// A plugin may install its own as it starts, so this is done again afterwards.
pub(super) fn install_handler<P: Probe>() {
    for number in [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP] {
        // SAFETY: the handler writes down what happened and waits, and is part of the program.
        unsafe { signal::install::<CrashHandler<P>>(number, Delivery::OnSignalStack) };
    }
}
