//! Starting a helper program, and what that program does first.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fmt, io, ptr};

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid,
};

/// A program that this process has started.
#[derive(Clone, Copy, Debug)]
pub struct ChildProcess(Pid);

/// How a [`ChildProcess`] ended. It prints as the end of a sentence about the child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildEnding {
    /// It exited, with this status.
    Exited(i32),
    /// This signal killed it.
    Killed(i32),
    /// The program has waited for it already.
    Unknown,
}

impl fmt::Display for ChildEnding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(out, "exited with status {status}"),
            Self::Killed(signal) => write!(out, "was killed by signal {signal}"),
            Self::Unknown => write!(out, "has gone"),
        }
    }
}

fn null_terminated(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

impl ChildProcess {
    /// Starts `program`, which gets each of `passed` under the number beside it.
    ///
    /// `std::process` would `fork` to pass descriptors, and so run every library's handlers.
    pub fn spawn(
        program: &Path,
        arguments: &[&OsStr],
        environment: impl IntoIterator<Item = (OsString, OsString)>,
        passed: &[(BorrowedFd<'_>, RawFd)],
    ) -> io::Result<Self> {
        let words = [program.as_os_str()].into_iter().chain(arguments.iter().copied());
        let words: Vec<CString> =
            words.map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let settings: Vec<CString> = (environment.into_iter())
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
            .collect::<Result<_, _>>()?;
        let argv: Vec<*mut c_char> = null_terminated(&words);
        let envp: Vec<*mut c_char> = null_terminated(&settings);

        // Copies above every new number, so that no move overwrites the source of another.
        let above: RawFd = passed.iter().map(|(_, number)| number + 1).max().unwrap_or(0);
        let sources: Vec<OwnedFd> = passed
            .iter()
            .map(|(fd, _)| fcntl_dupfd_cloexec(fd, above))
            .collect::<Result<_, _>>()?;

        let mut actions = MaybeUninit::uninit();
        let mut pid: libc::pid_t = 0;
        // SAFETY: the actions are initialised before use, and both lists end with null.
        let code = unsafe {
            let actions = actions.as_mut_ptr();
            libc::posix_spawn_file_actions_init(actions);
            for (source, (_, number)) in sources.iter().zip(passed) {
                libc::posix_spawn_file_actions_adddup2(actions, source.as_raw_fd(), *number);
            }
            let code = libc::posix_spawn(
                &mut pid,
                argv[0],
                actions,
                ptr::null(),
                argv.as_ptr(),
                envp.as_ptr(),
            );
            libc::posix_spawn_file_actions_destroy(actions);
            code
        };

        Pid::from_raw(pid).filter(|_| code == 0).map(Self).ok_or_else(|| {
            let cause = io::Error::from_raw_os_error(code);
            io::Error::other(format!("cannot run {}: {cause}", program.display()))
        })
    }

    /// Waits for it to end.
    pub fn reap(self) -> ChildEnding {
        loop {
            return match waitpid(Some(self.0), WaitOptions::empty()) {
                Err(Errno::INTR) => continue,
                Ok(Some((_, status))) => match status.terminating_signal() {
                    Some(signal) => ChildEnding::Killed(signal),
                    None => ChildEnding::Exited(status.exit_status().unwrap_or_default()),
                },
                _ => ChildEnding::Unknown,
            };
        }
    }
}

/// Kills a child that has not been waited for, and all that it has started. A process group would do
/// that, but would also take the terminal from a command that asks for a password.
pub fn kill_with_descendants(child: u32) {
    let parent_of = |pid: u32| {
        let status: String = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse::<u32>().ok()
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut others: Vec<(u32, Option<u32>)> = pids.map(|pid| (pid, parent_of(pid))).collect();

    let mut doomed: Vec<u32> = vec![child];
    while let Some(pid) = doomed.pop() {
        doomed.extend(others.extract_if(.., |(_, parent)| *parent == Some(pid)).map(|it| it.0));
        // It may have ended by itself.
        let _ = Pid::from_raw(pid.cast_signed()).map(|pid| kill_process(pid, Signal::KILL));
    }
}

/// Closes every descriptor above those in `kept`, and keeps those from any program that this one starts.
///
/// # Safety
/// Nothing in the process may own a higher descriptor.
pub unsafe fn keep_only_descriptors(kept: &[RawFd]) {
    let highest: RawFd = kept.iter().copied().fold(libc::STDERR_FILENO, RawFd::max);
    // SAFETY: the caller's promise. The flag changes nothing within this process.
    unsafe {
        libc::syscall(libc::SYS_close_range, highest + 1, u32::MAX, 0);
        for &descriptor in kept {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
}

/// Undoes a debugger's request that nothing be placed at random. Says whether there was one, in which case
/// the program must start again to get random addresses.
pub fn allow_random_addresses() -> bool {
    const QUERY: libc::c_ulong = 0xFFFF_FFFF;
    // SAFETY: `personality` takes any value.
    unsafe {
        let persona = libc::personality(QUERY);
        persona > 0
            && persona & libc::ADDR_NO_RANDOMIZE != 0
            && libc::personality((persona & !libc::ADDR_NO_RANDOMIZE) as libc::c_ulong) >= 0
    }
}

/// Has the kernel kill the command's process when the thread that starts it ends.
pub fn end_with_parent(command: &mut Command) {
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}
