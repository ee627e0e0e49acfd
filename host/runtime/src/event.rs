//! What the runtime tells an observer.

use std::ffi::CStr;
use std::fmt;

use offramp_core::mapping::{Note, Step};
use offramp_core::registry::DeviceNumber;
use offramp_plugin::table::Shape;

/// Something that happened.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A setting that was ignored, and why.
    Warning(fmt::Arguments<'a>),
    /// A plugin, library, image or device came, went or was declined.
    Progress(fmt::Arguments<'a>),
    /// A construct looked at or changed a device's mappings. Sent only while narrating.
    Mapping(DeviceNumber, &'a Note),
    /// A construct is about to copy. Sent only while narrating.
    Copy(DeviceNumber, &'a Step),
    /// The named kernel is about to start. Sent only while narrating.
    Launch(DeviceNumber, &'a CStr, &'a Shape),
}

/// A receiver of events. It is called on any thread, with no lock held.
pub trait Observer: Sync {
    /// Handles one event.
    fn observe(&self, event: Event<'_>);
}
