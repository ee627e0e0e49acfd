//! Offramp's runtime: it holds the locks, drives the backends, and carries out what `offramp-core`
//! decides. It has no globals, prints nothing and never aborts.
//!
//! A front end registers libraries with a `Runtime`, and makes each launch or copy through a `Call`.
//! The work goes down to a `Backend`, and every `Tool` hears of it as a stream of `Event`s.
//!
//! Everything is under [`internal`], which serves Offramp's own front ends and tools.

#![warn(missing_docs)]

mod backend;
mod calls;
mod config;
mod devices;
mod error;
mod event;
mod gate;
mod lock;
mod registration;
mod runtime;
mod tools;
mod transfer;

/// Not a stable interface: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use offramp_core::registry::MAX_DEVICES;
    pub use offramp_plugin::{Failure, table};

    pub use crate::backend::{Backend, PluginSource};
    pub use crate::calls::{
        Arguments, Call, DeviceStream, FoundKernel, RunningRegion, Timestamp, Value, ValueClass,
        Workspace,
    };
    pub use crate::config::{Config, Finder};
    pub use crate::devices::{Device, Skipped};
    pub use crate::error::{Error, Result};
    pub use crate::event::{
        ConstructKind, Event, KernelRun, Location, MemorySpace, Outcome, Phase, Pointer, Request,
        Site, Timing,
    };
    pub use crate::registration::{ListObjects, Objects, Preloading, VisitObject, dump_object};
    pub use crate::runtime::Runtime;
    pub use crate::tools::{Detail, Shutdown, Tool};
    pub use crate::transfer::{Cause, Movement, Transfer};
}
