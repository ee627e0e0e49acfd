//! Descriptors that Offramp keeps open inside someone else's program.
//!
//! A program may close every descriptor, as a daemon does, and then get the same number for a file of its
//! own. Or it may start with a standard stream closed, and still print to that number.

use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, getrlimit};

/// A program gets the lowest free number, so it seldom comes to these. They are still in reach of `select`.
const HIGH_NUMBERS: u64 = 768;

const PAST_STANDARD_STREAMS: RawFd = libc::STDERR_FILENO + 1;

/// Which file a descriptor is open on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileIdentity(u64, u64);

impl FileIdentity {
    /// That of an open descriptor.
    pub fn of(descriptor: impl AsFd) -> io::Result<Self> {
        let status = rustix::fs::fstat(descriptor)?;
        Ok(Self(status.st_dev, status.st_ino))
    }
}

/// A file or socket that is used, and closed, only while its number still leads to it.
#[derive(Debug)]
pub struct GuardedFile<T: AsFd> {
    inner: ManuallyDrop<T>,
    identity: FileIdentity,
}

impl<T: AsFd + From<OwnedFd>> GuardedFile<T> {
    /// Moves it to a high number, so that no other thread is given that between a check and a write.
    pub fn new(opened: T) -> io::Result<Self> {
        let limit: u64 = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let least = (HIGH_NUMBERS.min(limit / 4 * 3) as RawFd).max(PAST_STANDARD_STREAMS);
        match fcntl_dupfd_cloexec(&opened, least) {
            Ok(moved) => Self::low(moved.into()),
            Err(_) => Self::low(opened),
        }
    }

    /// For one that is never written to again. A high number can cost milliseconds, as the table grows.
    pub fn low(mut opened: T) -> io::Result<Self> {
        if opened.as_fd().as_raw_fd() < PAST_STANDARD_STREAMS {
            opened = fcntl_dupfd_cloexec(&opened, PAST_STANDARD_STREAMS)?.into();
        }
        Ok(Self { identity: FileIdentity::of(&opened)?, inner: ManuallyDrop::new(opened) })
    }
}

impl<T: AsFd> GuardedFile<T> {
    /// It, unless the program has closed it. This is a system call.
    pub fn get(&self) -> io::Result<&T> {
        match FileIdentity::of(&*self.inner) {
            Ok(found) if found == self.identity => Ok(&self.inner),
            _ => Err(io::Error::other("the program has closed Offramp's descriptor")),
        }
    }

    /// It, with no check. This is only for what would not harm another file, such as a `poll`.
    pub fn unchecked(&self) -> &T {
        &self.inner
    }

    /// The file that it was opened on.
    pub fn identity(&self) -> FileIdentity {
        self.identity
    }
}

impl Read for &GuardedFile<UnixStream> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.get()?.read(into)
    }
}

impl Write for &GuardedFile<UnixStream> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.get()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As [`GuardedFile::unchecked`].
impl<T: AsFd> AsFd for GuardedFile<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl<T: AsFd> Drop for GuardedFile<T> {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_number_that_the_program_has_taken_is_neither_used_nor_closed() {
        let guarded = GuardedFile::new(File::open("/dev/null").unwrap()).unwrap();
        let number: RawFd = guarded.get().unwrap().as_raw_fd();
        let theirs = File::open("/dev/zero").unwrap();
        // SAFETY: the number is this test's own.
        unsafe { libc::dup2(theirs.as_raw_fd(), number) };

        assert!(guarded.get().is_err());
        drop(guarded);
        // SAFETY: as above.
        assert_eq!(unsafe { libc::close(number) }, 0);
    }
}
