//! What the runtime tells an observer.

use std::ffi::CStr;
use std::fmt;

use offramp_core::mapping::{Note, Step};
use offramp_core::registry::{DeviceNumber, Library};
use offramp_plugin::table::Shape;

/// Which side of a piece of work an event is on. Work that fails has no `End`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The device has not been given the work yet, and has finished the construct's earlier work.
    Begin,
    /// The device has finished it.
    End,
}

/// How much is told of a launch. Copies, and mappings that are made or ended, always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// Also each item that it finds mapped, which takes the device's lock, and its kernel's run.
    #[default]
    Everything,
    /// Also its kernel's run.
    Kernel,
    /// No more.
    Changes,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct KernelRun<'a> {
    /// The kernel's symbol.
    pub name: &'a CStr,
    /// The teams and threads that were asked for.
    pub shape: &'a Shape,
}

/// Something that happened.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A setting that was ignored, and why.
    Warning(fmt::Arguments<'a>),
    /// A plugin, library, image or device came, went or was declined.
    Progress(fmt::Arguments<'a>),
    /// A device has its number.
    Started(DeviceNumber),
    /// The library's image with this index is loaded on the device.
    Loaded(DeviceNumber, &'a Library, usize),
    /// A library has unregistered, and its destructors have run.
    Retired(&'a Library),
    /// A construct looked at or changed a device's mappings. A removal follows the construct's
    /// copies, and all else comes before them. Sent only while narrating.
    Mapping(DeviceNumber, &'a Note),
    /// A construct copies. Sent only while narrating.
    Copy(Phase, DeviceNumber, &'a Step),
    /// A construct runs its kernel. Sent only while narrating.
    Launch(Phase, DeviceNumber, &'a KernelRun<'a>),
}

/// A receiver of events. It is called on the thread that does the work, with no lock held.
pub trait Observer: Sync {
    /// Handles one event.
    fn observe(&self, event: Event<'_>);
}
