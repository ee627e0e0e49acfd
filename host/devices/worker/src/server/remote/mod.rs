//! A server for a program that is elsewhere: at the other end of its standard streams, or on rank 0.

mod responder;
mod threads;
mod work;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::time::Duration;

use offramp_system::signal::{self, SIGUSR1, SIGUSR2};
use offramp_system::sync::Mutex;
use offramp_system::{descriptor, environment, process, rank, shared_memory, stderr};

pub use self::responder::{Next, Responder, ServerProcess, Turn};
use self::threads::Threads;
pub use self::work::Executor;
use super::probe::Probe;
use super::{crashes, images, output, session};
use crate::protocol::{self, CrashReport, Output, StartMessage, Undelivered, is_device_setting};
use crate::transport::frame::{FrameReceiver, FrameSender};
use crate::transport::mpi::{Job, RankReceiver, RankSender};
use crate::transport::stream::{BANNER, StreamReceiver, StreamSender};

/// Well within the least timeout, which is a second.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// A launcher ends the whole job when a rank fails, so the program gets this long to report a crash.
const CRASH_GRACE: Duration = Duration::from_secs(5);

static JOB: OnceLock<&'static Job> = OnceLock::new();

/// Serves the program at the other end of standard input and output, and then ends the process.
///
/// # Safety
/// The process must have done nothing else yet.
pub unsafe fn serve_streams<P: Probe>() -> io::Result<()> {
    // SAFETY: no other thread is running yet.
    unsafe { output::capture() };
    let [from_host, mut to_host, printed] = descriptor::take_standard_streams()?;
    to_host.write_all(BANNER)?;

    let receiver = Box::new(StreamReceiver::from_host(from_host));
    // SAFETY: whoever can reach these streams may run what they like on this machine.
    unsafe { serve::<P>(Box::new(StreamSender::new(to_host, None)), receiver, printed) }
}

/// Serves rank 0 of this process's MPI job, and then ends the process.
///
/// # Safety
/// The process must have done nothing else yet.
pub unsafe fn serve_rank<P: Probe>() -> io::Result<()> {
    // SAFETY: no other thread is running yet.
    unsafe { output::capture() };
    // The program joins when it first has device code, which may be at any time.
    let joined: &Job = Job::join(protocol::patience(), None).map_err(io::Error::other)?;
    let job: &Job = JOB.get_or_init(|| joined);
    let [.., printed] = descriptor::take_standard_streams()?;

    let (sender, receiver) = (RankSender::new(job, 0, None), RankReceiver::new(job, 0, None));
    // SAFETY: the job's ranks are all one user's.
    unsafe { serve::<P>(Box::new(sender), Box::new(receiver), printed) }
}

/// `printed` gets all that is written to descriptor 1.
///
/// # Safety
/// The images that the host sends are run.
unsafe fn serve<P: Probe>(
    sender: Box<dyn FrameSender>,
    receiver: Box<dyn FrameReceiver>,
    printed: File,
) -> io::Result<()> {
    // A batch system sends these to every rank, and means them for the program.
    [SIGUSR1, SIGUSR2].into_iter().for_each(signal::ignore);
    signal::unblock_all();

    let taken: Mutex<u64> = Mutex::new(0);
    let surroundings = ServerProcess {
        open_plugin: Box::new(session::installed_plugin),
        prepare,
        take_output: Box::new(move || take_output(&printed, &taken)),
        job: JOB.get().copied(),
    };
    let responder: &Responder = Box::leak(Box::new(Responder::new(surroundings, sender)));

    crashes::catch::<P>(|crash: &CrashReport| {
        if responder.report(crash).is_ok() && JOB.get().is_some() {
            std::thread::sleep(CRASH_GRACE);
        }
    })?;
    std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::sleep(HEARTBEAT);
            responder.beat().unwrap_or_else(|why| end(Err(why)));
        }
    })?;
    // SAFETY: the caller's promise.
    unsafe { Threads::serve(responder, receiver, end) }
}

/// This machine's own settings win over the program's.
fn prepare(start: &mut StartMessage) {
    if let Some(list) = environment::text("OFFRAMP_DEVICES") {
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        start.plugins = names.map(String::from).collect();
    }
    for (name, value) in &start.settings {
        if is_device_setting(name) && !value.contains('\0') && std::env::var_os(name).is_none() {
            // SAFETY: no plugin has started, and no other thread of the server reads the environment.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// What has gone to C's streams, and to the descriptor itself, as a CPU kernel's Fortran output does.
fn take_output(printed: &File, taken: &Mutex<u64>) -> Vec<Output> {
    if images::any_is_loud() {
        let (mut taken, mut buffer) = (taken.lock(), [0; 4096]);
        let before: u64 = *taken;
        while let Ok(len @ 1..) = printed.read_at(&mut buffer, *taken) {
            output::keep(false, &buffer[..len]);
            *taken += len as u64;
        }
        if *taken > before {
            shared_memory::discard(printed.as_fd(), 0..*taken as usize);
        }
    }
    output::take()
}

/// Kernels on other threads would not survive the exit handlers, so none runs.
fn end(ending: Result<(), Undelivered>) -> ! {
    match (ending, JOB.get()) {
        (Ok(()), Some(job)) => job.leave(),
        (Ok(()) | Err(Undelivered::Lost), None) => {}
        (Err(why), _) => {
            stderr::error(format_args!("the server on {} stops: {why}", rank::host_name()));
            process::exit_at_once(2)
        }
    }
    process::exit_at_once(0)
}
