//! What the runtime tells its tools. Every front end gives rise to the same events.
//!
//! A call of the program's is a `Begin` and an `End`. The mappings, copies and launches that it causes
//! lie between the two, on the same thread:
//!
//! ```text
//! Begin(Construct)  Mapping  Copy(Begin)  Copy(End)  Launch(Begin)  Launch(End)  Mapping  End
//! ```

use std::ffi::CStr;
use std::{fmt, panic};

use offramp_core::mapping::{MapItem, Note, Step};
use offramp_core::registry::Library;
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_plugin::table::{MemoryKind, Shape};

use crate::devices::Device;

/// How a front end knows a call's place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The address of an OpenMP compiler's location string, or null.
    OpenMp(HostAddr),
    /// What `#[track_caller]` gives.
    Rust(&'static panic::Location<'static>),
}

/// Where a call is in the program.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// Its place in the source.
    pub location: Location,
    /// The address that it returns to, or null.
    pub caller: HostAddr,
    /// The key of the kernel that it launches, or null if it launches none that a library lists.
    pub kernel: HostAddr,
    /// Whether its thread waits for it.
    pub timing: Timing,
}

/// When a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// Each call's site is copied by words, and the load of a word stalls after the store of a byte.
#[repr(usize)]
pub enum Timing {
    /// At once.
    Immediate,
    /// In a task of its own, so that others are likely to run beside it.
    Nowait,
}

impl Site {
    /// Whether it runs in a task of its own.
    #[inline]
    pub fn is_nowait(&self) -> bool {
        self.timing == Timing::Nowait
    }

    /// The call of the Rust function that this is called from, through any that track their callers.
    #[inline]
    #[track_caller]
    pub fn of_caller() -> Self {
        let location = Location::Rust(panic::Location::caller());
        Self { location, caller: HostAddr(0), kernel: HostAddr(0), timing: Timing::Immediate }
    }
}

/// `target data` arrives as an `Enter` and an `Exit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is OpenMP's construct of that name")]
pub enum ConstructKind {
    Target,
    Enter,
    Exit,
    Update,
}

impl ConstructKind {
    /// What logs and traces call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::Enter => "enter data",
            Self::Exit => "exit data",
            Self::Update => "update",
        }
    }
}

/// Whose memory an address is in.
#[derive(Clone, Copy)]
pub enum MemorySpace<'a> {
    /// The host's.
    Host,
    /// This device's.
    Device(&'a Device),
}

/// An address, on the host or on a device.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    /// Whose memory it is in.
    pub space: MemorySpace<'a>,
    /// The address there.
    pub address: usize,
}

impl<'a> Pointer<'a> {
    /// An address of the host's.
    #[inline]
    pub fn on_host(address: HostAddr) -> Self {
        Self { space: MemorySpace::Host, address: address.0 }
    }

    /// An address of a device's.
    #[inline]
    pub fn on(device: &'a Device, address: DeviceAddr) -> Self {
        Self { space: MemorySpace::Device(device), address: address.0 }
    }

    /// The address `offset` bytes on, which may wrap.
    #[inline]
    pub fn plus(self, offset: usize) -> Self {
        Self { address: self.address.wrapping_add(offset), ..self }
    }
}

/// What a call asks for. `routine` is the name that the program knows it by.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are the arguments of `Call`'s function of that name")]
pub enum Request<'a> {
    Construct { kind: ConstructKind, device: &'a Device, items: &'a [MapItem] },
    Launch { device: &'a Device },
    Allocate { routine: &'static str, space: MemorySpace<'a>, size: usize, kind: MemoryKind },
    Free { routine: &'static str, block: Pointer<'a> },
    Copy { routine: &'static str, to: Pointer<'a>, from: Pointer<'a>, len: usize },
    Fill { routine: &'static str, to: Pointer<'a>, len: usize },
    Associate { device: &'a Device, range: HostRange, address: DeviceAddr },
    Disassociate { device: &'a Device, start: HostAddr },
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It did what it was asked.
    Done,
    /// It gave a block at this address.
    Allocated(usize),
    /// It gave an error. The copy or launch that it was in, if any, gets no end of its own.
    Failed,
}

/// Which side of a piece of work an event is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The device has not been given the work yet, and has finished the call's earlier work.
    Begin,
    /// The device has finished it.
    End,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct KernelRun<'a> {
    /// The kernel's symbol.
    pub name: &'a CStr,
    /// The teams and threads that were asked for.
    pub shape: &'a Shape,
    /// Those that it runs with. Where the device does not say, they are those that were asked for.
    pub grid: Shape,
}

/// Something that happened. Those with a [`Site`] are sent only as far as some tool's
/// [`Detail`](crate::internal::Detail) asks for them.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A setting that was ignored, and why.
    Warning(fmt::Arguments<'a>),
    /// A plugin, library, image or device came, went or was declined.
    Progress(fmt::Arguments<'a>),
    /// A library is about to be added. No device has been started for it.
    Registering(&'a Library),
    /// A device has its number.
    Started(&'a Device),
    /// The library's image with this index is loaded on the device.
    Loaded(&'a Device, &'a Library, usize),
    /// A library has unregistered, and its destructors have run.
    Retired(&'a Library),
    /// A call begins.
    Begin(&'a Site, &'a Request<'a>),
    /// A call ends.
    End(&'a Site, &'a Request<'a>, Outcome),
    /// A construct looked at or changed a device's mappings. A removal follows the construct's
    /// copies, and all else comes before them.
    Mapping(&'a Site, &'a Device, &'a Note),
    /// A construct copies.
    Copy(Phase, &'a Site, &'a Device, &'a Step),
    /// A call runs its kernel.
    Launch(Phase, &'a Site, &'a Device, &'a KernelRun<'a>),
}

impl Event<'_> {
    pub(crate) fn is_an_end(&self) -> bool {
        matches!(self, Self::End(..) | Self::Copy(Phase::End, ..) | Self::Launch(Phase::End, ..))
    }
}
