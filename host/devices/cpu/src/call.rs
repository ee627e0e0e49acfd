//! Launching a plain C function, whose parameters are known only at run time.

use std::ptr;

use offramp_plugin::Failure;
use offramp_plugin::table::{Shape, VALUE_IS_FLOAT, VALUE_IS_SIGNED, Values};
use offramp_system::arch::{PlainCall, TooManyArguments};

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
    if shape.teams.iter().chain(&shape.threads).any(|&count| count > 1) {
        return Err(Failure::new("it is a plain function, so its grid must have one thread"));
    }

    let mut call = PlainCall::default();
    for (index, (&address, size)) in values.addresses.iter().zip(values.sizes()).enumerate() {
        if size > size_of::<u64>() {
            return Err(Failure::new(
                "it is a plain function, so it takes only numbers and pointers",
            ));
        }
        let mut bits: u64 = 0;
        // SAFETY: the value has that many bytes, and they fit.
        unsafe {
            (&raw mut bits).cast::<u8>().copy_from(ptr::with_exposed_provenance(address), size)
        };

        // clang relies on the caller to extend a narrow integer.
        if values.has(index, VALUE_IS_SIGNED) {
            let unused = u64::BITS - 8 * size.max(1) as u32;
            bits = ((bits << unused).cast_signed() >> unused).cast_unsigned();
        }
        let is_float: bool = values.has(index, VALUE_IS_FLOAT);
        let pushed = if is_float { call.push_float(bits) } else { call.push_word(bits) };
        pushed.map_err(|TooManyArguments| Failure::new("it has too many arguments"))?;
    }

    // SAFETY: the caller's promise.
    unsafe { call.call(function) };
    Ok(())
}
