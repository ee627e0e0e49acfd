//! The conversation with one worker: starting it, its mailboxes, and learning why it has ended.

use std::fmt;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering};
use std::time::Duration;

use offramp_plugin::{Failure, Fault};
use offramp_system::stdio::CStream;
use offramp_system::{descriptor, stderr, thread};

use super::memory::SharedMemory;
use super::process::WorkerProcess;
use crate::protocol::{
    self, Answer, Channel, CrashReport, Output, Reply, StartMessage, Undelivered, VERSION,
    WorkerRequest,
};
use crate::transport::{MAILBOXES, MailboxEnd, Socket};

const UNSERVED: u8 = 0;
const IDLE: u8 = 1;
const BUSY: u8 = 2;

/// Why a request was not done.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// The worker, or its plugin, said no.
    Refused(Failure),
    /// Device code ended the worker.
    Crashed(Box<CrashReport>),
    /// The worker ended in this way, with no word.
    Gone(String),
}

impl Trouble {
    pub(super) fn refused(why: impl fmt::Display) -> Self {
        Self::Refused(Failure::new(why))
    }

    pub(super) fn unexpected() -> Self {
        Self::refused("the worker gave the wrong kind of answer")
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Refused(failure) => failure,
            Trouble::Gone(how) => Self::new(format_args!("its worker process {how}")),
            Trouble::Crashed(crash) => {
                let at: String =
                    crash.line().map(|line| format!(", at {line}")).unwrap_or_default();
                let fault = Fault::new(crash.cause.kind(), format!("a kernel {}{at}", crash.cause));
                Fault { place: crash.place.map(Into::into), ..fault }.into()
            }
        }
    }
}

/// A request that has been sent. It holds a mailbox until its reply is collected.
#[must_use]
pub struct Posted(usize);

pub(super) struct Connection {
    pub(super) memory: SharedMemory,
    folder: PathBuf,
    plugin: &'static str,
    worker: OnceLock<Result<WorkerProcess, Trouble>>,
    started: OnceLock<Result<(), Trouble>>,
    mailboxes: [AtomicU8; MAILBOXES],
    ended: OnceLock<Trouble>,
    /// The thread that is ending the process, or 0.
    ender: AtomicU32,
    is_abandoned: AtomicBool,
}

/// Writes a kernel's output to the program's own streams, so that it keeps its place.
pub fn print_output(output: &[Output]) {
    for Output { is_error, text } in output {
        if *is_error { CStream::Error } else { CStream::Out }.write(text);
    }
}

impl Connection {
    /// The worker in `folder` starts, with this plugin, when it is first needed.
    pub(super) fn new(memory: SharedMemory, folder: PathBuf, plugin: &'static str) -> Self {
        Self {
            memory,
            folder,
            plugin,
            worker: OnceLock::new(),
            started: OnceLock::new(),
            mailboxes: [const { AtomicU8::new(UNSERVED) }; _],
            ended: OnceLock::new(),
            ender: AtomicU32::new(0),
            is_abandoned: AtomicBool::new(false),
        }
    }

    pub(super) fn is_ours(&self) -> bool {
        !self.is_abandoned.load(Ordering::Relaxed)
    }

    pub(super) fn has_worker(&self) -> bool {
        self.is_ours() && matches!(self.worker.get(), Some(Ok(_)))
    }

    pub(super) fn ending(&self) -> Option<&Trouble> {
        self.ended.get().filter(|_| self.is_ours())
    }

    fn worker(&self) -> Result<&WorkerProcess, Trouble> {
        let start = || WorkerProcess::start(&self.folder, self.memory.file()?);
        self.worker
            .get_or_init(|| start().map_err(Trouble::refused))
            .as_ref()
            .map_err(Trouble::clone)
    }

    fn end_of<'a>(&'a self, worker: &'a WorkerProcess, posted: &Posted) -> MailboxEnd<'a> {
        // SAFETY: the mailbox is busy for as long as the `Posted` lives.
        unsafe {
            MailboxEnd::new(
                &self.memory.mailboxes()[posted.0],
                Some(worker.socket.unchecked().as_fd()),
            )
        }
    }

    /// The lowest mailbox that is free, so that a kernel tends to find its threads and caches warm.
    fn claim_mailbox(&self, worker: &WorkerProcess) -> Result<Posted, Trouble> {
        loop {
            if self.ended.get().is_some() {
                return Err(self.lost(worker, Undelivered::Lost));
            }
            for (index, state) in self.mailboxes.iter().enumerate() {
                let before: u8 = state.fetch_max(BUSY, Ordering::Acquire);
                if before == UNSERVED {
                    let socket = worker.socket.get().map_err(|_| Undelivered::Lost);
                    let named = socket.and_then(|it| Socket(it).name_mailbox(index as u8));
                    named.map_err(|why| self.lost(worker, why))?;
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
    fn lost(&self, worker: &WorkerProcess, why: Undelivered) -> Trouble {
        // A thread that outlives the program's destructors waits for the end, as it would in a kernel.
        while ![0, thread::id()].contains(&self.ender.load(Ordering::Relaxed)) {
            std::thread::sleep(Duration::from_secs(1));
        }

        let learn = || {
            let socket = match worker.socket.get() {
                Ok(socket) => socket,
                Err(why) => return Trouble::Gone(format!("is cut off, since {why}")),
            };
            // A worker that only sent nonsense goes when it sees this.
            let _ = socket.shutdown(Shutdown::Write);
            let crash = protocol::receive::<CrashReport>(&mut Socket(socket));
            let how: String = match (worker.end(), why) {
                (how, Undelivered::Lost) => how,
                (_, why) => format!("was stopped, since {why}"),
            };
            crash.map_or(Trouble::Gone(how), |crash| {
                print_output(&crash.output);
                Trouble::Crashed(crash.into())
            })
        };
        self.ended.get_or_init(learn).clone()
    }

    fn post_unstarted(&self, request: &WorkerRequest<'_>) -> Result<Posted, Trouble> {
        // A request that is too large is refused here, and the worker goes on.
        let message: Vec<u8> = protocol::encode(request)
            .map_err(|why| Trouble::refused(format_args!("its worker cannot be asked: {why}")))?;
        let worker: &WorkerProcess = self.worker()?;
        let posted: Posted = self.claim_mailbox(worker)?;
        self.end_of(worker, &posted).send(&message).map_err(|why| self.lost(worker, why))?;
        Ok(posted)
    }

    pub(super) fn post(&self, request: &WorkerRequest<'_>) -> Result<Posted, Trouble> {
        if !self.is_ours() {
            return Err(Trouble::refused("its worker belongs to the parent of this fork"));
        }
        let start = || {
            let (plugins, memory) = (vec![self.plugin.into()], Some(self.memory.addresses.clone()));
            let start = StartMessage { plugins, memory, ..StartMessage::default() };
            [WorkerRequest::Hello { version: VERSION }, WorkerRequest::Start(start.into())]
                .iter()
                .try_for_each(|request| self.collect(self.post_unstarted(request)?).map(drop))
        };
        self.started.get_or_init(start).clone()?;
        self.post_unstarted(request)
    }

    pub(super) fn collect(&self, posted: Posted) -> Result<Answer, Trouble> {
        let worker: &WorkerProcess = self.worker()?;
        let reply: Reply = protocol::receive(&mut self.end_of(worker, &posted))
            .map_err(|why| self.lost(worker, why))?;
        self.mailboxes[posted.0].store(IDLE, Ordering::Release);
        print_output(&reply.output);
        reply.answer.map_err(|refusal| Trouble::Refused(refusal.into()))
    }

    pub(super) fn ask(&self, request: &WorkerRequest<'_>) -> Result<Answer, Trouble> {
        self.collect(self.post(request)?)
    }

    /// Lets go of the worker in the child of a `fork`.
    pub(super) fn abandon(&self) {
        if !self.is_abandoned.swap(true, Ordering::Relaxed)
            && let Some(Ok(worker)) = self.worker.get()
            && let Ok(socket) = worker.socket.get()
        {
            // SAFETY: a device that has started is never dropped, and this one makes no more requests.
            unsafe { descriptor::close(socket.as_fd()) };
        }
    }

    /// Ends the worker. If there are `images`, they are unloaded first, which runs their destructors.
    pub(super) fn end(&self, images: Option<Vec<usize>>) {
        let is_running: bool = self.is_ours() && self.ended.get().is_none();
        let Some(Ok(worker)) = self.worker.get().filter(|_| is_running) else { return };
        self.ender.store(thread::id(), Ordering::Relaxed);

        // Every mailbox is taken from other threads first, since their kernels need the images.
        let states: Vec<u8> =
            self.mailboxes.iter().map(|it| it.swap(BUSY, Ordering::Acquire)).collect();
        if images.is_some() && states.contains(&BUSY) {
            // The worker goes when the process does, which had better be soon.
            return;
        }

        for image in images.into_iter().flatten().rev() {
            let mut end: MailboxEnd<'_> = self.end_of(worker, &Posted(0));
            let asked = protocol::send(&mut end, &WorkerRequest::Unload { image });
            match asked.and_then(|()| protocol::receive::<Reply>(&mut end)) {
                Ok(reply) => print_output(&reply.output),
                Err(why) => {
                    let failure = Failure::from(self.lost(worker, why));
                    return stderr::error(format_args!("at exit, {failure}"));
                }
            }
        }
        self.ended.get_or_init(|| Trouble::Gone(worker.end()));
    }
}
