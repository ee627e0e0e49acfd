//! The process in which kernels run: a worker beside the host, or a [`remote`] server.
//!
//! A worker's main thread starts a thread for each mailbox that the host uses, and ends the process
//! when the host has gone.

mod crashes;
mod images;
mod kernels;
mod memory;
mod output;
mod probe;
pub mod remote;
mod requests;
mod session;

use std::os::fd::{BorrowedFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::{io, ptr};

use offramp_system::process;
use offramp_system::shared_memory::{self, MapAt, PageAccess};
use offramp_system::signal::{self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};

pub use self::crashes::kernel_of;
pub use self::images::device_count;
pub use self::probe::Probe;
use crate::protocol;
use crate::transport::{self, MAILBOXES, Mailbox, MailboxEnd, Socket};

/// Under a debugger nothing is placed at random, and the host's addresses would be valid here too.
fn randomize_addresses() {
    if let (true, Ok(program)) = (process::allow_random_addresses(), std::env::current_exe()) {
        // If this fails, the worker goes on as it is.
        let _ = Command::new(program).arg("serve").exec();
    }
}

/// Drops the signals that are meant for the program, and the settings that came from it by accident.
fn reset_signals() {
    [SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2].into_iter().for_each(signal::ignore);
    [SIGALRM, SIGCHLD].into_iter().for_each(signal::reset);
    signal::unblock_all();
}

/// Serves the host until it has gone, and then ends the process.
///
/// # Safety
/// The process must be one that a host has started as its worker, and have done nothing else yet.
pub unsafe fn serve<P: Probe>() -> io::Result<()> {
    // SAFETY: the host starts a worker with this descriptor open, and a static is never dropped.
    static SOCKET: LazyLock<UnixStream> =
        LazyLock::new(|| unsafe { UnixStream::from_raw_fd(transport::SOCKET) });

    randomize_addresses();
    reset_signals();
    // SAFETY: nothing owns a higher descriptor yet, and nothing closes the file. One that came from
    // the host by accident may be a pipe whose reader waits for its end.
    let file: BorrowedFd<'static> = unsafe {
        process::keep_only_descriptors(&[transport::SOCKET, transport::FILE]);
        BorrowedFd::borrow_raw(transport::FILE)
    };

    let start =
        shared_memory::map(file, 0..transport::MEMORY_OFFSET, MapAt::Hint(0), PageAccess::Open)?;
    // SAFETY: the file starts with the mailboxes, any bytes make one, and it stays mapped.
    let mailboxes: &'static [Mailbox; MAILBOXES] = unsafe { &*ptr::with_exposed_provenance(start) };
    // SAFETY: no other thread is running yet.
    unsafe { output::capture() };
    // If the host has gone, there is no one to tell.
    crashes::catch::<P>(|crash| _ = protocol::send(&mut Socket(&SOCKET), crash))?;

    while let Ok(index) = Socket(&SOCKET).next_mailbox().map(usize::from) {
        // SAFETY: the host names each mailbox once.
        let end = unsafe { MailboxEnd::new(&mailboxes[index], None) };
        kernels::spawn(move || requests::answer_for_ever::<P>(index, file, end));
    }

    // Kernels on other threads would not survive the exit handlers.
    process::exit_at_once(0)
}
