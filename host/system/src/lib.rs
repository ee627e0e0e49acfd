//! The one layer over the operating system and the processor. Each plugin has a copy of its own.

#![warn(missing_docs)]

pub mod arch;
pub mod clock;
pub mod deferral;
pub mod descriptor;
pub mod device_variables;
pub mod environment;
pub mod fork;
pub mod guarded;
pub mod interposer;
pub mod libomp;
pub mod loader;
pub mod memory;
pub mod process;
pub mod progress;
pub mod rank;
pub mod sandbox;
pub mod shared_memory;
pub mod signal;
pub mod stacks;
pub mod stderr;
pub mod stdio;
pub mod sync;
pub mod text;
pub mod thread;
