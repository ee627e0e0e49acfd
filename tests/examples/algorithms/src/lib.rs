//! Kernels that work a block at a time.

#![no_std]
#![forbid(unsafe_code)]

pub mod reduction;
pub mod softmax;
pub mod sort;

/// The threads in each kernel's blocks.
pub const BLOCK: usize = 256;
