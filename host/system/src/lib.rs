//! What Offramp's parts share of the operating system. Each plugin has a copy of its own.

#![warn(missing_docs)]

pub mod device_variables;
pub mod environment;
pub mod loader;
pub mod rank;
pub mod stderr;
pub mod tools;
