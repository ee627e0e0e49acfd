//! The boundary between Offramp's runtime and its device plugins.
//!
//! [`table`] is the C interface, whose contract is in `include/offramp_plugin.h`. A plugin in Rust
//! implements [`Plugin`] and calls [`export_plugin!`]. The runtime calls any plugin through a
//! [`Driver`], and [`exam`] checks that one keeps the contract.

#![warn(missing_docs)]

mod driver;
pub mod exam;
mod export;
mod failure;
pub mod process;
pub mod table;

pub use driver::{Driver, TableError};
pub use export::{Plugin, table_of};
pub use failure::Failure;
