//! The drop-in library: libomptarget's C interface, on Offramp's runtime.
//!
//! This crate decodes each compiler's records, talks to libomp, reads the environment, and prints
//! and stops. It makes no decisions about mapping. A panic aborts at the `extern "C"` boundary.
//!
//! `exports` lists every C name. Each leads into `registration`, `constructs` or `routines`, which tell
//! the `watchers` and the checker of the call.

mod abi;
mod calls;
mod check;
mod constructs;
mod devices;
mod environment;
mod exiting;
mod exports;
mod global;
mod libomp;
mod log;
mod registration;
mod routines;
mod source;
mod stop;
mod unsupported;
mod unused;
mod watchers;
