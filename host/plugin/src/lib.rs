//! The boundary between Offramp's runtime and its device plugins.
//!
//! [`table`] is the C interface, whose contract is in `include/offramp_plugin.h`. A plugin in Rust
//! implements [`Plugin`] and calls [`export_plugin!`]. The runtime calls any plugin through a
//! [`Driver`], and [`exam`] checks that one keeps the contract.

#![warn(missing_docs)]

mod driver;
/// Not a stable interface: it serves Offramp's own parts.
#[doc(hidden)]
pub mod environment;
pub mod exam;
mod export;
mod failure;
/// Not a stable interface, either.
#[doc(hidden)]
pub mod process;
pub mod table;

pub use driver::{Driver, TableError};
pub use export::{Plugin, table_of};
pub use failure::Failure;
