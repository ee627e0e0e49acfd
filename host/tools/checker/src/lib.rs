//! The checker: runs kernels in worker processes, follows their memory, and reports mistakes.
//!
//! `offramp_core::check` has its rules. It joins a runtime in two places: as a tool it hears of each call,
//! and as a backend around the workers it sees each block and launch. The worker program, which samples
//! kernels' accesses, is this package's too. Nothing here is a stable interface.

mod arena;
mod backend;
mod calls;
mod checker;
mod current;
mod devices;
mod errors;
mod host_faults;
mod memory;
mod report;
mod setup;
mod warnings;

pub use arena::GuardedArena;
pub use setup::install;
