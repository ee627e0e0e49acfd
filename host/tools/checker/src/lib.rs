//! The checker: follows a program's device memory and its kernels, and reports mistakes.
//!
//! `offramp_core::check` has its rules. It joins a runtime in two places: as a tool it hears of each call,
//! and as a backend it sees each block and launch. A kernel for the CPU runs in a worker process, which
//! samples its accesses and is this package's program. A kernel for a GPU runs on the simulator, in this
//! process, where `exact` sees every access. `host` has what both modes find in the host's own code.
//! Nothing here is a stable interface.

mod arena;
mod backend;
mod calls;
mod checker;
mod current;
mod devices;
mod errors;
mod exact;
mod host;
mod host_faults;
mod memory;
mod report;
mod setup;
mod warnings;

pub use arena::GuardedArena;
pub use setup::{RustChecker, finish_unused, install};
