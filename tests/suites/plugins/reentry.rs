//! A plugin's start-up that opens and closes libraries, which register and launch.

use anyhow::Result;
use offramp_tests::{Outcome, Program, Run};

use crate::fixtures::{Plugins, program, source, stops, with_plugins};

const ALPHA: Plugins<'_> = &[("alpha", "")];
const ALPHA_AND_CPU: Plugins<'_> = &[("alpha", ""), ("cpu", "")];

fn meddle_in(function: &str, plugins: Plugins<'_>) -> Result<Run> {
    let run = program(&Program::new(source("programs/meddler")))?;
    Ok(with_plugins(run, plugins).env("MEDDLE_IN", function))
}

fn may_fall_back(run: Run) -> Run {
    run.env("OMP_TARGET_OFFLOAD", "default")
}

/// The program checks that both its own kernel and the guest's run on every device.
fn check(mut run: Run, constructor_ran_on: &str, devices: usize) -> Result<()> {
    let Outcome { stdout, stderr, .. } = run.finish()?.passed()?;
    assert_eq!(
        stdout,
        format!("the constructor ran on {constructor_ran_on}\n{devices} devices\nok\n")
    );
    let count = |event: &str| stderr.lines().filter(|line| line.ends_with(event)).count();
    let once = ["alpha: start", "alpha: open 0", "added guest", "removed guest"];
    assert_eq!(once.map(count), [1; 4], "{stderr}");
    assert_eq!(count("added passerby"), count("removed passerby"), "{stderr}");
    assert_eq!(count("removed a stranger"), 0, "{stderr}");
    Ok(())
}

#[test]
fn a_launch_from_inside_a_start_up_uses_another_plugin() -> Result<()> {
    for function in ["start", "open"] {
        check(meddle_in(function, ALPHA_AND_CPU)?, "a device", 5)?;
    }
    Ok(())
}

#[test]
fn a_launch_from_inside_the_only_start_up_runs_on_the_host() -> Result<()> {
    for function in ["start", "open"] {
        check(may_fall_back(meddle_in(function, ALPHA)?), "the host", 1)?;
    }
    Ok(())
}

#[test]
fn mandatory_names_the_start_up_that_is_in_the_way() -> Result<()> {
    stops(meddle_in("start", ALPHA)?, &["plugin alpha has not finished starting"])?;
    stops(meddle_in("open", ALPHA)?, &["alpha device 0 has not finished starting"]).map(drop)
}

#[test]
fn a_plugins_own_constructor_may_open_libraries() -> Result<()> {
    check(meddle_in("constructor", ALPHA)?, "a device", 1)
}

#[test]
fn a_start_up_may_wait_for_a_dlopen_that_is_registering() -> Result<()> {
    for function in ["start", "open"] {
        let run = meddle_in(function, ALPHA_AND_CPU)?.env("MEDDLE_BESIDE_DLOPEN", "1");
        check(run, "a device", 5)?;
    }
    Ok(())
}

#[test]
fn a_slow_start_keeps_its_place_among_the_devices() -> Result<()> {
    let slow = Program::new(source("programs/slow-start.c")).flag("-rdynamic");
    let mut run = with_plugins(program(&slow)?, ALPHA_AND_CPU);
    run.finish()?.passed()?.said(&["alpha: launch 0"]).map(drop)
}
