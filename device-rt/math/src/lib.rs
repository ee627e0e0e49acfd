//! C's math functions under their own names, for the calls that a compiler does not turn into the
//! vendor's: flang's, and all of `complex.h`. The crate is empty on a host.

#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]

mod complex;
mod real;

// For its panic handler.
use offramp_device as _;
