//! The worker process: its address space, its output, and its end.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use offramp_tests::{Outcome, Program, place_of};

use crate::run;

const SOURCE: &str = "checking/worker.c";
const PLAIN: &[&str] = &["--device", "isolated"];
const CHECKED: &[&str] = &["--check"];
const SIGSEGV: i32 = 11;

fn outcome(options: &[&str], case: &str) -> Result<Outcome> {
    run(options, &Program::new(SOURCE).build()?)?.args([case]).finish()
}

fn fails(options: &[&str], case: &str, parts: &[&str]) -> Result<()> {
    let outcome = outcome(options, case)?.said(parts)?;
    ensure!(!outcome.status.success(), "{case} has passed");
    Ok(())
}

#[test]
fn a_kernels_output_keeps_its_place() -> Result<()> {
    let expected: String = (0..300).map(|i| format!("host {i}\nkernel {i}\n")).collect();
    for options in [PLAIN, CHECKED] {
        assert_eq!(outcome(options, "prints")?.stdout, expected);
    }
    Ok(())
}

#[test]
fn neither_side_can_use_the_others_pointers() -> Result<()> {
    fails(PLAIN, "reads-host", &["which is not its memory", &place_of(SOURCE, "the read")?])?;
    assert_eq!(outcome(PLAIN, "host-reads")?.status.signal(), Some(SIGSEGV));
    Ok(())
}

#[test]
fn device_memory_stays_clear_of_the_workers_libraries() -> Result<()> {
    [PLAIN, CHECKED].iter().try_for_each(|it| outcome(it, "opens-at-once")?.passed().map(drop))
}

#[test]
fn the_hosts_other_crashes_are_left_alone() -> Result<()> {
    let outcome = outcome(CHECKED, "host-crashes")?;
    assert_eq!(outcome.status.signal(), Some(SIGSEGV));
    assert!(!outcome.stderr.contains("offramp"), "{}", outcome.stderr);
    Ok(())
}

#[test]
fn its_end_is_an_error() -> Result<()> {
    for options in [PLAIN, CHECKED] {
        fails(options, "is-killed", &["its worker process was killed by signal 9"])?;
        fails(
            options,
            "asserts",
            &["last words", "a kernel aborts", &place_of(SOURCE, "the abort")?],
        )?;
        fails(options, "exits", &["a kernel calls exit(3)"])?;
    }
    Ok(())
}

#[test]
fn the_program_can_exit_while_another_thread_launches() -> Result<()> {
    let Outcome { status, stderr, .. } = outcome(CHECKED, "exits-amid-launches")?;
    ensure!(status.success() && !stderr.contains("error"), "{status}\n{stderr}");
    Ok(())
}

#[test]
fn the_child_of_a_fork_amid_a_kernel_is_told_that_the_device_is_lost() -> Result<()> {
    for options in [PLAIN, CHECKED] {
        outcome(options, "forks-amid-a-kernel")?.passed()?.said(&["fork"])?;
    }
    Ok(())
}

#[test]
fn it_ends_with_its_host_even_amid_a_kernel() -> Result<()> {
    let worker: u32 = outcome(PLAIN, "host-is-killed")?.stdout.trim().parse()?;
    for _ in 0..6000 {
        // A process that has ended has no command line, even before it is reaped.
        if fs::read(format!("/proc/{worker}/cmdline")).unwrap_or_default().is_empty() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    bail!("worker {worker} is still there")
}
