//! `offramp-worker`: the process in which one isolated device's kernels run.
//!
//! The main thread starts a thread for each mailbox that the host uses, and ends the process when
//! the host has gone. With `locate`, the program only turns addresses in files into a source line.

mod faults;
mod images;
mod instruction;
mod output;
mod serve;
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::ptr;

use offramp_isolation::local::{self, End, MAILBOXES, Mailbox, Socket};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

// SAFETY: the host starts a worker with both descriptors open, and nothing here closes them.
const SOCKET: BorrowedFd<'static> = unsafe { BorrowedFd::borrow_raw(local::SOCKET) };
// SAFETY: as above.
const FILE: BorrowedFd<'static> = unsafe { BorrowedFd::borrow_raw(local::FILE) };

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((mode, [])) if mode == "serve" => serve(),
        Some((mode, frames)) if mode == "locate" => {
            let line = offramp_lines::in_files(frames).unwrap_or_default();
            std::io::stdout().write_all(line.as_bytes())
        }
        _ => Err(std::io::Error::other("only Offramp's runtime runs this program")),
    };
    outcome.map_or_else(
        |why| {
            eprintln!("offramp-worker: error: {why}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Ends the process without its exit handlers, which kernels on other threads would not survive.
fn leave(status: i32) -> ! {
    // SAFETY: `_exit` takes any status.
    unsafe { libc::_exit(status) }
}

/// Under a debugger nothing is placed at random, and the host's addresses would be valid here too.
fn randomize_addresses() {
    const QUERY: libc::c_ulong = 0xFFFF_FFFF;
    // SAFETY: `personality` takes any value.
    let is_changed = unsafe {
        let persona = libc::personality(QUERY);
        persona > 0
            && persona & libc::ADDR_NO_RANDOMIZE != 0
            && libc::personality((persona & !libc::ADDR_NO_RANDOMIZE) as libc::c_ulong) >= 0
    };
    if let (true, Ok(program)) = (is_changed, std::env::current_exe()) {
        // If this fails, the worker goes on as it is.
        let _ = Command::new(program).arg("serve").exec();
    }
}

/// Drops what came from the host by accident: descriptors, such as a pipe whose reader waits for
/// its end, and signals that are meant for the program.
fn stand_apart() {
    // SAFETY: nothing here owns a higher descriptor yet, and the set is initialised before use.
    unsafe {
        libc::syscall(libc::SYS_close_range, local::FILE + 1, u32::MAX, 0);
        for descriptor in [local::SOCKET, local::FILE] {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2] {
            libc::signal(signal, libc::SIG_IGN);
        }
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}

/// A kernel gets as much stack as it would on the program's main thread.
fn stack_size() -> usize {
    getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).clamp(8 << 20, 1 << 30) as usize
}

fn serve() -> std::io::Result<()> {
    randomize_addresses();
    stand_apart();
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the file starts with the mailboxes, any bytes make one, and it stays mapped.
    let mailboxes: &'static [Mailbox; MAILBOXES] = unsafe {
        &*mm::mmap(ptr::null_mut(), local::MEMORY_OFFSET, access, MapFlags::SHARED, FILE, 0)?.cast()
    };
    output::capture();
    faults::catch()?;
    while let Ok(index) = Socket(SOCKET).next_mailbox().map(usize::from) {
        // SAFETY: the host names each mailbox once.
        let end = unsafe { End::new(&mailboxes[index], None) };
        let thread = std::thread::Builder::new().stack_size(stack_size());
        if let Err(why) = thread.spawn(move || serve::answer_for_ever(index, end)) {
            eprintln!("offramp-worker: error: cannot start a thread for a kernel: {why}");
            leave(2);
        }
    }
    leave(0)
}
