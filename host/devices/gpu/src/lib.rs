//! What Offramp's GPU plugins share, whether the GPU is real or simulated: setting up an image, sizing
//! a grid, the records that a kernel reads, and the console that it writes. [`driver`] is all but the
//! vendors' own parts of the `cuda` and `amdgpu` plugins.

#![warn(missing_docs)]

pub mod console;
pub mod driver;
pub mod fortran;
mod grid;
mod launch;
pub mod modules;
mod settings;

pub use grid::{LaunchGrid, Limits};
pub use launch::{
    LaunchRecord, check_parameters, environment_of_mode, kernel_environment, parameters,
};
pub use settings::GpuSettings;
