//! Drivers that are missing or too old.

use std::process::Command;

use anyhow::Result;
use offramp_tests::{Double, Program, Run, offramp};
use xtask::dist::Profile;
use xtask::{setup, shell};

use super::{scene, stops};
use crate::fixtures::printed;

/// What is said of a vendor here. A machine that has its driver has its devices hidden from tests.
fn reason(double: Double) -> Result<&'static str> {
    let installed = shell::output(Command::new("/sbin/ldconfig").arg("-p"))?;
    let is_installed = installed.contains(double.pick("libcuda.so.1", "libamdhip64"))
        || double == Double::Hip && std::path::Path::new("/opt/rocm/lib").exists();
    Ok(match (double, is_installed) {
        (Double::Cuda, false) => "plugin cuda is skipped: there is no NVIDIA driver: libcuda.so.1",
        (Double::Hip, false) => "plugin amdgpu is skipped: there is no HIP runtime: libamdhip64.so",
        (Double::Cuda, true) => "plugin cuda is skipped: the ",
        (Double::Hip, true) => "plugin amdgpu is skipped: the ",
    })
}

#[test]
fn a_program_for_an_absent_gpu_says_what_it_has_or_runs_quietly_on_the_host() -> Result<()> {
    for (double, arch) in [(Double::Cuda, "sm_90"), (Double::Hip, "gfx942")] {
        let program = Program::new("gpu-tools/devices.c").natively(arch)?.build()?;
        let image = format!("{}, {arch}, ", double.pick("NVIDIA cubin", "AMD code object"));
        stops(Run::on(Profile::Release, &program)?, &[&image, reason(double)?])?;
        let outcome = Run::plain(&program).finish()?;
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("0 devices, ran on the host\n", ""));
        let why = format!("{} device 0 declines", double.plugin());
        stops(
            Run::on_double(double, &program)?,
            &[&why, &format!("it has {arch} code, which {}", double.arch())],
        )?;
    }
    Ok(())
}

#[test]
fn debians_hip_is_too_old() -> Result<()> {
    let lib = setup::old_hip().join("usr/lib/x86_64-linux-gnu");
    let listing =
        printed(offramp()?.env("LD_LIBRARY_PATH", lib).args(["devices", "--device", "amdgpu"]))?;
    assert!(
        listing.starts_with("no devices\nplugin amdgpu is skipped: the HIP runtime is too old"),
        "{listing}"
    );
    assert!(listing.ends_with("is HIP 5.2, and HIP 6.0 is needed\n"), "{listing}");
    Ok(())
}

#[test]
fn an_old_driver_says_which_release_is_needed() -> Result<()> {
    let old = |double: Double, version: &str| {
        scene(double, "nested").map(|run| run.env("DOUBLE_VERSION", version))
    };
    stops(old(Double::Cuda, "11080")?, &["it has CUDA 11.8, and 12.0 is needed"])?;
    stops(old(Double::Hip, "60241134")?, &["needs HIP 6.3, not 6.2", "-mcode-object-version=5"])
        .map(drop)
}

#[test]
fn a_program_for_the_cpu_opens_no_gpu_plugin() -> Result<()> {
    let program = Program::new("gpu-tools/devices.c").build()?;
    let outcome = Run::on(Profile::Release, &program)?.env("LD_DEBUG", "files").finish()?;
    assert_eq!(outcome.stdout, "4 devices, ran on the device\n");
    let opened =
        ["cpu", "cuda", "amdgpu"].map(|name| outcome.stderr.contains(&format!("plugin_{name}.so")));
    assert_eq!(opened, [true, false, false]);
    Ok(())
}
