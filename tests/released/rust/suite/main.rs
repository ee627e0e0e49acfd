//! A user's crate that is written against Offramp 0.1.0 still compiles, and gives the same answers.

mod host;
mod kernels;
mod plugin;
mod signatures;
mod table;
