//! The decisions of an offload runtime, as state machines with no locks and no I/O.
//!
//! The caller owns the locks and lends the buffers. This crate says what to allocate, copy and
//! load; `offramp-runtime` does it.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate alloc;

mod address;
pub mod check;
pub mod hcf;
pub mod image;
pub mod mapping;
pub mod missing;
pub mod names;
pub mod registry;

pub use address::{DeviceAddr, HostAddr, HostRange, WrappingRange};
