//! The checker's decisions: what one device's memory holds, which launches to watch, and what
//! counts as a mistake.
//!
//! The caller tells a [`Ledger`] of each allocation, copy and launch, and lends it the bytes through
//! [`Memory`]. Device addresses are plain numbers here, since most of the work is arithmetic on them.

mod bytes;
mod contents;
mod finding;
mod launches;
mod ledger;
mod policy;
pub mod races;
mod ranges;
mod scouting;
pub mod shadow;
pub mod tasks;
mod zones;

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::String;
use core::ops::Range;
use core::panic::Location;

pub use bytes::{ByteSet, looks_like_an_address};
pub use finding::Finding;
pub use launches::{Access, Coverage, Inspection, Watch};
pub use ledger::{Allocation, CopyEffect, Ledger, Origin, Placement, Results};
pub use policy::{Level, Policy, Selector, UnknownFinding};

pub use scouting::Scouting;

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
    /// Copies the host's bytes at `host`, unless they are gone.
    fn read_host(&self, host: HostAddr, bytes: &mut [u8]) -> bool;
}

/// Where a construct or a call of a routine is in the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceSite {
    /// The compiler's description of a construct, or null.
    pub location: HostAddr,
    /// The address that the call returns to.
    pub caller: HostAddr,
    /// The call, if it is of the Rust API.
    pub rust: Option<&'static Location<'static>>,
}

/// What to call an allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AllocationName {
    /// The name of the item that mapped it, if there was one.
    Item(Label),
    /// The symbol of a `declare target` variable.
    Symbol(String),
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
