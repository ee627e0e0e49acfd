//! Frames over a stream of bytes, such as the standard streams of `ssh`.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use offramp_system::descriptor;

use super::frame::{FrameHeader, FrameKind, FrameReceiver, FrameSender, Route};
use super::silence::Silence;
use crate::protocol::Undelivered;

/// What a server writes first. Its first byte occurs in it only once.
pub const BANNER: &[u8] = b"\0offramp serve\n";

/// How much a login script may print before the banner.
const MAX_PREAMBLE: usize = 64 << 10;

/// A body of up to this size is written together with its header.
const BUFFER: usize = 64 << 10;

/// A stream that is given a patience must time out this often.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// Repeats a read or a write, which is given how many bytes are done, until `len` are.
fn complete(
    len: usize,
    silence: &mut Silence,
    mut step: impl FnMut(usize) -> io::Result<usize>,
) -> Result<(), Undelivered> {
    let mut done: usize = 0;
    while done < len {
        match step(done).map_err(|error| error.kind()) {
            Ok(count @ 1..) => {
                done += count;
                silence.end();
            }
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                silence.go_on()?
            }
            Ok(0) | Err(_) => return Err(Undelivered::Lost),
        }
    }
    Ok(())
}

pub struct StreamSender<W> {
    stream: W,
    buffer: Vec<u8>,
    silence: Silence,
}

impl<W> StreamSender<W> {
    pub fn new(stream: W, patience: Option<Duration>) -> Self {
        Self { stream, buffer: Vec::new(), silence: Silence::new(patience) }
    }
}

impl<W: Write + Send> FrameSender for StreamSender<W> {
    fn send(&mut self, kind: FrameKind, route: Route, body: &[u8]) -> Result<(), Undelivered> {
        let Self { stream, buffer, silence } = self;
        let (joined, apart) = body.split_at(if body.len() <= BUFFER { body.len() } else { 0 });
        buffer.clear();
        buffer.extend(FrameHeader { kind, route, len: body.len() }.to_bytes());
        buffer.extend_from_slice(joined);

        complete(buffer.len(), silence, |done| stream.write(&buffer[done..]))?;
        complete(apart.len(), silence, |done| stream.write(&apart[done..]))
    }
}

pub struct StreamReceiver<R> {
    stream: BufReader<R>,
    /// Whether a read would return at once.
    is_readable: fn(&R) -> bool,
    silence: Silence,
    /// Whether the banner is still to come.
    awaits_banner: bool,
}

impl<R: Read> StreamReceiver<R> {
    /// For bytes that are all there already.
    pub fn of_bytes(bytes: R) -> Self {
        let (stream, silence) = (BufReader::with_capacity(BUFFER, bytes), Silence::new(None));
        Self { stream, is_readable: |_| true, silence, awaits_banner: false }
    }

    fn fill(&mut self, into: &mut [u8]) -> Result<(), Undelivered> {
        complete(into.len(), &mut self.silence, |done| self.stream.read(&mut into[done..]))
    }

    #[cold]
    fn skip_banner(&mut self) -> Result<(), Undelivered> {
        let (mut matched, mut byte) = (0, [0]);
        for _ in 0..MAX_PREAMBLE {
            self.fill(&mut byte)?;
            matched =
                if byte[0] == BANNER[matched] { matched + 1 } else { usize::from(byte == [0]) };
            if matched == BANNER.len() {
                self.awaits_banner = false;
                return Ok(());
            }
        }
        Err(Undelivered::Malformed)
    }
}

impl<R: Read + AsFd> StreamReceiver<R> {
    /// A server's end, which waits for ever.
    pub fn from_host(stream: R) -> Self {
        Self { is_readable: |it| descriptor::is_readable(it.as_fd()), ..Self::of_bytes(stream) }
    }

    /// The host's end, which skips all up to the server's banner.
    pub fn from_server(stream: R, patience: Duration) -> Self {
        let silence = Silence::new(Some(patience));
        Self { silence, awaits_banner: true, ..Self::from_host(stream) }
    }
}

impl<R: Read + Send> FrameReceiver for StreamReceiver<R> {
    fn has_frame(&mut self) -> Result<bool, Undelivered> {
        if !self.stream.buffer().is_empty() || (self.is_readable)(self.stream.get_ref()) {
            return Ok(true);
        }
        self.silence.go_on().map(|()| false)
    }

    fn header(&mut self) -> Result<FrameHeader, Undelivered> {
        if self.awaits_banner {
            self.skip_banner()?;
        }
        let mut bytes = [0; FrameHeader::SIZE];
        self.fill(&mut bytes)?;
        FrameHeader::parse(bytes)
    }

    fn body(&mut self, into: &mut [u8]) -> Result<(), Undelivered> {
        self.fill(into)
    }
}
