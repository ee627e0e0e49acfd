//! The boundary between Offramp's runtime and its device plugins.
//!
//! [`table`] is the C interface, whose contract is in `include/offramp_plugin.h`. A plugin in Rust
//! implements [`Plugin`] and calls [`export_plugin!`]. [`conformance`] checks that a plugin in any language
//! keeps the contract.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod catalog;
pub mod conformance;
mod driver;
mod export;
mod failure;
mod fault;
pub mod table;

/// Another name for [`conformance`].
pub mod exam {
    pub use crate::conformance::check as sit;
}

pub use export::Plugin;
pub use failure::Failure;
// Not stable: the runtime's side of the table, faults, and what `export_plugin!` expands to.
#[doc(hidden)]
pub use {
    driver::{Driver, TableError},
    export::table_of,
    fault::{Fault, FaultKind, FaultRecord, SourceLine},
};
