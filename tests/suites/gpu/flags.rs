//! `offramp flags`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use offramp_jit::toolkits;
use offramp_tests::{Run, offramp};
use tempfile::TempDir;
use xtask::compilers::Clang;
use xtask::device::VENDORS;
use xtask::dist::Profile;
use xtask::shell;

use crate::fixtures::{BOTH, bundled, install, printed, source};

/// The command of the installation at `root`, which is told of no toolkit.
fn flags(root: &Path, options: &str) -> Run {
    let hidden = ["PATH=", "CUDA_HOME=", "CUDA_PATH=", "ROCM_PATH="];
    let run = Run::plain("env").args(hidden).args([root.join("bin/offramp")]);
    run.args(["flags"]).args(options.split(' '))
}

fn refuses(mut run: Run, parts: &[&str]) -> Result<()> {
    let outcome = run.finish()?.said(parts)?;
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(2), ""));
    Ok(())
}

/// An installation with no toolkits.
fn bare(prefix: &str) -> Result<TempDir> {
    let (root, real) = (TempDir::with_prefix(prefix)?, Profile::Release.folder());
    install(&real.join("bin/offramp"), &root.path().join("bin/offramp"))?;
    fs::create_dir_all(root.path().join("lib/offramp"))?;
    let runtimes = VENDORS.map(|vendor| format!("lib/offramp/{}", vendor.triple));
    let libraries = ["lib/libomptarget.so", "lib/libomptarget.so.22.1"].map(String::from);
    for part in runtimes.iter().chain(&libraries) {
        symlink(real.join(part), root.path().join(part))?;
    }
    Ok(root)
}

/// Builds a program in `folder` with no flags but those that `run` prints, and C's math library.
fn build(run: Run, name: &str, folder: &Path) -> Result<Run> {
    let mut compiler = Clang::V22.compiler(&source(name));
    shell::output(compiler.current_dir(folder).args(printed(run)?.split_whitespace()).arg("-lm"))?;
    Ok(Run::plain(folder.join("a.out")))
}

#[test]
fn fortran_builds_for_the_cpu_without_a_warning() -> Result<()> {
    let folder = TempDir::new()?;
    let flags = printed(flags(&Profile::Release.folder(), "--arch cpu --fortran"))?;
    let mut compiler = Clang::V22.compiler(&source("sum.f90"));
    let built = compiler.current_dir(&folder).args(flags.split_whitespace()).output()?;
    assert_eq!((built.status.code(), String::from_utf8(built.stderr)?), (Some(0), String::new()));
    Ok(())
}

#[test]
fn cpu_programs_build_and_run_with_nothing_else_set() -> Result<()> {
    let (root, folder) = (Profile::Release.folder(), TempDir::new()?);
    for (name, options, expected) in [
        ("devices.c", "--arch cpu", "4 devices, ran on the device"),
        ("sum.f90", "--arch cpu --fortran", "ok"),
    ] {
        let program = build(flags(&root, options), name, folder.path())?;
        assert_eq!(printed(program)?.trim(), expected);
        let libraries = printed(Run::plain("ldd").args([folder.path().join("a.out")]))?;
        assert!(libraries.contains(&format!("{}/lib/libomptarget", root.display())), "{libraries}");
    }
    Ok(())
}

/// CMake drops a word that it has seen before, and moves some.
#[test]
fn each_flag_is_one_word_that_stands_alone() -> Result<()> {
    let (root, folder) = (Profile::Release.folder(), TempDir::new()?);
    for (name, options, device) in [
        ("saxpy.c", "--arch cpu", "cpu"),
        ("saxpy.c", "--arch sm_90 --jit", "sim"),
        ("sum.f90", "--arch cpu --fortran", "cpu"),
        ("sum.f90", "--arch gfx90a --jit --fortran", "sim"),
    ] {
        let line: String = printed(flags(&root, options))?;
        let words: BTreeSet<&str> = line.split_whitespace().collect();
        assert!(words.iter().all(|word| word.starts_with('-')), "{line}");
        assert_eq!(words.len(), line.split_whitespace().count(), "{line}");

        let mut compiler = Clang::V22.compiler(&source(name));
        shell::output(compiler.current_dir(folder.path()).args(words.iter().rev()))?;
        let run = Run::on_simulator(&folder.path().join("a.out"))?;
        run.env("OFFRAMP_DEVICES", device).finish()?.passed()?;
    }
    Ok(())
}

#[test]
fn the_built_folder_has_the_cmake_package() -> Result<()> {
    let text: String =
        fs::read_to_string(Profile::Release.lib().join("cmake/Offramp/OfframpConfig.cmake"))?;
    assert!(text.contains("lib/libomptarget.so.22.1") && !text.contains('@'), "{text}");
    Ok(())
}

#[test]
fn what_cannot_be_built_is_refused() -> Result<()> {
    for (options, why) in [
        ("--arch pentium", "`pentium` is not an architecture"),
        ("--arch sm_", "`sm_` is not an architecture"),
        ("--arch gfx", "`gfx` is not an architecture"),
        ("--arch sm_80:xnack+", "`sm_80:xnack+` is not an architecture"),
        ("--arch gfx90a:xnack", "`gfx90a:xnack` is not an architecture"),
        ("--arch sm_60", "sm_70 or later"),
        ("--arch cpu --jit", "--jit is for GPUs"),
        ("--arch sm_80 --jit --fortran", "flang cannot embed bitcode for NVIDIA"),
        ("--arch sm_80 --fortran", "export PATH="),
        ("--jit", "--arch"),
    ] {
        refuses(flags(&Profile::Release.folder(), options), &[why])?;
    }
    Ok(())
}

#[test]
fn an_installation_that_cannot_serve_is_refused() -> Result<()> {
    let root = bare("offramp")?;
    fs::remove_file(root.path().join("lib/offramp/amdgcn-amd-amdhsa"))?;
    refuses(flags(root.path(), "--arch gfx90a --jit"), &["has no device runtime"])
}

#[test]
fn a_missing_toolkit_is_named() -> Result<()> {
    let root = bare("offramp")?;
    let (nvidia, mut amd) =
        (flags(root.path(), "--arch sm_80"), flags(root.path(), "--arch gfx90a"));
    // A toolkit in its usual place cannot be hidden, and then it must be used.
    if Path::new("/usr/local/cuda/bin/ptxas").exists() {
        assert!(printed(nvidia)?.contains("--cuda-path=/usr/local/cuda"));
    } else {
        refuses(nvidia, &["bin/ptxas", "CUDA_HOME", "--jit"])?;
    }
    let amd = amd.finish()?;
    assert!(amd.status.success(), "{amd:?}");
    if toolkits::rocm(root.path()).is_ok_and(|folder| folder.starts_with("/opt/rocm")) {
        assert!(amd.stdout.contains("--rocm-device-lib-path=/opt/rocm"), "{amd:?}");
    } else {
        assert!(amd.said(&["math will not link", "ROCM_PATH"])?.stdout.contains("-nogpulib"));
    }
    Ok(())
}

#[test]
fn the_environment_names_a_toolkit() -> Result<()> {
    let root = bare("offramp")?;
    for (arch, variable, name) in [("sm_80", "CUDA_HOME", "cuda"), ("gfx90a", "ROCM_PATH", "rocm")]
    {
        let toolkit = bundled().join("toolkits").join(name);
        let run = Run::plain(root.path().join("bin/offramp")).args(["flags", "--arch", arch]);
        let line = printed(run.env(variable, &toolkit))?;
        assert!(line.contains(&format!("-path={}", toolkit.display())), "{line}");
    }
    Ok(())
}

#[test]
fn bitcode_builds_with_no_toolkit() -> Result<()> {
    let root = bare("offramp")?;
    for arch in BOTH {
        build(flags(root.path(), &format!("--arch {arch} --jit")), "math.c", root.path())?;
        assert_eq!(printed(Run::on_simulator(&root.path().join("a.out"))?)?, "");
    }
    Ok(())
}

#[test]
fn a_gpu_gets_a_toolkit_and_a_version_of_ptx_that_know_it() -> Result<()> {
    // As CUDA 13 does, this one has dropped sm_70 and gained sm_110.
    let newer = TempDir::new()?;
    for folder in ["bin", "include", "nvvm/libdevice"] {
        fs::create_dir_all(newer.path().join(folder))?;
    }
    for file in ["bin/nvlink", "nvvm/libdevice/libdevice.10.bc"] {
        fs::write(newer.path().join(file), "")?;
    }
    install(&source("ptxas-13.sh"), &newer.path().join("bin/ptxas"))?;
    let flags = |arch: &str| {
        anyhow::Ok(offramp()?.env("CUDA_HOME", newer.path()).args(["flags", "--arch", arch]))
    };

    let chosen = format!("--cuda-path={}", newer.path().display());
    assert!(
        printed(flags("sm_90")?)?.contains(&chosen) && !printed(flags("sm_70")?)?.contains(&chosen)
    );
    assert!(printed(flags("sm_110")?)?.contains("--cuda-feature=+ptx90"));
    flags("sm_110")?.args(["--fortran"]).finish()?.said(&["cannot write the PTX 9.0"])?;
    flags("sm_79")?.finish()?.said(&["does not know sm_79"])?;
    for arch in ["sm_88", "sm_110"] {
        Run::on_simulator(&crate::fixtures::jit_program("saxpy.c", arch)?.build()?)?
            .finish()?
            .passed()?;
    }
    Ok(())
}
