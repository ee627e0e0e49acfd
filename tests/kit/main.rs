//! `gpu-kit ARCH...`: the part of `cargo xtask gpu-kit` that builds test programs.

use std::env;

use anyhow::Result;
use offramp_tests::kit::{self, Destination};
use xtask::shell::target;

fn main() -> Result<()> {
    let (folder, archs) = (target("gpu-kit"), env::args().skip(1).collect::<Vec<String>>());
    let bytes =
        kit::build(&folder, &archs, &env::current_exe()?.with_file_name(""), Destination::RealGpu)?;
    println!(
        "built {} ({:.1} MB); copy it to the GPU's machine, and run its run.sh",
        folder.display(),
        bytes as f64 / 1e6
    );
    Ok(())
}
