//! The transport to a worker on the same machine.
//!
//! One file in memory holds the mailboxes and then the device's memory. A socket asks for a thread to
//! serve a mailbox, carries the last words, and closes when either side ends.

use std::cell::{Cell, UnsafeCell};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::thread::futex::{self, Timespec};

use crate::protocol::{Channel, Lost, MAX_MESSAGE};

/// The descriptors that a worker starts with.
pub const SOCKET: RawFd = 3;
pub const FILE: RawFd = 4;

/// How many requests can be in progress at once. One byte names a mailbox.
pub const MAILBOXES: usize = 256;

/// Where the device's memory starts in the file.
pub const MEMORY_OFFSET: usize = MAILBOXES * size_of::<Mailbox>();

const CAPACITY: usize = (32 << 10) - 2 * size_of::<u32>();

/// How long to spin before sleeping. The longest outlasts the other side's waking up.
const LONGEST_SPIN: Duration = Duration::from_micros(100);
const SPINS_PER_CLOCK: u32 = 32;
/// After so many sleeps in a row, the longest spin is tried again.
const SLEEPS_PER_TRIAL: u32 = 128;
/// How often a sleeping host looks whether the worker is still there.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

const WORKERS_TURN: u32 = 1;
const HAS_SLEEPER: u32 = 2;
const HAS_MORE: u32 = 1 << 31;

/// The bytes belong to whichever side has the turn. All zeros gives it to the host.
#[repr(C)]
pub struct Mailbox {
    turn: AtomicU32,
    len: AtomicU32,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: the bytes are touched only through an `End`, and only in its turn.
unsafe impl Sync for Mailbox {}

/// One side's use of a mailbox.
pub struct End<'a> {
    mailbox: &'a Mailbox,
    /// The host's end has the socket. A worker has a thread that ends it when that closes.
    socket: Option<BorrowedFd<'a>>,
}

impl<'a> End<'a> {
    /// # Safety
    /// No other end of the same side may use the mailbox meanwhile.
    pub unsafe fn new(mailbox: &'a Mailbox, hosts_socket: Option<BorrowedFd<'a>>) -> Self {
        Self { mailbox, socket: hosts_socket }
    }

    fn own_turn(&self) -> u32 {
        if self.socket.is_some() { 0 } else { WORKERS_TURN }
    }

    fn pass_turn(&self) {
        let turn = &self.mailbox.turn;
        if turn.swap(self.own_turn() ^ WORKERS_TURN, Ordering::AcqRel) & HAS_SLEEPER != 0 {
            // The only errors are for a bad address.
            let _ = futex::wake(turn, futex::Flags::empty(), 1);
        }
    }

    fn await_turn(&self) -> Result<(), Lost> {
        let (turn, theirs) = (&self.mailbox.turn, self.own_turn() ^ WORKERS_TURN);
        let is_ours = || turn.load(Ordering::Acquire) & WORKERS_TURN != theirs;
        if is_ours() || spin_until(is_ours) {
            return Ok(());
        }
        while !is_ours() {
            let asleep = theirs | HAS_SLEEPER;
            let _ = turn.compare_exchange(theirs, asleep, Ordering::AcqRel, Ordering::Acquire);
            // An early return only means looking again.
            let _ =
                futex::wait(turn, futex::Flags::empty(), asleep, self.socket.and(Some(&PATIENCE)));
            if !is_ours() && self.socket.is_some_and(has_news) {
                return Err(Lost);
            }
        }
        Ok(())
    }
}

/// Spins for a while, and says whether `is_done`. Each failure halves the thread's next try, since a
/// kernel may be long or the two sides may share a processor. Yielding would be no better: on a busy
/// machine it costs a whole time slice.
fn spin_until(is_done: impl Fn() -> bool) -> bool {
    thread_local! {
        static SLEEPS: Cell<u32> = const { Cell::new(0) };
    }
    let sleeps = SLEEPS.get() % SLEEPS_PER_TRIAL;
    let deadline = Instant::now() + LONGEST_SPIN / 2u32.saturating_pow(sleeps);
    let look = |_| {
        std::hint::spin_loop();
        is_done()
    };
    while !(0..SPINS_PER_CLOCK).any(look) {
        if Instant::now() >= deadline {
            SLEEPS.set(sleeps + 1);
            return false;
        }
    }
    SLEEPS.set(0);
    true
}

/// Whether the worker has spoken its last words, or gone.
fn has_news(socket: BorrowedFd<'_>) -> bool {
    let mut asked = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one record.
    unsafe { libc::poll(&mut asked, 1, 0) > 0 }
}

impl Channel for End<'_> {
    fn send(&mut self, message: &[u8]) -> Result<(), Lost> {
        let mut rest = message;
        loop {
            let part;
            (part, rest) = rest.split_at(rest.len().min(CAPACITY));
            self.await_turn()?;
            // SAFETY: it is this side's turn.
            let bytes = unsafe { &mut *self.mailbox.bytes.get() };
            bytes[..part.len()].copy_from_slice(part);
            let more = if rest.is_empty() { 0 } else { HAS_MORE };
            self.mailbox.len.store(part.len() as u32 | more, Ordering::Relaxed);
            self.pass_turn();
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    fn receive(&mut self, message: &mut Vec<u8>) -> Result<(), Lost> {
        while message.len() <= MAX_MESSAGE {
            self.await_turn()?;
            let len = self.mailbox.len.load(Ordering::Relaxed);
            // SAFETY: it is this side's turn.
            let bytes = unsafe { &*self.mailbox.bytes.get() };
            message.extend_from_slice(bytes.get(..(len & !HAS_MORE) as usize).ok_or(Lost)?);
            if len & HAS_MORE == 0 {
                return Ok(());
            }
            self.pass_turn();
        }
        Err(Lost)
    }
}

/// The socket as a channel for one message, which ends when the sender does.
pub struct Farewell<'a>(pub BorrowedFd<'a>);

impl Channel for Farewell<'_> {
    fn send(&mut self, mut message: &[u8]) -> Result<(), Lost> {
        while !message.is_empty() {
            let (socket, start) = (self.0.as_raw_fd(), message.as_ptr().cast());
            // SAFETY: the buffer has that many bytes. The flag keeps SIGPIPE from the program.
            let sent = unsafe { libc::send(socket, start, message.len(), libc::MSG_NOSIGNAL) };
            match usize::try_from(sent) {
                Ok(sent) => message = &message[sent..],
                Err(_) if std::io::Error::last_os_error().raw_os_error() == Some(libc::EINTR) => {}
                Err(_) => return Err(Lost),
            }
        }
        Ok(())
    }

    fn receive(&mut self, message: &mut Vec<u8>) -> Result<(), Lost> {
        let mut part = [0u8; 1024];
        while message.len() <= MAX_MESSAGE {
            match rustix::io::read(self.0, &mut part) {
                Ok(0) | Err(Errno::CONNRESET) => return Ok(()),
                Ok(len) => message.extend_from_slice(&part[..len]),
                Err(Errno::INTR) => {}
                Err(_) => break,
            }
        }
        Err(Lost)
    }
}
