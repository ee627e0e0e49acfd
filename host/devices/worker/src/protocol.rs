//! What the host and a worker say to each other.
//!
//! A [`Channel`] carries one [`Request`] and then its [`Reply`]; threads that work at once use a channel
//! each. A worker that cannot go on sends [`LastWords`] on a channel of its own. No message holds a
//! host address that the worker would have to follow, so a transport needs no shared memory: it can
//! serve every copy with `Read` and `Write`.

use std::borrow::Cow;
use std::ffi::CString;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use offramp_plugin::table::{Convention, Shape, SymbolKind};
use postcard::ser_flavors::Size;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The largest message. Decoding takes time and memory in proportion, and messages do not nest.
pub const MAX_MESSAGE: usize = 2 << 30;

/// The most that one `Read` or `Write` copies.
pub const MAX_COPY: usize = 4 << 20;

/// Why a message did not get across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// The other side has gone.
    Lost,
    /// It has this many bytes, or says so.
    TooLarge(usize),
    Malformed,
}

impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost => write!(f, "the other side has gone"),
            Self::TooLarge(len) => {
                write!(f, "a message of {len} bytes is over the limit of {} GiB", MAX_MESSAGE >> 30)
            }
            Self::Malformed => write!(f, "a message is malformed"),
        }
    }
}

/// A way to the other side, for whole messages. Both directions refuse one that is too large by its
/// length alone, and the receiver takes memory only for bytes that have come.
pub trait Channel {
    fn send(&mut self, message: &[u8]) -> Result<(), Undelivered>;
    fn receive(&mut self) -> Result<Vec<u8>, Undelivered>;
}

/// A message's length, if it is within the limit.
pub(crate) fn checked_len(len: usize) -> Result<u32, Undelivered> {
    u32::try_from(len).ok().filter(|_| len <= MAX_MESSAGE).ok_or(Undelivered::TooLarge(len))
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>, Undelivered> {
    let len: usize = postcard::serialize_with_flavor(message, Size::default())
        .map_err(|_| Undelivered::Malformed)?;
    checked_len(len)?;
    postcard::to_extend(message, Vec::with_capacity(len)).map_err(|_| Undelivered::Malformed)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Undelivered> {
    postcard::from_bytes(bytes).map_err(|_| Undelivered::Malformed)
}

pub fn send(channel: &mut impl Channel, message: &impl Serialize) -> Result<(), Undelivered> {
    channel.send(&encode(message)?)
}

pub fn receive<T: DeserializeOwned>(channel: &mut impl Channel) -> Result<T, Undelivered> {
    decode(&channel.receive()?)
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request<'a> {
    /// The first request. It is answered with `Done`, as are all that name no other answer.
    Start {
        plugin: String,
        memory: Range<usize>,
    },
    /// Answered with `Loaded`.
    Load(Box<Load>),
    Unload {
        image: usize,
    },
    /// Answered with `Address`.
    Find {
        image: usize,
        name: CString,
        #[serde(with = "SymbolKindCopy")]
        kind: SymbolKind,
    },
    Bind {
        image: usize,
        import: Import,
    },
    Link {
        image: usize,
        providers: Vec<usize>,
    },
    /// Opens or closes pages of the device's memory to kernels, in order.
    Protect(Vec<(Range<usize>, bool)>),
    /// Answered with `Bytes`.
    Read(Range<usize>),
    Write {
        address: usize,
        bytes: ByteBuf,
    },
    /// Answered with `Ran`, which has a sample of the first accesses to each watched range.
    Run {
        batch: Cow<'a, Batch>,
        watches: Vec<Range<usize>>,
    },
    /// Runs the batch again to see what changes the byte at `address`, and ends the worker if that
    /// takes long. Answered with `Culprit`.
    Hunt {
        batch: Cow<'a, Batch>,
        address: usize,
    },
    /// Answered with `Line`, for the first of these code addresses that is in a kernel's source.
    Locate(Vec<usize>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    pub image: Image,
    pub library: u64,
    pub entries: Vec<Entry>,
    pub imports: Vec<Import>,
    pub providers: Vec<Image>,
    /// The host's copies of the system libraries that the image needs.
    pub system_libraries: Vec<PathBuf>,
    /// The number that programs know the device by, and how many devices there are.
    pub numbering: (i32, i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Image {
    pub bytes: ByteBuf,
    pub format: u32,
    pub machine: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: CString,
    pub host: usize,
    pub size: usize,
    #[serde(with = "SymbolKindCopy")]
    pub kind: SymbolKind,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    pub name: CString,
    pub provider: Provider,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Provider {
    /// An address in the worker.
    Address(usize),
    /// A library with no device code, of which the worker loads a copy.
    Library(PathBuf),
}

/// Launches that run one after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub calls: Vec<Call>,
    /// Indexes into `calls`, since a loop makes the same few again and again.
    #[serde(with = "serde_bytes")]
    pub order: Vec<u8>,
}

impl From<Call> for Batch {
    fn from(call: Call) -> Self {
        Self { calls: vec![call], order: vec![0] }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub kernel: usize,
    #[serde(with = "ShapeCopy")]
    pub shape: Shape,
    pub parameters: Vec<usize>,
    /// For a launch that passes values, their bytes. They stand for the addresses in `parameters`.
    pub values: Vec<ByteBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub output: Vec<Output>,
    pub answer: Result<Answer, String>,
}

/// What kernels have printed through C's streams.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub is_error: bool,
    pub text: ByteBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    /// An image is quiet if it calls nothing that could print, or affect anything but its device.
    Loaded {
        image: usize,
        is_quiet: bool,
    },
    Address(usize),
    Bytes(ByteBuf),
    Ran(Ran),
    /// The kernel, and the line in it.
    Culprit(Option<(usize, Option<String>)>),
    Line(Option<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ran {
    pub nanoseconds: u64,
    pub samples: Vec<Sample>,
    /// Whether a kernel may have run on several threads.
    pub is_threaded: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub accesses: Vec<Access>,
    /// Whether the kernels went on with no one looking.
    pub is_cut_short: bool,
}

/// The innermost code addresses of a thread, and then zeros.
pub type Frames = [usize; 12];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Access {
    pub address: usize,
    pub reads: bool,
    pub writes: bool,
    /// The most bytes that it uses, if that is known.
    pub width: Option<u8>,
    /// The first `known` of the bytes that were there.
    pub before: [u8; 4],
    pub known: u8,
    pub frames: Frames,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastWords {
    pub output: Vec<Output>,
    pub cause: Cause,
    /// The kernel that did it or, if that is not known, all that were running.
    pub kernels: Vec<usize>,
    /// `file:line`
    pub line: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Read(usize),
    Write(usize),
    Jump(usize),
    /// A pointer that is no address at all, or a vector that is not aligned.
    WildAccess,
    StackOverflow,
    Signal(i32),
    Exit(i32),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Read(address) => write!(f, "reads {address:#x}, which is not its memory"),
            Self::Write(address) => write!(f, "writes to {address:#x}, which is not its memory"),
            Self::Jump(address) => write!(f, "calls {address:#x}, which is not its code"),
            Self::WildAccess => write!(f, "uses a pointer that is no address, or is misaligned"),
            Self::StackOverflow => write!(f, "overflows its stack"),
            Self::Signal(libc::SIGABRT) => write!(f, "aborts"),
            Self::Signal(libc::SIGFPE) => write!(f, "divides by zero, or overflows a division"),
            Self::Signal(libc::SIGILL | libc::SIGTRAP) => write!(f, "reaches a trap"),
            Self::Signal(signal) => write!(f, "gets signal {signal}"),
            Self::Exit(status) => write!(f, "calls exit({status})"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SymbolKind")]
enum SymbolKindCopy {
    Kernel,
    Variable,
    Indirect,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Convention")]
enum ConventionCopy {
    Words,
    EnvironmentFirst,
    EnvironmentLast,
    Values,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Shape")]
struct ShapeCopy {
    #[serde(with = "ConventionCopy")]
    convention: Convention,
    has_teams: u32,
    teams: [u32; 3],
    threads: [u32; 3],
    trip_count: u64,
    group_memory: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_decoded_as_it_was_and_a_cut_one_is_refused() {
        let shape = Shape::single(Convention::EnvironmentLast);
        let call = Call { kernel: 7, shape, parameters: vec![1, usize::MAX], values: Vec::new() };
        let request = Request::Run { batch: Cow::Owned(call.into()), watches: vec![1..2, 8..9] };
        let wire = encode(&request).unwrap();
        for len in 0..wire.len() {
            assert_eq!(decode::<Request<'_>>(&wire[..len]).err(), Some(Undelivered::Malformed));
        }
        let received: Request<'_> = decode(&wire).unwrap();
        assert_eq!(format!("{received:?}"), format!("{request:?}"));
    }
}
