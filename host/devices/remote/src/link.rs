//! The conversation with one server, which any number of threads share.
//!
//! There is no thread for it. Whichever thread wants a reply reads frames, and files those that are for
//! others, so a lone request wakes no one.

use std::collections::VecDeque;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{MutexGuard, OnceLock};
use std::time::Duration;

use offramp_plugin::{Failure, Fault};
use offramp_system::fork::Generation;
use offramp_system::sync::{Condvar, Mutex};
use offramp_system::thread;
use offramp_worker::protocol::{
    self, Answer, CrashReport, DeviceBytes, Reply, Undelivered, WorkerRequest,
};
use offramp_worker::transport::frame::{FrameHeader, FrameKind, FrameReceiver, FrameSender, Route};
use offramp_worker::{Trouble, print_output};

use crate::carrier::{Carrier, Ends};

/// The thread that has sent the servers away at exit, or 0.
static LEAVER: AtomicU32 = AtomicU32::new(0);

/// A request that has been sent. It holds its lane until its reply is collected.
#[must_use]
pub(crate) struct Ticket(usize);

/// The host's memory that travels beside a request, in chunks.
#[derive(Default)]
pub(crate) struct Streamed {
    pub(crate) sources: Vec<DeviceBytes>,
    pub(crate) destinations: VecDeque<DeviceBytes>,
}

enum ReplyLane {
    Free,
    /// With the chunks that are still to come.
    Waiting(VecDeque<DeviceBytes>),
    /// With whether all of those came.
    Answered(Vec<u8>, bool),
}

#[derive(Default)]
struct Lanes {
    lanes: Vec<ReplyLane>,
    free: Vec<usize>,
    /// Empty while a thread is reading.
    receiver: Option<Box<dyn FrameReceiver>>,
    sleepers: usize,
}

/// Whether a thread may wait for frames.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiting {
    Yes,
    No,
}

pub(crate) struct Link {
    carrier: Carrier,
    host: OnceLock<String>,
    sender: Mutex<Box<dyn FrameSender>>,
    lanes: Mutex<Lanes>,
    changed: Condvar,
    lost: OnceLock<Failure>,
    generation: Generation,
}

/// A server's words are not to control the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "?")
}

/// From now on, other threads that lose a server wait for the end of the process and say nothing.
pub(crate) fn begin_leaving() {
    LEAVER.store(thread::id(), Ordering::Relaxed);
}

impl Link {
    pub(crate) fn new((carrier, (sender, receiver)): (Carrier, Ends)) -> Self {
        Self {
            carrier,
            host: OnceLock::new(),
            sender: Mutex::new(sender),
            lanes: Mutex::new(Lanes { receiver: Some(receiver), ..Lanes::default() }),
            changed: Condvar::new(),
            lost: OnceLock::new(),
            generation: Generation::current(),
        }
    }

    pub(crate) fn carrier(&self) -> &Carrier {
        &self.carrier
    }

    /// The name of the server's machine, which is empty until it has answered.
    pub(crate) fn host(&self) -> &str {
        self.host.get().map_or("", String::as_str)
    }

    pub(crate) fn set_host(&self, host: &str) {
        self.host.get_or_init(|| printable(host));
    }

    /// ``gpu-box (`ssh gpu-box`)``, or `node7 (rank 3)`.
    pub(crate) fn title(&self) -> String {
        match self.host.get() {
            Some(host) => format!("{host} ({})", self.carrier.title()),
            None => self.carrier.title(),
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// The failure, with where it happened.
    #[cold]
    pub(crate) fn placed(&self, failure: Failure) -> Failure {
        let report: String = format!("on {}: {}", self.title(), printable(&failure.to_string()));
        match failure {
            Failure::Fault(fault) => Fault { report, ..*fault }.into(),
            _ if failure.is_out_of_memory() => Failure::Exhausted(report.into()),
            _ => Failure::new(report),
        }
    }

    /// Gives up on the server. The first reason is the one that stays.
    #[cold]
    pub(crate) fn lose(&self, why: Undelivered) -> Failure {
        let explain = || {
            let ending: String = self.carrier.explain(why, self.host.get().is_some());
            Failure::new(format_args!("the server on {} {ending}", self.title()))
        };
        self.lost.get_or_init(explain).clone()
    }

    /// After the last reply.
    pub(crate) fn close(&self) {
        self.lost
            .get_or_init(|| self.placed(Failure::new("the server has ended with the program")));
        self.carrier.close();
    }

    /// Fails if the server is lost.
    fn ensure_alive(&self) -> Result<(), Failure> {
        let Some(failure) = self.lost.get() else { return Ok(()) };
        if ![0, thread::id()].contains(&LEAVER.load(Ordering::Relaxed)) {
            // The end should come long before this, unless a destructor is waiting for this thread.
            std::thread::sleep(Duration::from_secs(5));
        }
        Err(failure.clone())
    }

    pub(crate) fn post(&self, device: u16, request: &WorkerRequest<'_>) -> Result<Ticket, Failure> {
        // SAFETY: there is no memory to vouch for.
        unsafe { self.post_streamed(device, request, &mut Streamed::default()) }
    }

    /// Leaves `streamed` empty.
    ///
    /// # Safety
    /// Its sources must be readable now, and its destinations writable until the reply is collected.
    pub(crate) unsafe fn post_streamed(
        &self,
        device: u16,
        request: &WorkerRequest<'_>,
        streamed: &mut Streamed,
    ) -> Result<Ticket, Failure> {
        if !self.generation.is_current() {
            return Err(self.placed(Failure::new("the server belongs to the parent of this fork")));
        }
        self.ensure_alive()?;
        let message: Vec<u8> =
            protocol::encode(request).map_err(|why| self.placed(Failure::new(why)))?;

        let mut lanes = self.lanes.lock();
        let lane: usize = lanes.free.pop().unwrap_or(lanes.lanes.len());
        let count: usize = lanes.lanes.len().max(lane + 1);
        lanes.lanes.resize_with(count, || ReplyLane::Free);
        lanes.lanes[lane] = ReplyLane::Waiting(std::mem::take(&mut streamed.destinations));
        drop(lanes);

        let (route, mut sender) = (Route { lane: lane as u32, device }, self.sender.lock());
        let sent = sender.send_whole(FrameKind::Message, route, &message).and_then(|()| {
            streamed.sources.drain(..).try_for_each(|DeviceBytes { address, len }| {
                // SAFETY: the caller vouches for the source.
                let chunk = unsafe {
                    &*ptr::slice_from_raw_parts(ptr::with_exposed_provenance(address), len)
                };
                sender.send(FrameKind::Data, route, chunk)
            })
        });
        drop(sender);

        // A server that has gone may have left a crash report, which collecting will find.
        if let Err(why @ Undelivered::Stalled(_)) = sent {
            self.lose(why);
        }
        Ok(Ticket(lane))
    }

    /// Whether [`Link::collect`] would return at once.
    pub(crate) fn has_reply(&self, ticket: &Ticket) -> bool {
        self.advance(ticket, Waiting::No).is_some()
    }

    pub(crate) fn collect(&self, ticket: Ticket) -> Result<Answer, Failure> {
        let lane: ReplyLane =
            self.advance(&ticket, Waiting::Yes).map_or(ReplyLane::Free, |mut lanes| {
                lanes.free.push(ticket.0);
                std::mem::replace(&mut lanes.lanes[ticket.0], ReplyLane::Free)
            });
        let ReplyLane::Answered(bytes, has_all_data) = lane else {
            return self.ensure_alive().and(Err(self.lose(Undelivered::Lost)));
        };

        let reply: Reply = protocol::decode(&bytes).map_err(|why| self.lose(why))?;
        print_output(&reply.output);
        let answer: Answer = reply.answer.map_err(|refusal| self.placed(refusal.into()))?;
        if has_all_data { Ok(answer) } else { Err(self.unexpected()) }
    }

    pub(crate) fn ask(&self, device: u16, request: &WorkerRequest<'_>) -> Result<Answer, Failure> {
        self.collect(self.post(device, request)?)
    }

    /// For an answer that does not fit its request.
    pub(crate) fn unexpected(&self) -> Failure {
        self.lose(Undelivered::Malformed)
    }

    /// Reads frames until the ticket has its reply or the server is lost, and then gives the lanes.
    fn advance(&self, ticket: &Ticket, waiting: Waiting) -> Option<MutexGuard<'_, Lanes>> {
        let mut lanes = self.lanes.lock();
        loop {
            if !matches!(lanes.lanes[ticket.0], ReplyLane::Waiting(_)) {
                return Some(lanes);
            }
            // Even if the server is lost, a thread that is reading may be filling this one's memory.
            let Some(mut receiver) = lanes.receiver.take_if(|_| !self.is_lost()) else {
                match (&lanes.receiver, waiting) {
                    (Some(_), _) => return Some(lanes),
                    (None, Waiting::No) => return None,
                    (None, Waiting::Yes) => lanes.sleepers += 1,
                }
                lanes = self.changed.wait(lanes);
                lanes.sleepers -= 1;
                continue;
            };
            drop(lanes);

            let is_due = if waiting == Waiting::Yes { Ok(true) } else { receiver.has_frame() };
            let read =
                is_due.and_then(|it| if it { self.read_frame(&mut *receiver) } else { Ok(()) });
            read.unwrap_or_else(|why| drop(self.lose(why)));

            lanes = self.lanes.lock();
            lanes.receiver = Some(receiver);
            if lanes.sleepers > 0 {
                self.changed.notify_all();
            }
            if is_due == Ok(false) {
                return None;
            }
        }
    }

    /// Does `work` on a lane that awaits its reply.
    fn on_lane<T>(
        &self,
        header: FrameHeader,
        work: impl FnOnce(&mut ReplyLane) -> Option<T>,
    ) -> Result<T, Undelivered> {
        let mut lanes = self.lanes.lock();
        lanes.lanes.get_mut(header.route.lane as usize).and_then(work).ok_or(Undelivered::Malformed)
    }

    fn read_frame(&self, receiver: &mut dyn FrameReceiver) -> Result<(), Undelivered> {
        let header: FrameHeader = receiver.header()?;
        if header.kind == FrameKind::Data {
            let DeviceBytes { address, len } = self.on_lane(header, |lane| match lane {
                ReplyLane::Waiting(chunks) => chunks.pop_front().filter(|it| it.len == header.len),
                _ => None,
            })?;
            let start: *mut u8 = ptr::with_exposed_provenance_mut(address);
            // SAFETY: the chunk is one that its request vouched for, and that request is still waiting.
            return receiver.body(unsafe { std::slice::from_raw_parts_mut(start, len) });
        }

        let mut bytes: Vec<u8> = Vec::new();
        match receiver.whole(header, &mut bytes)? {
            FrameKind::Heartbeat => Ok(()),
            FrameKind::Message => self.on_lane(header, |lane| {
                let ReplyLane::Waiting(chunks) = lane else { return None };
                *lane = ReplyLane::Answered(bytes, chunks.is_empty());
                Some(())
            }),
            FrameKind::Crash => {
                let crash: CrashReport = protocol::decode(&bytes)?;
                print_output(&crash.output);
                self.lost.get_or_init(|| self.placed(Trouble::Crashed(crash.into()).into()));
                self.carrier.close();
                Ok(())
            }
            FrameKind::Part | FrameKind::Data => Err(Undelivered::Malformed),
        }
    }
}
