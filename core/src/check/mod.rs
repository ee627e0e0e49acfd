//! The checker's decisions: what one device's memory holds, which launches to watch, and what
//! counts as a mistake.
//!
//! The caller tells a [`Ledger`] of each allocation, copy and launch, and lends it the bytes through
//! [`Memory`]. Device addresses are plain numbers here, since most of the work is arithmetic on them.

mod contents;
mod launches;
mod ledger;
mod policy;
mod ranges;
mod zones;

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::String;
use core::ops::Range;

pub use launches::{Access, Coverage, Inspection, Watch};
pub use ledger::{Allocation, Ledger, Origin, Placement, Transfer};
pub use policy::{Level, Policy, Selector, UnknownWarning};

use crate::HostAddr;
use crate::mapping::Label;

/// The bytes of one device, and of the host.
pub trait Memory {
    /// The device's bytes, unless it cannot be asked.
    fn device(&self, range: Range<usize>) -> Option<Cow<'_, [u8]>>;
    /// Lets `paint` write to part of an allocated block.
    fn paint(&self, range: Range<usize>, paint: &dyn Fn(&mut [u8]));
    /// Whether the host has other bytes at `host`. Memory that is gone does not differ.
    fn host_differs(&self, host: HostAddr, bytes: &[u8]) -> bool;
}

/// Where a construct or a call of a routine is in the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The compiler's description of a construct, or null.
    pub location: HostAddr,
    /// The address that the call returns to.
    pub caller: HostAddr,
}

/// What to call an allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// The name of the item that mapped it, if there was one.
    Item(Label),
    /// The symbol of a `declare target` variable.
    Symbol(String),
}

/// Something that is probably a mistake, though the program can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Warning {
    /// A kernel reads a mapping whose host copy has changed since it was sent.
    StaleRead,
    /// A kernel reads a mapping that was never filled.
    UnfilledRead,
    /// A kernel's results are unmapped without ever being copied back.
    DroppedResults,
    /// An update names data that is not mapped.
    UnmappedUpdate,
    /// A mapping is left at exit.
    LeftMapped,
}

impl Warning {
    /// Every kind.
    pub const ALL: [Self; 5] = [
        Self::StaleRead,
        Self::UnfilledRead,
        Self::DroppedResults,
        Self::UnmappedUpdate,
        Self::LeftMapped,
    ];

    /// The name by which it is silenced or made an error.
    pub fn name(self) -> &'static str {
        match self {
            Self::StaleRead => "stale-read",
            Self::UnfilledRead => "unfilled-read",
            Self::DroppedResults => "dropped-results",
            Self::UnmappedUpdate => "unmapped-update",
            Self::LeftMapped => "left-mapped",
        }
    }
}

/// A red zone, or a freed block with no guard pages, that something has written to.
#[derive(Clone, Debug)]
pub struct Damage {
    /// The allocation that it belongs to.
    pub allocation: Allocation,
    /// The first byte that changed.
    pub address: usize,
}

/// Why a copy or a routine may not use an address.
#[derive(Clone, Debug)]
pub enum Misuse {
    /// It is in none of this device's allocations.
    Unknown,
    /// Its allocation has been freed.
    Freed(Box<Allocation>),
    /// The bytes do not all lie in the allocation, or are not its start.
    Outside(Box<Allocation>),
    /// The allocation belongs to a mapping or an image, so no routine may free it.
    NotOwned(Box<Allocation>),
}
