//! AdaptiveCpp's container: its syntax, what it says of kernels, and registering it.

#[path = "../common/mod.rs"]
mod common;
mod reading;
mod registration;
mod round_trips;
