//! Building programs for GPUs, and running them on the simulator.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xtask::compilers::llvm_tool;
use xtask::dist::Profile;
use xtask::shell::{self, target};

use crate::{Program, Run};

/// The `offramp` command, with the fetched CUDA tools where flang looks for them.
pub fn offramp() -> Result<Run> {
    Ok(Run::plain(Profile::Release.folder().join("bin/offramp"))
        .env("PATH", crate::program::path_with_cuda()?))
}

impl Program {
    /// The program as `offramp flags` with these `options` has it built.
    pub fn for_gpu(self, arch: &str, options: &[&str]) -> Result<Self> {
        let language = self.is_fortran().then_some("--fortran");
        let outcome =
            offramp()?.args(["flags", "--arch", arch]).args(options).args(language).finish()?;
        anyhow::ensure!(outcome.status.success(), "offramp flags failed: {}", outcome.stderr);
        Ok(self.only_flags(outcome.stdout.split_whitespace()))
    }
}

impl Run {
    /// The program on the simulator alone, with a cache that the tests share.
    pub fn on_simulator(program: &Path) -> Result<Self> {
        Ok(Self::on(Profile::Release, program)?
            .env("OFFRAMP_DEVICES", "sim")
            .env("OFFRAMP_CACHE_DIR", target("test-cache")))
    }
}

/// Writes the device image of a built program or library beside it, and returns the file.
pub fn extract_image(binary: &Path) -> Result<PathBuf> {
    let (section, image) = (binary.with_extension("section"), binary.with_extension("image"));
    let mut copy = llvm_tool("llvm-objcopy");
    shell::output(
        copy.args(["-O", "binary", "--only-section=.llvm.offloading"]).arg(binary).arg(&section),
    )?;
    let images = offramp_core::image::Image::unpack(&fs::read(section)?);
    anyhow::ensure!(images.len() == 1, "{} has {} images", binary.display(), images.len());
    fs::write(&image, images[0].bytes())?;
    Ok(image)
}
