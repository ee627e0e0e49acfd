//! The parts of the C and C++ libraries that kernels commonly use.

use core::ptr::{self, NonNull};

use offramp_device::console::{self, c_string};
use offramp_device::heap;

use crate::allocation;

/// `printf`, in the glue, forwards here. The host formats the text, so its length is not known, and
/// success is 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn vprintf(format: *const u8, arguments: *const u8) -> i32 {
    // SAFETY: C has the arguments match the format.
    if unsafe { console::print(c_string(format, usize::MAX), arguments) } { 0 } else { -1 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn puts(text: *const u8) -> i32 {
    // SAFETY: the one argument is a string.
    unsafe { vprintf(c"%s\n".as_ptr().cast(), (&raw const text).cast()) }
}

#[unsafe(no_mangle)]
extern "C" fn putchar(character: i32) -> i32 {
    // SAFETY: the one argument is an `int`.
    if unsafe { console::print(b"%c", (&raw const character).cast()) } { character } else { -1 }
}

/// The digits of `number`, at the end of `space`.
pub(crate) fn decimal(mut number: u32, space: &mut [u8; 10]) -> &[u8] {
    let mut len: usize = 0;
    for digit in space.iter_mut().rev() {
        (*digit, number, len) = (b'0' + (number % 10) as u8, number / 10, len + 1);
        if number == 0 {
            break;
        }
    }
    space.get(space.len() - len..).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __assert_fail(
    condition: *const u8,
    file: *const u8,
    line: u32,
    function: *const u8,
) -> ! {
    // SAFETY: `assert` passes strings.
    let text = |text: *const u8| unsafe { c_string(text, usize::MAX) };
    let mut space = [0; 10];
    let line = decimal(line, &mut space);
    console::fail(&[
        text(file),
        b":",
        line,
        b": assertion `",
        text(condition),
        b"` failed in ",
        text(function),
    ])
}

/// OpenMP's `error` directive at execution time.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_error(_: crate::Ident, severity: i32, message: *const u8) {
    const WARNING: i32 = 1;
    let message =
        if message.is_null() { c"an error directive was reached".as_ptr().cast() } else { message };
    // SAFETY: the compiler passes a string.
    unsafe {
        if severity != WARNING {
            console::fail(&[c_string(message, usize::MAX)]);
        }
        console::print(b"warning: %s\n", (&raw const message).cast());
    }
}

#[unsafe(no_mangle)]
extern "C" fn abort() -> ! {
    console::fail(&[b"abort was called"])
}

#[unsafe(no_mangle)]
extern "C" fn __cxa_pure_virtual() -> ! {
    console::fail(&[b"a pure virtual function was called"])
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> Option<NonNull<u8>> {
    heap::allocate(size)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> Option<NonNull<u8>> {
    let size = count.saturating_mul(size);
    // SAFETY: the allocation has that many bytes.
    heap::allocate(size).inspect(|block| unsafe { block.write_bytes(0, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(allocation: Option<NonNull<u8>>) {
    if let Some(allocation) = allocation {
        // SAFETY: C has it come from `malloc`.
        unsafe { heap::release(allocation) };
    }
}

/// C++'s `operator new` and `operator delete`, for objects and for arrays.
macro_rules! operators {
    ($($module:ident: $new:literal, $delete:literal, $sized_delete:literal;)*) => {$(
        mod $module {
            use super::*;

            #[unsafe(export_name = $new)]
            extern "C" fn new(size: usize) -> NonNull<u8> {
                allocation::from_heap(size)
            }

            #[unsafe(export_name = $delete)]
            unsafe extern "C" fn delete(allocation: Option<NonNull<u8>>) {
                // SAFETY: C++ has it come from `new`.
                unsafe { free(allocation) };
            }

            #[unsafe(export_name = $sized_delete)]
            unsafe extern "C" fn sized_delete(allocation: Option<NonNull<u8>>, _size: usize) {
                // SAFETY: C++ has it come from `new`.
                unsafe { free(allocation) };
            }
        }
    )*};
}

operators! {
    object: "_Znwm", "_ZdlPv", "_ZdlPvm";
    array: "_Znam", "_ZdaPv", "_ZdaPvm";
}

// A GPU has no library to call, so the code generator expands these three copies into loops.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: C's contract.
    unsafe { ptr::copy_nonoverlapping(from, to, len) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: C's contract.
    unsafe { ptr::copy(from, to, len) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, value: i32, len: usize) -> *mut u8 {
    // SAFETY: C's contract.
    unsafe { to.write_bytes(value as u8, len) };
    to
}

/// The first difference in `len` bytes, or up to a NUL if they are strings.
#[inline(always)]
unsafe fn compare(left: *const u8, right: *const u8, len: usize, are_strings: bool) -> i32 {
    // SAFETY: the caller's promise; reading stops at the first difference or NUL.
    let mut pairs =
        (0..len).map(|index| unsafe { (left.add(index).read(), right.add(index).read()) });
    let end = pairs.find(|&(left, right)| left != right || are_strings && left == 0);
    end.map_or(0, |(left, right)| i32::from(left) - i32::from(right))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: C's contract.
    unsafe { compare(left, right, len, false) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strncmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: C's contract.
    unsafe { compare(left, right, len, true) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strcmp(left: *const u8, right: *const u8) -> i32 {
    // SAFETY: C's contract.
    unsafe { compare(left, right, usize::MAX, true) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const u8) -> usize {
    // SAFETY: C's contract.
    unsafe { c_string(text, usize::MAX) }.len()
}
