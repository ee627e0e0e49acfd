//! Answering the host's requests with the inner plugin.

use std::cell::Cell;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use offramp_plugin::Failure;
use offramp_plugin::table::{Launch, Queue, Shape};
use offramp_runtime::internal::{Backend, PluginSource};
use offramp_system::shared_memory::{self, MapAt, PageAccess};
use offramp_system::{descriptor, libomp, process};

use super::images::{self, DEVICE};
use super::probe::Probe;
use super::{crashes, output};
use crate::protocol::{
    self, Answer, Batch, Channel, KernelCall, MAX_COPY, Ran, Reply, Request, Undelivered,
};
use crate::transport::MEMORY_OFFSET;

static BACKEND: OnceLock<Arc<dyn Backend>> = OnceLock::new();

fn backend() -> Result<&'static dyn Backend, Failure> {
    BACKEND
        .get()
        .map(|backend| &**backend)
        .ok_or_else(|| Failure::new("the worker has not started"))
}

/// `file` holds the device's memory.
pub(super) fn answer_for_ever<P: Probe>(
    mailbox: usize,
    file: BorrowedFd<'_>,
    mut channel: impl Channel,
) {
    crashes::add_signal_stack();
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
    let request: Request<'_> = protocol::receive(channel)?;
    // SAFETY: the host keeps the plugin table's contract, which its runtime promised it.
    let answer = catch_unwind(AssertUnwindSafe(|| unsafe { answer::<P>(mailbox, file, request) }));
    let answer = answer.unwrap_or_else(|_| Err(Failure::new("the worker panicked")));
    protocol::send(channel, &Reply { output: output::take(), answer: answer.map_err(Into::into) })
}

fn start<P: Probe>(
    plugin: &str,
    file: BorrowedFd<'_>,
    memory: Range<usize>,
) -> Result<(), Failure> {
    let part: Range<usize> = MEMORY_OFFSET..MEMORY_OFFSET.saturating_add(memory.len());
    shared_memory::map(file, part, MapAt::Exactly(memory.start), PageAccess::Closed).map_err(
        |why| Failure::new(format_args!("the worker cannot map the device's memory: {why}")),
    )?;
    P::start(memory);

    let program = std::env::current_exe().map_err(Failure::new)?;
    let source = PluginSource::installed(program.parent().unwrap_or(&program), plugin);
    let backend: Arc<dyn Backend> = source.open(plugin).map_err(Failure::new)?;
    backend.start()?;
    backend.open(DEVICE)?;

    crashes::install_handler::<P>();
    BACKEND.get_or_init(|| backend);
    Ok(())
}

/// # Safety
/// The request's handles must be live, its pages the device's, and its kernels must take their parameters.
unsafe fn answer<P: Probe>(
    mailbox: usize,
    file: BorrowedFd<'_>,
    request: Request<'_>,
) -> Result<Answer, Failure> {
    let done = |()| Answer::Done;
    // SAFETY: the caller vouches for the request.
    unsafe {
        match request {
            Request::Start { plugin, memory } => start::<P>(&plugin, file, memory).map(done),
            Request::Load(load) => images::load(backend()?, *load),
            Request::Unload { image } => backend().map(|it| images::unload(it, image)).map(done),
            Request::Find { image, name, kind } => {
                let found: Option<usize> = backend()?.find_symbol(DEVICE, image, &name, kind)?;
                Ok(Answer::Address(found.unwrap_or(0)))
            }
            Request::Bind { image, import } => {
                backend()?.bind(DEVICE, image, &images::binding(&import)?).map(done)
            }
            Request::Link { image, providers } => {
                backend()?.link(DEVICE, image, &providers).map(done)
            }

            Request::Protect(changes) => protect(changes).map(done),
            Request::Read(range) => read::<P>(range).map(|bytes| Answer::Bytes(bytes.into())),
            Request::Write { address, bytes } => {
                copy::<P>(address, bytes.as_ptr().expose_provenance(), address, bytes.len())
                    .map(done)
            }

            Request::Run { batch, watches } => {
                let (backend, began) = (backend()?, Instant::now());
                let (ran, samples) = P::sample(mailbox, &watches, || run(backend, mailbox, &batch));
                let nanoseconds = began.elapsed().as_nanos() as u64;
                let is_threaded: bool = images::any_starts_threads()
                    || batch.calls.iter().any(|call| call.shape.has_teams != 0);
                ran.map(|()| Answer::Ran(Ran { nanoseconds, samples, is_threaded }))
            }
            Request::Hunt { batch, address } => {
                let backend: &dyn Backend = backend()?;
                let culprit = P::hunt(mailbox, address, || drop(run(backend, mailbox, &batch)));
                output::take();
                Ok(Answer::Culprit(culprit.map(|(kernel, frames)| (kernel, line_of(&frames)))))
            }
            Request::Locate(frames) => Ok(Answer::Line(line_of(&frames))),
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
        // SAFETY: the caller's promise.
        unsafe { launch(backend, call) }
    });
    crashes::running(mailbox, 0);
    ran
}

/// # Safety
/// As for [`run`].
unsafe fn launch(backend: &dyn Backend, call: &KernelCall) -> Result<(), Failure> {
    let relocated: Vec<usize>;
    let mut parameters: &[usize] = &call.parameters;
    if !call.values.is_empty() {
        let addresses = call.values.iter().map(|value| value.as_ptr().expose_provenance());
        relocated = addresses.chain(parameters.iter().copied().skip(call.values.len())).collect();
        parameters = &relocated;
    }

    limit_threads(&call.shape);
    let (launch, mut queue) =
        (Launch { parameters: parameters.into(), shape: call.shape }, Queue::default());
    // SAFETY: the caller's promise.
    unsafe {
        let started = backend.launch(DEVICE, call.kernel, &launch, &mut queue);
        started.and(backend.synchronize(DEVICE, &mut queue))
    }
}

/// clang sets the `thread_limit` of a region with no teams on the launching thread, which is not here.
fn limit_threads(shape: &Shape) {
    thread_local! {
        static LIMIT: Cell<u32> = const { Cell::new(0) };
    }
    let limit: u32 = if shape.has_teams == 0 { shape.threads[0] } else { 0 };
    if (LIMIT.replace(limit) != 0 || limit != 0)
        && let Some(libomp) = libomp::find()
    {
        libomp.limit_threads(limit);
    }
}
