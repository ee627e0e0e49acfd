//! OpenMP's device runtime: the functions that clang's and flang's GPU code calls.
//!
//! A block is a team of the league. Only the outermost parallel region of a team is active, and
//! tasks run at once on the thread that makes them.
//!
//! Every exported function needs the arguments that a compiler passes, from the threads that OpenMP
//! says make the call. The crate is empty on a host.

#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]
#![feature(linkage, ptr_mask)]
#![recursion_limit = "256"]

mod allocation;
mod copyprivate;
mod doacross;
mod dynamic_loops;
mod error;
mod invoke;
mod kernel;
mod locks;
mod malloc;
mod ompx;
mod parallel;
mod queries;
mod reduction;
mod static_loops;
mod sync;
mod tasks;
mod team;

/// A source location, which nothing here reads.
type Ident = *const core::ffi::c_void;
