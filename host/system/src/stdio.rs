//! C's streams. What is written through them keeps its place among the program's own output.

use std::ffi::{c_char, c_void};
use std::ptr;

/// `cookie_io_functions_t`.
#[repr(C)]
struct StreamFunctions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
    fn fopencookie(
        cookie: *mut c_void,
        mode: *const c_char,
        functions: StreamFunctions,
    ) -> *mut libc::FILE;
}

/// C's `stdout` or `stderr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CStream {
    /// `stdout`.
    Out,
    /// `stderr`.
    Error,
}

/// Takes what is written to a stream, and says how many bytes it took.
pub type Sink = fn(&[u8]) -> usize;

impl CStream {
    fn variable(self) -> *mut *mut libc::FILE {
        match self {
            Self::Out => &raw mut stdout,
            Self::Error => &raw mut stderr,
        }
    }

    /// Writes `bytes`, and ignores failure.
    pub fn write(self, bytes: &[u8]) {
        // SAFETY: the buffer has that many bytes, and the variable always holds a stream.
        unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), *self.variable()) };
    }

    /// Writes out what the stream has buffered.
    pub fn flush(self) {
        // SAFETY: the variable always holds a stream.
        unsafe { libc::fflush(*self.variable()) };
    }

    /// Sends all that is written from now on to `sink`, with no buffer.
    ///
    /// # Safety
    /// No other thread may be running.
    pub unsafe fn redirect(self, sink: Sink) {
        unsafe extern "C" fn write(sink: *mut c_void, start: *const c_char, len: usize) -> isize {
            // SAFETY: the cookie is the sink, and the stream passes that many bytes.
            unsafe {
                let bytes: &[u8] = std::slice::from_raw_parts(start.cast(), len);
                std::mem::transmute::<*mut c_void, Sink>(sink)(bytes) as isize
            }
        }

        let functions = StreamFunctions { read: 0, write, seek: 0, close: 0 };
        // SAFETY: glibc lets a program assign to the variable, and no other thread reads it.
        unsafe {
            let stream = fopencookie(sink as *mut c_void, c"w".as_ptr(), functions);
            if !stream.is_null() {
                libc::setvbuf(stream, ptr::null_mut(), libc::_IONBF, 0);
                *self.variable() = stream;
            }
        }
    }
}
