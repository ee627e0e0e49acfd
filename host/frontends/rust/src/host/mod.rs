//! The host's side of the API.

mod buffer;
pub(crate) mod call;
mod device;
mod error;
mod foreign;
mod grid;
mod mapping;
mod queue;
pub(crate) mod records;
mod runtime;
mod sycl;
mod tools;

pub use buffer::{Buffer, Slice, SliceMut};
pub use call::Call;
pub use device::Device;
pub use error::{Error, Result};
pub use foreign::{Argument, Kernel, Module};
pub use grid::Grid;
pub use queue::{Event, Queue};
pub use runtime::Runtime;
