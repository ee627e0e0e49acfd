//! Printing, and ending a kernel with a message. The host does the formatting, afterwards.

use core::fmt::Write;
use core::panic::PanicInfo;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::Ordering;

use offramp_device_protocol::output::{HEADER_BYTES, Kind};
use offramp_device_protocol::{
    Argument, CONSOLE_CAPACITY, Console, FAILURE_CAPACITY, Piece, Pieces,
};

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

/// The precision of a conversion, which bounds how much of a string may be read.
fn precision(conversion: &[u8], last_star: u64) -> usize {
    let mut after_point = conversion.iter().skip_while(|&&byte| byte != b'.');
    match (after_point.next(), after_point.clone().next()) {
        (None, _) => usize::MAX,
        (_, Some(b'*')) => usize::try_from(last_star as i32).unwrap_or(usize::MAX),
        _ => (after_point.take_while(|byte| byte.is_ascii_digit())).fold(0, |sum: usize, digit| {
            sum.wrapping_mul(10).wrapping_add(usize::from(digit & 0xF))
        }),
    }
}

/// Passes the parts of a record's body to `put`.
///
/// # Safety
/// As for [`print`].
#[inline(always)]
unsafe fn encode(format: &[u8], arguments: *const u8, mut put: impl FnMut(&[u8])) {
    let mut arguments = Arguments(arguments);
    put(format);
    put(&[0]);
    for piece in Pieces(format) {
        let Piece::Conversion(conversion) = piece else { continue };
        // SAFETY: the caller's promise.
        unsafe {
            let mut star: u64 = 0;
            for _ in 0..conversion.stars {
                star = arguments.next::<u32>().into();
                put(&star.to_le_bytes());
            }
            match conversion.argument {
                Argument::None => {}
                Argument::Int => put(&u64::from(arguments.next::<u32>()).to_le_bytes()),
                Argument::Long | Argument::Double => put(&arguments.next::<u64>().to_le_bytes()),
                Argument::String => {
                    put(c_string(arguments.next(), precision(conversion.text, star)));
                    put(&[0]);
                }
            }
        }
    }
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
/// `arguments` must be those of a variadic call, and match `format`.
#[inline(never)]
pub unsafe fn print(kind: Kind, format: &[u8], arguments: *const u8) -> bool {
    let mut len: usize = 0;
    // SAFETY: the caller's promise.
    unsafe { encode(format, arguments, |part| len += part.len()) };
    let Some(room) = claim(kind, len) else { return false };

    // The bound on `room` holds even if a string changes between the two passes.
    let mut room = room.iter_mut();
    let put = |part: &[u8]| part.iter().zip(&mut room).for_each(|(byte, slot)| *slot = *byte);
    // SAFETY: the caller's promise.
    unsafe { encode(format, arguments, put) };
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

/// Ends the kernel. The host shows the parts of the first thread to do so, joined.
#[cold]
#[inline(never)]
pub fn fail(parts: &[&[u8]]) -> ! {
    let console = console();
    // SAFETY: the host lends the console, and only the first thread to fail writes the message.
    unsafe {
        if !console.is_null() && (*console).has_failed.swap(1, Ordering::Relaxed) == 0 {
            let (message, mut len) = (&mut (*console).failure, 0);
            for part in parts {
                for (slot, byte) in message.get_mut(len..).unwrap_or_default().iter_mut().zip(*part)
                {
                    *slot = *byte;
                }
                len = FAILURE_CAPACITY.min(len + part.len());
            }
            (*console).failure_end.store(len as u32 + 1, Ordering::Release);
        }
        // A trap stops every thread, so the others give the first time to write.
        // It counts down, because LLVM 22 fails on gfx11 with what a `for` loop here compiles to.
        let mut patience: u32 = 1 << 16;
        while patience > 0
            && !console.is_null()
            && (*console).failure_end.load(Ordering::Acquire) == 0
        {
            patience -= 1;
            target::pause::<{ offramp_device_protocol::DEVICE_PAUSE }>();
        }
    }
    target::trap()
}

#[panic_handler]
fn panic(panic: &PanicInfo<'_>) -> ! {
    let mut message: heapless::String<{ FAILURE_CAPACITY / 4 }> = heapless::String::new();
    // A message that does not fit is cut short.
    let _ = write!(message, "{panic}");
    fail(&[message.as_bytes()])
}
