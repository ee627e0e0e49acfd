//! Devices that are full, that fail, that work late, or that are lost in a fork.

use anyhow::{Context, Result};
use offramp_plugin::table::SURVIVES_FORK;
use offramp_tests::{Program, Run};

use crate::fixtures::{events, offload, program, stops, with_plugins};

const FOUR_MIB: &str = "memory=4194304";

fn on_alpha(options: &str, what: &str) -> Result<Run> {
    Ok(with_plugins(offload(what)?, &[("alpha", options)]))
}

#[test]
fn a_full_device_gets_the_pool_back_and_is_asked_again() -> Result<()> {
    let (full, release, launch) = ("alpha: out of memory", "alpha: release", "alpha: launch 0");
    let lines = events(on_alpha(FOUR_MIB, "outgrow")?, &[full, release, launch])?;
    assert_eq!(lines, [launch, full, release, launch, full, release, full, full, release]);
    Ok(())
}

#[test]
fn a_construct_that_does_not_fit_stops_and_names_the_variable() -> Result<()> {
    let parts = ["device 0 has no memory left for", "huge", "offload.c:", "map less at a time"];
    stops(on_alpha(FOUR_MIB, "too-much")?, &parts).map(drop)
}

#[test]
fn a_failure_in_a_construct_stops_with_the_plugins_reason() -> Result<()> {
    for (options, message) in [
        ("fail=load", "cannot be loaded on device 0: load was told to fail"),
        ("fail=find_kernel", "on device 0: find_kernel was told to fail"),
        ("fail=allocate", "device 0 could not allocate memory: allocate was told to fail"),
        ("fail=upload", "device 0 could not copy: upload was told to fail"),
        ("fail=download", "device 0 could not copy: download was told to fail"),
        ("fail=launch", "device 0 could not run the kernel: launch was told to fail"),
        ("deferred fail=synchronize", "could not finish its work: synchronize was told to fail"),
    ] {
        stops(on_alpha(options, "add")?, &[message, "offload.c:"]).context(options)?;
    }
    Ok(())
}

#[test]
fn a_variable_that_a_driver_fails_to_find_is_not_taken_for_a_dropped_one() -> Result<()> {
    let run = program(&Program::new("../plugins/programs/globals.c"))?;
    let parts = ["cannot be found in the image", "find_variable was told to fail"];
    stops(with_plugins(run, &[("alpha", "fail=find_variable")]), &parts).map(drop)
}

#[test]
fn a_variable_whose_image_does_not_load_cannot_be_updated() -> Result<()> {
    let run = program(&Program::new("../plugins/programs/variable.c"))?;
    let parts = ["the unrelated variable is mapped", "load was told to fail", "variable.c:"];
    stops(with_plugins(run, &[("alpha", "fail=load")]), &parts).map(drop)
}

#[test]
fn a_failure_in_a_routine_is_returned() -> Result<()> {
    on_alpha("fail=upload", "copy")?.finish()?.passed()?.said(&["upload was told to fail"])?;
    let mut deferred = on_alpha("deferred fail=synchronize", "copy")?;
    deferred.finish()?.passed()?.said(&["synchronize was told to fail"]).map(drop)
}

#[test]
fn work_that_happens_only_in_synchronize_is_always_waited_for() -> Result<()> {
    for path in [
        "cases/attached-pointer-survives-updates.c",
        "cases/declare-target-globals-and-link.c",
        "cases/rectangular-copies-between-devices.c",
        "cases/threads-map-the-same-variable.c",
        "mapping/firstprivate-aggregates-are-private-copies.c",
        "mapping/nested-mappers-copy-the-whole-tree.c",
        "mapping/nowait-constructs-follow-their-dependences.c",
        "mapping/strided-update-moves-a-2d-grid.c",
        "routines/memcpy-copies-in-every-direction.c",
        "routines/memset-fills-exactly-its-range.c",
    ] {
        let mut run =
            with_plugins(program(&Program::new(path))?, &[("alpha", "deferred devices=4")]);
        run.finish()?.passed().context(path)?.said(&["alpha: open 0"])?;
    }
    Ok(())
}

#[test]
fn data_moves_between_the_devices_of_different_plugins() -> Result<()> {
    let plugins = [("alpha", "deferred devices=2"), ("cpu", ""), ("beta", "")];
    let lines = events(with_plugins(offload("relay")?, &plugins), &["launch"])?;
    assert_eq!(lines, ["alpha: launch 0", "alpha: launch 1", "beta: launch 0"]);
    Ok(())
}

#[test]
fn a_device_that_does_not_survive_fork_is_lost_only_to_the_child() -> Result<()> {
    let lines =
        events(on_alpha(&format!("devices=2 flags=0,{SURVIVES_FORK}"), "fork")?, &["launch"])?;
    assert_eq!(lines, ["alpha: launch 0", "alpha: launch 1", "alpha: launch 0"]);
    Ok(())
}
