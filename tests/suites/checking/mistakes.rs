//! Each error and warning is caught with the right lines, and its corrected twin is clean.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use offramp_tests::{Outcome, Program, place_of, programs_folder};

use crate::{findings, run};

const SOURCE: &str = "checking/mistakes.c";

/// Each case of the source, with its headline and what else its report must say.
const CASES: [(&str, &str, &[&str]); 32] = [
    (
        "forgotten_map",
        "error: a kernel reads host memory that is not mapped",
        &["`data`", "map(data[0:n])"],
    ),
    ("fault_in_libc", "error: a kernel reads host memory that is not mapped", &["`data`"]),
    (
        "member_pointer",
        "error: a kernel reads host memory that is not mapped",
        &["byte 8 of `list`"],
    ),
    (
        "other_device",
        "error: a kernel on device 1 reads a block from omp_target_alloc on device 0",
        &["`block`"],
    ),
    (
        "freed",
        "error: a kernel reads a block from omp_target_alloc, which has been freed",
        &["`block`"],
    ),
    ("unmapped", "error: a kernel reads `data[0:N]`, which has been unmapped", &[]),
    (
        "one_past",
        "error: a kernel writes past the end of `twice[0:N]`, at byte 400 of its 400",
        &[],
    ),
    ("one_before", "error: a kernel writes before the start of `text[10:20]`, at byte -1", &[]),
    ("far_past", "error: a kernel writes past the end of `data[0:N]`, at byte 40000", &[]),
    ("late_overrun", "error: a kernel writes past the end of `data[0:N]`, at byte 400 ", &[]),
    ("amid_threads", "error: a kernel writes past the end of `data[0:N]`, at byte 400 ", &[]),
    ("among_many", "error: a kernel writes past the end of `data[0:N]`, at byte 400 ", &[]),
    ("host_read", "error: the host reads the memory of device 0", &["omp_target_memcpy"]),
    ("host_write", "error: the host writes the memory of device 0", &["`data[0:N]`"]),
    (
        "double_free",
        "error: omp_target_free frees a block from omp_target_alloc a second time",
        &[],
    ),
    (
        "long_copy",
        "error: omp_target_memcpy writes past the end of",
        &["404 bytes from byte 0 of its 400"],
    ),
    (
        "swapped_copy",
        "error: omp_target_memcpy is told that",
        &["on device 0, but it is the host's"],
    ),
    (
        "stale",
        "warning: a kernel reads `data[0:N]`, whose host copy has changed",
        &["update to(data[0:N])"],
    ),
    (
        "late_stale",
        "warning: a kernel reads `data[0:N]`, whose host copy has changed",
        &["[stale-read]"],
    ),
    ("stale_far_in", "warning: a kernel reads `data[0:N]`, whose host copy has changed", &[]),
    ("stale_in_vector", "warning: a kernel reads `data[0:N]`, whose host copy has changed", &[]),
    ("stale_sign", "warning: a kernel reads `scale`, whose host copy has changed", &[]),
    ("stale_in_parallel", "warning: a kernel reads `data[0:N]`, whose host copy has changed", &[]),
    ("stale_next_row", "warning: a kernel reads `data[0:N]`, whose host copy has changed", &[]),
    ("stale_member", "warning: a kernel reads `state`, whose host copy has changed", &[]),
    ("stale_global", "warning: a kernel reads `factor`, whose host copy has changed", &[]),
    ("dropped", "warning: what kernels wrote to `data[0:N]` is dropped", &["[dropped-results]"]),
    ("dropped_output", "warning: what kernels wrote to `data[0:N]` is dropped", &[]),
    (
        "unfilled",
        "warning: a kernel reads `sums[0:N]`, which was never filled",
        &["[unfilled-read]"],
    ),
    ("unfilled_count", "warning: a kernel reads `count`, which was never filled", &[]),
    ("absent_update", "warning: an update of `data[0:N]` does nothing", &["[unmapped-update]"]),
    ("left_mapped", "warning: `data[0:N]` is still mapped at exit", &["[left-mapped]"]),
];

/// The labels and line numbers that the source's comments give for a case.
fn marked_lines(case: &str) -> Result<Vec<(String, usize)>> {
    let source = fs::read_to_string(programs_folder().join(SOURCE))?;
    let marks = source.lines().enumerate().filter_map(|(index, line)| {
        let (cases, label) = line.split_once("/* @")?.1.strip_suffix(" */")?.split_once(' ')?;
        cases.split(',').any(|it| it == case).then(|| (label.into(), index + 1))
    });
    Ok(marks.collect())
}

fn examine(
    options: &[&str],
    program: &Path,
    (case, headline, parts): (&str, &str, &[&str]),
) -> Result<()> {
    let twin = run(options, program)?.args([case, "fixed"]).finish()?.passed()?;
    ensure!(findings(&twin.stderr).is_empty(), "the twin is not clean:\n{}", twin.stderr);
    // These add to the element, and the simulator sees the read that comes first.
    let is_read_first: bool =
        options.contains(&"sim") && ["late_overrun", "amid_threads"].contains(&case);
    let headline: &str =
        &if is_read_first { headline.replace("writes", "reads") } else { headline.into() };
    let outcome = run(options, program)?.args([case]).finish()?.said(&[headline, "  fix: "])?;
    let Outcome { status, stdout, stderr } = outcome.said(parts)?;
    // On the simulator, a run goes on after an error if it can.
    let has_ended_well: bool = match headline.starts_with("error") {
        true => status.code() == Some(1) && (stdout.is_empty() || options.contains(&"sim")),
        false => status.success() && stdout == "ok\n",
    };
    ensure!(has_ended_well, "{status}\n{stdout}\n{stderr}");
    ensure!(findings(&stderr).len() == 1, "there is not one report:\n{stderr}");
    let marks = marked_lines(case)?;
    ensure!(!marks.is_empty(), "the source marks no line");
    for (label, number) in marks {
        let line = stderr.lines().find(|line| line.starts_with(&format!("  {label}: ")));
        let place = line.and_then(|line| line.split(',').next()).unwrap_or_default();
        ensure!(
            place.ends_with(&format!("mistakes.c:{number}")),
            "`{label}` is not line {number}:\n{stderr}"
        );
    }
    Ok(())
}

fn examine_all(options: &[&str], program: &Path) -> Result<()> {
    let examined = CASES.map(|case| examine(options, program, case).context(case.0));
    let failures: Vec<String> =
        examined.iter().filter_map(|it| Some(format!("{:#}", it.as_ref().err()?))).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn for_cpu() -> Result<PathBuf> {
    Program::new(SOURCE).build()
}

#[test]
fn each_is_caught_and_its_twin_is_clean() -> Result<()> {
    examine_all(&["--check"], &for_cpu()?)
}

#[test]
fn each_is_caught_on_the_simulator() -> Result<()> {
    let program = Program::new(SOURCE).for_gpu("sm_80", &["--jit"])?.build()?;
    examine_all(&["--check", "--device", "sim"], &program)
}

#[test]
fn a_warning_can_be_silenced_or_made_an_error() -> Result<()> {
    let (program, here) = (for_cpu()?, place_of(SOURCE, "@stale construct")?);
    let outcome = |options: &[&str]| -> Result<(Option<i32>, String)> {
        let outcome = run(&[&["--check"], options].concat(), &program)?.args(["stale"]).finish()?;
        let first: &str = findings(&outcome.stderr).first().copied().unwrap_or_default();
        Ok((outcome.status.code(), first.split(':').next().unwrap_or_default().into()))
    };
    let expect = |status, severity: &str| (Some(status), severity.to_string());
    assert_eq!(outcome(&["--allow", "stale-read"])?, expect(0, ""));
    assert_eq!(outcome(&["--allow", "left-mapped,stale-read@mistakes.c:1"])?, expect(0, "warning"));
    assert_eq!(outcome(&["--deny", "all"])?, expect(1, "error"));
    assert_eq!(
        outcome(&["--deny", "all", "--allow", &format!("stale-read@{here}")])?,
        expect(0, "")
    );
    let at_exit =
        run(&["--check", "--deny", "left-mapped"], &program)?.args(["left_mapped"]).finish()?;
    assert_eq!((at_exit.status.code(), &*at_exit.stdout), (Some(1), "ok\n"));
    let misspelt = run(&["--check", "--allow", "stale"], &program)?.finish()?;
    misspelt.said(&["`stale` is not one of: all, stale-read, "])?;
    run(&["--check", "--device", "legacy"], &program)?.finish()?.said(&["not on legacy"]).map(drop)
}

#[test]
fn a_fortran_report_names_the_array() -> Result<()> {
    const SOURCE: &str = "checking/stale.f90";
    let outcome = run(&["--check"], &Program::new(SOURCE).build()?)?.finish()?.passed()?;
    let [mapped, read] = [place_of(SOURCE, "enter data")?, place_of(SOURCE, "total = ")?];
    outcome.said(&["a kernel reads `field`, whose host copy has changed", &mapped, &read]).map(drop)
}

#[test]
fn a_watched_variable_does_not_keep_a_cpp_kernel_from_being_unwound() -> Result<()> {
    const SOURCE: &str = "checking/unwinding.cpp";
    let (program, read) =
        (Program::new(SOURCE).flag("-O0").build()?, place_of(SOURCE, "the read")?);
    run(&["--check"], &program)?.finish()?.passed()?.said(&["`data`, whose host copy", &read])?;
    run(&["--check"], &program)?
        .args(["fault"])
        .finish()?
        .said(&["a null pointer", &read])
        .map(drop)
}

#[test]
fn a_report_names_its_rank() -> Result<()> {
    let run = run(&["--check"], &for_cpu()?)?.args(["freed"]);
    let outcome = run.env("OMPI_COMM_WORLD_RANK", "3").env("OMPI_COMM_WORLD_SIZE", "4").finish()?;
    outcome.said(&["offramp: rank 3: error: a kernel reads"]).map(drop)
}
