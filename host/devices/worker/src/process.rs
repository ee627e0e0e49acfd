//! Starting the worker program, and ending with it.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use std::time::Duration;

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::local;

const PROGRAM: &str = "offramp-worker";

/// The process that started the workers, or 0. The child of a `fork` has none.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// The thread that is running the process's last destructors, or 0.
static EXITING: AtomicI32 = AtomicI32::new(0);

pub(crate) struct Worker {
    pid: Pid,
    pub(crate) socket: OwnedFd,
}

/// Runs the worker program with each descriptor under its new number. Unlike `fork`, this runs no
/// handlers and copies no memory.
fn spawn(
    folder: &Path,
    arguments: &[&OsStr],
    passed: &[(BorrowedFd<'_>, RawFd)],
) -> io::Result<Pid> {
    let program = folder.join(PROGRAM);
    let words = [program.as_os_str()].into_iter().chain(arguments.iter().copied());
    let words: Vec<CString> =
        words.map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
    // What is preloaded into the program, and its tools, have no business in the worker.
    let kept = std::env::vars_os().filter(|(name, _)| name != "LD_PRELOAD" && name != "OMP_TOOL");
    let settings: Vec<CString> = (kept.chain([("OMP_TOOL".into(), "disabled".into())]))
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<_, _>>()?;
    let list = |strings: &[CString]| -> Vec<*mut c_char> {
        strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
    };
    // Copies above every new number, so that no move overwrites the source of another.
    let sources: Vec<OwnedFd> =
        passed.iter().map(|(fd, _)| fcntl_dupfd_cloexec(fd, 10)).collect::<Result<_, _>>()?;
    let (mut actions, mut pid) = (MaybeUninit::uninit(), 0);
    // SAFETY: the actions are initialised before use, and both lists end with null.
    let code = unsafe {
        let actions = actions.as_mut_ptr();
        libc::posix_spawn_file_actions_init(actions);
        for (source, (_, number)) in sources.iter().zip(passed) {
            libc::posix_spawn_file_actions_adddup2(actions, source.as_raw_fd(), *number);
        }
        let (argv, envp) = (list(&words), list(&settings));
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
    Pid::from_raw(pid).filter(|_| code == 0).ok_or_else(|| {
        let cause = io::Error::from_raw_os_error(code);
        io::Error::other(format!("cannot run {}: {cause}", program.display()))
    })
}

/// Waits for a child, and says how it ended. The program may have reaped it already.
fn reap(pid: Pid) -> String {
    loop {
        return match waitpid(Some(pid), WaitOptions::empty()) {
            Err(Errno::INTR) => continue,
            Ok(Some((_, status))) => match (status.terminating_signal(), status.exit_status()) {
                (Some(signal), _) => format!("was killed by signal {signal}"),
                (_, code) => format!("exited with status {}", code.unwrap_or_default()),
            },
            _ => "has gone".into(),
        };
    }
}

impl Worker {
    pub(crate) fn start(folder: &Path, file: BorrowedFd<'_>) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let passed = [(theirs.as_fd(), local::SOCKET), (file, local::FILE)];
        let pid = spawn(folder, &["serve".as_ref()], &passed)?;
        if OWNER.swap(std::process::id(), Ordering::Relaxed) == 0 {
            // SAFETY: the handler lives as long as the process, since a plugin is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        Ok(Self { pid, socket: ours.into() })
    }

    /// Tells the worker to go, waits for that, and says how it went.
    pub(crate) fn end(&self) -> String {
        // SAFETY: the descriptor is open.
        unsafe { libc::shutdown(self.socket.as_raw_fd(), libc::SHUT_RDWR) };
        reap(self.pid)
    }
}

/// A child that kept the sockets open would keep the workers alive after their host.
extern "C" fn in_child() {
    for (_, device) in crate::devices() {
        device.abandon();
    }
}

/// `file:line` for the first of these addresses, each in its ELF file, that is in a program's own
/// source. The worker program reads the debug information, so that no host need carry the code for it.
pub fn locate_in_file(folder: &Path, frames: &[(&Path, usize)]) -> Option<String> {
    let addresses: Vec<String> = frames.iter().map(|(_, address)| address.to_string()).collect();
    let pairs = frames.iter().zip(&addresses);
    let pairs = pairs.flat_map(|((file, _), address)| [file.as_os_str(), address.as_ref()]);
    let arguments: Vec<&OsStr> = ["locate".as_ref()].into_iter().chain(pairs).collect();
    let (reader, writer) = io::pipe().ok()?;
    let pid = spawn(folder, &arguments, &[(writer.as_fd(), 1)]).ok()?;
    drop(writer);
    let mut line = String::new();
    let read = File::from(OwnedFd::from(reader)).read_to_string(&mut line);
    reap(pid);
    read.ok().filter(|&len| len > 0).map(|_| line)
}

/// Ends every worker at once, for a program that is stopping.
pub fn end_workers() {
    crate::devices().for_each(|(_, device)| device.wind_up(false));
}

/// Holds a thread back for a while if another is ending the process. Ending the workers takes long
/// enough for it to reach libomp, which has shut down by then, and aborts.
#[inline]
pub fn give_way_to_exit() {
    let exiting = EXITING.load(Ordering::Relaxed);
    if exiting != 0 && exiting != rustix::thread::gettid().as_raw_pid() {
        std::thread::sleep(Duration::from_secs(2));
        // A destructor must be waiting for this thread.
        EXITING.store(0, Ordering::Relaxed);
    }
}

/// Destructors of any library may launch, and the loader may run this one before them. An exit handler
/// that is added now runs after them all.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn last(_: c_int, _: *mut c_void) {
        crate::plugin::before_winding_up();
        crate::devices().for_each(|(_, device)| device.wind_up(true));
    }
    extern "C" fn exiting() {
        if OWNER.load(Ordering::Relaxed) == std::process::id() {
            EXITING.store(rustix::thread::gettid().as_raw_pid(), Ordering::Relaxed);
            // SAFETY: the handler lives as long as the process.
            unsafe { on_exit(last, ptr::null_mut()) };
        }
    }
    exiting
};
