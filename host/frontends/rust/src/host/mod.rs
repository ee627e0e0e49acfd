//! The host's side of the API.

mod buffer;
pub(crate) mod call;
mod device;
mod error;
mod foreign;
mod grid;
mod layouts;
mod mapping;
mod pinned;
mod queue;
pub(crate) mod records;
mod runtime;
mod stream;
mod sycl;
mod tools;
mod usage;

pub use buffer::{Buffer, Slice, SliceMut};
pub use call::{Call, Instance};
pub use device::Device;
pub use error::{Error, Result};
pub use foreign::{Argument, Kernel, Module};
pub use grid::Grid;
pub use pinned::Pinned;
pub use queue::{Event, Queue};
pub use runtime::Runtime;
pub use stream::{RawStream, Stream, TimedEvent};
