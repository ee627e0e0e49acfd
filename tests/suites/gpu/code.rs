//! The code that the device runtime leaves in a kernel.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offramp_core::image::gpu::CodeContents;
use offramp_tests::{Program, extract_image, offramp};
use tempfile::TempDir;
use xtask::compilers::Clang;
use xtask::device::VENDORS;
use xtask::shell;

use crate::fixtures::{flags_of_llvm_19, printed, source, with_arguments};

/// How many places wait at the barrier, when the function that holds it is inlined and when not.
fn barriers(rustc: &Command, left_out: &[&str]) -> Result<[usize; 2]> {
    let count = |option: &str, callee: &str| -> Result<usize> {
        let mut rustc = with_arguments(rustc, |word| !left_out.iter().any(|it| word.contains(it)));
        let text =
            shell::output(rustc.arg(source("barrier.rs")).args([option, "--emit=llvm-ir=-"]))?;
        let is_call = |line: &&str| line.starts_with("  ") && line.contains("call ");
        Ok(text.lines().filter(is_call).filter(|line| line.contains(callee)).count())
    };
    Ok([count("--cfg=inlined", ".barrier")?, count("--cfg=apart", "meet")?])
}

#[test]
fn the_projects_flags_keep_rust_from_copying_a_barrier() -> Result<()> {
    for vendor in VENDORS {
        let (rustc, triple) = (vendor.rustc()?, vendor.triple);
        assert_eq!(barriers(&rustc, &[])?, [1, 1], "for {triple}");
        assert_eq!(barriers(&rustc, &["JumpThreading", "convergent"])?, [2, 2], "for {triple}");
        for flag in ["JumpThreading", "convergent"] {
            assert!(barriers(&rustc, &[flag])?.contains(&2), "{triple} no longer needs {flag}");
        }
    }
    Ok(())
}

#[test]
fn a_saxpy_loop_has_no_calls() -> Result<()> {
    let program = Program::new(source("saxpy.c")).for_gpu("sm_80", &[])?.flag("-O2").flag("-g0");
    let program = program.flag("-Xoffload-linker").flag("--lto-emit-asm").build()?;
    let ptx = fs::read_to_string(extract_image(&program)?)?;
    assert!(ptx.contains(".entry") && ptx.contains("fma.rn.f32"), "{ptx}");
    assert!(!ptx.lines().any(|line| line.trim_start().starts_with("call")), "{ptx}");
    Ok(())
}

/// The registers and the bytes of shared memory that NVIDIA's tools report for the program's one kernel.
fn resources(clang: Clang, name: &str, flags: &[String]) -> Result<[u32; 2]> {
    let (folder, mut compiler) = (TempDir::new()?, clang.compiler(&source(name)));
    compiler.current_dir(&folder).args(flags);
    let output = compiler.args(["-O2", "-foffload-lto", "-Xoffload-linker", "-v"]).output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{log}");
    // nvlink has the last word, unless ptxas has had the whole program. That leaves out a size of 0.
    let report = log.lines().rfind(|line| line.contains("sed ") && line.contains(" registers"));
    let number_before = |unit: &str| report?.split_once(unit)?.0.rsplit(' ').next()?.parse().ok();
    let registers = number_before(" registers").with_context(|| format!("no report:\n{log}"))?;
    Ok([registers, number_before(" bytes smem").unwrap_or(0)])
}

fn cubin_of(program: Program) -> Result<CodeContents> {
    Ok(CodeContents::read(&fs::read(extract_image(&program.build()?)?)?)?)
}

#[test]
fn a_diagnostic_that_never_fires_or_fortran_costs_few_registers() -> Result<()> {
    for (name, flag, most) in [
        ("bump.c", "-DDIAGNOSE=0", 24),
        ("bump.c", "-DDIAGNOSE=1", 32),
        ("bump.c", "-DDIAGNOSE=2", 32),
        ("bump.c", "-O0", 128),
        ("no-loop.f90", "-O2", 64),
    ] {
        let contents =
            cubin_of(Program::new(source(name)).natively("sm_90")?.flag("-g0").flag(flag))?;
        let registers = contents.registers.values().max().context("it has no kernel")?;
        assert!((8..=most).contains(registers), "{name} {flag} has {registers} registers");
    }
    Ok(())
}

#[test]
fn nvidias_code_has_a_barrier_in_hardware_for_a_part_of_a_block_and_no_inexact_remainder()
-> Result<()> {
    let ptx = |name: &str| -> Result<String> {
        let program = Program::new(name).natively("sm_80")?.flag("-g0");
        let program = program.flag("-Xoffload-linker").flag("--lto-emit-asm").build()?;
        Ok(fs::read_to_string(extract_image(&program)?)?)
    };
    let generic = ptx("gpu/barriers-and-single-keep-a-team-in-step.c")?;
    assert!(
        generic.lines().any(|line| line.contains("barrier.sync") && line.contains("2, ")),
        "{generic}"
    );
    assert!(!ptx("gpu/remainders-of-floats-are-exact.c")?.contains("cvt.rzi.f"));
    Ok(())
}

#[test]
fn kernels_need_no_more_registers_or_shared_memory_than_with_llvms_runtime() -> Result<()> {
    let line = printed(offramp()?.args(["flags", "--arch", "sm_80"]))?;
    let flags: Vec<String> = line.split_whitespace().map(String::from).collect();
    for name in ["saxpy.c", "dot.c"] {
        let ours = resources(Clang::V22, name, &flags)?;
        let llvms = resources(Clang::V19, name, &flags_of_llvm_19("sm_80")?)?;
        println!("{name}: {ours:?} against {llvms:?}");
        assert!(ours[0] <= llvms[0] && ours[1] <= llvms[1]);
    }
    Ok(())
}
