//! The builtins that AdaptiveCpp's SYCL kernels call, as templates of LLVM text.
//!
//! They are text because Rust cannot name address spaces or scopes, and because the JIT then needs no
//! installed file. A template is a paragraph, known by the first `@name` in it, so that a kernel gets
//! only those that it needs. Three kinds of comment shape it:
//!
//! - `; let NAME = text` gives `${NAME}` a value in every template;
//! - `; for A,B in a,b c,d` repeats the template for each tuple, and several of these multiply;
//! - `; or A,B in ...` is a `for` that starts another set of repetitions.

#![no_std]
#![warn(missing_docs)]

/// What every target has, which is built on the target's own.
pub const COMMON: &[&str] = &[
    include_str!("atomics.ll"),
    include_str!("failure.ll"),
    include_str!("groups.ll"),
    include_str!("math.ll"),
];

/// The CPU's own.
pub const CPU: &[&str] = &[include_str!("cpu.ll")];

/// NVIDIA's own.
pub const NVIDIA: &[&str] = &[include_str!("gpu.ll"), include_str!("nvptx.ll")];

/// AMD's own.
pub const AMD: &[&str] = &[include_str!("gpu.ll"), include_str!("amdgpu.ll")];
