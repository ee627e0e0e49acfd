//! What a Rust kernel uses. Programs reach it as `offramp::device`.
//!
//! Only `place` differs between the CPU, where a kernel is part of the host's program, and a GPU.

#![no_std]
#![cfg_attr(not(unix), feature(const_type_name, core_float_math, f16))]
#![warn(missing_docs)]

mod atomic;
mod cell;
mod collectives;
mod disjoint;
mod float;
mod half;
pub mod native;
#[doc(hidden)]
pub mod packing;
#[cfg(not(unix))]
mod panics;
#[cfg_attr(unix, path = "place/cpu.rs")]
#[cfg_attr(not(unix), path = "place/gpu.rs")]
#[doc(hidden)]
pub mod place;
mod share;
#[doc(hidden)]
pub mod signature;
#[cfg(not(unix))]
#[doc(hidden)]
pub mod support;
mod thread;
mod xyz;

pub use atomic::{Atomic, Integer, Number};
pub use bytemuck::Pod;
pub use cell::SharedCell;
pub use collectives::Scratch;
pub use disjoint::{Disjoint, Rows};
pub use float::Float;
pub use thread::Thread;
pub use xyz::Xyz;

pub use self::half::Half;
