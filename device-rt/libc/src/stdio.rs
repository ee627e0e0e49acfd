//! Writing to `stdout` and `stderr`. The host formats the text, so its length is not known, and
//! `printf` answers 0 for success.

use core::{ptr, slice};

use offramp_device::console;
use offramp_device_protocol::output::Kind;

use crate::{start_of, text};

const EOF: i32 = -1;

/// A `FILE *`, which here is only the number of a descriptor.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Stream(*const ());

// SAFETY: it points at nothing.
unsafe impl Sync for Stream {}

#[unsafe(export_name = "stdout")]
static STDOUT: Stream = Stream(ptr::without_provenance(1));

#[unsafe(export_name = "stderr")]
static STDERR: Stream = Stream(ptr::without_provenance(2));

impl Stream {
    #[inline(always)]
    fn choose(self, for_out: Kind, for_error: Kind) -> Kind {
        match self.0.addr() {
            1 => for_out,
            2 => for_error,
            _ => console::fail(&[b"a kernel can write only to its own stdout and stderr"]),
        }
    }

    #[inline(always)]
    fn write(self, bytes: &[u8]) -> bool {
        console::post(self.choose(Kind::BytesOut, Kind::BytesError), bytes)
    }

    /// # Safety
    /// The arguments must match the format.
    #[inline(always)]
    unsafe fn print(self, format: *const u8, arguments: *const u8) -> i32 {
        let kind = self.choose(Kind::FormatOut, Kind::FormatError);
        // SAFETY: the caller's promise.
        if unsafe { console::print(kind, format, arguments) } { 0 } else { EOF }
    }
}

/// Defines a form of `printf`, and the one that takes a `va_list`.
macro_rules! printers {
    ($($name:ident, $listed:ident($($parameter:ident: $type:ty),*) to $stream:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type,)* format: *const u8, arguments: ...) -> i32 {
            // SAFETY: C has the arguments match the format.
            unsafe { $stream.print(format, start_of(&arguments)) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $listed($($parameter: $type,)* format: *const u8, arguments: *const u8) -> i32 {
            // SAFETY: C has the arguments match the format.
            unsafe { $stream.print(format, arguments) }
        }
    )*};
}

printers! {
    printf, vprintf() to STDOUT;
    fprintf, vfprintf(stream: Stream) to stream;
    // What `_FORTIFY_SOURCE` turns them into.
    __printf_chk, __vprintf_chk(_level: i32) to STDOUT;
    __fprintf_chk, __vfprintf_chk(stream: Stream, _level: i32) to stream;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn puts(line: *const u8) -> i32 {
    // SAFETY: the one argument is a string.
    unsafe { STDOUT.print(c"%s\n".as_ptr().cast(), (&raw const line).cast()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fputs(string: *const u8, stream: Stream) -> i32 {
    // SAFETY: C's contract.
    if stream.write(unsafe { text(string) }) { 0 } else { EOF }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fwrite(items: *const u8, size: usize, count: usize, stream: Stream) -> usize {
    let len = size.saturating_mul(count);
    // SAFETY: C's contract.
    if len > 0 && stream.write(unsafe { slice::from_raw_parts(items, len) }) { count } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn fputc(character: i32, stream: Stream) -> i32 {
    if stream.write(&[character as u8]) { character & 0xFF } else { EOF }
}

#[unsafe(no_mangle)]
extern "C" fn putc(character: i32, stream: Stream) -> i32 {
    fputc(character, stream)
}

#[unsafe(no_mangle)]
extern "C" fn putchar(character: i32) -> i32 {
    fputc(character, STDOUT)
}

/// A kernel's output has no buffer of its own: all of it reaches the host when the kernel ends.
#[unsafe(no_mangle)]
extern "C" fn fflush(_: Stream) -> i32 {
    0
}
