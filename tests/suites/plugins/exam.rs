//! Each plugin sits `offramp_plugin::exam`, in a process of its own.

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use offramp_plugin::exam;
use offramp_plugin::table::{FORMAT_ELF, Image};
use offramp_tests::{Run, open_plugin};
use xtask::dist::Profile;

use crate::fixtures::{built, output_of};
use crate::legacy::{adapting, llvm_16_nextgen, llvm_16_plain};

const EM_X86_64: u32 = 62;

/// Opens the plugin and returns how many devices passed.
fn sit(folder: &Path, name: &str, image: &Path) -> Result<i32> {
    let bytes = fs::read(image)?;
    let image = Image { bytes: bytes[..].into(), format: FORMAT_ELF, machine: EM_X86_64 };
    // SAFETY: the file is one of this project's plugins, which is new to this process and stays
    // loaded, and the image is the exam's.
    Ok(unsafe {
        exam::sit(open_plugin(&folder.join(format!("libofframp_plugin_{name}.so")))?, &image)
    }?)
}

/// This test again, as the process in which one plugin sits the exam.
fn candidate(folder: &Path, name: &str) -> Result<Run> {
    let run = Run::plain(env::current_exe()?).args([
        "--exact",
        "--nocapture",
        "exam::every_plugin_passes",
    ]);
    Ok(run
        .env("EXAM_FOLDER", folder)
        .env("EXAM_PLUGIN", name)
        .env("EXAM_IMAGE", built("exam_image.so")))
}

fn passes(run: Run, devices: i32) -> Result<()> {
    let output = output_of(run)?;
    ensure!(output.contains(&format!("[{devices} devices passed]")), "{output}");
    Ok(())
}

#[test]
fn every_plugin_passes() -> Result<()> {
    if let [Ok(folder), Ok(name), Ok(image)] =
        ["EXAM_FOLDER", "EXAM_PLUGIN", "EXAM_IMAGE"].map(env::var)
    {
        println!("[{} devices passed]", sit(folder.as_ref(), &name, image.as_ref())?);
        return Ok(());
    }
    let installed = Profile::Checked.lib().join("offramp");
    passes(candidate(&installed, "cpu")?, 4)?;
    passes(candidate(&installed, "isolated")?, 4)?;
    passes(candidate(&built("example"), "example")?, 1)?;
    passes(candidate(&built("unruly"), "alpha")?.env("UNRULY_alpha", "deferred devices=2"), 2)?;
    for (library, devices) in [
        (llvm_16_plain(), 4),
        (llvm_16_nextgen(), 4),
        (built("queued-16.so"), 2),
        (built("early-2024.so"), 2),
    ] {
        passes(adapting(candidate(&installed, "legacy")?, library), devices)?;
    }
    let failing =
        candidate(&built("unruly"), "alpha")?.env("UNRULY_alpha", "fail=launch").finish()?;
    ensure!(!failing.status.success(), "a plugin that cannot launch has passed");
    failing.said(&["launch was told to fail"]).map(drop)
}
