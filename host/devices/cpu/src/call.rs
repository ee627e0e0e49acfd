//! Calling a C function whose number of parameters is known only at run time.

use std::arch::asm;

use offramp_plugin::Failure;
use offramp_plugin::table::{Shape, VALUE_IS_FLOAT, VALUE_IS_SIGNED, Values};

const REGISTER_WORDS: usize = 6;
const REGISTER_FLOATS: usize = 8;
const STACK_WORDS: usize = 64;

/// Calls `function` with `leading` and then `rest`, each as one integer-class word.
///
/// # Safety
/// `function` must take at most those words, accept their values, and not unwind.
#[inline]
pub(crate) unsafe fn with_words<const N: usize>(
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

/// Calls a C function once, with integers, pointers and floats.
///
/// # Safety
/// `function` must take those values, and not unwind.
#[cold]
pub(crate) unsafe fn with_values(
    function: usize,
    values: Values<'_>,
    shape: &Shape,
) -> Result<(), Failure> {
    /// Too large for registers, so it lies where the parameters that overflow them would.
    #[repr(C)]
    struct Stacked([u64; STACK_WORDS]);
    #[rustfmt::skip]
    type Widest = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64, f64, f64, f64, f64, Stacked);

    if shape.teams.iter().chain(&shape.threads).any(|&count| count > 1) {
        return Err(Failure::new("it is a plain function, so its grid must have one thread"));
    }
    let (mut words, mut floats) = ([0; REGISTER_WORDS], [0; REGISTER_FLOATS]);
    let mut stacked = Stacked([0; STACK_WORDS]);
    let (mut word_slots, mut float_slots, mut stack_slots) =
        (words.iter_mut(), floats.iter_mut(), stacked.0.iter_mut());
    for (index, (&address, size)) in values.addresses.iter().zip(values.sizes()).enumerate() {
        if size > size_of::<u64>() {
            return Err(Failure::new(
                "it is a plain function, so it takes only numbers and pointers",
            ));
        }
        let register =
            if values.has(index, VALUE_IS_FLOAT) { float_slots.next() } else { word_slots.next() };
        let slot: &mut u64 = register
            .or_else(|| stack_slots.next())
            .ok_or_else(|| Failure::new("it has too many arguments"))?;
        // SAFETY: the value has that many bytes, and they fit.
        unsafe {
            std::ptr::from_mut(slot)
                .cast::<u8>()
                .copy_from(std::ptr::with_exposed_provenance(address), size)
        };
        // clang relies on the caller to extend a narrow integer.
        if values.has(index, VALUE_IS_SIGNED) {
            let unused = u64::BITS - 8 * size.max(1) as u32;
            *slot = ((*slot << unused).cast_signed() >> unused).cast_unsigned();
        }
    }
    let ([a, b, c, d, e, f], [g, h, i, j, k, l, m, n]) = (words, floats.map(f64::from_bits));
    // SAFETY: the caller's promise. By the System V convention, a function ignores what it does not take.
    unsafe {
        std::mem::transmute::<usize, Widest>(function)(
            a, b, c, d, e, f, g, h, i, j, k, l, m, n, stacked,
        )
    };
    Ok(())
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
            unsafe { super::with_words(nine as *const () as usize, [1], &rest) };
            assert_eq!(std::mem::take(&mut *SEEN.lock().unwrap()), (1..10).collect::<Vec<_>>());
        }
    }
}
