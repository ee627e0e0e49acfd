//! The transport to a worker on the same machine.
//!
//! One file in memory holds the mailboxes and then the device's memory. A socket asks for a thread to
//! serve a mailbox, carries a crash report, and closes when either side ends.

use std::cell::{Cell, UnsafeCell};
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use offramp_system::{descriptor, shared_memory};

use crate::protocol::{Channel, Undelivered, checked_len};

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
const PATIENCE: Duration = Duration::from_millis(20);

const WORKERS_TURN: u32 = 1;
const HAS_SLEEPER: u32 = 2;

/// The bytes belong to whichever side has the turn. All zeros gives it to the host.
#[repr(C)]
pub struct Mailbox {
    turn: AtomicU32,
    /// How much of the message is left, with the part that is here.
    left: AtomicU32,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: the bytes are touched only through an `MailboxEnd`, and only in its turn.
unsafe impl Sync for Mailbox {}

/// One side's use of a mailbox.
pub struct MailboxEnd<'a> {
    mailbox: &'a Mailbox,
    /// The host's end has the socket. A worker has a thread that ends it when that closes.
    socket: Option<BorrowedFd<'a>>,
}

impl<'a> MailboxEnd<'a> {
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
            shared_memory::wake_one(turn);
        }
    }

    fn await_turn(&self) -> Result<(), Undelivered> {
        let (turn, theirs) = (&self.mailbox.turn, self.own_turn() ^ WORKERS_TURN);
        let is_ours = || turn.load(Ordering::Acquire) & WORKERS_TURN != theirs;
        if is_ours() || spin_until(is_ours) {
            return Ok(());
        }
        while !is_ours() {
            let asleep = theirs | HAS_SLEEPER;
            let _ = turn.compare_exchange(theirs, asleep, Ordering::AcqRel, Ordering::Acquire);
            shared_memory::sleep_on(turn, asleep, self.socket.and(Some(PATIENCE)));
            // The socket has news only if the worker has crashed or gone.
            if !is_ours() && self.socket.is_some_and(descriptor::is_readable) {
                return Err(Undelivered::Lost);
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

impl Channel for MailboxEnd<'_> {
    fn send(&mut self, message: &[u8]) -> Result<(), Undelivered> {
        let mut rest = message;
        loop {
            let left = checked_len(rest.len())?;
            let part;
            (part, rest) = rest.split_at(rest.len().min(CAPACITY));
            self.await_turn()?;
            // SAFETY: it is this side's turn.
            let bytes = unsafe { &mut *self.mailbox.bytes.get() };
            bytes[..part.len()].copy_from_slice(part);
            self.mailbox.left.store(left, Ordering::Relaxed);
            self.pass_turn();
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    fn receive(&mut self) -> Result<Vec<u8>, Undelivered> {
        self.await_turn()?;
        let left = || self.mailbox.left.load(Ordering::Relaxed) as usize;
        let len = checked_len(left())? as usize;
        let mut message: Vec<u8> = Vec::new();
        loop {
            // SAFETY: it is this side's turn.
            let bytes = unsafe { &*self.mailbox.bytes.get() };
            message.extend_from_slice(&bytes[..CAPACITY.min(len - message.len())]);
            if message.len() == len {
                return Ok(message);
            }
            self.pass_turn();
            self.await_turn()?;
            if left() != len - message.len() {
                return Err(Undelivered::Malformed);
            }
        }
    }
}

/// The socket. As a channel, it carries each message after its length.
pub struct Socket<'a>(pub &'a UnixStream);

impl Socket<'_> {
    /// Asks the worker for a thread to serve a mailbox.
    pub fn name_mailbox(&self, index: u8) -> Result<(), Undelivered> {
        self.write(&[index])
    }

    /// Waits for the host to name a mailbox.
    pub fn next_mailbox(&self) -> Result<u8, Undelivered> {
        self.read().map(u8::from_le_bytes)
    }

    fn write(&self, bytes: &[u8]) -> Result<(), Undelivered> {
        descriptor::send_all(self.0.as_fd(), bytes).map_err(|_| Undelivered::Lost)
    }

    fn read<const LEN: usize>(&self) -> Result<[u8; LEN], Undelivered> {
        let (mut socket, mut bytes) = (self.0, [0u8; LEN]);
        socket.read_exact(&mut bytes).map_err(|_| Undelivered::Lost)?;
        Ok(bytes)
    }
}

impl Channel for Socket<'_> {
    fn send(&mut self, message: &[u8]) -> Result<(), Undelivered> {
        self.write(&checked_len(message.len())?.to_le_bytes())?;
        self.write(message)
    }

    fn receive(&mut self) -> Result<Vec<u8>, Undelivered> {
        let len = checked_len(u32::from_le_bytes(self.read()?) as usize)?;
        let mut message: Vec<u8> = Vec::new();
        let read = self.0.take(len.into()).read_to_end(&mut message);
        if read.is_ok_and(|read| read == len as usize) {
            Ok(message)
        } else {
            Err(Undelivered::Lost)
        }
    }
}
