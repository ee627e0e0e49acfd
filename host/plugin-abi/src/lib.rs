//! The boundary between Offramp's runtime and its device plugins.
//!
//! [`table`] is the C interface, whose contract is in `include/offramp_plugin.h`. A plugin in Rust
//! implements [`Plugin`] and calls [`export_plugin!`]. [`exam`] checks that a plugin in any language
//! keeps the contract.

#![warn(missing_docs)]

mod driver;
pub mod exam;
mod export;
mod failure;
pub mod table;

pub use export::Plugin;
pub use failure::Failure;
// Not stable: the runtime's side of the table, and what `export_plugin!` expands to.
#[doc(hidden)]
pub use {
    driver::{Driver, TableError},
    export::table_of,
};
