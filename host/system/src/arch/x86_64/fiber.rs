//! Going from one stack to another.

use std::arch::asm;

/// A fiber that is not running: the instruction at which it goes on, `rsp`, `rbx` and `rbp`.
pub type FiberContext = [usize; 4];

/// What a fiber begins with. It gets the `to` of the [`switch_fiber`] that starts it.
pub type FiberStart = unsafe extern "C" fn(own: *mut FiberContext) -> !;

/// The context of a fiber that calls `start`. It can be used again once that fiber is done with.
///
/// # Safety
/// `top` must be the end of a stack that is free, and be a multiple of 16.
#[inline]
pub unsafe fn new_fiber(start: FiberStart, top: usize) -> FiberContext {
    let return_address: usize = top - size_of::<usize>();
    // SAFETY: the caller's promise. A backtrace ends at this zero.
    unsafe { std::ptr::with_exposed_provenance_mut::<usize>(return_address).write(0) };
    [start as usize, return_address, 0, 0]
}

/// Leaves the running code in `from`, and goes on with `to`. When something switches back, it gives `from`.
///
/// It is inlined, so that only the live registers are saved and no return is mispredicted. A caller that
/// finds the next fiber through the result has nothing to fetch from its stack first, so switches overlap.
///
/// # Safety
/// `from` must be writable. `to` must come from [`new_fiber`] or from a switch on this thread, and not
/// have been resumed since.
#[inline(always)]
pub unsafe fn switch_fiber(
    from: *mut FiberContext,
    mut to: *mut FiberContext,
) -> *mut FiberContext {
    // SAFETY: the caller's promise. The registers that cannot be declared are in the contexts.
    unsafe {
        asm!(
            "lea rax, [rip + 2f]",
            "mov [rsi], rax",
            "mov [rsi + 8], rsp",
            "mov [rsi + 16], rbx",
            "mov [rsi + 24], rbp",
            "mov rsp, [rdi + 8]",
            "mov rbx, [rdi + 16]",
            "mov rbp, [rdi + 24]",
            "jmp [rdi]",
            "2:",
            inout("rdi") to,
            in("rsi") from,
            lateout("r12") _,
            lateout("r13") _,
            lateout("r14") _,
            lateout("r15") _,
            clobber_abi("C"),
        );
    }
    to
}
