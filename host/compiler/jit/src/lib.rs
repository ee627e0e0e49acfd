//! The JIT's client: has bitcode compiled for a device.
//!
//! The work is done by the installed LLVM in a child process, the `offramp-jit` program of the package
//! `offramp-compiler`, so that a crash there is an error here. Results are cached, so a warm run starts
//! no child and loads no LLVM.

#![warn(missing_docs)]

pub mod cache;
pub mod checked;
mod client;
mod compilation;
pub mod embedded;
mod keep;
pub mod outline;
pub mod protocol;
mod registers;
pub mod simulated;
pub mod sycl;
pub mod toolkits;

pub use client::Jit;
pub use compilation::{
    BitcodeSymbols, CONSTRUCTOR, Compilation, Compiled, CompiledKernel, DESTRUCTOR, IMPORT_TABLE,
    ImportedVariable, Target,
};
