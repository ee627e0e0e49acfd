//! One device from the host's side: its memory, and the conversation with its worker.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use offramp_core::check::Placement;
use offramp_plugin::Failure;
use offramp_plugin::table::MemoryKind;
use offramp_system::stderr;

use crate::arena::{Arena, Released};
use crate::local::{End, MAILBOXES, Socket};
use crate::memory::SharedMemory;
use crate::process::Worker;
use crate::protocol::{
    self, Answer, Batch, Channel, LastWords, MAX_COPY, Output, Ran, Reply, Request, Undelivered,
};
use crate::{lock, pages_of};

const UNSERVED: u8 = 0;
const IDLE: u8 = 1;
const BUSY: u8 = 2;

/// Why a request was not done.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// The worker, or its plugin, said no.
    Refused(String),
    /// Device code ended the worker.
    Fault(Box<LastWords>),
    /// The worker ended in this way, with no word.
    Gone(String),
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(why) => f.write_str(why),
            Self::Fault(words) => {
                write!(f, "a kernel {}", words.cause)?;
                words.line.iter().try_for_each(|line| write!(f, ", at {line}"))
            }
            Self::Gone(how) => write!(f, "its worker process {how}"),
        }
    }
}

/// A request that has been sent. It holds a mailbox until its reply is collected.
#[must_use]
pub struct Posted(usize);

pub struct Device {
    folder: PathBuf,
    plugin: &'static str,
    memory: SharedMemory,
    arena: Mutex<Arena>,
    /// What the worker must open or close before the next kernel. The lock is held until it has.
    protections: Mutex<Vec<(Range<usize>, bool)>>,
    shared_blocks: AtomicUsize,
    worker: OnceLock<Result<Worker, Trouble>>,
    started: OnceLock<Result<(), Trouble>>,
    mailboxes: [AtomicU8; MAILBOXES],
    ended: OnceLock<Trouble>,
    /// The thread that is ending the process, or 0.
    winding_up: AtomicI32,
    is_abandoned: AtomicBool,
    pub(crate) number: AtomicI32,
    /// In the order of loading.
    pub(crate) images: Mutex<Vec<usize>>,
}

fn guard_budget() -> usize {
    const USUAL_MAPPINGS: usize = 65_530;
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let limit = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(USUAL_MAPPINGS);
    // Half of the mappings are left for images and stacks.
    limit.min(USUAL_MAPPINGS) / 4
}

/// Writes a kernel's output to the program's own streams, so that it keeps its place.
fn print(output: &[Output]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        static stderr: *mut libc::FILE;
    }
    for Output { is_error, text } in output {
        // SAFETY: the buffer has that many bytes, and both are always streams.
        unsafe {
            libc::fwrite(
                text.as_ptr().cast(),
                1,
                text.len(),
                if *is_error { stderr } else { stdout },
            )
        };
    }
}

fn unexpected() -> Trouble {
    Trouble::Refused("the worker gave the wrong kind of answer".into())
}

impl Device {
    /// The worker starts when it is first needed.
    pub(crate) fn new(
        index: usize,
        capacity: usize,
        folder: PathBuf,
        plugin: &'static str,
    ) -> Result<Self, Failure> {
        let memory = SharedMemory::new(index, capacity)
            .map_err(|cause| Failure::new(format_args!("cannot make its memory: {cause}")))?;
        Ok(Self {
            folder,
            plugin,
            arena: Arena::new(memory.addresses.clone(), capacity, guard_budget()).into(),
            protections: vec![(Arena::always_open(&memory.addresses), true)].into(),
            memory,
            shared_blocks: AtomicUsize::new(0),
            worker: OnceLock::new(),
            started: OnceLock::new(),
            mailboxes: [const { AtomicU8::new(UNSERVED) }; _],
            ended: OnceLock::new(),
            winding_up: AtomicI32::new(0),
            is_abandoned: AtomicBool::new(false),
            number: AtomicI32::new(index as i32),
            images: Mutex::default(),
        })
    }

    /// The addresses that its blocks come from. An image's variables are elsewhere in the worker.
    pub fn addresses(&self) -> &Range<usize> {
        &self.memory.addresses
    }

    /// Where the host can use the `len` bytes at one of those addresses.
    #[inline]
    pub fn view(&self, address: usize, len: usize) -> Option<*mut u8> {
        self.memory.view(address, len)
    }

    /// Whether there is memory in which the host would see a kernel's work at once.
    pub fn shares_blocks(&self) -> bool {
        self.shared_blocks.load(Ordering::Relaxed) > 0
    }

    /// Whether this is the process that opened it, and not the child of a `fork`.
    pub fn is_ours(&self) -> bool {
        !self.is_abandoned.load(Ordering::Relaxed)
    }

    fn worker(&self) -> Result<&Worker, Trouble> {
        let start = || Worker::start(&self.folder, self.memory.file());
        let started =
            self.worker.get_or_init(|| start().map_err(|why| Trouble::Refused(why.to_string())));
        started.as_ref().map_err(Trouble::clone)
    }

    fn end_of<'a>(&'a self, worker: &'a Worker, posted: &Posted) -> End<'a> {
        // SAFETY: the mailbox is busy for as long as the `Posted` lives.
        unsafe { End::new(&self.memory.mailboxes()[posted.0], Some(worker.socket.as_fd())) }
    }

    /// The lowest mailbox that is free, so that a kernel tends to find its threads and caches warm.
    fn claim_mailbox(&self, worker: &Worker) -> Result<Posted, Trouble> {
        loop {
            if self.ended.get().is_some() {
                return Err(self.lost(worker, Undelivered::Lost));
            }
            for (index, state) in self.mailboxes.iter().enumerate() {
                let before = state.fetch_max(BUSY, Ordering::Acquire);
                if before == UNSERVED {
                    Socket(worker.socket.as_fd())
                        .name_mailbox(index as u8)
                        .map_err(|why| self.lost(worker, why))?;
                }
                if before != BUSY {
                    return Ok(Posted(index));
                }
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Learns why the worker has stopped answering.
    #[cold]
    fn lost(&self, worker: &Worker, why: Undelivered) -> Trouble {
        // A thread that outlives the program's destructors waits for the end, as it would in a kernel.
        let ender = || self.winding_up.load(Ordering::Relaxed);
        while ender() != 0 && ender() != rustix::thread::gettid().as_raw_pid() {
            std::thread::sleep(Duration::from_secs(1));
        }
        let learn = || {
            // A worker that only sent nonsense goes when it sees this.
            // SAFETY: the descriptor is open.
            unsafe { libc::shutdown(worker.socket.as_raw_fd(), libc::SHUT_WR) };
            let words = protocol::receive::<LastWords>(&mut Socket(worker.socket.as_fd()));
            let how = match (worker.end(), why) {
                (how, Undelivered::Lost) => how,
                (_, why) => format!("was stopped, since {why}"),
            };
            words.map_or(Trouble::Gone(how), |words| {
                print(&words.output);
                Trouble::Fault(words.into())
            })
        };
        self.ended.get_or_init(learn).clone()
    }

    fn post_unstarted(&self, request: &Request<'_>) -> Result<Posted, Trouble> {
        // A request that is too large is refused here, and the worker goes on.
        let message = protocol::encode(request)
            .map_err(|why| Trouble::Refused(format!("its worker cannot be asked: {why}")))?;
        let worker = self.worker()?;
        let posted = self.claim_mailbox(worker)?;
        self.end_of(worker, &posted).send(&message).map_err(|why| self.lost(worker, why))?;
        Ok(posted)
    }

    fn post(&self, request: &Request<'_>) -> Result<Posted, Trouble> {
        if !self.is_ours() {
            return Err(Trouble::Refused("its worker belongs to the parent of this fork".into()));
        }
        let start = || {
            let request =
                Request::Start { plugin: self.plugin.into(), memory: self.addresses().clone() };
            self.collect(self.post_unstarted(&request)?).map(drop)
        };
        self.started.get_or_init(start).clone()?;
        self.post_unstarted(request)
    }

    fn collect(&self, posted: Posted) -> Result<Answer, Trouble> {
        let worker = self.worker()?;
        let reply: Reply = protocol::receive(&mut self.end_of(worker, &posted))
            .map_err(|why| self.lost(worker, why))?;
        self.mailboxes[posted.0].store(IDLE, Ordering::Release);
        print(&reply.output);
        reply.answer.map_err(Trouble::Refused)
    }

    pub(crate) fn ask(&self, request: &Request<'_>) -> Result<Answer, Trouble> {
        self.collect(self.post(request)?)
    }

    /// Starts a batch, and samples the first accesses to each of `watches`.
    pub fn start_run(&self, batch: &Batch, watches: Vec<Range<usize>>) -> Result<Posted, Trouble> {
        let mut protections = lock(&self.protections);
        if !protections.is_empty() {
            self.ask(&Request::Protect(std::mem::take(&mut protections)))?;
        }
        drop(protections);
        self.post(&Request::Run { batch: Cow::Borrowed(batch), watches })
    }

    pub fn finish_run(&self, posted: Posted) -> Result<Ran, Trouble> {
        match self.collect(posted)? {
            Answer::Ran(ran) => Ok(ran),
            _ => Err(unexpected()),
        }
    }

    /// Runs a batch again, and gives the kernel and line that change the byte at `address`. The
    /// device is of no use afterwards.
    pub fn hunt(&self, batch: &Batch, address: usize) -> Option<(usize, Option<String>)> {
        match self.ask(&Request::Hunt { batch: Cow::Borrowed(batch), address }) {
            Ok(Answer::Culprit(culprit)) => culprit,
            _ => None,
        }
    }

    /// `file:line` for the first of these code addresses that is in a kernel's source.
    pub fn locate(&self, frames: &[usize]) -> Option<String> {
        match self.ask(&Request::Locate(frames.into())) {
            Ok(Answer::Line(line)) => line,
            _ => None,
        }
    }

    pub fn allocate(&self, size: usize, kind: MemoryKind) -> Result<Placement, Failure> {
        let is_shared = kind != MemoryKind::Device;
        // Held throughout, so that the worker opens and closes a slot in the order of its uses.
        let mut protections = lock(&self.protections);
        let placement = lock(&self.arena).allocate(size, is_shared).ok_or(Failure::OutOfMemory)?;
        if placement.is_guarded {
            protections.push((placement.open.clone(), true));
        }
        if is_shared {
            self.shared_blocks.fetch_add(1, Ordering::Relaxed);
            self.memory.share(&placement.open, true).map_err(|_| Failure::OutOfMemory)?;
        }
        Ok(placement)
    }

    /// Closes the pages of a block that its section, which has shrunk, no longer needs.
    pub fn narrow(&self, placement: &mut Placement) {
        let Placement { open, section, is_guarded: true, .. } = placement else { return };
        let kept = pages_of(section);
        let spare = [open.start..kept.start, kept.end..open.end].into_iter();
        lock(&self.protections).extend(spare.filter(|it| !it.is_empty()).map(|it| (it, false)));
        *open = kept;
    }

    pub fn release(&self, address: usize) -> Result<(), Failure> {
        /// A program that never launches must not queue changes without end.
        const MAX_QUEUED: usize = 1 << 16;
        let mut protections = lock(&self.protections);
        let Some(Released { placement, was_shared, discards }) = lock(&self.arena).release(address)
        else {
            return Err(Failure::new(format_args!("{address:#x} is not an allocated block")));
        };
        if discards {
            self.memory.discard(&placement.open);
        }
        if was_shared {
            self.shared_blocks.fetch_sub(1, Ordering::Relaxed);
            self.memory.share(&placement.open, false).map_err(Failure::new)?;
        }
        if placement.is_guarded {
            protections.push((placement.open, false));
        }
        if protections.len() >= MAX_QUEUED {
            self.ask(&Request::Protect(std::mem::take(&mut protections))).map_err(Failure::new)?;
        }
        Ok(())
    }

    /// # Safety
    /// `to` must have `len` bytes.
    pub unsafe fn read(&self, to: *mut u8, from: usize, len: usize) -> Result<(), Trouble> {
        if let Some(view) = self.view(from, len) {
            // SAFETY: the caller's promise, and the view has that many bytes.
            unsafe { to.copy_from(view, len) };
            return Ok(());
        }
        for offset in (0..len).step_by(MAX_COPY) {
            let (start, part) = (from.wrapping_add(offset), MAX_COPY.min(len - offset));
            match self.ask(&Request::Read(start..start.saturating_add(part)))? {
                // SAFETY: the caller's promise.
                Answer::Bytes(bytes) if bytes.len() == part => unsafe {
                    to.add(offset).copy_from(bytes.as_ptr(), part)
                },
                _ => return Err(unexpected()),
            }
        }
        Ok(())
    }

    /// # Safety
    /// `from` must have `len` bytes.
    pub(crate) unsafe fn write(
        &self,
        to: usize,
        from: *const u8,
        len: usize,
    ) -> Result<(), Trouble> {
        if let Some(view) = self.view(to, len) {
            // SAFETY: the caller's promise, and the view has that many bytes.
            unsafe { view.copy_from(from, len) };
            return Ok(());
        }
        (0..len).step_by(MAX_COPY).try_for_each(|offset| {
            // SAFETY: the caller's promise.
            let part =
                unsafe { std::slice::from_raw_parts(from.add(offset), MAX_COPY.min(len - offset)) };
            let (address, bytes) = (to.wrapping_add(offset), part.to_vec().into());
            self.ask(&Request::Write { address, bytes }).map(drop)
        })
    }

    /// Lets go of the worker in the child of a `fork`.
    pub(crate) fn abandon(&self) {
        if !self.is_abandoned.swap(true, Ordering::Relaxed)
            && let Some(Ok(worker)) = self.worker.get()
        {
            // SAFETY: a device is never dropped, and this one makes no more requests.
            unsafe { libc::close(worker.socket.as_raw_fd()) };
        }
    }

    /// Ends the worker, after the images' destructors if it is to be `tidy`.
    pub(crate) fn wind_up(&self, tidy: bool) {
        let Some(Ok(worker)) =
            self.worker.get().filter(|_| self.is_ours() && self.ended.get().is_none())
        else {
            return;
        };
        self.winding_up.store(rustix::thread::gettid().as_raw_pid(), Ordering::Relaxed);
        // Every mailbox is taken from other threads first, since their kernels need the images.
        let states: Vec<u8> =
            self.mailboxes.iter().map(|it| it.swap(BUSY, Ordering::Acquire)).collect();
        let images = std::mem::take(&mut *lock(&self.images));
        if tidy {
            if states.contains(&BUSY) {
                // The worker goes when the process does, which had better be soon.
                return;
            }
            for image in images.into_iter().rev() {
                let mut end = self.end_of(worker, &Posted(0));
                let asked = protocol::send(&mut end, &Request::Unload { image });
                match asked.and_then(|()| protocol::receive::<Reply>(&mut end)) {
                    Ok(reply) => print(&reply.output),
                    Err(why) => {
                        return stderr::error(format_args!("at exit, {}", self.lost(worker, why)));
                    }
                }
            }
        }
        self.ended.get_or_init(|| Trouble::Gone(worker.end()));
    }
}
