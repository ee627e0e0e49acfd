//! The drop-in library: libomptarget's C interface, on Offramp's runtime.
//!
//! This crate decodes each compiler's records, forwards them to the process's one runtime, and serves
//! OMPT. It prints an error and stops where C has no way to return one. A panic aborts at the
//! `extern "C"` boundary.
//!
//! `exports` lists every C name. Each leads into `registration`, `constructs` or `routines`. No two
//! modules import each other.

mod abi;
mod constructs;
mod devices;
mod environment;
mod exports;
mod global;
mod libomp;
mod libraries;
mod ompt;
mod registration;
mod routines;
mod stop;
mod unsupported;
