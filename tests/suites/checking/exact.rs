//! Programs with one mistake each, which `-DFIXED` corrects. They are model-labelled: a comment such as
//! `@race total` marks the line, the finding and the variable. A program with no mark is correct.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use offramp_tests::{Outcome, Program, programs_folder};

use crate::{findings, run};

fn check(source: &Path, arch: &str, flags: &[&str]) -> Result<Outcome> {
    let mut program = Program::new(source);
    if arch != "cpu" {
        program = program.for_gpu(arch, &["--jit"])?;
    }
    // The compiler sees some of the mistakes too.
    let common: &str = if program.is_fortran() { "-cpp" } else { "-w" };
    let program = flags.iter().fold(program.flag(common), |program, &flag| program.flag(flag));
    run(&["--check"], &program.build()?)?.finish()
}

fn examine(source: &Path, arch: &str, flags: &[&str]) -> Result<()> {
    let fixed: Outcome = check(source, arch, &[flags, &["-DFIXED"]].concat())?.passed()?;
    ensure!(findings(&fixed.stderr).is_empty(), "a false alarm:\n{}", fixed.stderr);
    fixed.said(&[if arch == "cpu" {
        "by sampling: no findings"
    } else {
        "exactly: no findings"
    }])?;

    let text: String = fs::read_to_string(source)?;
    let mut marks =
        text.lines().zip(1..).filter_map(|(line, number)| Some((line.split_once(" @")?.1, number)));
    let Some((mark, number)) = marks.next() else { return Ok(()) };
    let (kind, variable) = mark.split_once(' ').unwrap_or((mark, ""));
    let place: String = format!("{}:{number}", source.file_name().unwrap_or_default().display());

    let outcome: Outcome = check(source, arch, flags)?;
    let is_it = |finding: &&str| {
        let has_place = |line: &str| line.split(',').next().is_some_and(|it| it.ends_with(&place));
        let mut quoted = finding.split('`').skip(1).step_by(2);
        finding.contains(&format!("[{kind}]"))
            && finding.lines().any(has_place)
            && (variable.is_empty() || quoted.any(|name| name.contains(variable)))
    };
    ensure!(
        findings(&outcome.stderr).iter().any(is_it),
        "{mark} is not named:\n{}",
        outcome.stderr
    );
    Ok(())
}

/// Examines the programs whose names pass the test, and wants at least `least` of them.
fn examine_all(
    arch: &str,
    flags: &[&str],
    least: usize,
    test: impl Fn(&str) -> bool,
) -> Result<()> {
    let entries = programs_folder().join("checking/exact").read_dir()?;
    let mut sources: Vec<PathBuf> =
        entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    sources.retain(|path| test(&path.file_name().unwrap_or_default().to_string_lossy()));
    ensure!(sources.len() >= least, "there are only {} programs", sources.len());

    let examined =
        sources.iter().map(|it| examine(it, arch, flags).with_context(|| it.display().to_string()));
    let failures: Vec<String> =
        examined.filter_map(|it| Some(format!("{:#}", it.err()?))).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn each_is_named_for_amd() -> Result<()> {
    examine_all("gfx90a", &[], 38, |_| true)
}

#[test]
fn each_is_named_for_nvidia() -> Result<()> {
    examine_all("sm_80", &[], 35, |name| !name.ends_with(".f90"))
}

#[test]
fn the_level_of_optimisation_makes_no_difference() -> Result<()> {
    let names =
        ["race-missing-barrier.c", "bounds-stack-array.c", "race-fortran-missing-reduction.f90"];
    ["-O0", "-O2"]
        .into_iter()
        .try_for_each(|level| examine_all("gfx90a", &[level], 3, |it| names.contains(&it)))
}

#[test]
fn a_cpu_binary_gets_the_findings_of_the_hosts_side() -> Result<()> {
    let starts = ["stale-host", "stale-fortran-host", "race-host", "freed-host", "bounds-section"];
    examine_all("cpu", &[], 7, |name| starts.iter().any(|start| name.starts_with(start)))
}

#[test]
fn the_device_runtime_has_no_race_of_its_own() -> Result<()> {
    for arch in ["gfx90a", "sm_80"] {
        for name in
            ["correct-nested-reductions.c", "race-missing-barrier.c", "bounds-device-malloc.c"]
        {
            let program =
                Program::new(Path::new("checking/exact").join(name)).for_gpu(arch, &["--jit"])?;
            let run = run(&["--check"], &program.flag("-w").flag("-DFIXED").build()?)?;
            run.env("OFFRAMP_CHECK_RUNTIME", "1")
                .finish()?
                .passed()?
                .said(&["exactly: no findings"])?;
        }
    }
    Ok(())
}
