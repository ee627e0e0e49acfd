//! What a report says, how a run ends, and the file of SARIF.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use offramp_tests::{Outcome, Program, place_of, programs_folder};
use serde_json::Value;
use tempfile::TempDir;

use crate::{findings, run};

const SEVERAL: &str = "checking/several.c";

fn for_simulator(source: &str) -> Result<PathBuf> {
    let program = Program::new(source).for_gpu("gfx90a", &["--jit"])?;
    (if program.is_fortran() { program } else { program.flag("-w") }).build()
}

fn in_both_modes(source: &str) -> Result<[Outcome; 2]> {
    let check = |program: PathBuf| run(&["--check"], &program)?.finish();
    Ok([check(Program::new(source).build()?)?, check(for_simulator(source)?)?])
}

#[test]
fn a_run_goes_on_and_gives_each_finding_once_and_alike() -> Result<()> {
    let check = || run(&["--check"], &for_simulator(SEVERAL)?)?.finish();
    let (outcome, line) = (check()?, |marker: &str| place_of(SEVERAL, marker));
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(1), "ok\n"));
    assert_eq!(outcome.stderr, check()?.stderr);

    let all: Vec<&str> = findings(&outcome.stderr);
    assert_eq!(all.len(), 3, "{}", outcome.stderr);
    let overrun: &str = all.iter().find(|it| it.contains("[out-of-bounds]")).unwrap();
    let in_callee: String = line("the overrun")? + ", in right_of";
    for part in
        [&in_callee, &line("the race")?, &line("the caller")?, "element:   100,", " of team 3"]
    {
        assert!(overrun.contains(part), "`{part}` is not in:\n{overrun}");
    }
    let summary =
        ["checked 10 launches of 2 kernels exactly: 3 findings", "`values[0:n]`, 5 times"];
    outcome.said(&summary).map(drop)
}

#[test]
fn the_report_has_each_finding_at_its_line() -> Result<()> {
    let folder = TempDir::new()?;
    let file: String = folder.path().join("findings.sarif").display().to_string();
    fs::write(&file, "an earlier run's")?;
    let run = run(&["--check", "--report", &file], &for_simulator(SEVERAL)?)?;
    run.folder(&programs_folder()).finish()?;

    let log: Value = serde_json::from_slice(&fs::read(&file)?)?;
    let outline = |result: &Value| {
        let place: &Value = &result["locations"][0]["physicalLocation"];
        let (file, line) = (&place["artifactLocation"]["uri"], &place["region"]["startLine"]);
        format!("{} {} {file} {line}", result["ruleId"], result["level"]).replace('"', "")
    };
    let mut results: Vec<String> =
        log["runs"][0]["results"].as_array().unwrap().iter().map(outline).collect();
    results.sort();
    let expected = [
        "out-of-bounds error checking/several.c 7",
        "race warning checking/several.c 15",
        "unfilled-read warning checking/several.c 17",
    ];
    assert_eq!(results, expected);
    assert_eq!(log["version"], "2.1.0");
    assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], true);
    Ok(())
}

#[test]
fn the_exit_status_tells_a_finding_from_the_programs_own_failure() -> Result<()> {
    let program: PathBuf = for_simulator(SEVERAL)?;
    let status = |options: &str| -> Result<Option<i32>> {
        Ok(run(&options.split(' ').collect::<Vec<&str>>(), &program)?.finish()?.status.code())
    };
    assert_eq!(status("--check --allow out-of-bounds")?, Some(0));
    assert_eq!(status("--check --allow out-of-bounds --error-exitcode 42")?, Some(42));
    assert_eq!(status("--check --allow out-of-bounds,all --error-exitcode 42")?, Some(0));
    assert_eq!(status("--check --allow all")?, Some(1));
    Ok(())
}

#[test]
fn under_deny_a_run_in_which_nothing_was_checked_fails() -> Result<()> {
    let status =
        |options: &[&str]| run(options, "true".as_ref())?.finish().map(|it| it.status.code());
    assert_eq!((status(&["--check"])?, status(&["--check", "--deny", "all"])?), (Some(0), Some(1)));

    let on_host = run(&["--check", "--device", "cpu", "--deny", "all"], &for_simulator(SEVERAL)?)?;
    let outcome: Outcome = on_host.env("OMP_TARGET_OFFLOAD", "default").finish()?;
    assert_eq!(outcome.status.code(), Some(1));
    outcome.said(&["nothing was checked"]).map(drop)
}

#[test]
fn both_modes_explain_a_virtual_call_and_advise_fortran_in_fortran() -> Result<()> {
    let cases: [(&str, &[&str]); 4] = [
        ("checking/virtual-call.cpp", &["a virtual call on `spring[0:1]`", "[unmapped-access]"]),
        ("checking/module.f90", &["[stale-read]", "`!$omp target update to(order)`"]),
        ("checking/unfilled-reduction.c", &["reads `seen`", "[unfilled-read]"]),
        ("checking/first-in-child.c", &["reads `table`", "[stale-read]"]),
    ];
    for (source, parts) in cases {
        in_both_modes(source)?.into_iter().try_for_each(|outcome| outcome.said(parts).map(drop))?;
    }
    Ok(())
}

#[test]
fn a_correct_fortran_stencil_is_left_alone() -> Result<()> {
    let program: PathBuf = Program::new("checking/stencil.f90").flag("-O2").build()?;
    run(&["--check"], &program)?.finish()?.passed()?.said(&["no findings"]).map(drop)
}

#[test]
fn a_lock_that_amd_cannot_run_gets_a_note_and_hides_no_race() -> Result<()> {
    let program: PathBuf = for_simulator("checking/lock-in-a-wave.c")?;
    let one_team: Outcome = run(&["--check"], &program)?.finish()?.passed()?;
    one_team.said(&["note: lanes of one wave", "exactly: no findings"])?;
    let two_teams: Outcome = run(&["--check"], &program)?.args(["two"]).finish()?;
    two_teams.said(&["two teams race on `total`"]).map(drop)
}
