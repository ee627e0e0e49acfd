//! A program's call into this library, as watchers see it.

use offramp_core::mapping::MapItem;
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::Device;

use crate::devices::Place;

/// Where an exported function was called from. Each export loads this into the first floating-point
/// register, which no caller uses, so a function gets it by listing it among its parameters.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Caller(f64);

impl Caller {
    /// Set by the exports of `nowait` constructs. No address has this bit.
    pub(crate) const NOWAIT_BIT: u32 = 63;

    /// The address that the call returns to.
    pub(crate) fn address(self) -> HostAddr {
        HostAddr(self.0.to_bits() as usize & !(1 << Self::NOWAIT_BIT))
    }

    pub(crate) fn is_nowait(self) -> bool {
        self.0.to_bits() >> Self::NOWAIT_BIT != 0
    }

    pub(crate) fn with_nowait(self, is_nowait: bool) -> Self {
        Self(f64::from_bits(self.0.to_bits() | u64::from(is_nowait) << Self::NOWAIT_BIT))
    }
}

/// Where a call is in the program.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    /// A construct's location string, for [`Source::at`](crate::source::Source::at), or null.
    pub(crate) location: HostAddr,
    pub(crate) caller: Caller,
    /// The key of a `target` region's kernel, or null.
    pub(crate) kernel: HostAddr,
}

/// `target data` arrives as an `Enter` and an `Exit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum ConstructKind {
    Target,
    Enter,
    Exit,
    Update,
}

impl ConstructKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::Enter => "enter data",
            Self::Exit => "exit data",
            Self::Update => "update",
        }
    }
}

/// Memory that a routine was given.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub(crate) place: Place,
    pub(crate) address: usize,
}

/// What a call asks for, once its device numbers and null pointers have been checked.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    /// The runtime's events between its begin and end, on the same thread, belong to it.
    Construct {
        kind: ConstructKind,
        device: &'static Device,
        items: &'a [MapItem],
    },
    /// `omp_target_alloc` and its kin.
    Allocate {
        place: Place,
        size: usize,
        kind: MemoryKind,
    },
    Free {
        block: End,
    },
    /// One contiguous run of `routine`. A rectangular copy has one for each row.
    Copy {
        routine: &'static str,
        to: End,
        from: End,
        len: usize,
    },
    Fill {
        to: End,
        len: usize,
    },
    Associate {
        device: &'static Device,
        range: HostRange,
        address: DeviceAddr,
    },
    Disassociate {
        device: &'static Device,
        start: HostAddr,
    },
}

/// How a call ended. A construct that fails stops the program instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    Allocated(usize),
    Failed,
}

impl Outcome {
    pub(crate) fn of<T, E>(result: &Result<T, E>) -> Self {
        if result.is_ok() { Self::Done } else { Self::Failed }
    }
}
