//! What the linker and the JIT make of a program: what they leave out, repair and refuse.

use anyhow::{Context, Result};
use offramp_jit::{Compilation, Target};
use offramp_tests::{Program, Run, extract_image};
use xtask::compilers::llvm_tool;
use xtask::shell;

use crate::fixtures::{BOTH, StandIn, bitcode, compile, jit_program, refused, source};

const MISSING: [(&str, [&str; 3]); 2] = [
    (
        "unsupported.f90",
        ["input or file I/O (`ioBeginOpenUnit`", "on a character variable", "pass the result in"],
    ),
    (
        "unsupported.cpp",
        ["file I/O (`fopen`)", "(`snprintf`): use `printf`", "(`rand`): give each thread"],
    ),
];

#[test]
fn all_that_a_gpu_lacks_is_named_at_once_with_advice() -> Result<()> {
    for (name, parts) in MISSING {
        let outcome = Run::on_simulator(&jit_program(name, "gfx90a")?.build()?)?.finish()?;
        assert!(!outcome.status.success());
        outcome.said(&parts)?;
        for arch in ["sm_90", "gfx942"] {
            let built = Program::new(source(name)).natively(arch)?.build();
            refused(built.map_err(|why| format!("{why:#}")), &parts)?;
        }
    }
    Ok(())
}

#[test]
fn a_program_gets_only_the_libraries_that_it_calls() -> Result<()> {
    for arch in BOTH {
        let names = shell::output(
            llvm_tool("llvm-nm").arg(extract_image(&jit_program("saxpy.c", arch)?.build()?)?),
        )?;
        assert!(names.contains("__kmpc_parallel_60"));
        for absent in ["_Fortran", "printf", "strlen", "cexp"] {
            assert!(!names.contains(absent), "{arch} has {absent}");
        }
    }
    Ok(())
}

#[test]
fn a_crash_of_the_optimiser_does_not_lose_the_image() -> Result<()> {
    let (stand_in, image) = (StandIn::new("flaky-jit.sh")?, bitcode("exam.c", "sm_80", &[])?);
    let compiled = compile(&stand_in.jit(None)?, Compilation::new(&image, [], Target::Simulator))?;
    assert!(stand_in.0.path().join("crashed").exists() && !compiled.kernels.is_empty());
    Ok(())
}

/// The simulator's lanes do not run in lock-step, so this reads the code that the real linker is given.
#[test]
fn flangs_critical_admits_one_lane_at_a_time() -> Result<()> {
    let program = Program::new(source("critical.f90")).natively("gfx942")?;
    let program = program.flag("-Xoffload-linker").flag("--lto-emit-llvm").build()?;
    let code =
        shell::output(llvm_tool("llvm-dis").arg(extract_image(&program)?).args(["-o", "-"]))?;

    // The lock is taken and given back ahead of each barrier. The loop over the lanes may be unrolled.
    let parts: Vec<&str> = code.split("call void @llvm.amdgcn.wave.barrier").collect();
    let last = parts.iter().rposition(|part| part.contains("atomicrmw xchg")).context("no lock")?;
    let rest: &str = parts.get(last + 1).context("no barrier follows the lock")?;
    for turn in &parts[..=last] {
        let has = |step: &str| turn.contains(step);
        assert!(
            has(r#"1 syncscope("agent") acquire"#) && has(r#"0 syncscope("agent") release"#),
            "{code}"
        );
    }
    assert!(rest.lines().any(|line| line.contains("icmp eq") && line.ends_with(", 64")), "{code}");
    Ok(())
}
