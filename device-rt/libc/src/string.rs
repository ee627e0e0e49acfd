//! `string.h`, less the three copies that the OpenMP runtime always has.

use core::{ptr, slice};

use offramp_device::console::{self, c_string};

use crate::text;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
}

/// Defines functions whose bodies are sound under C's contract for their arguments.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: C's contract.
            unsafe { $body }
        }
    )*};
}

/// The first difference in `len` bytes, after `fold`, or up to a NUL if they are strings.
#[inline(always)]
unsafe fn compare(
    [left, right]: [*const u8; 2],
    len: usize,
    are_strings: bool,
    fold: impl Fn(u8) -> u8,
) -> i32 {
    // SAFETY: the caller's promise; reading stops at the first difference or NUL.
    let pair = |index: usize| unsafe { (fold(*left.add(index)), fold(*right.add(index))) };
    let end = (0..len).map(pair).find(|&(left, right)| left != right || are_strings && left == 0);
    end.map_or(0, |(left, right)| i32::from(left) - i32::from(right))
}

/// The address of the byte that a search found, or null.
#[inline(always)]
fn found(start: *const u8, index: Option<usize>) -> *const u8 {
    index.map_or(ptr::null(), |index| start.wrapping_add(index))
}

/// Writes `bytes` and a NUL, and gives the address of the NUL.
#[inline(always)]
unsafe fn put(to: *mut u8, bytes: &[u8]) -> *mut u8 {
    // SAFETY: the caller's promise that there is room.
    unsafe {
        to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        to.add(bytes.len()).write(0);
        to.add(bytes.len())
    }
}

/// How many bytes at the start of `string` are in `set`, or are not.
#[inline(always)]
unsafe fn span(string: *const u8, set: *const u8, are_in: bool) -> usize {
    // SAFETY: the caller's promise that both are strings.
    let (string, set) = unsafe { (text(string), text(set)) };
    string.iter().take_while(|byte| set.iter().any(|member| member == *byte) == are_in).count()
}

/// What `_FORTIFY_SOURCE` asks to have checked.
#[inline(always)]
fn check_room(len: usize, room: usize) {
    if len > room {
        console::fail(&[b"buffer overflow detected"]);
    }
}

functions! {
    strlen(string: *const u8) -> usize { text(string).len() }
    strnlen(string: *const u8, most: usize) -> usize { c_string(string, most).len() }

    memcmp(left: *const u8, right: *const u8, len: usize) -> i32 { compare([left, right], len, false, |it| it) }
    bcmp(left: *const u8, right: *const u8, len: usize) -> i32 { compare([left, right], len, false, |it| it) }
    strncmp(left: *const u8, right: *const u8, len: usize) -> i32 { compare([left, right], len, true, |it| it) }
    strcmp(left: *const u8, right: *const u8) -> i32 { strncmp(left, right, usize::MAX) }
    strcoll(left: *const u8, right: *const u8) -> i32 { strcmp(left, right) }
    strncasecmp(left: *const u8, right: *const u8, len: usize) -> i32 {
        compare([left, right], len, true, |it| it.to_ascii_lowercase())
    }
    strcasecmp(left: *const u8, right: *const u8) -> i32 { strncasecmp(left, right, usize::MAX) }

    memchr(bytes: *const u8, byte: i32, len: usize) -> *const u8 {
        found(bytes, (0..len).find(|&index| *bytes.add(index) == byte as u8))
    }
    memrchr(bytes: *const u8, byte: i32, len: usize) -> *const u8 {
        found(bytes, (0..len).rfind(|&index| *bytes.add(index) == byte as u8))
    }
    strchr(string: *const u8, byte: i32) -> *const u8 { memchr(string, byte, strlen(string) + 1) }
    strrchr(string: *const u8, byte: i32) -> *const u8 { memrchr(string, byte, strlen(string) + 1) }
    strspn(string: *const u8, set: *const u8) -> usize { span(string, set, true) }
    strcspn(string: *const u8, set: *const u8) -> usize { span(string, set, false) }
    strpbrk(string: *const u8, set: *const u8) -> *const u8 {
        found(string, Some(span(string, set, false)).filter(|&index| *string.add(index) != 0))
    }
    strstr(string: *const u8, part: *const u8) -> *const u8 {
        let len = strlen(part);
        found(string, (0..strlen(string) + 1).find(|&index| strncmp(string.add(index), part, len) == 0))
    }
    strtok_r(string: *mut u8, separators: *const u8, rest: &mut *mut u8) -> *mut u8 {
        let start = if string.is_null() { *rest } else { string };
        let token = start.add(span(start, separators, true));
        let end = token.add(span(token, separators, false));
        *rest = end.add((end.replace(0) != 0).into());
        if end == token { ptr::null_mut() } else { token }
    }

    stpcpy(to: *mut u8, from: *const u8) -> *mut u8 { put(to, text(from)) }
    strcpy(to: *mut u8, from: *const u8) -> *mut u8 { put(to, text(from)); to }
    strcat(to: *mut u8, from: *const u8) -> *mut u8 { strncat(to, from, usize::MAX) }
    strncat(to: *mut u8, from: *const u8, most: usize) -> *mut u8 {
        put(to.add(strlen(to)), c_string(from, most));
        to
    }
    strncpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
        let kept = strnlen(from, len);
        to.copy_from_nonoverlapping(from, kept);
        to.add(kept).write_bytes(0, len - kept);
        to
    }
    mempcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
        to.copy_from_nonoverlapping(from, len);
        to.add(len)
    }
    bzero(to: *mut u8, len: usize) -> () { to.write_bytes(0, len) }
    strdup(string: *const u8) -> *mut u8 { strndup(string, usize::MAX) }
    strndup(string: *const u8, most: usize) -> *mut u8 {
        let len = strnlen(string, most);
        let copy = malloc(len + 1);
        if !copy.is_null() {
            put(copy, slice::from_raw_parts(string, len));
        }
        copy
    }

    __memcpy_chk(to: *mut u8, from: *const u8, len: usize, room: usize) -> *mut u8 {
        __memmove_chk(to, from, len, room)
    }
    __memmove_chk(to: *mut u8, from: *const u8, len: usize, room: usize) -> *mut u8 {
        check_room(len, room);
        to.copy_from(from, len);
        to
    }
    __memset_chk(to: *mut u8, byte: i32, len: usize, room: usize) -> *mut u8 {
        check_room(len, room);
        to.write_bytes(byte as u8, len);
        to
    }
    __strcpy_chk(to: *mut u8, from: *const u8, room: usize) -> *mut u8 {
        __memmove_chk(to, from, strlen(from) + 1, room)
    }
    __strncpy_chk(to: *mut u8, from: *const u8, len: usize, room: usize) -> *mut u8 {
        check_room(len, room);
        strncpy(to, from, len)
    }
    __strcat_chk(to: *mut u8, from: *const u8, room: usize) -> *mut u8 {
        __strncat_chk(to, from, usize::MAX, room)
    }
    __strncat_chk(to: *mut u8, from: *const u8, most: usize, room: usize) -> *mut u8 {
        check_room(strlen(to) + strnlen(from, most) + 1, room);
        strncat(to, from, most)
    }
}
