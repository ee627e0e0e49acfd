//! Building, testing and measuring Offramp. The tests use the same code to find compilers.

pub mod bench;
pub mod checks;
pub mod compilers;
mod cpu_loops;
pub mod demo;
pub mod device;
pub mod dist;
pub mod fuzz;
pub mod kit;
#[path = "../../host/frontends/cli/build/libraries.rs"]
mod libraries;
pub mod package;
mod patterns;
pub mod remote;
pub mod setup;
pub mod shell;
pub mod soak;
