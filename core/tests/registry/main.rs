//! The registration machine.

#[path = "../common/mod.rs"]
mod common;
mod devices;
mod life_cycle;
mod loading;
mod model;
mod process;
