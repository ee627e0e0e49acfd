//! Reading memory that may be gone.

use std::arch::asm;
use std::cell::Cell;

use crate::signal::Signal;

thread_local! {
    /// The instruction, `rsp`, `rbx` and `rbp` with which to go on after a fault. The first is 0 if there is none.
    static RECOVERY: Cell<[usize; 4]> = const { Cell::new([0; 4]) };
}

/// Runs the instructions, with the two addresses in `rdi` and `rsi` and the length in `rcx`, and gives what
/// they leave in `rax`, or 0 if they fault. They are not the C library's, since a sanitizer replaces those,
/// and would take the checker's reads for the program's.
macro_rules! recovering {
    ($first:expr, $second:expr, $len:expr, $($instruction:literal),*) => {
        RECOVERY.with(|recovery| {
            let answer: usize;
            asm!(
                "lea rax, [rip + 2f]",
                "mov [{recovery} + 8], rsp",
                "mov [{recovery} + 16], rbx",
                "mov [{recovery} + 24], rbp",
                "mov [{recovery}], rax",
                $($instruction,)*
                "2:",
                "mov qword ptr [{recovery}], 0",
                recovery = in(reg) recovery.as_ptr(),
                inout("rdi") $first => _,
                inout("rsi") $second => _,
                inout("rcx") $len => _,
                out("rax") answer,
                out("xmm0") _,
                out("xmm1") _,
                out("xmm2") _,
                options(nostack),
            );
            answer != 0
        })
    };
}

/// Whether there are other bytes than these at `address`. A fault counts as no difference.
///
/// # Safety
/// Unless the memory is readable, the handler of `SIGSEGV` must begin with [`recover`].
#[inline]
pub unsafe fn differs_if_readable(address: usize, bytes: &[u8]) -> bool {
    // SAFETY: this compares 32 bytes at a time, and then the rest singly. After a fault the handler comes
    // back to the last label.
    unsafe {
        recovering!(
            address,
            bytes.as_ptr(),
            bytes.len(),
            "3:",
            "cmp rcx, 32",
            "jb 4f",
            "movdqu xmm0, [rdi]",
            "movdqu xmm1, [rsi]",
            "pcmpeqb xmm0, xmm1",
            "movdqu xmm2, [rdi + 16]",
            "movdqu xmm1, [rsi + 16]",
            "pcmpeqb xmm2, xmm1",
            "pand xmm0, xmm2",
            "pmovmskb eax, xmm0",
            "xor eax, 0xFFFF",
            "jnz 2f",
            "add rdi, 32",
            "add rsi, 32",
            "sub rcx, 32",
            "jmp 3b",
            "4:",
            "xor eax, eax",
            "jrcxz 2f",
            "mov al, [rdi + rcx - 1]",
            "xor al, [rsi + rcx - 1]",
            "jnz 2f",
            "dec rcx",
            "jmp 4b"
        )
    }
}

/// Fills `bytes` from `address`, and says whether that went without a fault.
///
/// # Safety
/// As for [`differs_if_readable`].
#[inline]
pub unsafe fn copy_if_readable(address: usize, bytes: &mut [u8]) -> bool {
    // SAFETY: this writes only to `bytes`. After a fault the handler comes back to the last label.
    unsafe { recovering!(bytes.as_mut_ptr(), address, bytes.len(), "rep movsb", "mov eax, 1") }
}

/// Calls `function` with two words, and returns early if it faults.
///
/// # Safety
/// As for [`differs_if_readable`]. The function must take these words, and be fit to be left at any point.
pub(crate) unsafe fn call_unless_it_faults(function: usize, first: usize, second: usize) {
    // SAFETY: this is a plain call, which pushes nothing that an unwinder would not know of. After a fault the
    // handler comes back to the label, and every register is restored or declared.
    RECOVERY.with(|recovery| unsafe {
        asm!(
            "lea rcx, [rip + 2f]",
            "mov [r12 + 8], rsp",
            "mov [r12 + 16], rbx",
            "mov [r12 + 24], rbp",
            "mov [r12], rcx",
            "call rax",
            "2:",
            inout("rax") function => _,
            in("rdi") first,
            in("rsi") second,
            inout("r12") recovery.as_ptr() => _,
            out("r13") _,
            out("r14") _,
            out("r15") _,
            clobber_abi("C"),
        );
        recovery.set([0; 4]);
    });
}

/// Whether `signal` is a fault in one of these functions. If so, the handler has only to return.
pub fn recover(signal: &mut Signal<'_>) -> bool {
    let [instruction, stack, rbx, rbp] = RECOVERY.get();
    if instruction == 0 || !signal.is_fault() {
        return false;
    }
    signal.thread.set(libc::REG_RSP, stack);
    signal.thread.set(libc::REG_RBX, rbx);
    signal.thread.set(libc::REG_RBP, rbp);
    signal.thread.set(libc::REG_RIP, instruction);
    signal.thread.set(libc::REG_RAX, 0);
    true
}
