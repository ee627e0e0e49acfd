//! Containers and ELF images: well formed, and damaged.

#[path = "../common/mod.rs"]
mod common;
mod containers;
mod damage;
mod elf;
mod samples;
