//! Says what device code a file holds, for OpenMP, Rust and SYCL alike.
//!
//! [`FileReport::read`] finds the images in plain bytes, and [`survey`] adds what depends on the machine.
//! Every name comes from the file, so whatever shows one must pass it through [`printable`].

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod choice;
mod extract;
mod find;
mod names;
mod needed;
mod report;
mod survey;
mod symbols;
mod text;

pub use extract::extract;
pub use needed::needed_libraries;
pub use offramp_system::text::printable;
pub use report::{
    DeviceName, FileReport, GlobalReport, ImageReport, ImportReport, KernelReport, OffloadModel,
    ParameterReport, Symbol,
};
pub use survey::{list_contents, survey};
