//! The folder that tests and times Offramp on a machine with a GPU and no compiler.

mod examples;
mod programs;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offramp_core::image::gpu::Vendor;
use xtask::compilers::{llvm_runtime, llvm_tool};
use xtask::dist::Profile;
use xtask::shell::{self, root};

pub use self::examples::EXAMPLES;
pub use self::programs::{KitProgram, checks, timed};
use crate::Double;
use crate::gpu::plain_code;

const MAX_BYTES: u64 = 50_000_000;

const INSTALLED: [&str; 2] = ["bin/offramp", "lib/libomptarget.so.22.1"];

/// Each has kernels that need no runtime, by its name in the kit and its source under `tests/`.
const PLAIN_CODE: [(&str, &str); 2] =
    [("exam.code", "programs/gpu-tools/exam.c"), ("bare.code", "kit/bare.c")];

/// Where a kit is to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    RealGpu,
    /// The same kit, and the doubles are given a twin of each image.
    Doubles,
}

/// Copies a program or library without the host's symbols.
fn add(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    shell::output(llvm_tool("llvm-strip").arg(from).arg("-o").arg(to)).map(drop)
}

/// Unoptimised cubins, and the Rust examples with all of Offramp in each, would be most of the kit.
fn pack(program: &Path) -> Result<()> {
    shell::output(Command::new("gzip").arg("--fast").arg(program)).map(drop)
}

fn size_of(path: &Path) -> Result<u64> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    path.read_dir()?.map(|entry| size_of(&entry?.path())).sum()
}

/// Fills `folder`, and returns its size. `built` has the program `exam` and the Rust examples.
pub fn build(
    folder: &Path,
    archs: &[String],
    built: &Path,
    destination: Destination,
) -> Result<u64> {
    shell::empty_folder(folder)?;
    add(&built.join("exam"), &folder.join("bin/exam"))?;
    add(&llvm_runtime().join("libomp.so"), &folder.join("lib/libomp.so.5"))?;
    // flang's programs need it, and only a compiler would bring it.
    let atomic = shell::output(llvm_tool("clang").arg("-print-file-name=libatomic.so.1"))?;
    add(atomic.trim().as_ref(), &folder.join("lib/libatomic.so.1"))?;

    let install = |file: &str| add(&Profile::Release.folder().join(file), &folder.join(file));
    INSTALLED.into_iter().try_for_each(install)?;
    for name in ["libomptarget.so", "libomptarget.so.16", "libomptarget.so.19.1"] {
        symlink("libomptarget.so.22.1", folder.join("lib").join(name))?;
    }
    for script in ["run.sh", "table.awk"] {
        shell::copy(&root().join("tests/kit").join(script), &folder.join(script))?;
    }

    for arch in archs {
        let vendor = Vendor::of_arch(arch)
            .with_context(|| format!("`{arch}` is not a GPU such as sm_90 or gfx942"))?;
        let plugin = if vendor == Vendor::Nvidia { "cuda" } else { "amdgpu" };
        install(&format!("lib/offramp/libofframp_plugin_{plugin}.so"))?;
        add_code(&folder.join(arch), arch, destination)?;
    }
    examples::add_all(&folder.join("rust"), archs, built, destination)?;

    let bytes: u64 = size_of(folder)?;
    ensure!(bytes < MAX_BYTES, "the kit has {bytes} bytes; build it for fewer architectures");
    Ok(bytes)
}

fn add_code(folder: &Path, arch: &str, destination: Destination) -> Result<()> {
    for program in checks(arch)? {
        let file = folder.join("checks").join(&program.name);
        add(&program.build(destination)?, &file).and_then(|()| pack(&file))?;
    }
    for program in timed(arch)? {
        add(&program.build(destination)?, &folder.join("timed").join(&program.name))?;
    }

    let finished: &[&str] = if arch.starts_with("sm_") { &["-c"] } else { &[] };
    for (name, source) in PLAIN_CODE {
        let source = root().join("tests").join(source);
        let code: Vec<u8> = plain_code(&source, arch, finished)?;
        if destination == Destination::Doubles {
            Double::add_twin(&code, &plain_code(&source, arch, &["-emit-llvm", "-c"])?)?;
        }
        fs::write(folder.join(name), code)?;
    }
    Ok(())
}
