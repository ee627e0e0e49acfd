//! Compiles bitcode for a device.
//!
//! The work is done by the installed LLVM in a child process, the `offramp-jit` program, so that a
//! crash there is an error here. Results are cached, so a warm run starts no child and loads no LLVM.

#![warn(missing_docs)]

mod builtins;
pub mod cache;
mod client;
mod compiler;
pub mod embedded;
mod job;
pub mod kept;
pub mod outline;
pub mod simulated;
pub mod sycl;
pub mod toolkits;

pub use client::Jit;
pub use compiler::{link, serve};
pub use job::{
    CONSTRUCTOR, Compilation, Compiled, DESTRUCTOR, IMPORT_TABLE, ImportedVariable, Kernel,
    Symbols, Target,
};
#[doc(hidden)]
pub use offramp_core::image::gpu::Vendor;
