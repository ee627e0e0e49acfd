//! A plugin for real GPUs, on a driver of the shape that CUDA's and HIP's share.
//!
//! [`Api`] has the calls that differ only in name. A vendor adds the rest as a [`Backend`], and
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

pub use api::{Answer, Api, Library, Refusal, Signature};
pub use backend::{Attribute, Backend, Connect, End, Traits};
pub use plugin::GpuPlugin;
