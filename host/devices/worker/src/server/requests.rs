//! A worker's answers to the requests that need its shared memory or its probe. The rest go to its session.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::Instant;

use offramp_plugin::Failure;
use offramp_plugin::table::Queue;
use offramp_runtime::internal::Backend;
use offramp_system::shared_memory::{self, MapAt, PageAccess};
use offramp_system::{descriptor, process};

use super::probe::Probe;
use super::session::{self, Session};
use super::{crashes, images, kernels, output};
use crate::protocol::{
    self, Answer, Batch, Channel, MAX_COPY, Ran, Reply, StartMessage, Undelivered, WorkerRequest,
};
use crate::transport::MEMORY_OFFSET;

/// A worker uses only the first of its plugin's devices.
const DEVICE: i32 = 0;

static SESSION: OnceLock<Session> = OnceLock::new();

fn started() -> Result<&'static Session, Failure> {
    SESSION.get().ok_or_else(|| Failure::new("the worker has not started"))
}

fn backend() -> Result<&'static dyn Backend, Failure> {
    started().map(Session::backend)
}

/// `file` holds the device's memory.
pub(super) fn answer_for_ever<P: Probe>(
    mailbox: usize,
    file: BorrowedFd<'_>,
    mut channel: impl Channel,
) {
    loop {
        if let Err(why) = answer_next::<P>(mailbox, file, &mut channel) {
            // Rust's `stderr` is the descriptor itself, which `output` leaves alone.
            eprintln!("offramp-worker: error: {why}");
            process::exit_at_once(2)
        }
    }
}

fn answer_next<P: Probe>(
    mailbox: usize,
    file: BorrowedFd<'_>,
    channel: &mut impl Channel,
) -> Result<(), Undelivered> {
    let request: WorkerRequest<'_> = protocol::receive(channel)?;
    // SAFETY: the host keeps the plugin table's contract, which its runtime promised it.
    let answer = catch_unwind(AssertUnwindSafe(|| unsafe { answer::<P>(mailbox, file, request) }));
    let answer = answer.unwrap_or_else(|_| Err(Failure::new("the worker panicked")));
    protocol::send(channel, &Reply { output: output::take(), answer: answer.map_err(Into::into) })
}

fn start<P: Probe>(file: BorrowedFd<'_>, start: &StartMessage) -> Result<Answer, Failure> {
    let memory: Range<usize> = start
        .memory
        .clone()
        .ok_or_else(|| Failure::new("a worker needs its memory's addresses"))?;
    let part: Range<usize> = MEMORY_OFFSET..MEMORY_OFFSET.saturating_add(memory.len());
    shared_memory::map(file, part, MapAt::Exactly(memory.start), PageAccess::Closed).map_err(
        |why| Failure::new(format_args!("the worker cannot map the device's memory: {why}")),
    )?;
    P::start(memory);

    let (opened, offer) = Session::start(&start.plugins, start.share, &session::installed_plugin)?;
    crashes::install_handler::<P>();
    SESSION.get_or_init(|| opened);
    Ok(Answer::Started(offer.into()))
}

/// # Safety
/// The request's handles must be live, its pages the device's, and its kernels must take their parameters.
unsafe fn answer<P: Probe>(
    mailbox: usize,
    file: BorrowedFd<'_>,
    request: WorkerRequest<'_>,
) -> Result<Answer, Failure> {
    let done = |()| Answer::Done;
    // SAFETY: the caller vouches for the request.
    unsafe {
        match request {
            WorkerRequest::Hello { version } => session::greet(version),
            WorkerRequest::Start(message) => start::<P>(file, &message),

            WorkerRequest::Protect(changes) => protect(changes).map(done),
            WorkerRequest::Read(range) => read::<P>(range).map(|bytes| Answer::Bytes(bytes.into())),
            WorkerRequest::Write { address, bytes } => {
                copy::<P>(address, bytes.as_ptr().expose_provenance(), address, bytes.len())
                    .map(done)
            }

            WorkerRequest::Run { batch, watches } => {
                let (backend, began) = (backend()?, Instant::now());
                let (ran, samples) = P::sample(mailbox, &watches, || run(backend, mailbox, &batch));
                let nanoseconds = began.elapsed().as_nanos() as u64;
                let is_threaded: bool = images::any_starts_threads()
                    || batch.calls.iter().any(|call| call.shape.has_teams != 0);
                ran.map(|()| Answer::Ran(Ran { nanoseconds, samples, is_threaded }))
            }
            WorkerRequest::Hunt { batch, address } => {
                let backend: &dyn Backend = backend()?;
                let culprit = P::hunt(mailbox, address, || drop(run(backend, mailbox, &batch)));
                output::take();
                Ok(Answer::Culprit(culprit.map(|(kernel, frames)| (kernel, line_of(&frames)))))
            }
            WorkerRequest::Locate(frames) => Ok(Answer::Line(line_of(&frames))),
            other => started()?.answer(0, other),
        }
    }
}

fn line_of(frames: &[usize]) -> Option<String> {
    images::locate(frames).map(|line| line.to_string())
}

/// # Safety
/// The pages must be the device's memory.
unsafe fn protect(changes: Vec<(Range<usize>, bool)>) -> Result<(), Failure> {
    let changed = changes.into_iter().try_for_each(|(pages, is_open)| {
        let access = if is_open { PageAccess::Open } else { PageAccess::Closed };
        // SAFETY: Rust holds no reference to the device's memory.
        unsafe { shared_memory::protect(pages, access) }
    });
    changed.map_err(|why| Failure::new(format_args!("the worker cannot protect its memory: {why}")))
}

fn read<P: Probe>(range: Range<usize>) -> Result<Vec<u8>, Failure> {
    let len = range.len();
    if len > MAX_COPY {
        return Err(Failure::new(format_args!(
            "a read of {len} bytes is over the limit of {MAX_COPY}"
        )));
    }
    let mut bytes: Vec<u8> = vec![0; len];
    // SAFETY: the buffer is new, and that long.
    unsafe { copy::<P>(bytes.as_mut_ptr().expose_provenance(), range.start, range.start, len) }?;
    Ok(bytes)
}

/// A bad address is an error and not a fault. `device` is whichever end the host named.
///
/// # Safety
/// What is at `to` must not be in use as anything but device memory or a buffer.
unsafe fn copy<P: Probe>(to: usize, from: usize, device: usize, len: usize) -> Result<(), Failure> {
    // SAFETY: the caller vouches for what is at `to`, and the system checks both addresses.
    let copy = || unsafe { descriptor::copy_checked(to, from, len) };
    P::ignore(&(device..device.saturating_add(len)), copy).map_err(|_| {
        Failure::new(format_args!(
            "the {len} bytes at {device:#x} are not its memory, or are constant"
        ))
    })
}

/// # Safety
/// The kernels must be loaded, and take their parameters.
unsafe fn run(backend: &dyn Backend, mailbox: usize, batch: &Batch) -> Result<(), Failure> {
    let ran = batch.order.iter().try_for_each(|&index| {
        let call =
            batch.calls.get(usize::from(index)).ok_or_else(|| Failure::new("no such call"))?;
        crashes::running(mailbox, call.kernel);
        let mut queue = Queue::default();
        // SAFETY: the caller's promise.
        unsafe {
            let started = kernels::start(backend, DEVICE, call, &mut queue);
            started.and(backend.synchronize(DEVICE, &mut queue))
        }
    });
    crashes::running(mailbox, 0);
    ran
}
