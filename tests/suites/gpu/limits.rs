//! The simulator refuses what a real GPU would.

use anyhow::{Result, ensure};
use offramp_tests::{Outcome, Program, Run};

use crate::fixtures::{BOTH, jit_program};

fn greedy(arch: &str) -> Result<Program> {
    jit_program("greedy.c", arch)
}

fn run(program: &Program, arguments: [&str; 2]) -> Result<Run> {
    Ok(Run::on_simulator(&program.build()?)?.args(arguments))
}

fn stops(mut run: Run, parts: &[&str]) -> Result<Outcome> {
    let outcome = run.finish()?.said(parts)?;
    ensure!(!outcome.status.success(), "{outcome:?}");
    Ok(outcome)
}

#[test]
fn a_recursion_gets_the_stack_that_a_gpu_would_give_it() -> Result<()> {
    for arch in BOTH {
        let program = greedy(arch)?;
        run(&program, ["recurse", "2"])?.finish()?.passed()?;
        stops(
            run(&program, ["recurse", "30"])?,
            &["overflowed its stack", "LIBOMPTARGET_STACK_SIZE"],
        )?;
        run(&program, ["recurse", "30"])?
            .env("LIBOMPTARGET_STACK_SIZE", "40K")
            .finish()?
            .passed()?;
    }
    Ok(())
}

#[test]
fn a_frame_or_shared_memory_that_no_launch_could_have_is_refused() -> Result<()> {
    for (arch, flag, reason) in [
        ("sm_80", "-DFRAME_BYTES=600000", "a thread on sm_80 has at most 524288"),
        ("gfx90a", "-DFRAME_BYTES=140000", "a thread on gfx90a has at most 131072"),
        ("sm_80", "-DSHARED_BYTES=50000", "sm_80 allows at most 49152"),
    ] {
        stops(run(&greedy(arch)?.flag(flag), ["share", "0"])?, &[reason])?;
    }
    Ok(())
}

#[test]
fn dynamic_shared_memory_has_the_room_that_the_fixed_leaves() -> Result<()> {
    run(&greedy("gfx90a")?, ["share", "20000"])?.finish()?.passed()?;
    stops(
        run(&greedy("gfx90a")?, ["share", "30000"])?,
        &["bytes of dynamic shared memory, not 30000"],
    )?;
    run(&greedy("sm_80")?, ["share", "30000"])?.finish()?.passed().map(drop)
}

#[test]
fn a_block_on_nvidia_must_have_registers_for_all_its_threads() -> Result<()> {
    run(&greedy("sm_80")?, ["hoard", "384"])?.finish()?.passed()?;
    stops(run(&greedy("sm_80")?, ["hoard", "1024"])?, &["registers on NVIDIA", "threads, not 1024"])
        .map(drop)
}

#[test]
fn lanes_of_one_wave_cannot_wait_for_each_others_lock() -> Result<()> {
    stops(run(&greedy("gfx90a")?, ["contend", "63"])?, &["lanes of one wave wait for the same"])?;
    run(&greedy("gfx90a")?, ["contend", "64"])?.finish()?.passed()?;
    run(&greedy("sm_80")?, ["contend", "1"])?.finish()?.passed().map(drop)
}
