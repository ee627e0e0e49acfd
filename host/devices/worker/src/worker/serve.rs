//! Answering the host's requests with the inner plugin.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;
use std::time::Instant;

use offramp_isolation::protocol::{
    self, Answer, Batch, Call, Channel, MAX_COPY, Ran, Reply, Request, Undelivered,
};
use offramp_isolation::{inner, local};
use offramp_plugin::table::{Launch, Queue, Shape};
use offramp_plugin::{Driver, Failure};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::{FILE, faults, images, output, watch};

/// A worker uses only the first of its plugin's devices.
pub(crate) const DEVICE: i32 = 0;

/// A hunt runs kernels on data that they have already changed, so they may never end.
const HUNT_SECONDS: u32 = 5;
/// Another thread may make the write while its page is open for a step.
const HUNT_ATTEMPTS: usize = 256;

static DRIVER: OnceLock<Driver> = OnceLock::new();

pub(crate) fn answer_for_ever(mailbox: usize, mut channel: impl Channel) {
    faults::add_signal_stack();
    loop {
        if let Err(why) = answer_next(mailbox, &mut channel) {
            // Rust's `stderr` is the descriptor itself, which `output` leaves alone.
            eprintln!("offramp-worker: error: {why}");
            crate::leave(2)
        }
    }
}

fn answer_next(mailbox: usize, channel: &mut impl Channel) -> Result<(), Undelivered> {
    let request: Request<'_> = protocol::receive(channel)?;
    // SAFETY: the host keeps the plugin table's contract, which its runtime promised it.
    let answer = catch_unwind(AssertUnwindSafe(|| unsafe { answer(mailbox, request) }));
    let answer = answer.unwrap_or_else(|_| Err(Failure::new("the worker panicked")));
    let reply = Reply { output: output::take(), answer: answer.map_err(|why| why.to_string()) };
    protocol::send(channel, &reply)
}

fn start(plugin: &str, memory: Range<usize>) -> Result<(), Failure> {
    let flags = MapFlags::SHARED | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
    let (start, offset) = (ptr::without_provenance_mut(memory.start), local::MEMORY_OFFSET as u64);
    // SAFETY: the flags keep any existing mapping.
    unsafe {
        mm::mmap(start, memory.len(), ProtFlags::empty(), flags, FILE, offset)
            .and_then(|start| mm::madvise(start, memory.len(), Advice::LinuxDontDump))
    }
    .map_err(|why| {
        Failure::new(format_args!("the worker cannot map the device's memory: {why}"))
    })?;
    watch::BLOCKS.get_or_init(|| memory);
    let program = std::env::current_exe().map_err(Failure::new)?;
    let table = inner::table(program.parent().unwrap_or(&program), plugin).map_err(Failure::new)?;
    // SAFETY: the table is an installed plugin's, which stays loaded.
    let driver = unsafe { Driver::new(table) }.map_err(Failure::new)?;
    driver.start()?;
    driver.open(DEVICE)?;
    crate::faults::install_handler();
    DRIVER.get_or_init(|| driver);
    Ok(())
}

/// # Safety
/// The request's handles must be live, and its kernels must take their parameters.
unsafe fn answer(mailbox: usize, request: Request<'_>) -> Result<Answer, Failure> {
    let driver = || DRIVER.get().ok_or_else(|| Failure::new("the worker has not started"));
    // SAFETY: the caller's promise.
    unsafe {
        match request {
            Request::Start { plugin, memory } => start(&plugin, memory)?,
            Request::Load(load) => return images::load(driver()?, *load),
            Request::Unload { image } => images::unload(driver()?, image),
            Request::Find { image, name, kind } => {
                let found: Option<usize> = driver()?.find_symbol(DEVICE, image, &name, kind)?;
                return Ok(Answer::Address(found.unwrap_or(0)));
            }
            Request::Bind { image, import } => {
                driver()?.bind(DEVICE, image, &images::binding(&import)?)?
            }
            Request::Link { image, providers } => driver()?.link(DEVICE, image, &providers)?,
            Request::Protect(changes) => (changes
                .into_iter()
                .try_for_each(|(pages, is_open)| watch::protect(pages, is_open)))
            .map_err(|why| {
                Failure::new(format_args!("the worker cannot protect its memory: {why}"))
            })?,
            Request::Read(range) => return read(range).map(|bytes| Answer::Bytes(bytes.into())),
            Request::Write { address, bytes } => {
                copy(address, bytes.as_ptr().expose_provenance(), address, bytes.len())?
            }
            Request::Run { batch, watches } => {
                let (driver, began) = (driver()?, Instant::now());
                let (ran, samples) =
                    watch::sample(mailbox, &watches, || run(driver, mailbox, &batch));
                let nanoseconds = began.elapsed().as_nanos() as u64;
                let is_threaded = images::any_starts_threads()
                    || batch.calls.iter().any(|call| call.shape.has_teams != 0);
                return ran.map(|()| Answer::Ran(Ran { nanoseconds, samples, is_threaded }));
            }
            Request::Hunt { batch, address } => {
                let (driver, began) = (driver()?, Instant::now());
                libc::alarm(HUNT_SECONDS);
                keep_to_one_core();
                let mut attempts = (0..HUNT_ATTEMPTS).take_while(|_| began.elapsed().as_secs() < 2);
                let again = || drop(run(driver, mailbox, &batch));
                let culprit = attempts.find_map(|_| watch::hunt(mailbox, address, again));
                output::take();
                return Ok(Answer::Culprit(
                    culprit.map(|(kernel, frames)| (kernel, images::locate(&frames))),
                ));
            }
            Request::Locate(frames) => return Ok(Answer::Line(images::locate(&frames))),
        }
    }
    Ok(Answer::Done)
}

/// Threads that run side by side can keep slipping through a page that is open for another's step. A
/// thread that cannot be moved only makes the hunt less sure.
fn keep_to_one_core() {
    use rustix::thread::{CpuSet, Pid, sched_getcpu, sched_setaffinity};
    let mut core = CpuSet::new();
    core.set(sched_getcpu().min(CpuSet::MAX_CPU - 1));
    for task in std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let thread = task.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
        let _ = sched_setaffinity(thread, &core);
    }
}

fn read(range: Range<usize>) -> Result<Vec<u8>, Failure> {
    let len = range.len();
    if len > MAX_COPY {
        return Err(Failure::new(format_args!(
            "a read of {len} bytes is over the limit of {MAX_COPY}"
        )));
    }
    let mut bytes: Vec<u8> = vec![0; len];
    // SAFETY: the buffer is new, and that long.
    unsafe { copy(bytes.as_mut_ptr().expose_provenance(), range.start, range.start, len) }?;
    Ok(bytes)
}

/// Copies through a file, so that a bad address is an error and not a fault. `device` is whichever
/// end the host named.
///
/// # Safety
/// What is at `to` must not be in use as anything but device memory or a buffer.
unsafe fn copy(to: usize, from: usize, device: usize, len: usize) -> Result<(), Failure> {
    let file = memfd_create("offramp-copy", MemfdFlags::CLOEXEC).map_err(Failure::new)?;
    // SAFETY: the caller's promise, and the system checks both addresses.
    let is_copied = watch::looking_away(&(device..device.saturating_add(len)), || unsafe {
        libc::pwrite(file.as_raw_fd(), ptr::with_exposed_provenance(from), len, 0) == len as isize
            && libc::pread(file.as_raw_fd(), ptr::with_exposed_provenance_mut(to), len, 0)
                == len as isize
    });
    let why = || {
        Failure::new(format_args!(
            "the {len} bytes at {device:#x} are not its memory, or are constant"
        ))
    };
    is_copied.then_some(()).ok_or_else(why)
}

/// # Safety
/// The kernels must be loaded, and take their parameters.
unsafe fn run(driver: &Driver, mailbox: usize, batch: &Batch) -> Result<(), Failure> {
    let ran = batch.order.iter().try_for_each(|&index| {
        let call =
            batch.calls.get(usize::from(index)).ok_or_else(|| Failure::new("no such call"))?;
        faults::running(mailbox, call.kernel);
        // SAFETY: the caller's promise.
        unsafe { launch(driver, call) }
    });
    faults::running(mailbox, 0);
    ran
}

/// # Safety
/// As for [`run`].
unsafe fn launch(driver: &Driver, call: &Call) -> Result<(), Failure> {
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
        let started = driver.launch(DEVICE, call.kernel, &launch, &mut queue);
        started.and(driver.synchronize(DEVICE, &mut queue))
    }
}

/// clang sets the `thread_limit` of a region with no teams on the launching thread, which is not here.
fn limit_threads(shape: &Shape) {
    thread_local! {
        static LIMIT: Cell<u32> = const { Cell::new(0) };
    }
    type Ident = *const c_void;
    let limit = if shape.has_teams == 0 { shape.threads[0] } else { 0 };
    if LIMIT.replace(limit) == limit && limit == 0 {
        return;
    }
    // SAFETY: nothing new is loaded, and libomp's functions of these names have these signatures.
    // Both accept a null location.
    unsafe {
        let open = |name: &std::ffi::CStr| {
            libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        };
        let mut handles = [c"libomp.so.5", c"libomp.so", c"libiomp5.so"].into_iter().map(open);
        let Some(libomp) = handles.find(|handle| !handle.is_null()) else { return };
        let number: Option<unsafe extern "C" fn(Ident) -> i32> =
            std::mem::transmute(libc::dlsym(libomp, c"__kmpc_global_thread_num".as_ptr()));
        let set: Option<unsafe extern "C" fn(Ident, i32, i32)> =
            std::mem::transmute(libc::dlsym(libomp, c"__kmpc_set_thread_limit".as_ptr()));
        if let Some((number, set)) = number.zip(set) {
            let limit = i32::try_from(limit).ok().filter(|&limit| limit > 0);
            set(ptr::null(), number(ptr::null()), limit.unwrap_or(i32::MAX));
        }
    }
}
