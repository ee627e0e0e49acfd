//! Each environment variable that the release read still has its effect.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Result, ensure};
use offramp_tests::{Double, Run};
use xtask::dist::Profile;
use xtask::shell::{self, root};

use crate::fixtures::{Scratch, frozen, on_cpu, succeeded};
use crate::gpu::bitcode;

/// Fails unless a run prints `effect` with the variable set, and does not without it.
fn shows(
    run: impl Fn() -> Result<Run>,
    name: &str,
    value: impl AsRef<OsStr>,
    effect: &str,
) -> Result<()> {
    let printed = |mut run: Run| run.finish().map(|outcome| outcome.stdout + &outcome.stderr);
    let without = printed(run()?)?;
    ensure!(!without.contains(effect), "`{effect}` needs no {name}:\n{without}");
    let with = printed(run()?.env(name, value))?;
    ensure!(with.contains(effect), "{name} does not give `{effect}`:\n{with}");
    Ok(())
}

/// Fails unless a run makes `file` in the scratch folder, which was not there.
fn makes(run: Run, scratch: &Scratch, file: &str) -> Result<()> {
    ensure!(!scratch.path(file).exists(), "{file} is there already");
    succeeded(run)?;
    ensure!(scratch.path(file).exists(), "{file} was not made");
    Ok(())
}

#[test]
fn each_is_in_the_manual_and_has_a_test() -> Result<()> {
    let page = |name: &str| fs::read_to_string(root().join("docs").join(name));
    let manual = page("environment.md")? + &page("profiling.md")?;
    let tests = [include_str!("variables.rs"), include_str!("plugin.rs")].concat();
    for name in fs::read_to_string(frozen("variables.txt"))?.lines() {
        ensure!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
        ensure!(tests.contains(&format!("\"{name}\"")), "no test sets {name}");
    }
    Ok(())
}

#[test]
fn those_that_choose_devices() -> Result<()> {
    for (name, value, effect) in [
        ("OFFRAMP_DEVICES", "sim", "offramp: error: "),
        ("OMP_TARGET_OFFLOAD", "disabled", "devices=0 device=-1 "),
        ("OMP_DEFAULT_DEVICE", "3", " device=3 "),
        ("OFFRAMP_CPU_DEVICES", " 2 ", "devices=2 "),
    ] {
        shows(|| on_cpu("describe"), name, value, effect)?;
    }
    let stranded =
        || Ok(on_cpu("")?.env("OFFRAMP_DEVICES", "sim").env("OMP_TARGET_OFFLOAD", "default"));
    shows(stranded, "OMP_TARGET_OFFLOAD", "Mandatory", "offramp: error: ")?;

    let program = bitcode("gpu.c", "sm_80")?;
    let simulated = || Ok(Run::on_simulator(&program)?.args(["limits"]));
    shows(simulated, "OFFRAMP_SIM_VENDOR", "amd", "offramp: error: ")?;

    let scratch = Scratch::new()?;
    let legacy = || scratch.offramp("devices --device legacy");
    shows(legacy, "OFFRAMP_LEGACY_PLUGINS", "/first.so:/second.so", "/second.so")
}

#[test]
fn those_that_hide_gpus_are_named() -> Result<()> {
    let scratch = Scratch::new()?;
    for (double, name) in [
        (Double::Cuda, "CUDA_VISIBLE_DEVICES"),
        (Double::Hip, "HIP_VISIBLE_DEVICES"),
        (Double::Hip, "ROCR_VISIBLE_DEVICES"),
        (Double::Hip, "GPU_DEVICE_ORDINAL"),
    ] {
        let run = || Ok(scratch.offramp("devices")?.with_double(double)?.env("DOUBLE_DEVICES", ""));
        shows(run, name, "9", &format!("{name} is `9`"))?;
    }
    Ok(())
}

#[test]
fn those_of_launchers() -> Result<()> {
    let bound = || Ok(on_cpu("describe")?.env("OFFRAMP_BIND_RANK", "on"));
    for name in [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "SLURM_LOCALID",
    ] {
        shows(bound, name, "6", " device=2 ")?;
    }

    for (rank, size) in [
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
        ("SLURM_PROCID", "SLURM_NTASKS"),
    ] {
        let profiled = || Ok(on_cpu("")?.env("OFFRAMP_PROFILE", "1"));
        shows(profiled, rank, "5", "offramp: rank 5: profile")?;
        shows(|| Ok(profiled()?.env(rank, "0")), size, "1", "offramp: profile")?;
    }
    Ok(())
}

#[test]
fn those_that_show_what_happens() -> Result<()> {
    for (name, value, effect) in [
        ("LIBOMPTARGET_INFO", "0x20", "holder.values[0:4]"),
        ("LIBOMPTARGET_INFO", "all", "cpu.c:18"),
        ("LIBOMPTARGET_DEBUG", "1", "cpu"),
        ("OFFRAMP_PROFILE", "yes", "work_l18"),
    ] {
        shows(|| on_cpu(""), name, value, effect)?;
    }

    shows(|| on_cpu("leak"), "OFFRAMP_CHECK", "TRUE", "left-mapped")?;
    let checked = || Ok(on_cpu("leak")?.env("OFFRAMP_CHECK", "1"));
    shows(checked, "OFFRAMP_CHECK_DENY", "all", "offramp: error: ")?;
    assert_eq!(succeeded(checked()?.env("OFFRAMP_CHECK_ALLOW", "left-mapped"))?.stderr, "");

    let scratch = Scratch::new()?;
    let tool = scratch.library(&frozen("programs/tool.c"), "tool.so")?;
    shows(|| on_cpu(""), "OMP_TOOL_LIBRARIES", &tool, "the tool sees a region")?;
    let untooled = on_cpu("")?.env("OMP_TOOL_LIBRARIES", &tool).env("OMP_TOOL", "disabled");
    assert_eq!(succeeded(untooled)?.stdout, "ok\n");
    Ok(())
}

#[test]
fn those_that_name_what_to_write() -> Result<()> {
    let scratch = Scratch::new()?;
    let traced = on_cpu("")?.env("LIBOMPTARGET_PROFILE", scratch.path("trace.json"));
    makes(traced.env("PMI_RANK", "1"), &scratch, "trace.rank1.json")?;

    for name in ["ACPP_HCF_DUMP_DIRECTORY", "HIPSYCL_HCF_DUMP_DIRECTORY"] {
        let dump = format!("{name}/hipsycl_object_7.hcf");
        makes(scratch.launch()?.env(name, scratch.path(name)), &scratch, &dump)?;
        assert_eq!(fs::read(scratch.path(dump))?, fs::read(frozen("stored/hipsycl_object_7.hcf"))?);
    }

    let on_double = Run::on_double(Double::Cuda, &bitcode("gpu.c", "sm_80")?)?.args(["limits"]);
    makes(on_double.env("OFFRAMP_JIT_KEEP", scratch.path("kept")), &scratch, "kept")
}

#[test]
fn those_that_change_how_kernels_run() -> Result<()> {
    let attach = "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS";
    shows(|| on_cpu("attach"), attach, "1", "attached=1")?;
    shows(|| on_cpu(""), "LIBOMPTARGET_MAP_FORCE_ATOMIC", "maybe", "maybe is ignored")?;
    let limited = succeeded(on_cpu("describe")?.env("KMP_TEAMS_THREAD_LIMIT", "1"))?;
    assert!(limited.stdout.ends_with(" threads=1\n"), "{limited:#?}");

    let program = bitcode("gpu.c", "sm_80")?;
    let simulated = || Ok(Run::on_simulator(&program)?.args(["limits"]));
    let doubled = || Ok(Run::on_double(Double::Cuda, &program)?.args(["limits"]));
    for (name, value, effect) in [
        ("OMP_NUM_TEAMS", "3", "teams=3 "),
        ("OMP_TEAMS_THREAD_LIMIT", "96", " threads=96 "),
        ("LIBOMPTARGET_HEAP_SIZE", "512k", " room=0"),
    ] {
        shows(simulated, name, value, effect)?;
        shows(doubled, name, value, effect)?;
    }
    let logged = || Ok(doubled()?.env("DOUBLE_LOG", "1"));
    shows(logged, "LIBOMPTARGET_STACK_SIZE", "20K", "limit 0 20480")
}

#[test]
fn those_that_find_tools() -> Result<()> {
    let scratch = Scratch::new()?;
    shows(|| scratch.launch(), "OFFRAMP_LLVM", "/absent", "OFFRAMP_LLVM=/absent lacks")?;

    let cuda = scratch.path("cuda");
    symlink(xtask::setup::cuda()?, &cuda)?;
    for name in ["CUDA_HOME", "CUDA_PATH"] {
        let flags = || Ok(scratch.offramp("flags --arch sm_90")?.env("CUDA_HOME", ""));
        shows(flags, name, &cuda, &format!("--cuda-path={}", cuda.display()))?;
    }

    let rocm = scratch.path("rocm");
    fs::create_dir_all(rocm.join("amdgcn/bitcode"))?;
    fs::write(rocm.join("amdgcn/bitcode/ocml.bc"), "")?;
    let flags = || scratch.offramp("flags --arch gfx942");
    shows(flags, "ROCM_PATH", &rocm, &format!("--rocm-device-lib-path={}", rocm.display()))?;

    symlink(Double::Hip.folder()?, rocm.join("lib"))?;
    let devices = || {
        let run = scratch.offramp("devices")?.with_double(Double::Hip)?;
        Ok(run.env("LD_LIBRARY_PATH", ""))
    };
    shows(devices, "ROCM_PATH", &rocm, Double::Hip.arch())
}

#[test]
fn those_of_the_cache() -> Result<()> {
    let scratch = Scratch::new()?;
    let list = || {
        let run = scratch.offramp("cache list")?.env("OFFRAMP_CACHE_DIR", "");
        Ok(run.env("XDG_CACHE_HOME", "").env("HOME", scratch.path("home")))
    };
    for (name, below) in
        [("OFFRAMP_CACHE_DIR", ""), ("XDG_CACHE_HOME", "/offramp"), ("HOME", "/.cache/offramp")]
    {
        let folder = scratch.path(name);
        shows(list, name, &folder, &format!(" in {}{below}\n", folder.display()))?;
    }
    shows(list, "OFFRAMP_CACHE_SIZE", "3M", " 3145728 bytes")?;

    let launch = || Ok::<Run, anyhow::Error>(scratch.launch()?.env("OFFRAMP_CACHE_DIR", "new"));
    for name in [
        "OFFRAMP_CACHE_READ_ONLY",
        "ACPP_RT_NO_JIT_CACHE_POPULATION",
        "HIPSYCL_RT_NO_JIT_CACHE_POPULATION",
    ] {
        succeeded(launch()?.env(name, "1"))?;
        ensure!(!scratch.path("new").exists(), "the cache was changed in spite of {name}");
    }
    makes(launch()?, &scratch, "new")
}

#[test]
fn those_of_the_data_folder() -> Result<()> {
    // Only an installation whose path a shell would split needs the folder.
    let scratch = Scratch::new()?;
    let top = scratch.path("my tools");
    shell::output(Command::new("cp").arg("-a").arg(Profile::Release.folder()).arg(&top))?;

    let flags = || {
        let run = Run::plain(top.join("bin/offramp")).args(["flags", "--arch", "cpu"]);
        Ok(run.env("XDG_DATA_HOME", "").env("HOME", scratch.path("home")))
    };
    for (name, below) in [("XDG_DATA_HOME", "offramp"), ("HOME", ".local/share/offramp")] {
        let folder = scratch.path(name);
        shows(flags, name, &folder, &format!("-L{}/", folder.join(below).display()))?;
    }
    Ok(())
}
