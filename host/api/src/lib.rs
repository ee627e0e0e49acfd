//! Offramp's Rust API.

#[doc(hidden)]
pub use offramp_runtime::internal;
