//! Plugins and devices, on the build that checks the lock rules. The C sources are in `plugins/`.

mod devices;
mod discovery;
mod exam;
mod example;
mod explanations;
mod faults;
mod fixtures;
mod header;
mod legacy;
mod reentry;
