//! What any code on a GPU needs: intrinsics, memory that a block shares, a heap and a console.
//!
//! [`target`] is the one layer that differs between NVIDIA and AMD. The crate is empty on a host.

#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]
#![feature(abi_unadjusted, link_llvm_intrinsics)]
#![expect(internal_features, reason = "LLVM's GPU intrinsics have no stable spelling")]
#![warn(missing_docs)]

pub mod console;
pub mod environment;
pub mod heap;
mod lock;
mod team_local;

#[cfg_attr(target_arch = "nvptx64", path = "target/nvptx.rs")]
#[cfg_attr(target_arch = "amdgpu", path = "target/amdgpu.rs")]
pub mod target;

pub use lock::SpinLock;
pub use team_local::TeamLocal;
