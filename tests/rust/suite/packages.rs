//! Whole packages: the examples, and a new one that follows the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use offramp_jit::{Compilation, Jit, Target};
use offramp_tests::Run;
use offramp_tests::kit::EXAMPLES;
use tempfile::TempDir;
use xtask::dist::Profile;
use xtask::shell::{self, cargo, root, target};

use crate::devices::{AMD_ON_SIM, KINDS, Kind, NVIDIA_ON_SIM};

pub fn example(name: &str) -> PathBuf {
    offramp_tests::built_examples().join(name)
}

fn ends_well(program: &Path, kind: Kind, folder: &Path) -> Result<()> {
    let outcome = kind.select(Run::plain(program).folder(folder))?.finish()?;
    let last = format!("ok on {}", kind.plugin());
    assert!(
        outcome.status.success() && outcome.stdout.lines().last() == Some(&last),
        "{kind:?}: {outcome:?}"
    );
    Ok(())
}

#[test]
fn the_examples_check_their_results_on_every_device() -> Result<()> {
    for kind in KINDS {
        let folder = TempDir::new()?;
        EXAMPLES.iter().try_for_each(|name| ends_well(&example(name), kind, folder.path()))?;
        assert!(fs::read(folder.path().join("mandelbrot.png"))?.starts_with(b"\x89PNG"));
    }
    Ok(())
}

/// What the JIT makes of the program's bitcode for `arch`.
fn compiled(program: &Path, triple: &str, arch: &str) -> Result<Vec<u8>> {
    let mut images = offramp_tests::images_in(program)?.into_iter();
    let image = images.find(|image| image.triple().starts_with(triple)).context("no such image")?;
    let jit =
        Jit::new(&Profile::Release.lib().join("offramp"), None).map_err(anyhow::Error::msg)?;
    let compiled = jit.compile(Compilation::new(image.bytes(), [], Target::Gpu(arch.into())));
    Ok(compiled.map_err(anyhow::Error::msg)?.code)
}

#[test]
fn the_ptx_of_saxpy_has_no_calls_and_no_local_memory() -> Result<()> {
    let ptx = String::from_utf8(compiled(&example("saxpy"), "nvptx64", "sm_90")?)?;
    assert!(ptx.contains(".entry saxpy$saxpy") && ptx.contains("st.global"), "{ptx}");
    assert!(!["call", ".func", ".local"].iter().any(|word| ptx.contains(word)), "{ptx}");
    Ok(())
}

#[test]
fn the_vendors_back_ends_take_the_examples() -> Result<()> {
    let (folder, ptxas) = (TempDir::new()?, xtask::setup::cuda()?.join("bin/ptxas"));
    for name in EXAMPLES {
        fs::write(folder.path().join("code.ptx"), compiled(&example(name), "nvptx64", "sm_90")?)?;
        shell::output(Command::new(&ptxas).current_dir(&folder).args(["-arch=sm_90", "code.ptx"]))?;
        for arch in ["gfx942", "gfx1100"] {
            assert!(compiled(&example(name), "amdgcn", arch)?.starts_with(b"\x7fELF"));
        }
    }
    Ok(())
}

/// Writes each block of the manual whose first line is a comment with a file's name.
fn follow_the_manual(package: &Path, url: &str) -> Result<()> {
    let manual = fs::read_to_string(root().join("docs/rust.md"))?;
    fs::create_dir_all(package.join("src"))?;
    for block in manual.split("```").skip(1).step_by(2) {
        let (_, block) = block.split_once('\n').context("a block has no lines")?;
        let name = block.lines().next().unwrap_or_default().trim_start_matches(['#', '/', ' ']);
        if ["Cargo.toml", "build.rs", "src/lib.rs", "src/main.rs"].contains(&name) {
            fs::write(package.join(name), block.replace("OFFRAMP_URL", url))?;
        }
    }
    Ok(())
}

#[test]
fn a_new_package_that_follows_the_manual_runs_on_the_cpu_and_then_on_the_simulator() -> Result<()> {
    let folder = TempDir::with_prefix("with space ")?;
    let (package, url) = (folder.path(), offramp_tests::repository_url()?);
    follow_the_manual(package, &url)?;
    // The same versions, so that cargo need not compile other ones.
    fs::copy(root().join("Cargo.lock"), package.join("Cargo.lock"))?;
    let build = |llvm: &str| {
        let mut build = cargo();
        build
            .current_dir(package)
            .env("OFFRAMP_LLVM", llvm)
            .env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
        shell::output(build.arg("build")).map(|_| target("debug/squares"))
    };

    let program = build("/nonexistent")?;
    ends_well(&program, Kind::Cpu, package)?;
    NVIDIA_ON_SIM
        .select(Run::plain(&program))?
        .finish()?
        .said(&["no GPU images were built", "install llvm-22"])?;

    let program = build("")?;
    [Kind::Cpu, NVIDIA_ON_SIM, AMD_ON_SIM]
        .into_iter()
        .try_for_each(|kind| ends_well(&program, kind, package))?;

    let kernel = fs::read_to_string(package.join("src/lib.rs"))?;
    fs::write(package.join("src/lib.rs"), kernel.replace("* value", "+ value"))?;
    let outcome = NVIDIA_ON_SIM.select(Run::plain(build("")?))?.finish()?;
    outcome.said(&["[2, 4, 6, 8]"]).context("the images did not follow the source").map(drop)
}
