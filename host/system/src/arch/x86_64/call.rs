//! Calling a C function whose number of parameters is known only at run time.

use std::arch::asm;

const REGISTER_WORDS: usize = 6;
const REGISTER_FLOATS: usize = 8;
const STACK_WORDS: usize = 64;

/// Calls `function` with `leading` and then `rest`, each as one integer-class word.
///
/// # Safety
/// `function` must take at most those words, accept their values, and not unwind.
#[inline]
pub unsafe fn call_with_words<const N: usize>(
    function: usize,
    leading: [usize; N],
    rest: &[usize],
) {
    let word = |index: usize| match index.checked_sub(N) {
        None => leading[index],
        Some(index) => rest.get(index).copied().unwrap_or(0),
    };
    let stacked = rest.get(REGISTER_WORDS - N..).unwrap_or_default();
    // SAFETY: this is a System V call. The stack is aligned on entry, and an odd count is padded;
    // r12 is callee-saved, so it restores the stack. The caller vouches for the function.
    unsafe {
        asm!(
            "mov r12, rsp",
            "test r10, 1",
            "jz 3f",
            "push rax",
            "jmp 3f",
            "2:",
            "dec r10",
            "push qword ptr [r11 + r10 * 8]",
            "3:",
            "test r10, r10",
            "jnz 2b",
            "call rax",
            "mov rsp, r12",
            in("rax") function,
            in("rdi") word(0),
            in("rsi") word(1),
            in("rdx") word(2),
            in("rcx") word(3),
            in("r8") word(4),
            in("r9") word(5),
            in("r10") stacked.len(),
            in("r11") stacked.as_ptr(),
            out("r12") _,
            clobber_abi("C"),
        );
    }
}

/// Too large for registers, so it lies where the parameters that overflow them would.
#[derive(Clone, Copy)]
#[repr(C)]
struct Stacked([u64; STACK_WORDS]);

/// A [`PlainCall`] has no room for another argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyArguments;

/// The arguments of a call with integers, pointers and floats, each in the low bytes of a word.
pub struct PlainCall {
    words: [u64; REGISTER_WORDS],
    floats: [u64; REGISTER_FLOATS],
    stacked: Stacked,
    word_count: usize,
    float_count: usize,
    stacked_count: usize,
}

impl Default for PlainCall {
    fn default() -> Self {
        Self {
            words: [0; _],
            floats: [0; _],
            stacked: Stacked([0; _]),
            word_count: 0,
            float_count: 0,
            stacked_count: 0,
        }
    }
}

fn append(slots: &mut [u64], count: &mut usize, bits: u64) -> Result<(), TooManyArguments> {
    *slots.get_mut(*count).ok_or(TooManyArguments)? = bits;
    *count += 1;
    Ok(())
}

impl PlainCall {
    /// Adds a pointer, or an integer that has been extended to a word.
    pub fn push_word(&mut self, bits: u64) -> Result<(), TooManyArguments> {
        append(&mut self.words, &mut self.word_count, bits).or_else(|_| self.push_stacked(bits))
    }

    /// Adds a `float` or a `double`.
    pub fn push_float(&mut self, bits: u64) -> Result<(), TooManyArguments> {
        append(&mut self.floats, &mut self.float_count, bits).or_else(|_| self.push_stacked(bits))
    }

    fn push_stacked(&mut self, bits: u64) -> Result<(), TooManyArguments> {
        append(&mut self.stacked.0, &mut self.stacked_count, bits)
    }

    /// Calls `function`.
    ///
    /// # Safety
    /// `function` must take these arguments, and not unwind.
    pub unsafe fn call(&self, function: usize) {
        #[rustfmt::skip]
        type Widest = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64, f64, f64, f64, f64, Stacked);

        let [a, b, c, d, e, f] = self.words;
        let [g, h, i, j, k, l, m, n] = self.floats.map(f64::from_bits);
        // SAFETY: the caller's promise. By the System V convention, a function ignores what it does not take.
        unsafe {
            let function = std::mem::transmute::<usize, Widest>(function);
            function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, self.stacked);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

    extern "C" fn nine(
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        e: usize,
        f: usize,
        g: usize,
        h: usize,
        i: usize,
    ) {
        let aligned = 0u128;
        assert_eq!((&raw const aligned).addr() % 16, 0);
        *SEEN.lock().unwrap() = vec![a, b, c, d, e, f, g, h, i];
    }

    #[test]
    fn words_arrive_in_order_on_an_aligned_stack() {
        for extra in 0..3 {
            let rest: Vec<usize> = (2..10 + extra).collect();
            // SAFETY: `nine` takes nine words and ignores any more.
            unsafe { super::call_with_words(nine as *const () as usize, [1], &rest) };
            assert_eq!(std::mem::take(&mut *SEEN.lock().unwrap()), (1..10).collect::<Vec<_>>());
        }
    }
}
