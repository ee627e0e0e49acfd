//! Offramp's runtime: it holds the locks, loads the plugins, and carries out what `offramp-core`
//! decides. It has no globals, prints nothing and never aborts.
//!
//! Everything is under [`internal`], which serves Offramp's own drop-in library and command.

#![warn(missing_docs)]

mod announcements;
mod batch;
mod config;
mod construct;
mod device;
mod direct;
mod error;
mod event;
mod fork;
mod gate;
mod imports;
mod leases;
mod libraries;
mod loading;
mod lock;
mod narration;
mod objects;
mod plugins;
mod process;
mod report;
mod runtime;
mod starting;
mod variables;

/// Not a stable interface: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::config::{Config, Finder};
    pub use crate::construct::Workspace;
    pub use crate::device::Device;
    pub use crate::error::{Error, Result};
    pub use crate::event::{Detail, Event, KernelRun, Observer, Phase};
    pub use crate::fork::ForkGuard;
    pub use crate::objects::{ListObjects, VisitObject, dump_object};
    pub use crate::process::{LoadedObject, read_constant_string};
    pub use crate::report::Skipped;
    pub use crate::runtime::{MAX_DEVICES, Runtime};
}
