//! Frames between the ranks of an MPI job.
//!
//! A small frame is one message. A large one is two, so that its body goes straight from the sender's
//! memory to the receiver's.

mod job;
mod library;

use std::ffi::c_int;
use std::time::Duration;

use self::job::{InFlight, Pace};
pub use self::job::{Job, USES_MPI};
use self::library::Status;
use super::frame::{FrameHeader, FrameKind, FrameReceiver, FrameSender, Route};
use super::silence::Silence;
use crate::protocol::{Peer, Undelivered};

const FRAME_TAG: c_int = 0;
const BODY_TAG: c_int = 1;
const FIRST_PEER_TAG: c_int = 2;

/// How many copies between ranks have tags of their own. MPI promises tags up to 32,767.
pub const PEER_COPIES: u16 = 32_000;

/// The largest body that goes in one message with its header.
const MAX_JOINED: usize = 32 << 10;

pub struct RankSender {
    job: &'static Job,
    rank: u32,
    buffer: Vec<u8>,
    silence: Silence,
}

impl RankSender {
    pub fn new(job: &'static Job, rank: u32, patience: Option<Duration>) -> Self {
        Self { job, rank, buffer: Vec::new(), silence: Silence::new(patience) }
    }
}

impl FrameSender for RankSender {
    fn send(&mut self, kind: FrameKind, route: Route, body: &[u8]) -> Result<(), Undelivered> {
        let Self { job, rank, buffer, silence } = self;
        buffer.clear();
        buffer.extend(FrameHeader { kind, route, len: body.len() }.to_bytes());
        if body.len() <= MAX_JOINED {
            buffer.extend_from_slice(body);
            return job.send(buffer, (*rank, FRAME_TAG), silence);
        }
        job.send(buffer, (*rank, FRAME_TAG), silence)?;
        job.send(body, (*rank, BODY_TAG), silence)
    }
}

/// How far the next frame has got.
enum Arrival {
    NotAsked,
    Asked(InFlight),
    Here(Status),
}

pub struct RankReceiver {
    job: &'static Job,
    rank: u32,
    /// Never freed, since MPI may have it.
    buffer: &'static mut [u8],
    arrival: Arrival,
    silence: Silence,
}

impl RankReceiver {
    pub fn new(job: &'static Job, rank: u32, patience: Option<Duration>) -> Self {
        let buffer: &mut [u8] = vec![0; FrameHeader::SIZE + MAX_JOINED].leak();
        Self { job, rank, buffer, arrival: Arrival::NotAsked, silence: Silence::new(patience) }
    }

    fn ask(&mut self) -> Result<InFlight, Undelivered> {
        let buffer: (*mut u8, usize) = (self.buffer.as_mut_ptr(), self.buffer.len());
        // SAFETY: the buffer lasts, and is read only between a frame's arrival and the next `ask`.
        unsafe { self.job.begin_receiving(buffer, (self.rank, FRAME_TAG)) }
    }
}

impl FrameReceiver for RankReceiver {
    fn has_frame(&mut self) -> Result<bool, Undelivered> {
        if let Arrival::NotAsked = self.arrival {
            self.arrival = Arrival::Asked(self.ask()?);
        }
        if let Arrival::Asked(transfer) = &mut self.arrival {
            let Some(status) = self.job.test(transfer)? else {
                return self.job.note_silence(&mut self.silence).map(|()| false);
            };
            self.arrival = Arrival::Here(status);
            self.silence.end();
        }
        Ok(true)
    }

    fn header(&mut self) -> Result<FrameHeader, Undelivered> {
        let job: &Job = self.job;
        let status: Status = match std::mem::replace(&mut self.arrival, Arrival::NotAsked) {
            Arrival::NotAsked => job.wait(&mut self.ask()?, Pace::Message, &mut self.silence)?,
            Arrival::Asked(mut asked) => job.wait(&mut asked, Pace::Message, &mut self.silence)?,
            Arrival::Here(status) => status,
        };

        let message: Option<&[u8]> = self.buffer.get(..job.len_of(&status)?);
        let (header, body) =
            message.and_then(<[u8]>::split_first_chunk).ok_or(Undelivered::Malformed)?;
        let header = FrameHeader::parse(*header)?;
        let joined: usize = if header.len <= MAX_JOINED { header.len } else { 0 };
        if body.len() == joined { Ok(header) } else { Err(Undelivered::Malformed) }
    }

    fn body(&mut self, into: &mut [u8]) -> Result<(), Undelivered> {
        if into.len() <= MAX_JOINED {
            into.copy_from_slice(&self.buffer[FrameHeader::SIZE..][..into.len()]);
            return Ok(());
        }
        let len: usize = self.job.receive(into, (self.rank, BODY_TAG), &mut self.silence)?;
        if len == into.len() { Ok(()) } else { Err(Undelivered::Malformed) }
    }
}

/// One server's end of a copy that goes straight to or from another.
pub struct PeerEnd {
    job: &'static Job,
    address: (u32, c_int),
    silence: Silence,
}

impl PeerEnd {
    /// Gives nothing unless the peer is another server of the job.
    pub fn new(job: &'static Job, peer: Peer) -> Option<Self> {
        let is_server: bool = (1..job.size()).contains(&peer.rank) && peer.rank != job.rank();
        let silence = Silence::new(Some(Duration::from_secs(peer.patience_seconds.into())));
        let address: (u32, c_int) = (peer.rank, FIRST_PEER_TAG + c_int::from(peer.copy));
        (is_server && peer.copy < PEER_COPIES).then_some(Self { job, address, silence })
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<(), Undelivered> {
        self.job.send(bytes, self.address, &mut self.silence)
    }

    /// Gives how many bytes have come.
    pub fn receive(&mut self, into: &mut [u8]) -> Result<usize, Undelivered> {
        self.job.receive(into, self.address, &mut self.silence)
    }
}
