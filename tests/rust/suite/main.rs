//! The Rust API. The tests in `anywhere` run here on the CPU, and again in a child for each other device.

mod anywhere;
mod code;
mod command;
mod devices;
mod drivers;
mod foreign;
mod host;
mod packages;
mod tools;
