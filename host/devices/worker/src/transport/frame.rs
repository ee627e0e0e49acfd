//! Frames, in which many threads' requests and their data share one ordered way to the other side.
//!
//! A request and its reply have the same *lane*. The data of a request's streamed writes follows it
//! with nothing between. The data of its streamed reads comes before its reply, among other lanes' frames.

use crate::protocol::{MAX_COPY, Undelivered, checked_len};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A request or a reply, or the last part of one.
    Message,
    /// An earlier part of a message. The next part follows at once.
    Part,
    /// One chunk of a streamed copy.
    Data,
    /// A busy server's sign of life.
    Heartbeat,
    /// A crash report, or the last part of one.
    Crash,
}

/// Whom a frame is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub lane: u32,
    /// Among the server's devices.
    pub device: u16,
}

/// What comes before a frame's body. It keeps its form in every version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameHeader {
    pub kind: FrameKind,
    pub route: Route,
    pub len: usize,
}

impl FrameHeader {
    pub const SIZE: usize = 11;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [self.kind as u8; Self::SIZE];
        bytes[1..3].copy_from_slice(&self.route.device.to_le_bytes());
        bytes[3..7].copy_from_slice(&self.route.lane.to_le_bytes());
        bytes[7..].copy_from_slice(&(self.len as u32).to_le_bytes());
        bytes
    }

    pub fn parse(bytes: [u8; Self::SIZE]) -> Result<Self, Undelivered> {
        use FrameKind::{Crash, Data, Heartbeat, Message, Part};

        let [kind, d0, d1, l0, l1, l2, l3, len @ ..] = bytes;
        let kind = [Message, Part, Data, Heartbeat, Crash].get(usize::from(kind)).copied();
        let route = Route {
            lane: u32::from_le_bytes([l0, l1, l2, l3]),
            device: u16::from_le_bytes([d0, d1]),
        };
        let len = u32::from_le_bytes(len) as usize;
        let header = kind.filter(|_| len <= MAX_COPY).map(|kind| Self { kind, route, len });
        header.ok_or(Undelivered::Malformed)
    }
}

pub trait FrameSender: Send {
    /// `body` has at most [`MAX_COPY`] bytes.
    fn send(&mut self, kind: FrameKind, route: Route, body: &[u8]) -> Result<(), Undelivered>;

    /// Sends a message or a crash report, in as many frames as it takes.
    fn send_whole(
        &mut self,
        kind: FrameKind,
        route: Route,
        whole: &[u8],
    ) -> Result<(), Undelivered> {
        let mut rest: &[u8] = whole;
        while rest.len() > MAX_COPY {
            self.send(FrameKind::Part, route, &rest[..MAX_COPY])?;
            rest = &rest[MAX_COPY..];
        }
        self.send(kind, route, rest)
    }
}

pub trait FrameReceiver: Send {
    /// Whether a frame has begun to arrive. It never waits, but fails once it has been false for too long.
    fn has_frame(&mut self) -> Result<bool, Undelivered>;

    /// Waits for the next frame, whose body must be taken next.
    fn header(&mut self) -> Result<FrameHeader, Undelivered>;

    /// `into` has the length that the header gave.
    fn body(&mut self, into: &mut [u8]) -> Result<(), Undelivered>;

    /// Fills `whole` from the frame that has this header and, if that is a part, from those that
    /// follow. Gives the kind of the last.
    fn whole(&mut self, first: FrameHeader, whole: &mut Vec<u8>) -> Result<FrameKind, Undelivered> {
        let mut header: FrameHeader = first;
        whole.clear();
        loop {
            let start: usize = whole.len();
            checked_len(start + header.len)?;
            whole.resize(start + header.len, 0);
            self.body(&mut whole[start..])?;
            if header.kind != FrameKind::Part {
                return Ok(header.kind);
            }

            header = self.header()?;
            if header.route != first.route {
                return Err(Undelivered::Malformed);
            }
        }
    }
}
