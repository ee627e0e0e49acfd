//! `core`'s commonest panics, without its formatting.
//!
//! A kernel gets as many registers as the hungriest function that it could call, and `core::fmt` takes over
//! fifty. So `offramp-build` has `core`'s functions call these, which write the same messages.

use core::ffi::CStr;
use core::panic::Location;

use offramp_device::console::LastMessage;

/// A tenth of a number in two halves, and the remainder. A GPU has no wider division.
#[inline(always)]
fn tenth([high, low]: [u32; 2]) -> ([u32; 2], u32) {
    // 2³² is ten times this, and six.
    const TENTHS: u32 = u32::MAX / 10;
    let units: u32 = high % 10 * 6 + low % 10;
    ([high / 10, high % 10 * TENTHS + low / 10 + units / 10], units % 10)
}

/// Each digit is worked out afresh from memory, which takes time but no registers.
///
/// # Safety
/// `number` must be readable.
#[inline(always)]
unsafe fn add_number(message: &mut LastMessage, number: *const usize) {
    // The digits that are left to write, once they have been counted.
    let mut left: u32 = u32::MAX;
    while left > 0 {
        // SAFETY: the caller's promise.
        let whole: usize = unsafe { number.read_volatile() };
        let (mut rest, mut place) = ([(whole >> 32) as u32, whole as u32], 0);
        let digit: u32 = loop {
            let (next, digit) = tenth(rest);
            if place + 1 == left || next[0] | next[1] == 0 {
                break digit;
            }
            (rest, place) = (next, place + 1);
        };
        message.add_byte(b'0' + digit as u8);
        left = place;
    }
}

/// Starts a panic's message with its file, and goes on with `template`. Each `#` there stands for the next
/// of the line, the column and the `operands`.
#[inline(always)]
fn describe(place: &Location<'_>, template: &'static CStr, operands: [usize; 2]) -> LastMessage {
    let numbers: [usize; 4] =
        [place.line() as usize, place.column() as usize, operands[0], operands[1]];
    let (mut next, mut number) = (template.as_ptr().cast::<u8>(), numbers.as_ptr());
    let mut message = LastMessage::begin();
    message.add(b"panicked at ");
    message.add(place.file().as_bytes());

    // SAFETY: the loop ends at the template's NUL, and none has more than four numbers.
    unsafe {
        while let byte @ 1.. = next.read_volatile() {
            next = next.add(1);
            if byte == b'#' {
                add_number(&mut message, number);
                number = number.add(1);
            } else {
                message.add_byte(byte);
            }
        }
    }
    message
}

#[unsafe(no_mangle)]
extern "C" fn __offramp_panic_index(index: usize, len: usize, place: &Location<'_>) -> ! {
    describe(place, c":#:#:\nindex out of bounds: the len is # but the index is #", [len, index])
        .end()
}

#[unsafe(no_mangle)]
extern "C" fn __offramp_panic_range(start: usize, end: usize, len: usize, at: &Location<'_>) -> ! {
    let (template, operands) = if start > len {
        (c":#:#:\nrange start index # out of range for slice of length #", [start, len])
    } else if end <= len && start > end {
        (c":#:#:\nslice index starts at # but ends at #", [start, end])
    } else {
        (c":#:#:\nrange end index # out of range for slice of length #", [end, len])
    };
    describe(at, template, operands).end()
}

/// # Safety
/// `text` must have `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __offramp_panic_text(text: *const u8, len: usize, place: &Location<'_>) -> ! {
    let mut message: LastMessage = describe(place, c":#:#:\n", [0; 2]);
    // SAFETY: the caller's promise.
    message.add(unsafe { core::slice::from_raw_parts(text, len) });
    message.end()
}

macro_rules! fixed_messages {
    ($($name:ident = $template:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(place: &Location<'_>) -> ! {
            describe(place, $template, [0; 2]).end()
        }
    )*};
}

fixed_messages! {
    __offramp_panic_unwrap = c":#:#:\ncalled `Option::unwrap()` on a `None` value";
    __offramp_panic_division = c":#:#:\nattempt to divide by zero";
    __offramp_panic_remainder = c":#:#:\nattempt to calculate the remainder with a divisor of zero";
}

/// Can panic in each of those ways at two places, so that the optimiser neither inlines `core`'s
/// functions nor folds their parameters. The build then drops it.
#[unsafe(no_mangle)]
fn __offramp_panic_anchor(
    slices: [&[usize]; 2],
    at: [usize; 12],
    given: [Option<usize>; 2],
) -> usize {
    assert!(at[0] != 0);
    assert!(at[10] != at[11]);
    let elements: usize = slices[0][at[0]] ^ slices[1][at[1]];
    let ranges: usize = slices[0][at[2]..at[3]].len() ^ slices[1][at[4]..at[5]].len();
    let quotients: usize = (elements / at[6]) ^ (ranges / at[7]);
    let remainders: usize = (elements % at[8]) ^ (ranges % at[9]);
    quotients ^ remainders ^ given[0].unwrap() ^ given[1].unwrap()
}
