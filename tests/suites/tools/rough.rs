//! The tools in programs that close descriptors, exit from signal handlers, or have odd names.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use offramp_tests::{Program, Run};
use tempfile::TempDir;
use xtask::dist::Profile;

use crate::fixtures::{events, run};

pub fn program() -> Result<PathBuf> {
    Program::new("tools/rough.c").build()
}

fn traced_kernels(folder: &TempDir) -> Result<usize> {
    let events = events(&folder.path().join("trace.json"))?;
    Ok(events.iter().filter(|event| event["cat"] == "kernel").count())
}

#[test]
fn a_trace_stays_out_of_the_programs_files_and_goes_on() -> Result<()> {
    let folder = TempDir::new()?;
    let run = run(&["--trace", "trace.json"], &program()?)?.args(["close"]);
    assert_eq!(run.folder(folder.path()).finish()?.passed()?.stderr, "");
    assert_eq!(fs::read_to_string(folder.path().join("results.dat"))?, "my results\n");
    assert_eq!(traced_kernels(&folder)?, 11);
    Ok(())
}

#[test]
fn a_worker_stays_out_of_the_programs_files() -> Result<()> {
    let folder = TempDir::new()?;
    let run = Run::on(Profile::Release, &program()?)?.env("OFFRAMP_DEVICES", "isolated");
    let outcome = run.args(["close"]).folder(folder.path()).finish()?;
    // The worker goes once it sees that its socket is closed, and the program may have finished by then.
    if !outcome.status.success() {
        outcome.said(&["closed Offramp's descriptor"])?;
    }
    assert_eq!(fs::read_to_string(folder.path().join("results.dat"))?, "my results\n");
    Ok(())
}

#[test]
fn no_descriptor_takes_the_place_of_a_closed_standard_stream() -> Result<()> {
    for device in ["cpu", "isolated"] {
        let folder = TempDir::new()?;
        let shell =
            Run::plain("sh").args(["-c", r#""$0" streams <&- >&- 2>&-"#]).args([program()?]);
        let shell =
            shell.env("LD_LIBRARY_PATH", Profile::Release.lib()).env("OFFRAMP_DEVICES", device);
        let outcome =
            shell.env("LIBOMPTARGET_PROFILE", "trace.json").folder(folder.path()).finish()?;
        assert!(outcome.status.success(), "{device}: {outcome:?}");
        assert_eq!(traced_kernels(&folder)?, 2);
    }
    Ok(())
}

#[test]
fn exit_in_a_signal_handler_ends_each_tool() -> Result<()> {
    let (folder, program) = (TempDir::new()?, program()?);
    for _ in 0..10 {
        let finish = |options: &[&str]| {
            let outcome = run(options, &program)?.args(["exit"]).folder(folder.path()).finish()?;
            anyhow::ensure!(outcome.status.success(), "{options:?}: {outcome:?}");
            Ok(outcome)
        };
        finish(&["--trace", "trace.json"])?;
        assert!(traced_kernels(&folder)? > 0);
        finish(&["--profile"])?.said(&["step_l13"])?;
        finish(&["--check"])?;
    }
    Ok(())
}

#[test]
fn control_codes_in_a_files_name_do_not_reach_the_terminal() -> Result<()> {
    let run = run(&["--profile"], &program()?)?.args(["odd"]);
    let outcome = run.env("LIBOMPTARGET_INFO", "1").finish()?.passed()?;
    assert!(!outcome.stderr.contains('\u{1b}'), "{outcome:?}");
    outcome.said(&["target at odd\\u001b[2J", "waste: odd\\u001b[2J"]).map(drop)
}
