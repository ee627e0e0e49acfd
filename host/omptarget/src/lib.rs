//! The drop-in library: libomptarget's C interface, on Offramp's runtime.
//!
//! This crate decodes each compiler's records, talks to libomp, reads the environment, and prints
//! and stops. It makes no decisions about mapping. A panic aborts at the `extern "C"` boundary.

mod abi;
mod allocation;
mod binding;
#[allow(dead_code, reason = "not every field has a watcher that reads it")]
mod calls;
mod check;
mod clauses;
mod clock;
mod constructs;
mod copies;
mod deferred;
mod devices;
mod environment;
mod exports;
mod global;
mod interop;
mod libomp;
mod log;
mod names;
mod ompt;
mod per_process;
mod presence;
mod profile;
mod rank;
mod registration;
mod scan;
mod source;
mod stop;
mod strided;
mod trace;
mod transfer;
mod unsupported;
mod watchers;
mod workspace;
