//! The Rust API. The tests in `anywhere` run here on the CPU, and again in a child for each other device.

mod anywhere;
mod command;
mod devices;
mod foreign;
mod host;
mod packages;
mod tools;
