//! `cargo xtask gpu-kit`. The tests' own code builds the programs, so that each is compiled once.

use std::process::Command;

use anyhow::Result;

use crate::dist::{self, Profile};
use crate::setup;
use crate::shell::{self, cargo, target};

pub fn build(archs: &[String]) -> Result<()> {
    setup::for_kit()?;
    dist::build(Profile::Release)?;
    let packages = ["offramp-tests", "saxpy", "reduction", "matmul", "mandelbrot"];
    shell::run(
        cargo()
            .args(["build", "--locked", "--bins"])
            .args(packages.map(|it| format!("--package={it}"))),
    )?;
    shell::run(Command::new(target("debug/gpu-kit")).args(archs))
}
