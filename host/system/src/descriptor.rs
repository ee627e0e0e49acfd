//! What `std` cannot do with a descriptor.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm;

/// Whether a read would return at once, with data or at the end.
pub fn is_readable(descriptor: BorrowedFd<'_>) -> bool {
    let mut asked = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one record.
    unsafe { libc::poll(&mut asked, 1, 0) > 0 }
}

/// Whether a write could start within a second.
pub fn is_soon_writable(descriptor: BorrowedFd<'_>) -> bool {
    let mut asked = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: there is one record.
    unsafe { libc::poll(&mut asked, 1, 1000) > 0 }
}

/// Replaces eight bytes of a file with one instruction, which no signal can cut short, even where they
/// lie on two pages. The file must be open for reading too, and have those bytes already.
pub fn store_at_once(file: BorrowedFd<'_>, offset: u64, bytes: [u8; 8]) -> io::Result<()> {
    let skipped: usize = offset as usize % crate::memory::page_size();
    let (start, len) = (offset - skipped as u64, skipped + bytes.len());
    if (rustix::fs::fstat(file)?.st_size as u64) < start + len as u64 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }

    let access = mm::ProtFlags::READ | mm::ProtFlags::WRITE;
    // SAFETY: the mapping is new and this function's own, and the file reaches to its end.
    unsafe {
        let pages = mm::mmap(ptr::null_mut(), len, access, mm::MapFlags::SHARED, file, start)?;
        pages.byte_add(skipped).cast::<u64>().write_unaligned(u64::from_ne_bytes(bytes));
        Ok(mm::munmap(pages, len)?)
    }
}

/// Sends all of `bytes`. A peer that has gone gives an error, and not the signal that would end the program.
pub fn send_all(socket: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let start = bytes.as_ptr().cast();
        // SAFETY: the buffer has that many bytes.
        let sent =
            unsafe { libc::send(socket.as_raw_fd(), start, bytes.len(), libc::MSG_NOSIGNAL) };
        match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
            Ok(sent) => bytes = &bytes[sent..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Copies `len` bytes by way of the kernel, so that a bad address gives an error and not a fault.
///
/// # Safety
/// Whatever is mapped at `to` must be the caller's to overwrite.
pub unsafe fn copy_checked(to: usize, from: usize, len: usize) -> io::Result<()> {
    let file = memfd_create("offramp-copy", MemfdFlags::CLOEXEC)?;
    let file_number = file.as_raw_fd();
    // SAFETY: the caller's promise, and the kernel checks both addresses.
    let is_copied = unsafe {
        libc::pwrite(file_number, ptr::with_exposed_provenance(from), len, 0) == len as isize
            && libc::pread(file_number, ptr::with_exposed_provenance_mut(to), len, 0)
                == len as isize
    };
    if is_copied { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
}

/// Takes standard input and output for the caller alone. Anything else then reads nothing from the
/// first, and what it writes to the second is added to the third file, which is in memory.
pub fn take_standard_streams() -> io::Result<[File; 3]> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let written = memfd_create("offramp-output", MemfdFlags::CLOEXEC)?;
    rustix::fs::fcntl_setfl(&written, rustix::fs::OFlags::APPEND)?;

    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(&written)?;
    Ok([input, output, written].map(File::from))
}

/// Closes a descriptor whose owner will never be dropped.
///
/// # Safety
/// Nothing may use or close it afterwards.
pub unsafe fn close(descriptor: BorrowedFd<'_>) {
    // SAFETY: the caller gives it up.
    unsafe { libc::close(descriptor.as_raw_fd()) };
}
