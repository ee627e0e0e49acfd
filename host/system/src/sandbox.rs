//! A copy of the process that can affect nothing but its own memory.
//!
//! It has one thread, and a lock that another held stays locked. So nothing here allocates in the copy.

use std::ffi::{c_int, c_long};
use std::io::{self, Read};
use std::ops::Range;
use std::time::Duration;
use std::{mem, ptr};

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::signal::Signal;
use crate::{arch, memory, signal};

/// What the copy gets in place of any other system call.
pub const SIGSYS: c_int = libc::SIGSYS;

/// They change only the caller, or nothing.
const HARMLESS: [c_long; 16] = [
    libc::SYS_rt_sigreturn,
    libc::SYS_exit_group,
    libc::SYS_mprotect,
    libc::SYS_brk,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_getrusage,
    libc::SYS_times,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_getcwd,
    libc::SYS_sched_getaffinity,
];

/// They give no data, so a program that is told that they worked goes on as it would have.
const PRETENDED: [c_long; 12] = [
    libc::SYS_close,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_ftruncate,
    libc::SYS_lseek,
    libc::SYS_madvise,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_unlinkat,
    libc::SYS_mkdirat,
];

/// Zeros that a process shares with its copies.
pub struct SharedPages(Range<usize>);

impl SharedPages {
    /// At least `len` bytes.
    pub fn new(len: usize) -> io::Result<Self> {
        let (len, access) =
            (len.next_multiple_of(memory::page_size()), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: this asks for new memory.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::SHARED) }?;
        Ok(Self(start.expose_provenance()..start.addr() + len))
    }

    /// The first byte.
    pub fn start(&self) -> usize {
        self.0.start
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.0.start), self.0.len()) };
    }
}

/// What [`run_copy`] gives.
pub enum Copied {
    /// This is the copy, which has every signal blocked.
    Inside,
    /// The copy has ended.
    Ended {
        /// Whether it used up its time.
        is_timed_out: bool,
    },
}

/// Copies the process, and waits for the copy. No `fork` handler runs, and no signal or `wait` tells the
/// program of it.
///
/// # Safety
/// The copy must call [`confine`] before it does anything else that could be seen from outside.
pub unsafe fn run_copy() -> io::Result<Copied> {
    // SAFETY: the sets are plain data, the mask is put back, and the caller vouches for the copy.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let copy = libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) as libc::pid_t;
        if copy == 0 {
            return Ok(Copied::Inside);
        }

        let (failure, mut status) = (io::Error::last_os_error(), 0);
        while copy > 0
            && libc::waitpid(copy, &mut status, libc::__WCLONE) < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());

        let is_timed_out: bool =
            libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGPROF;
        if copy < 0 { Err(failure) } else { Ok(Copied::Ended { is_timed_out }) }
    }
}

/// Closes each mapping that other processes or devices can see changed, but for `kept`.
fn close_shared_memory(kept: &SharedPages) -> io::Result<()> {
    let mut maps =
        std::fs::File::from(fs::open(c"/proc/self/maps", OFlags::RDONLY, Mode::empty())?);
    // Only the start of a line matters: `7f01-7f02 rw-s`.
    let (mut buffer, mut line, mut len) = ([0_u8; 4096], [0_u8; 40], 0);
    loop {
        let count: usize = maps.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        for &byte in &buffer[..count] {
            if byte != b'\n' {
                line.get_mut(len).into_iter().for_each(|slot| *slot = byte);
                len += 1;
                continue;
            }

            let mut fields =
                line[..mem::take(&mut len).min(line.len())].split(|it| b"- ".contains(it));
            let mut address =
                || usize::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
            let (start, end) = address().zip(address()).ok_or(io::ErrorKind::InvalidData)?;
            let access: &[u8] = line.split(|&it| it == b' ').nth(1).unwrap_or_default();
            if matches!(access, [_, b'w', _, b's']) && start != kept.start() {
                let pages = ptr::with_exposed_provenance_mut(start);
                // SAFETY: the copy ends if it touches them.
                unsafe { mm::mprotect(pages, end - start, mm::MprotectFlags::empty()) }?;
            }
        }
    }
}

fn filter_system_calls() -> io::Result<()> {
    const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    const IF_EQUAL: u32 = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
    const IF_ANY_SET: u32 = libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K;
    const COUNT: usize = HARMLESS.len() + 8;
    const REFUSE: usize = COUNT - 2;
    const ALLOW: usize = COUNT - 1;

    let mut program = [libc::sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; COUNT];
    let mut next: usize = 0;
    // A jump names where it goes, and 0 stands for the next instruction.
    let mut add = |code: u32, k: u32, targets: [usize; 2]| {
        let [jt, jf] = targets.map(|target| target.saturating_sub(next + 1) as u8);
        program[next] = libc::sock_filter { code: code as u16, jt, jf, k };
        next += 1;
    };
    let flags_of_mmap = mem::offset_of!(libc::seccomp_data, args) + 3 * size_of::<u64>();
    add(LOAD, mem::offset_of!(libc::seccomp_data, arch) as u32, [0, 0]);
    add(IF_EQUAL, arch::AUDIT_ARCH, [0, REFUSE]);
    add(LOAD, mem::offset_of!(libc::seccomp_data, nr) as u32, [0, 0]);
    HARMLESS.iter().for_each(|&call| add(IF_EQUAL, call as u32, [ALLOW, 0]));
    add(IF_EQUAL, libc::SYS_mmap as u32, [0, REFUSE]);
    add(LOAD, flags_of_mmap as u32, [0, 0]);
    add(IF_ANY_SET, libc::MAP_ANONYMOUS as u32, [ALLOW, REFUSE]);
    add(libc::BPF_RET, libc::SECCOMP_RET_TRAP, [0, 0]);
    add(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, [0, 0]);

    let filter = libc::sock_fprog { len: COUNT as u16, filter: program.as_mut_ptr() };
    // SAFETY: the system copies the program.
    let has_failed: bool = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) != 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// An empty file, which stands for any that the copy opens to write.
#[derive(Clone, Copy)]
pub struct DummyFile(c_int);

/// Cuts the copy off from all but `kept`, and ends it after this much of the processor's time. From then
/// on it gets only the signals of faults, and [`SIGSYS`].
///
/// # Safety
/// This must be the copy, which must end if this fails.
pub unsafe fn confine(kept: &SharedPages, time: Duration) -> io::Result<DummyFile> {
    close_shared_memory(kept)?;
    let dummy =
        std::os::fd::IntoRawFd::into_raw_fd(fs::memfd_create(c"dummy", MemfdFlags::empty())?);
    signal::reset(libc::SIGPROF);

    let it_value =
        libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros().into() };
    // SAFETY: the records are plain data, and the calls change only this process.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::setitimer(
            libc::ITIMER_PROF,
            &libc::itimerval { it_interval: it_value, it_value },
            ptr::null_mut(),
        );
        let mut wanted = mem::zeroed();
        for number in [libc::SIGPROF, libc::SIGSEGV, libc::SIGTRAP, SIGSYS] {
            libc::sigaddset(&mut wanted, number);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &wanted, ptr::null_mut());
    }
    filter_system_calls().map(|()| DummyFile(dummy))
}

/// Ends the copy.
pub fn end() -> ! {
    loop {
        // SAFETY: this ends the process. A sanitizer's `_exit` would have things to say first.
        unsafe { libc::syscall(libc::SYS_exit_group, 0) };
    }
}

/// Answers the system call that raised `signal` as if it had worked, and says whether that was possible.
/// `sends` is given the bytes that it would have written out.
pub fn pretend(
    signal: &mut Signal<'_>,
    dummy: DummyFile,
    mut sends: impl FnMut(&Signal<'_>, Range<usize>),
) -> bool {
    let (call, [_, second, third, ..]) = signal.thread.system_call();
    let opens_anew = |flags: usize| flags as c_int & libc::O_CREAT != 0;
    let result: usize = match call as c_long {
        libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto => {
            sends(signal, second..second.saturating_add(third));
            third
        }
        libc::SYS_openat if opens_anew(third) => dummy.0 as usize,
        libc::SYS_ioctl if second == libc::TCGETS as usize => -libc::ENOTTY as usize,
        libc::SYS_futex if second as c_int & !libc::FUTEX_PRIVATE_FLAG == libc::FUTEX_WAKE => 0,
        call if PRETENDED.contains(&call) => 0,
        _ => return false,
    };
    signal.thread.set_result(result);
    true
}

/// Makes each call of the function at `address` go to `other`.
///
/// # Safety
/// This must be the copy, and `other` must suit the function's callers.
pub unsafe fn divert_function(address: usize, other: usize) -> io::Result<()> {
    let jump = arch::jump_to(other);
    let pages: Range<usize> = memory::pages_of(&(address..address + jump.len()));
    let access = mm::MprotectFlags::READ | mm::MprotectFlags::WRITE | mm::MprotectFlags::EXEC;
    // SAFETY: the caller's promise. The code is a private mapping, which no other thread runs.
    unsafe {
        mm::mprotect(ptr::with_exposed_provenance_mut(pages.start), pages.len(), access)?;
        ptr::with_exposed_provenance_mut::<u8>(address).copy_from(jump.as_ptr(), jump.len());
    }
    Ok(())
}
