//! A thread's rounding mode, its handling of denormals and the exceptions that it traps.

use std::arch::asm;

/// The SSE and x87 control registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode {
    sse: u32,
    x87: u16,
}

impl FloatMode {
    /// The exceptions that have occurred, which are no part of the mode.
    const SSE_FLAGS: u32 = 0x3F;

    /// The calling thread's.
    #[inline]
    pub fn current() -> Self {
        let (mut sse, mut x87): (u32, u16) = (0, 0);
        // SAFETY: each instruction stores one register in a variable of its size.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut sse, in(reg) &raw mut x87, options(nostack));
        }
        Self { sse: sse & !Self::SSE_FLAGS, x87 }
    }

    /// Makes it the calling thread's.
    ///
    /// # Safety
    /// Rust assumes the default mode, so the thread's Rust code must not compute with floats in another.
    #[inline]
    pub unsafe fn set(&self) {
        // SAFETY: the values were read from these registers. Pending x87 exceptions are cleared first,
        // since unmasking one would raise it.
        unsafe {
            asm!("ldmxcsr [{}]", "fnclex", "fldcw [{}]", in(reg) &self.sse, in(reg) &self.x87, options(nostack));
        }
    }
}
