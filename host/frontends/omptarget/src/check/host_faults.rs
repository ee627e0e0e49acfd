//! The host's own faults: a touch of device memory, and the checker's reads of memory that is gone.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use offramp_core::HostAddr;
use offramp_isolation::frames::{self, Interrupted};

use super::errors;

/// The program's own action, which gets every other fault.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

thread_local! {
    /// The stack pointer and instruction at which to go on after a fault, or zeros.
    static RECOVERY: Cell<[i64; 2]> = const { Cell::new([0; 2]) };
}

/// Whether the host has other bytes at `host`. A program may free what it has left mapped, so a fault
/// here is no error, and counts as no difference.
#[inline]
pub(super) fn differs_if_readable(host: HostAddr, bytes: &[u8]) -> bool {
    // SAFETY: this is a call of `memcmp`, on a stack that two pushes leave aligned. After a fault the
    // handler comes back to the label with 0 for an answer, and every register is restored or declared.
    RECOVERY.with(|recovery| unsafe {
        let answer: usize;
        asm!(
            "push rbx",
            "push rbp",
            "lea rcx, [rip + 2f]",
            "mov [r12], rsp",
            "mov [r12 + 8], rcx",
            "call rax",
            "2:",
            "pop rbp",
            "pop rbx",
            inout("rax") libc::memcmp as *const () as usize => answer,
            in("rdi") host.0,
            in("rsi") bytes.as_ptr(),
            in("rdx") bytes.len(),
            inout("r12") recovery.as_ptr() => _,
            out("r13") _,
            out("r14") _,
            out("r15") _,
            clobber_abi("C"),
        );
        recovery.set([0; 2]);
        answer as c_int != 0
    })
}

extern "C" fn handle(signal: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let (is_fault, mut thread) = (info.si_code > 0, Interrupted(context));
    if let (true, [stack @ (1..), instruction]) = (is_fault, RECOVERY.get()) {
        *thread.register(libc::REG_RSP) = stack;
        *thread.register(libc::REG_RIP) = instruction;
        *thread.register(libc::REG_RAX) = 0;
        return;
    }
    // SAFETY: the field is plain data, whatever sent the signal.
    let address = unsafe { info.si_addr() }.addr();
    if is_fault && let Some(owner) = errors::owner_of(address) {
        errors::host_touches(owner, address, thread.is_write(), &thread.frames());
    }
    let Some(previous) = PREVIOUS.get() else { return };
    // SAFETY: the previous action is the program's own. A handler that takes only the signal ignores the
    // registers of the other two arguments.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault comes again by itself.
                libc::sigaction(signal, previous, std::ptr::null_mut());
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler => {
                type Handler = extern "C" fn(c_int, &mut libc::siginfo_t, *mut c_void);
                let context = std::ptr::from_mut(context).cast();
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context)
            }
        }
    }
}

/// Installs the handler, once.
pub(super) fn catch() {
    // The first backtrace loads a library, which a signal handler must not.
    frames::of_this_thread();
    // SAFETY: both actions are zeroed, and the new one has a handler of the kind that its flags name.
    PREVIOUS.get_or_init(|| unsafe {
        let [mut action, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &mut previous);
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | previous.sa_flags & libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
        previous
    });
}
