//! `stdlib.h` and `assert.h`, less allocation.

use core::ptr;

use offramp_device::console::{self, LastMessage, decimal};

/// # Safety
/// The three must be strings.
#[inline(always)]
pub(crate) unsafe fn fail_assertion(
    condition: *const u8,
    (file, line): (*const u8, u32),
    function: *const u8,
) -> ! {
    let mut message = LastMessage::begin();
    // SAFETY: the caller's promise.
    unsafe {
        message.add_c_string(file);
        message.add(b":");
        message.add_number(line);
        message.add(b": assertion `");
        message.add_c_string(condition);
        message.add(b"` failed in ");
        message.add_c_string(function);
    }
    message.end()
}

#[cold]
#[inline(never)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __assert_fail(
    condition: *const u8,
    file: *const u8,
    line: u32,
    function: *const u8,
) -> ! {
    // SAFETY: `assert` passes strings.
    unsafe { fail_assertion(condition, (file, line), function) }
}

#[unsafe(no_mangle)]
extern "C" fn abort() -> ! {
    console::fail(&[b"abort was called"])
}

#[unsafe(no_mangle)]
extern "C" fn exit(status: u32) -> ! {
    console::fail(&[b"exit was called with status ", decimal(status.into(), &mut [0; 20])])
}

#[unsafe(no_mangle)]
extern "C" fn abs(number: i32) -> i32 {
    number.wrapping_abs()
}

#[unsafe(no_mangle)]
extern "C" fn labs(number: i64) -> i64 {
    number.wrapping_abs()
}

#[unsafe(no_mangle)]
extern "C" fn llabs(number: i64) -> i64 {
    number.wrapping_abs()
}

type Comparison = unsafe extern "C" fn(*const u8, *const u8) -> i32;

#[unsafe(no_mangle)]
unsafe extern "C" fn bsearch(
    key: *const u8,
    mut first: *const u8,
    mut count: usize,
    size: usize,
    compare: Comparison,
) -> *const u8 {
    while count > 0 {
        let middle = first.wrapping_add(count / 2 * size);
        // SAFETY: C's contract.
        match unsafe { compare(key, middle) } {
            0 => return middle,
            1.. => (first, count) = (middle.wrapping_add(size), (count - 1) / 2),
            _ => count /= 2,
        }
    }
    ptr::null()
}

/// A heapsort, since a thread's stack is too small to recurse on.
#[unsafe(no_mangle)]
unsafe extern "C" fn qsort(first: *mut u8, count: usize, size: usize, compare: Comparison) {
    let at = |index: usize| first.wrapping_add(index * size);
    // SAFETY: C's contract. Every index is below `count`, and the two of a swap differ.
    let (is_less, swap) = unsafe {
        (
            |left: usize, right: usize| compare(at(left), at(right)) < 0,
            |left: usize, right: usize| ptr::swap_nonoverlapping(at(left), at(right), size),
        )
    };
    let sift = |mut parent: usize, end: usize| {
        while 2 * parent + 1 < end {
            let left = 2 * parent + 1;
            let child = left + usize::from(left + 1 < end && is_less(left, left + 1));
            if !is_less(parent, child) {
                break;
            }
            swap(parent, child);
            parent = child;
        }
    };

    (0..count / 2).rev().for_each(|parent| sift(parent, count));
    for end in (1..count).rev() {
        swap(0, end);
        sift(0, end);
    }
}
