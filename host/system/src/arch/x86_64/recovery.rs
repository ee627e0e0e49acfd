//! Reading memory that may be gone, at the speed of `memcmp`.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::c_int;

use crate::signal::Signal;

thread_local! {
    /// The stack pointer and instruction at which to go on after a fault, or zeros.
    static RECOVERY: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

/// Whether there are other bytes than these at `address`. A fault counts as no difference.
///
/// # Safety
/// Unless the memory is readable, the handler of `SIGSEGV` must begin with [`recover`].
#[inline]
pub unsafe fn differs_if_readable(address: usize, bytes: &[u8]) -> bool {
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
            in("rdi") address,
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

/// Whether `signal` is a fault in [`differs_if_readable`]. If so, the handler has only to return.
pub fn recover(signal: &mut Signal<'_>) -> bool {
    let [stack, instruction] = RECOVERY.get();
    if stack == 0 || !signal.is_fault() {
        return false;
    }
    signal.thread.set(libc::REG_RSP, stack);
    signal.thread.set(libc::REG_RIP, instruction);
    signal.thread.set(libc::REG_RAX, 0);
    true
}
