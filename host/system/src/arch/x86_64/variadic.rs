//! Defining a C function that takes three words and then any number more.

use std::slice;

use super::call::call_with_words;

const IN_REGISTERS: usize = 3;

/// The variable arguments of a function that [`variadic_function`](crate::variadic_function) defines.
#[repr(C)]
pub struct VariadicWords {
    in_registers: [usize; IN_REGISTERS],
    on_stack: *const usize,
}

impl VariadicWords {
    /// Calls `function` with `leading`, and then the first `count` of these words.
    ///
    /// # Safety
    /// There must be that many, and `function` must take them and not unwind.
    #[inline]
    pub unsafe fn pass_on(&self, count: usize, function: usize, [a, b]: [usize; 2]) {
        let [c, d, e] = self.in_registers;
        // SAFETY: the caller's promise.
        unsafe { call_with_words(function, [a, b, c, d, e], self.stacked(count)) }
    }

    /// As [`pass_on`](Self::pass_on), to a function like the one that these came to.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn forward(&self, count: usize, function: usize, [a, b, c]: [usize; 3]) {
        let [d, e, f] = self.in_registers;
        // SAFETY: the caller's promise.
        unsafe { call_with_words(function, [a, b, c, d, e, f], self.stacked(count)) }
    }

    #[inline]
    unsafe fn stacked(&self, count: usize) -> &[usize] {
        // SAFETY: the caller says that the function was given `count` words.
        unsafe { slice::from_raw_parts(self.on_stack, count.saturating_sub(IN_REGISTERS)) }
    }
}

/// Defines `$name(a, b, c, ...)` as `$function(a, b, c, &VariadicWords)`. Stable Rust has no other way.
#[macro_export]
macro_rules! variadic_function {
    ($visibility:vis $name:ident => $function:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "lea rax, [rbp + 16]",
                "push rax",
                "push r9",
                "push r8",
                "push rcx",
                "mov rcx, rsp",
                "call {}",
                "leave",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                sym $function,
            )
        }
    };
}
