//! Building, testing and measuring Offramp. The tests use the same code to find compilers.

pub mod bench;
pub mod checks;
pub mod compilers;
pub mod demo;
pub mod device;
pub mod dist;
pub mod fuzz;
pub mod kit;
#[path = "../../host/frontends/cli/build/libraries.rs"]
mod libraries;
pub mod package;
pub mod remote;
pub mod setup;
pub mod shell;
pub mod soak;
