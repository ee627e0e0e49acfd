//! What `std` and the C library would give a kernel on the CPU.

use core::fmt::{self, Write};

use offramp_device::console;
use offramp_device_protocol::output::Kind;

/// Output is handed over in parts of this size, so lines that are shorter never interleave.
const PART: usize = 256;

struct Output(heapless::Vec<u8, { PART + 1 }>);

impl Output {
    fn flush(&mut self) {
        // There is always room for the NUL.
        let _ = self.0.push(0);
        let text: *const u8 = self.0.as_ptr();
        // SAFETY: the one argument is a C string, as the format says.
        unsafe { console::print(Kind::FormatOut, c"%s".as_ptr().cast(), (&raw const text).cast()) };
        self.0.clear();
    }
}

impl Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes().filter(|&byte| byte != 0) {
            if self.0.len() == PART {
                self.flush();
            }
            let _ = self.0.push(byte);
        }
        Ok(())
    }
}

#[inline(never)]
pub fn print(text: fmt::Arguments<'_>, ending: &str) {
    let mut output = Output(heapless::Vec::new());
    // Only a `Display` that fails can end it early.
    let _ = output.write_fmt(text).and(output.write_str(ending));
    output.flush();
}

/// Prints on the host's standard output when the kernel ends.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => { $crate::support::print(::core::format_args!($($text)*), "") };
}

/// Prints a line on the host's standard output when the kernel ends.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($text:tt)*) => { $crate::support::print(::core::format_args!($($text)*), "\n") };
}

/// `core` compares slices and strings with this.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: C's contract. The reads are volatile, or the loop would become a call of `memcmp`.
    let difference = |at: usize| unsafe {
        i32::from(left.add(at).read_volatile()) - i32::from(right.add(at).read_volatile())
    };
    (0..len).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}
