//! What a Rust kernel uses. Programs reach it as `offramp::device`.
//!
//! Only `place` differs between the CPU, where a kernel is part of the host's program, and a GPU.

#![no_std]
#![cfg_attr(not(unix), feature(core_float_math))]
#![warn(missing_docs)]

mod atomic;
mod disjoint;
mod float;
#[doc(hidden)]
pub mod packing;
#[cfg_attr(unix, path = "place/cpu.rs")]
#[cfg_attr(not(unix), path = "place/gpu.rs")]
#[doc(hidden)]
pub mod place;
#[cfg(not(unix))]
#[doc(hidden)]
pub mod support;
mod thread;
mod xyz;

pub use atomic::{Atomic, Integer, Number};
pub use disjoint::Disjoint;
pub use float::Float;
pub use thread::Thread;
pub use xyz::Xyz;
