//! Answering one request that has come in frames.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use offramp_plugin::Failure;
use offramp_system::sync::Mutex;

use super::work::{Executor, Setback, Streams};
use crate::protocol::{
    self, Answer, CrashReport, Output, Peer, Reply, StartMessage, Undelivered, WorkerRequest,
};
use crate::server::images;
use crate::server::session::{self, OpenPlugin, Session};
use crate::transport::frame::{FrameHeader, FrameKind, FrameReceiver, FrameSender, Route};
use crate::transport::mpi::{Job, PeerEnd};

/// The process that a [`Responder`] is in.
pub struct ServerProcess {
    pub open_plugin: Box<OpenPlugin>,
    /// Makes the process's environment suit a `Start`, and may change which plugins that names.
    pub prepare: fn(&mut StartMessage),
    /// Gives what kernels have printed since it was last called.
    pub take_output: Box<dyn Fn() -> Vec<Output> + Send + Sync>,
    pub job: Option<&'static Job>,
}

/// The thread's use of the one receiver.
pub trait Turn {
    /// Fails once the turn has ended.
    fn receiver(&mut self) -> Result<&mut dyn FrameReceiver, Undelivered>;
    /// All of the request has come, so another thread may read the next. It may be called again.
    fn end(&mut self);
    /// Only the reply is left to send.
    fn will_reply(&mut self) {}
}

/// What the process should do after a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    GoOn,
    Leave,
}

pub struct Responder {
    surroundings: ServerProcess,
    /// Empty once the last reply has gone.
    sender: Mutex<Option<Box<dyn FrameSender>>>,
    is_greeted: OnceLock<()>,
    session: OnceLock<Result<Session, Failure>>,
    under_way: AtomicUsize,
}

/// One request's frames.
struct Exchange<'a, T> {
    responder: &'a Responder,
    turn: &'a mut T,
    route: Route,
}

impl<T: Turn> Streams for Exchange<'_, T> {
    fn receive(&mut self, chunk: &mut [u8]) -> Result<(), Undelivered> {
        let receiver: &mut dyn FrameReceiver = self.turn.receiver()?;
        let expected = FrameHeader { kind: FrameKind::Data, route: self.route, len: chunk.len() };
        if receiver.header()? == expected {
            receiver.body(chunk)
        } else {
            Err(Undelivered::Malformed)
        }
    }

    fn end_receiving(&mut self) {
        self.turn.end();
    }

    fn send(&mut self, chunk: &[u8]) -> Result<(), Undelivered> {
        self.responder.send(FrameKind::Data, self.route, chunk)
    }
}

impl Responder {
    pub fn new(surroundings: ServerProcess, sender: Box<dyn FrameSender>) -> Self {
        Self {
            surroundings,
            sender: Mutex::new(Some(sender)),
            is_greeted: OnceLock::new(),
            session: OnceLock::new(),
            under_way: AtomicUsize::new(0),
        }
    }

    /// After the last reply, it sends nothing.
    fn send(&self, kind: FrameKind, route: Route, bytes: &[u8]) -> Result<(), Undelivered> {
        self.sender.lock().as_mut().map_or(Ok(()), |it| it.send_whole(kind, route, bytes))
    }

    /// Tells a host that is waiting that the server is alive.
    pub(super) fn beat(&self) -> Result<(), Undelivered> {
        match self.under_way.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ => self.send(FrameKind::Heartbeat, Route::default(), &[]),
        }
    }

    pub(super) fn report(&self, crash: &CrashReport) -> Result<(), Undelivered> {
        let output: Vec<Output> =
            [crash.output.clone(), (self.surroundings.take_output)()].concat();
        let message: Vec<u8> = protocol::encode(&CrashReport { output, ..crash.clone() })?;
        self.send(FrameKind::Crash, Route::default(), &message)
    }

    /// Takes the rest of the request that starts with `header`, does it, and replies.
    ///
    /// # Safety
    /// The images that the host sends are run.
    pub unsafe fn respond(
        &self,
        executor: &mut Executor,
        header: FrameHeader,
        turn: &mut impl Turn,
    ) -> Result<Next, Undelivered> {
        let request: WorkerRequest<'_> =
            match turn.receiver()?.whole(header, &mut executor.message)? {
                FrameKind::Message => protocol::decode(&executor.message)?,
                // A request was refused before all its data had come.
                FrameKind::Data => return Ok(Next::GoOn),
                _ => return Err(Undelivered::Malformed),
            };
        // An image's bytes are not worth keeping room for.
        executor.message.clear();
        executor.message.shrink_to(protocol::MAX_COPY);
        let next: Next =
            if matches!(request, WorkerRequest::Leave) { Next::Leave } else { Next::GoOn };
        if !matches!(request, WorkerRequest::Work(_)) && next == Next::GoOn {
            turn.end();
        }

        self.under_way.fetch_add(1, Ordering::Relaxed);
        let mut exchange = Exchange { responder: self, turn, route: header.route };
        // SAFETY: the caller's promise.
        let answer = || unsafe { self.answer(executor, request, &mut exchange) };
        let answer = catch_unwind(AssertUnwindSafe(answer));
        self.under_way.fetch_sub(1, Ordering::Relaxed);
        let answer =
            match answer.unwrap_or_else(|_| Err(Failure::new("the server panicked").into())) {
                Ok(answer) => Ok(answer),
                Err(Setback::Refused(failure)) => Err(failure.into()),
                Err(Setback::Broken(why)) => return Err(why),
            };

        let reply = protocol::encode(&Reply { output: (self.surroundings.take_output)(), answer })?;
        if next == Next::Leave {
            let mut last: Box<dyn FrameSender> =
                self.sender.lock().take().ok_or(Undelivered::Lost)?;
            return last.send_whole(FrameKind::Message, header.route, &reply).map(|()| next);
        }
        turn.end();
        turn.will_reply();
        self.send(FrameKind::Message, header.route, &reply).map(|()| next)
    }

    /// # Safety
    /// As for [`Responder::respond`].
    unsafe fn answer(
        &self,
        executor: &mut Executor,
        request: WorkerRequest<'_>,
        exchange: &mut Exchange<'_, impl Turn>,
    ) -> Result<Answer, Setback> {
        let device = || self.session()?.device(exchange.route.device);
        let done = |()| Answer::Done;
        // SAFETY: the caller's promise.
        unsafe {
            match request {
                WorkerRequest::Hello { version } => {
                    Ok(session::greet(version).inspect(|_| *self.is_greeted.get_or_init(|| ()))?)
                }
                WorkerRequest::Start(start) => Ok(self.start(*start)?),
                WorkerRequest::Leave => {
                    // Another thread's kernel may need any of the images.
                    if let (Ok(session), 1) =
                        (self.session(), self.under_way.load(Ordering::Relaxed))
                    {
                        images::unload_all(session.backend())?;
                    }
                    Ok(Answer::Done)
                }

                WorkerRequest::Work(work) => {
                    let results: Vec<u8> =
                        executor.work((self.session()?, device()?), &work, exchange)?;
                    Ok(Answer::Bytes(results.into()))
                }
                WorkerRequest::SendToPeer(extent, peer) => {
                    executor.send_to_peer(device()?, extent, self.peer(peer)?).map(done)
                }
                WorkerRequest::ReceiveFromPeer(extent, peer) => {
                    executor.receive_from_peer(device()?, extent, self.peer(peer)?).map(done)
                }
                other => Ok(self.session()?.answer(exchange.route.device, other)?),
            }
        }
    }

    fn start(&self, mut start: StartMessage) -> Result<Answer, Failure> {
        self.is_greeted.get().ok_or_else(|| Failure::new("the host has not given its version"))?;
        let mut answer: Option<Answer> = None;
        let started = self.session.get_or_init(|| {
            (self.surroundings.prepare)(&mut start);
            let (session, offer) =
                Session::start(&start.plugins, start.share, &self.surroundings.open_plugin)?;
            answer = Some(Answer::Started(offer.into()));
            Ok(session)
        });
        started.as_ref().map_err(Failure::clone)?;
        answer.ok_or_else(|| Failure::new("the server has started already"))
    }

    fn session(&self) -> Result<&Session, Failure> {
        let session: Option<&Session> = self.session.get().and_then(|it| it.as_ref().ok());
        session.ok_or_else(|| Failure::new("the server has not started"))
    }

    fn peer(&self, peer: Peer) -> Result<PeerEnd, Failure> {
        let end: Option<PeerEnd> = self.surroundings.job.and_then(|job| PeerEnd::new(job, peer));
        end.ok_or_else(|| Failure::new(format_args!("rank {} is not another server", peer.rank)))
    }
}
