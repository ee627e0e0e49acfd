//! A plugin for real GPUs, on a driver of the shape that CUDA's and HIP's share.
//!
//! [`DriverApi`] has the calls that differ only in name. A vendor adds the rest as a [`VendorDriver`], and
//! exports [`GpuPlugin`].

mod api;
mod backend;
mod gpu;
mod images;
mod kernel;
mod module;
mod plugin;
mod services;
mod stream;

pub use api::{DriverApi, DriverError, DriverLibrary, DriverResult};
pub use backend::{Attribute, Connect, DriverTraits, PeerAddress, VendorDriver};
pub use plugin::GpuPlugin;
