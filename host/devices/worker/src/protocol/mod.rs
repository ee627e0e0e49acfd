//! What the host and a server say to each other, whether that is a worker beside it or is far away.
//!
//! Each [`WorkerRequest`] gets one [`Reply`], and several may be under way at once. A server that cannot go
//! on sends a [`CrashReport`]. No message holds a host address that the server would have to follow.

mod session;

use std::borrow::Cow;
use std::ffi::CString;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use offramp_plugin::table::{Convention, Launch, Shape, SymbolKind};
use offramp_plugin::{Failure, Fault, FaultKind, SourceLine};
use offramp_system::signal;
use postcard::ser_flavors::Size;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use self::session::{
    DeviceBytes, DeviceMessage, MAX_INLINE_COPY, Machine, Offer, Peer, Ranking, ServerShare,
    StartMessage, SymbolMessage, TIMEOUT_VARIABLE, VERSION, Work, is_device_setting, patience,
};

/// The largest message. Decoding takes time and memory in proportion, and messages do not nest.
pub const MAX_MESSAGE: usize = 2 << 30;

/// The most that one `Read` or `Write` copies, and the largest piece of a streamed copy.
pub const MAX_COPY: usize = 4 << 20;

/// Why a message did not get across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// The other side has gone.
    Lost,
    /// It has this many bytes, or says so.
    TooLarge(usize),
    Malformed,
    /// The other side has been silent for this long.
    Stalled(Duration),
}

impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost => write!(f, "the other side has gone"),
            Self::TooLarge(len) => {
                write!(f, "a message of {len} bytes is over the limit of {} GiB", MAX_MESSAGE >> 30)
            }
            Self::Malformed => write!(f, "a message is malformed"),
            Self::Stalled(time) => write!(f, "nothing has come for {} s", time.as_secs()),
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
pub enum WorkerRequest<'a> {
    /// The first request, which is answered with `Hello`. Those that name no answer get `Done`.
    Hello {
        version: u32,
    },
    /// Answered with `Loaded`.
    Load(Box<LoadMessage>),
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
        import: ImportMessage,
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
    /// The second request. Answered with `Started`.
    Start(Box<StartMessage>),
    /// Answered with `Ranked`.
    Rank(ImageMessage),
    /// Answered with `Address`.
    Allocate {
        size: usize,
    },
    Release {
        address: usize,
    },
    /// Answered with `Bytes`.
    Work(Cow<'a, Work>),
    /// Copies from one of the server's devices, which may be the same one.
    Copy {
        to: usize,
        from: DeviceBytes,
        source: u16,
    },
    SendToPeer(DeviceBytes, Peer),
    ReceiveFromPeer(DeviceBytes, Peer),
    /// The program has unregistered this library.
    Retire {
        library: u64,
    },
    /// The last request. Unless a kernel is running, every image is unloaded first.
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoadMessage {
    pub image: ImageMessage,
    pub library: u64,
    pub entries: Vec<EntryMessage>,
    pub imports: Vec<ImportMessage>,
    pub providers: Vec<ImageMessage>,
    /// The host's copies of the system libraries that the image needs.
    pub system_libraries: Vec<PathBuf>,
    /// The number that programs know the device by, and how many devices there are.
    pub numbering: (i32, i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ImageMessage {
    pub bytes: ByteBuf,
    pub format: u32,
    pub machine: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EntryMessage {
    pub name: CString,
    pub host: usize,
    pub size: usize,
    #[serde(with = "SymbolKindCopy")]
    pub kind: SymbolKind,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ImportMessage {
    pub name: CString,
    pub provider: ImportTarget,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ImportTarget {
    /// An address in the worker.
    Address(usize),
    /// A library with no device code, of which the worker loads a copy.
    Library(PathBuf),
}

/// Launches that run one after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub calls: Vec<KernelCall>,
    /// Indexes into `calls`, since a loop makes the same few again and again.
    #[serde(with = "serde_bytes")]
    pub order: Vec<u8>,
}

impl From<KernelCall> for Batch {
    fn from(call: KernelCall) -> Self {
        Self { calls: vec![call], order: vec![0] }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelCall {
    pub kernel: usize,
    #[serde(with = "ShapeCopy")]
    pub shape: Shape,
    pub parameters: Vec<usize>,
    /// For a launch that passes values, their bytes. They stand for the addresses in `parameters`.
    pub values: Vec<ByteBuf>,
}

impl KernelCall {
    /// # Safety
    /// If the launch passes values, they must be readable.
    pub unsafe fn of(kernel: usize, launch: &Launch<'_>) -> Self {
        let copy = |(&address, size): (&usize, usize)| {
            let start: *const u8 = std::ptr::with_exposed_provenance(address);
            // SAFETY: the caller vouches for each value.
            ByteBuf::from(unsafe { std::slice::from_raw_parts(start, size) })
        };
        let values: Vec<ByteBuf> = launch.values().map_or_else(Vec::new, |values| {
            values.addresses.iter().zip(values.sizes()).map(copy).collect()
        });
        Self { kernel, shape: launch.shape, parameters: launch.parameters.get().into(), values }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub output: Vec<Output>,
    pub answer: Result<Answer, Refusal>,
}

/// A plugin's failure, as it travels.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    report: String,
    fault: Option<Box<FaultMessage>>,
    is_out_of_memory: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct FaultMessage {
    #[serde(with = "FaultKindCopy")]
    kind: FaultKind,
    message: String,
    place: Option<LineMessage>,
    team: Option<[u32; 3]>,
    thread: Option<[u32; 3]>,
}

/// A file and a line in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineMessage(pub String, pub u32);

impl From<SourceLine> for LineMessage {
    fn from(SourceLine { file, line }: SourceLine) -> Self {
        Self(file, line)
    }
}

impl From<LineMessage> for SourceLine {
    fn from(LineMessage(file, line): LineMessage) -> Self {
        Self { file, line }
    }
}

impl fmt::Display for LineMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let fault =
            failure.fault().cloned().map(|Fault { kind, message, place, team, thread, .. }| {
                FaultMessage { kind, message, place: place.map(Into::into), team, thread }.into()
            });
        Self { report: failure.to_string(), fault, is_out_of_memory: failure.is_out_of_memory() }
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { report, fault, is_out_of_memory }: Refusal) -> Self {
        let Some(FaultMessage { kind, message, place, team, thread }) = fault.map(|it| *it) else {
            return if is_out_of_memory {
                Self::Exhausted(report.into())
            } else {
                Self::new(report)
            };
        };
        Fault { kind, report, message, place: place.map(Into::into), team, thread }.into()
    }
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
        /// What `Find` would say of each entry, or nothing where it would fail.
        addresses: Vec<Option<usize>>,
    },
    Address(usize),
    Bytes(ByteBuf),
    Ran(Ran),
    /// The kernel, and the line in it.
    Culprit(Option<(usize, Option<String>)>),
    Line(Option<String>),
    Hello(Machine),
    Started(Box<Offer>),
    Ranked(Box<Ranking>),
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
    pub accesses: Vec<SampledAccess>,
    /// Whether the kernels went on with no one looking.
    pub is_cut_short: bool,
}

/// The innermost code addresses of a thread, and then zeros.
pub type Frames = [usize; 12];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SampledAccess {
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
pub struct CrashReport {
    pub output: Vec<Output>,
    pub cause: CrashCause,
    /// The kernel that did it or, if that is not known, all that were running.
    pub kernels: Vec<usize>,
    pub place: Option<LineMessage>,
}

impl CrashReport {
    /// `file:line`
    pub fn line(&self) -> Option<String> {
        self.place.as_ref().map(LineMessage::to_string)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CrashCause {
    Read(usize),
    Write(usize),
    Jump(usize),
    /// A pointer that is no address at all, or a vector that is not aligned.
    WildAccess,
    StackOverflow,
    Signal(i32),
    Exit(i32),
}

impl CrashCause {
    pub fn kind(self) -> FaultKind {
        match self {
            Self::Read(_) | Self::Write(_) | Self::Jump(_) | Self::WildAccess => FaultKind::Access,
            Self::StackOverflow => FaultKind::StackOverflow,
            Self::Signal(_) | Self::Exit(_) => FaultKind::Other,
        }
    }
}

impl fmt::Display for CrashCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Read(address) => write!(f, "reads {address:#x}, which is not its memory"),
            Self::Write(address) => write!(f, "writes to {address:#x}, which is not its memory"),
            Self::Jump(address) => write!(f, "calls {address:#x}, which is not its code"),
            Self::WildAccess => write!(f, "uses a pointer that is no address, or is misaligned"),
            Self::StackOverflow => write!(f, "overflows its stack"),
            Self::Signal(signal::SIGABRT) => write!(f, "aborts"),
            Self::Signal(signal::SIGFPE) => write!(f, "divides by zero, or overflows a division"),
            Self::Signal(signal::SIGILL | signal::SIGTRAP) => write!(f, "reaches a trap"),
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
#[serde(remote = "FaultKind")]
enum FaultKindCopy {
    Other,
    Access,
    StackOverflow,
    Assertion,
    Panic,
    Deadlock,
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
        let call =
            KernelCall { kernel: 7, shape, parameters: vec![1, usize::MAX], values: Vec::new() };
        let request =
            WorkerRequest::Run { batch: Cow::Owned(call.into()), watches: vec![1..2, 8..9] };
        let wire = encode(&request).unwrap();
        for len in 0..wire.len() {
            assert_eq!(
                decode::<WorkerRequest<'_>>(&wire[..len]).err(),
                Some(Undelivered::Malformed)
            );
        }
        let received: WorkerRequest<'_> = decode(&wire).unwrap();
        assert_eq!(format!("{received:?}"), format!("{request:?}"));
    }

    #[test]
    fn any_version_can_read_the_greeting_and_its_refusal() {
        assert_eq!(encode(&WorkerRequest::Hello { version: 7 }).unwrap(), [0, 7]);
        let reply = Reply { output: Vec::new(), answer: Err(Failure::new("no").into()) };
        assert_eq!(encode(&reply).unwrap(), [0, 1, 2, b'n', b'o', 0, 0]);
    }

    #[test]
    fn a_fault_keeps_its_structure() {
        let place = Some(SourceLine { file: "a.c".into(), line: 7 });
        let fault = Fault {
            place,
            team: Some([1, 2, 3]),
            ..Fault::new(FaultKind::Deadlock, "stuck".into())
        };
        for failure in [fault.into(), Failure::new("no"), Failure::Exhausted("full".into())] {
            let wire = encode(&Refusal::from(failure.clone())).unwrap();
            assert_eq!(Failure::from(decode::<Refusal>(&wire).unwrap()), failure);
        }
    }
}
