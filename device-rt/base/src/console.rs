//! Printing, and ending a kernel with a message. The host does the formatting, afterwards.
//!
//! A kernel gets as many registers as the hungriest function that it could call. So these go a byte at
//! a time, count in 32 bits, and end their loops on what they read, which keeps them from being unrolled.

use core::fmt::{self, Write};
use core::mem::offset_of;
use core::panic::PanicInfo;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::Ordering;

use offramp_device_protocol::output::{HEADER_BYTES, Kind};
use offramp_device_protocol::{Argument, CONSOLE_CAPACITY, Console, FAILURE_CAPACITY, Modifier};

use crate::{environment, target};

fn console() -> *mut Console {
    ptr::with_exposed_provenance_mut(environment::services().console as usize)
}

/// The bytes of a C string, up to `limit` of them.
///
/// # Safety
/// `text` must be null, or readable up to its NUL or the limit.
pub unsafe fn c_string<'a>(text: *const u8, limit: usize) -> &'a [u8] {
    if text.is_null() {
        return b"(null)";
    }
    // SAFETY: the caller's promise.
    unsafe {
        slice::from_raw_parts(text, (0..limit).take_while(|&i| text.add(i).read() != 0).count())
    }
}

/// The arguments of a variadic call.
pub struct Arguments(pub *const u8);

impl Arguments {
    /// # Safety
    /// The next argument must be a `T`.
    pub unsafe fn next<T>(&mut self) -> T {
        let mask = size_of::<T>().min(target::MAX_ARGUMENT_ALIGNMENT) - 1;
        let at = self.0.wrapping_add(self.0.addr().wrapping_neg() & mask);
        self.0 = at.wrapping_add(size_of::<T>());
        // SAFETY: the caller's promise.
        unsafe { at.cast::<T>().read_unaligned() }
    }
}

/// Where bytes go. Those beyond its room are only counted.
struct Writer {
    start: *mut u8,
    room: u32,
    len: u32,
}

impl Writer {
    /// # Safety
    /// The writer must have the room that it says.
    #[inline(always)]
    unsafe fn byte(&mut self, byte: u8) {
        if self.len < self.room {
            // SAFETY: the caller's promise.
            unsafe { self.start.add(self.len as usize).write_volatile(byte) };
        }
        self.len = self.len.wrapping_add(1);
    }

    /// Writes a C string without its NUL, up to `limit` bytes of it.
    ///
    /// # Safety
    /// As for [`Writer::byte`] and [`c_string`].
    #[inline(always)]
    unsafe fn text(&mut self, text: *const u8, mut limit: u32) {
        let mut next: *const u8 = if text.is_null() { c"(null)".as_ptr().cast() } else { text };
        // SAFETY: the caller's promise.
        unsafe {
            while limit > 0
                && let byte @ 1.. = next.read_volatile()
            {
                self.byte(byte);
                (next, limit) = (next.add(1), limit - 1);
            }
        }
    }

    /// Writes the next argument, of four bytes or of eight, as eight.
    ///
    /// # Safety
    /// As for [`Writer::byte`], and the argument must have that size.
    #[inline(always)]
    unsafe fn word(&mut self, arguments: &mut Arguments, is_long: bool) -> u32 {
        // SAFETY: the caller's promise.
        unsafe {
            let word: u64 = if is_long { arguments.next() } else { arguments.next::<u32>().into() };
            word.to_le_bytes().into_iter().for_each(|byte| self.byte(byte));
            word as u32
        }
    }
}

/// Writes as much of a record's body as there is room for, and gives its whole length.
///
/// # Safety
/// As for [`print`], and `start` must have `room` bytes.
#[inline(never)]
unsafe fn encode(mut format: *const u8, arguments: *const u8, start: *mut u8, room: u32) -> u32 {
    const NO_PRECISION: u32 = u32::MAX;
    let (mut body, mut arguments) = (Writer { start, room, len: 0 }, Arguments(arguments));
    let (mut is_in_conversion, mut is_long, mut precision) = (false, false, NO_PRECISION);

    // SAFETY: the caller's promise.
    unsafe {
        body.text(format, NO_PRECISION);
        body.byte(0);
        while let byte @ 1.. = format.read_volatile() {
            format = format.add(1);
            if !is_in_conversion {
                (is_in_conversion, is_long, precision) = (byte == b'%', false, NO_PRECISION);
                continue;
            }

            let modifier: Option<Modifier> = Modifier::of(byte);
            let argument: Argument = match modifier {
                Some(Modifier::Star) => Argument::Int,
                Some(_) => Argument::None,
                None => Argument::of(byte, is_long),
            };
            let mut number: u32 = 0;
            if argument == Argument::String {
                body.text(arguments.next(), precision);
                body.byte(0);
            } else if argument != Argument::None {
                number = body.word(&mut arguments, argument != Argument::Int);
            }

            // A negative precision is none, and as a `u32` it limits nothing either.
            match modifier {
                None => is_in_conversion = false,
                Some(Modifier::Long) => is_long = true,
                Some(Modifier::Point) => precision = 0,
                Some(_) if precision == NO_PRECISION => {}
                Some(Modifier::Star) => precision = number,
                Some(Modifier::Digit) => {
                    precision = precision.wrapping_mul(10).wrapping_add((byte & 0xF).into());
                }
                Some(Modifier::Other) => {}
            }
        }
    }
    body.len
}

/// Claims a record with a body of `len` bytes, and gives the body, unless there is no room.
#[inline(always)]
fn claim<'a>(kind: Kind, len: usize) -> Option<&'a mut [u8]> {
    let (console, len) = (NonNull::new(console())?.as_ptr(), len + HEADER_BYTES);
    // SAFETY: the host lends the console, and the claimed bytes are this thread's.
    unsafe {
        let start = (*console).used.fetch_add(len as u64, Ordering::Relaxed) as usize;
        if start + len > CONSOLE_CAPACITY {
            return None;
        }
        let record = (&raw mut (*console).output).cast::<u8>().add(start);
        record.cast::<[u8; HEADER_BYTES]>().write(kind.header(len));
        Some(slice::from_raw_parts_mut(record.add(HEADER_BYTES), len - HEADER_BYTES))
    }
}

/// Leaves a record for the host, and says whether there was room.
#[inline(never)]
pub fn post(kind: Kind, body: &[u8]) -> bool {
    let fill = |room: &mut [u8]| room.iter_mut().zip(body).for_each(|(slot, byte)| *slot = *byte);
    claim(kind, body.len()).map(fill).is_some()
}

/// Leaves a record for the host to format and print, and says whether there was room.
///
/// # Safety
/// `format` must be a C string, and `arguments` those of a variadic call that match it.
#[inline(never)]
pub unsafe fn print(kind: Kind, format: *const u8, arguments: *const u8) -> bool {
    if format.is_null() {
        return false;
    }
    // SAFETY: the caller's promise. The bound holds even if a string changes between the two passes.
    unsafe {
        let len: u32 = encode(format, arguments, ptr::null_mut(), 0);
        let Some(room) = claim(kind, len as usize) else { return false };
        encode(format, arguments, room.as_mut_ptr(), len);
    }
    true
}

/// The digits of `number`, at the end of `space`.
pub fn decimal(mut number: u64, space: &mut [u8; 20]) -> &[u8] {
    let mut len: usize = 0;
    for digit in space.iter_mut().rev() {
        (*digit, number, len) = (b'0' + (number % 10) as u8, number / 10, len + 1);
        if number == 0 {
            break;
        }
    }
    space.get(space.len() - len..).unwrap_or_default()
}

/// The message of a kernel that is about to end. Only the first thread to fail has room for one.
pub struct LastMessage(Writer);

impl LastMessage {
    /// An empty message.
    #[inline(always)]
    pub fn begin() -> Self {
        let console = console();
        // SAFETY: the host lends the console.
        let is_first: bool =
            !console.is_null() && unsafe { (*console).has_failed.swap(1, Ordering::Relaxed) } == 0;
        let start: *mut u8 = console.wrapping_byte_add(offset_of!(Console, failure)).cast();
        Self(Writer { start, room: if is_first { FAILURE_CAPACITY as u32 } else { 0 }, len: 0 })
    }

    /// Adds a C string.
    ///
    /// # Safety
    /// It must be one, or null.
    #[inline(always)]
    pub unsafe fn add_c_string(&mut self, text: *const u8) {
        // SAFETY: the caller's promise, and only the first thread to fail writes the message.
        unsafe { self.0.text(text, u32::MAX) };
    }

    /// Adds the bytes, up to any NUL.
    #[inline(always)]
    pub fn add(&mut self, text: &[u8]) {
        // SAFETY: no more is read than the slice has, and only the first thread to fail writes.
        unsafe { self.0.text(text.as_ptr(), text.len().min(FAILURE_CAPACITY) as u32) };
    }

    /// Adds one byte.
    #[inline(always)]
    pub fn add_byte(&mut self, byte: u8) {
        // SAFETY: only the first thread to fail writes the message.
        unsafe { self.0.byte(byte) };
    }

    /// Adds a number's digits.
    #[inline(always)]
    pub fn add_number(&mut self, number: u32) {
        let mut place: u32 = 1;
        while number / 10 >= place {
            place *= 10;
        }
        while place > 0 {
            // SAFETY: only the first thread to fail writes the message.
            unsafe { self.0.byte(b'0' + (number / place % 10) as u8) };
            place /= 10;
        }
    }

    /// Ends the kernel.
    #[inline(always)]
    pub fn end(self) -> ! {
        let (console, Writer { room, len, .. }) = (console(), self.0);
        // SAFETY: the host lends the console, and a thread has room only if there is one.
        unsafe {
            if room > 0 {
                (*console).failure_end.store(len.min(room) + 1, Ordering::Release);
            }
            // A trap stops every thread, so the others give the first time to write.
            // It counts down, because LLVM 22 fails on gfx11 with what a `for` loop here compiles to.
            let mut patience: u32 = 1 << 16;
            while patience > 0
                && !console.is_null()
                && (*console).failure_end.load(Ordering::Acquire) == 0
            {
                patience -= 1;
                target::pause::<{ offramp_device_protocol::FAILURE_PAUSE }>();
            }
        }
        target::trap()
    }
}

/// Ends the kernel. The host shows the parts of the first thread to do so, joined.
#[cold]
#[inline(never)]
pub fn fail(parts: &[&[u8]]) -> ! {
    let mut message = LastMessage::begin();
    parts.iter().for_each(|part| message.add(part));
    message.end()
}

/// It writes straight to the console, which spares every kernel that could panic a buffer on its stack.
impl Write for LastMessage {
    #[inline(never)]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.add(text.as_bytes());
        Ok(())
    }
}

#[panic_handler]
fn panic(panic: &PanicInfo<'_>) -> ! {
    let mut message = LastMessage::begin();
    // Only a `Display` that fails can end it early.
    let _ = write!(message, "{panic}");
    message.end()
}
