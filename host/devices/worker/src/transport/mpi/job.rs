//! This process's part in an MPI job: joining it, messages that cannot wait for ever, and leaving.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use offramp_system::loader::Scope;
use offramp_system::sync::Mutex;
use offramp_system::{process, rank, stderr, thread};

use super::library::{Handle, MpiLibrary, Status, THREAD_SERIALIZED};
use crate::protocol::Undelivered;
use crate::transport::silence::Silence;

/// Why a program that has MPI is refused.
pub const USES_MPI: &str = "this program uses MPI itself, so --mpi cannot have its other ranks; \
    to run it on every rank, each with a device of its own, use `offramp run --bind-rank`";

/// MPI has no wait that sleeps. So a wait polls for this long, and then naps between looks.
const SPIN: Duration = Duration::from_micros(500);
/// The same, where ranks outnumber cores and one that spins holds up another.
const CROWDED_SPIN: Duration = Duration::from_micros(30);
/// The other rank may be waiting for this very core, so from then on a spin offers it up.
const YIELD_AFTER: Duration = Duration::from_micros(50);
/// A large message moves only while both ends poll, so its wait spins so many times longer.
const BULK_SPINS: u32 = 20;
/// A nap is this fraction of the wait so far, and so is the delay that it can add.
const NAP_SHARE: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(1);
const POLLS_PER_CLOCK: u32 = 8;

pub struct Job {
    library: MpiLibrary,
    /// Held for each call, and says whether calls may still be made. After a failure they may not,
    /// since one could finish a transfer whose buffer has gone.
    is_usable: Mutex<bool>,
    rank: u32,
    size: u32,
    spin: Duration,
    patience: Duration,
}

/// A send or a receive that has begun.
pub(super) struct InFlight(Handle);

/// What a wait is for.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    Message,
    Bulk,
}

/// Ends the process if `work`, which waits for every rank and cannot be cut short, outlasts `patience`.
fn within<T>(patience: Duration, what: &'static str, work: impl FnOnce() -> T) -> T {
    let is_done: Arc<AtomicBool> = Arc::default();
    let seen: Arc<AtomicBool> = Arc::clone(&is_done);
    // With no thread, there is only no limit.
    let _ = thread::spawn(move || {
        let mut silence = Silence::new(Some(patience));
        while !seen.load(Ordering::Relaxed) {
            if silence.go_on().is_err() {
                let (host, seconds) = (rank::host_name(), patience.as_secs());
                stderr::error(format_args!(
                    "on {host}, {what} has waited {seconds} s for the other ranks; --timeout sets the limit"
                ));
                process::exit_at_once(1);
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    });

    let result: T = work();
    is_done.store(true, Ordering::Relaxed);
    result
}

impl Job {
    /// Whether the process has an MPI library. Before [`Job::join`], that is the program's own.
    pub fn is_library_loaded() -> bool {
        Scope::GLOBAL.symbol(c"MPI_Init").is_some()
    }

    /// Joins the job, which a process can do once. With a `limit`, the others must join within that.
    pub fn join(patience: Duration, limit: Option<Duration>) -> Result<&'static Self, String> {
        let library = MpiLibrary::open()?;
        let (name, world) = (&library.name, library.world);
        let (mut provided, mut rank, mut size): (c_int, c_int, c_int) = (0, 0, 0);
        // SAFETY: MPI allows null for the program's arguments, and the rest are this function's own.
        let mut initialise = || unsafe {
            let (count, words) = (ptr::null_mut(), ptr::null_mut());
            (library.init_thread)(count, words, THREAD_SERIALIZED, &mut provided) == 0
                && (library.set_errhandler)(world, library.errors_return) == 0
                && (library.rank)(world, &mut rank) == 0
                && (library.size)(world, &mut size) == 0
        };
        let has_started: bool = match limit {
            Some(limit) => within(limit, "MPI_Init", initialise),
            None => initialise(),
        };
        if !has_started {
            return Err(format!("{name} does not start"));
        }

        if provided < THREAD_SERIALIZED {
            return Err(format!("{name} lacks MPI_THREAD_SERIALIZED"));
        }
        if size < 2 {
            return Err(format!(
                "{name} finds no other rank, so it is not this launcher's; \
                 set OFFRAMP_MPI_LIBRARY to the one that is"
            ));
        }

        let is_crowded: bool = rank::count_on_node().unwrap_or(1) as usize > thread::cores_online();
        Ok(Box::leak(Box::new(Self {
            library,
            is_usable: Mutex::new(true),
            rank: rank as u32,
            size: size as u32,
            spin: if is_crowded { CROWDED_SPIN } else { SPIN },
            patience,
        })))
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// Waits for every other rank to leave too.
    pub fn leave(&self) {
        if std::mem::replace(&mut self.is_usable.lock(), false) {
            // SAFETY: no other call is under way, and none will be made.
            within(self.patience, "MPI_Finalize", || unsafe { (self.library.finalize)() });
        }
    }

    #[inline]
    fn call(&self, call: impl FnOnce(&MpiLibrary) -> c_int) -> Result<(), Undelivered> {
        let mut is_usable = self.is_usable.lock();
        *is_usable = *is_usable && call(&self.library) == 0;
        if *is_usable { Ok(()) } else { Err(Undelivered::Lost) }
    }

    /// # Safety
    /// The buffer must have `len` bytes, which are MPI's until a test or a wait has ended the transfer.
    pub(super) unsafe fn begin_receiving(
        &self,
        (buffer, len): (*mut u8, usize),
        (rank, tag): (u32, c_int),
    ) -> Result<InFlight, Undelivered> {
        let mut request: Handle = 0;
        // SAFETY: the caller vouches for the buffer, and no frame's length is beyond a C `int`.
        self.call(|it| unsafe {
            (it.irecv)(
                buffer.cast(),
                len as c_int,
                it.byte,
                rank as c_int,
                tag,
                it.world,
                &mut request,
            )
        })?;
        Ok(InFlight(request))
    }

    pub(super) fn send(
        &self,
        bytes: &[u8],
        (rank, tag): (u32, c_int),
        silence: &mut Silence,
    ) -> Result<(), Undelivered> {
        let (start, len, mut request) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as c_int, 0);
        // SAFETY: MPI only reads the bytes, and has done so when the wait ends or is never called again.
        self.call(|it| unsafe {
            (it.isend)(start, len, it.byte, rank as c_int, tag, it.world, &mut request)
        })?;
        self.wait(&mut InFlight(request), Pace::Bulk, silence).map(drop)
    }

    /// Gives how many bytes have come.
    pub(super) fn receive(
        &self,
        into: &mut [u8],
        source: (u32, c_int),
        silence: &mut Silence,
    ) -> Result<usize, Undelivered> {
        // SAFETY: MPI has filled the buffer when the wait ends, or is never called again.
        let mut transfer =
            unsafe { self.begin_receiving((into.as_mut_ptr(), into.len()), source) }?;
        self.len_of(&self.wait(&mut transfer, Pace::Bulk, silence)?)
    }

    /// The length of the message that was received.
    pub(super) fn len_of(&self, status: &Status) -> Result<usize, Undelivered> {
        let mut count: c_int = 0;
        // SAFETY: a receive has filled the status.
        self.call(|it| unsafe { (it.get_count)(status, it.byte, &mut count) })?;
        usize::try_from(count).map_err(|_| Undelivered::Malformed)
    }

    #[inline]
    pub(super) fn test(&self, transfer: &mut InFlight) -> Result<Option<Status>, Undelivered> {
        let (mut is_done, mut status): (c_int, Status) = Default::default();
        // SAFETY: the request is live, or null once it is done.
        self.call(|it| unsafe { (it.test)(&mut transfer.0, &mut is_done, &mut status) })?;
        Ok((is_done != 0).then_some(status))
    }

    /// A look has found nothing. If that has gone on too long, the job is of no more use.
    pub(super) fn note_silence(&self, silence: &mut Silence) -> Result<(), Undelivered> {
        silence.go_on().inspect_err(|_| *self.is_usable.lock() = false)
    }

    pub(super) fn wait(
        &self,
        transfer: &mut InFlight,
        pace: Pace,
        silence: &mut Silence,
    ) -> Result<Status, Undelivered> {
        let spin: Duration = match pace {
            Pace::Message => self.spin,
            Pace::Bulk => self.spin * BULK_SPINS,
        };
        let (mut began, mut polls): (Option<Instant>, u32) = (None, POLLS_PER_CLOCK);
        loop {
            for _ in 0..polls {
                if let Some(status) = self.test(transfer)? {
                    silence.end();
                    return Ok(status);
                }
            }

            let waited: Duration = began.get_or_insert_with(Instant::now).elapsed();
            if waited > spin {
                self.note_silence(silence)?;
                std::thread::sleep(LONGEST_NAP.min(waited / NAP_SHARE));
                // One test to move what has come, and one to see it.
                polls = 2;
            } else if waited > YIELD_AFTER {
                std::thread::yield_now();
            }
        }
    }
}
