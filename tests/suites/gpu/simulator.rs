//! The `sim` plugin: when it is used, what it reports, and code that this project did not write.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use offramp_plugin::exam;
use offramp_plugin::table::{FORMAT_BITCODE, Image};
use offramp_tests::{Program, Run, extract_image, open_plugin, place_of};
use serde_json::Value;
use xtask::compilers::{Clang, llvm_tool};
use xtask::device::{DeviceRuntime, VENDORS};
use xtask::shell::{self, target};

use crate::fixtures::{
    BOTH, bitcode, bundled, flags_of_llvm_19, jit_program, printed, source, with_arguments,
};

#[test]
fn it_is_used_only_when_asked_for() -> Result<()> {
    let program = jit_program("devices.c", "sm_80")?.build()?;
    assert_eq!(printed(Run::on_simulator(&program)?)?, "4 devices, ran on the device\n");
    assert_eq!(printed(Run::plain(&program))?, "0 devices, ran on the host\n");
    Ok(())
}

/// Checks that `faults.c` stops with this message for this fault.
fn reports(arch: &str, fault: &str, parts: &[&str]) -> Result<()> {
    let program = jit_program("faults.c", arch)?.build()?;
    let outcome = Run::on_simulator(&program)?.args([fault]).finish()?;
    ensure!(!outcome.status.success(), "{fault} passed on {arch}");
    outcome.said(parts).map(drop).with_context(|| format!("{fault} on {arch}"))
}

#[test]
fn a_fault_that_is_not_reached_is_not_reported() -> Result<()> {
    for arch in BOTH {
        Run::on_simulator(&jit_program("faults.c", arch)?.build()?)?.finish()?.passed()?;
    }
    Ok(())
}

#[test]
fn a_barrier_that_some_threads_never_reach_is_reported() -> Result<()> {
    for arch in BOTH {
        for (fault, kernel) in [
            ("spmd", "in_spmd_mode"),
            ("generic", "in_generic_mode"),
            ("generic-part", "in_generic_mode"),
        ] {
            reports(arch, fault, &["some threads of team 0 never reach a barrier", kernel])?;
        }
    }
    Ok(())
}

#[test]
fn an_intrinsic_that_it_lacks_is_named() -> Result<()> {
    reports("sm_80", "intrinsic", &["`llvm.nvvm.read.ptx.sreg.pm0`, which the simulator lacks"])?;
    reports("gfx90a", "intrinsic", &["`llvm.amdgcn.s.getpc`, which the simulator lacks"])
}

#[test]
fn a_crash_is_reported_with_its_kernel_and_line() -> Result<()> {
    let crashes = [
        ("read", "read the invalid address 0x40"),
        ("write", "wrote to the invalid address 0x40"),
        ("copy", "wrote to the invalid address"),
        ("divide", "divided an integer by zero"),
        ("overflow", "overflowed its stack"),
        ("trap", "reached a trap"),
    ];

    for (arch, level) in [("sm_80", "-O0"), ("gfx90a", "-O2")] {
        let program = jit_program("crashes.c", arch)?.flag(level).flag("-w").build()?;
        let said = |way: &str, parts: &[&str]| {
            let outcome = Run::on_simulator(&program)?.args([way]).finish()?;
            ensure!(!outcome.status.success(), "{way} passed on {arch}");
            outcome.said(parts).map(drop).with_context(|| format!("{way} on {arch}"))
        };
        for (way, cause) in crashes {
            said(
                way,
                &[
                    cause,
                    "of team 0",
                    "in main",
                    &place_of("gpu-tools/crashes.c", &format!("/* {way} */"))?,
                ],
            )?;
        }
        said("free", &["freed twice"])?;
        said("host", &["own handler"])?;
    }
    Ok(())
}

/// The bitcode of `panic/prime.rs`, with `offramp_device` and `core` linked in.
fn panicking_bitcode(vendor: DeviceRuntime) -> Result<PathBuf> {
    let mut cargo = vendor.cargo("build")?;
    let messages =
        shell::output(cargo.args(["--package=offramp-device", "--message-format=json"]))?;
    let library = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == "offramp_device")
        .find_map(|message| message["filenames"][0].as_str().map(PathBuf::from))
        .context("cargo did not build offramp_device")?;

    // A program is rebuilt when its flags change, so the name tells what the file is made of.
    let stamp = fs::read_to_string(vendor.archive().with_extension("stamp"))?;
    let folder = target(&format!("device/panic-{}-{stamp}", vendor.triple));
    fs::create_dir_all(&folder)?;

    let template = vendor.rustc()?;
    let mut rustc = with_arguments(&template, |word| word != "--crate-type=rlib");
    rustc.args([
        "--crate-type=staticlib",
        "-Clto=fat",
        "--emit=llvm-bc,link",
        "-Ccodegen-units=1",
        "--extern",
    ]);
    rustc.arg(format!("offramp_device={}", library.display()));
    rustc.arg("-L").arg(library.with_file_name("deps"));
    shell::output(rustc.arg(source("panic/prime.rs")).arg("--out-dir").arg(&folder))?;
    Ok(folder.join("prime.bc"))
}

#[test]
fn a_rust_panic_reaches_the_host_with_its_line() -> Result<()> {
    let place = place_of("gpu-tools/panic/prime.rs", "[2, 3, 5]")?;
    for (vendor, arch) in VENDORS.into_iter().zip(BOTH) {
        let rust = panicking_bitcode(vendor)?.display().to_string();
        let program = jit_program("panic", arch)?.flag("-Xoffload-linker").flag(rust).build()?;
        assert_eq!(printed(Run::on_simulator(&program)?.args(["2"]))?, "5 ok\n");
        let outcome = Run::on_simulator(&program)?.args(["7"]).finish()?;
        assert!(!outcome.status.success() && outcome.stdout.is_empty(), "{outcome:?}");
        outcome.said(&[&place, "the len is 3 but the index is 7"])?;
    }
    Ok(())
}

fn runs_llvms_own_runtime(arch: &str) -> Result<()> {
    let program = Program::new(source("dot.c")).compiled_by(Clang::V19);
    let program =
        program.only_flags(flags_of_llvm_19(arch)?).flag("-fopenmp-target-jit").build()?;
    let text =
        shell::output(llvm_tool("llvm-dis").arg(extract_image(&program)?).args(["-o", "-"]))?;
    assert!(text.contains("@__omp_rtl_") && !text.contains("@__offramp_"));
    Run::on_simulator(&program)?.finish()?.passed().map(drop)
}

#[test]
fn a_reduction_runs_on_llvms_own_runtime_for_nvidia() -> Result<()> {
    runs_llvms_own_runtime("sm_80")
}

#[test]
fn a_reduction_runs_on_llvms_own_runtime_for_amd() -> Result<()> {
    runs_llvms_own_runtime("gfx90a")
}

/// Returns how many devices passed.
fn sit(arch: &str) -> Result<i32> {
    let bytes = bitcode("exam.c", arch, &[])?;
    let image = Image { bytes: bytes[..].into(), format: FORMAT_BITCODE, machine: 0 };
    // SAFETY: the file is this project's plugin, which is new to this process and stays loaded, and
    // the image is the exam's.
    Ok(unsafe { exam::sit(open_plugin(&bundled().join("libofframp_plugin_sim.so"))?, &image) }?)
}

/// A plugin starts once, so each sitting is this test again in a process of its own.
#[test]
fn it_passes_the_exam() -> Result<()> {
    if let Ok(arch) = env::var("EXAM_ARCH") {
        println!("[{} devices passed]", sit(&arch)?);
        return Ok(());
    }
    for arch in BOTH {
        let run = Run::plain(env::current_exe()?).env("EXAM_ARCH", arch);
        let run = run.args(["--exact", "--nocapture", "simulator::it_passes_the_exam"]);
        let output = printed(run.env("OFFRAMP_CACHE_DIR", target("test-cache")))?;
        assert!(output.contains("[4 devices passed]"), "{output}");
    }
    Ok(())
}
