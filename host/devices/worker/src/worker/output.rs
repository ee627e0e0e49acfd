//! Collecting what kernels print, for the host to write to the program's own streams.

use std::ffi::{c_char, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_isolation::lock;
use offramp_isolation::protocol::Output;

/// What is kept of one launch's output.
const MAX_BYTES: usize = 1 << 30;

static PRINTED: Mutex<(Vec<Output>, usize)> = Mutex::new((Vec::new(), 0));
static IS_ANY: AtomicBool = AtomicBool::new(false);

type Write = unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize;

/// glibc's `cookie_io_functions_t`.
#[repr(C)]
struct Functions {
    read: usize,
    write: Write,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
    fn fopencookie(
        cookie: *mut c_void,
        mode: *const c_char,
        functions: Functions,
    ) -> *mut libc::FILE;
}

unsafe extern "C" fn write(cookie: *mut c_void, start: *const c_char, len: usize) -> isize {
    // SAFETY: the stream passes that many bytes. They are copied before the lock is taken, since
    // they may be the kernel's own, and fault.
    let text = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), len) }.to_vec();
    let is_error = !cookie.is_null();
    let (pieces, total) = &mut *lock(&PRINTED);
    if *total + len > MAX_BYTES {
        return 0;
    }
    *total += len;
    match pieces.last_mut().filter(|last| last.is_error == is_error) {
        Some(last) => last.text.extend(text),
        None => pieces.push(Output { is_error, text: text.into() }),
    }
    IS_ANY.store(true, Ordering::Release);
    len as isize
}

/// Replaces C's `stdout` and `stderr`. No other thread may be running.
pub(crate) fn capture() {
    let streams =
        [(&raw mut stdout, std::ptr::null_mut()), (&raw mut stderr, std::ptr::dangling_mut())];
    for (variable, cookie) in streams {
        // SAFETY: glibc lets a program assign to both, and the cookie is never followed.
        unsafe {
            let stream =
                fopencookie(cookie, c"w".as_ptr(), Functions { read: 0, write, seek: 0, close: 0 });
            if !stream.is_null() {
                libc::setvbuf(stream, std::ptr::null_mut(), libc::_IONBF, 0);
                *variable = stream;
            }
        }
    }
}

/// All that has been printed since the last call.
pub(crate) fn take() -> Vec<Output> {
    if !IS_ANY.load(Ordering::Acquire) {
        return Vec::new();
    }
    let mut printed = lock(&PRINTED);
    IS_ANY.store(false, Ordering::Relaxed);
    std::mem::take(&mut *printed).0
}
