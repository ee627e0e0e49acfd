//! Writing messages in a way that cannot hang, panic or end the program.

use std::fs::File;
use std::io::{self, Write};
use std::mem::{self, ManuallyDrop};
use std::os::fd::FromRawFd;
use std::{fmt, ptr};

use crate::rank;
use crate::text::printable_lines;

/// Writes to standard error with no lock, so that it works after `fork`, and ignores failure, so that
/// logging never changes the outcome. Control codes, which a file's name may hold, are spelled out.
pub fn write(text: &str) {
    let text: &str = &printable_lines(text);
    // SAFETY: `errno` is this thread's. The descriptor is only written to, and is never closed here.
    unsafe {
        let errno = *libc::__errno_location();
        let _ = write_unsignalled(&ManuallyDrop::new(File::from_raw_fd(libc::STDERR_FILENO)), text);
        *libc::__errno_location() = errno;
    }
}

/// Writes `parts` to standard error with nothing but system calls, for a signal handler.
pub fn write_in_handler(parts: &[&[u8]]) {
    for part in parts {
        // SAFETY: the buffer has that many bytes.
        unsafe { libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len()) };
    }
}

/// Writes all of `text`. A pipe whose reader has gone gives an error, and not the signal that would
/// end the program.
pub fn write_unsignalled(mut file: &File, text: &str) -> io::Result<()> {
    // SAFETY: zeros are valid sets, which are this function's own, and only this thread's mask changes.
    unsafe {
        let [mut pipe, mut before]: [libc::sigset_t; 2] = mem::zeroed();
        libc::sigaddset(&mut pipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
        let written = file.write_all(text.as_bytes());
        if written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            libc::sigtimedwait(&pipe, ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        written
    }
}

/// Writes a warning's line.
pub fn warn(message: fmt::Arguments<'_>) {
    write(&format!("{}: warning: {message}\n", rank::prefix()));
}

/// Writes an error's line.
pub fn error(message: fmt::Arguments<'_>) {
    write(&format!("{}: error: {message}\n", rank::prefix()));
}
