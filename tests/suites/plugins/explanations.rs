//! What the user is told when no device can run a region, and what the debug log shows.

use anyhow::Result;
use offramp_tests::Run;

use crate::fixtures::{script, stops};

const REASONS: [&str; 8] = [
    "plugin absent is skipped: no plugin folder has",
    "plugin beta is skipped: start was told to fail",
    "image 0 of the image at",
    "image 1 of the image at",
    "unknown format, 6 bytes",
    ": image 0: it is for another model",
    "alpha device 1 is skipped: open was told to fail",
    ": no image is of its kind",
];

fn without_a_device() -> Result<Run> {
    without_a_device_for("-1")
}

/// Two regions with this `device` clause.
fn without_a_device_for(clause: &str) -> Result<Run> {
    let plugins = [
        ("absent", ""),
        ("alpha", "kind=red devices=2 fail=open1"),
        ("beta", "kind=blue fail=start"),
        ("cpu", ""),
    ];
    script(&plugins, &format!("add:a:red-01,blue-1 run:a:{clause} run:a:{clause}"))
}

#[test]
fn mandatory_stops_with_each_image_and_each_refusal() -> Result<()> {
    let outcome = stops(without_a_device()?, &REASONS)?;
    outcome.said(&["is mandatory", "alpha device 0 declines", "plugin cpu declines"]).map(drop)
}

#[test]
fn device_0_is_not_the_host_without_a_word() -> Result<()> {
    let warned = without_a_device_for("0")?.finish()?.passed()?.said(&REASONS)?;
    assert_eq!(warned.stderr.matches("so device(0) is the host").count(), 1, "{warned:#?}");
    let by_default = || anyhow::Ok(without_a_device_for("0")?.env("OMP_TARGET_OFFLOAD", "default"));
    let quiet = by_default()?.finish()?.passed()?;
    assert!(!quiet.stderr.contains("declines"), "{quiet:#?}");
    by_default()?.env("LIBOMPTARGET_INFO", "1").finish()?.passed()?.said(&REASONS).map(drop)
}

#[test]
fn a_fallback_is_explained_once_and_only_on_request() -> Result<()> {
    const HEADING: &str = "target regions run on the host";
    let falling_back = || anyhow::Ok(without_a_device()?.env("OMP_TARGET_OFFLOAD", "default"));
    let quiet = falling_back()?.finish()?.passed()?.said(&["the host runs a"])?;
    assert!(!quiet.stderr.contains(HEADING), "{quiet:#?}");
    for variable in ["LIBOMPTARGET_INFO", "LIBOMPTARGET_DEBUG"] {
        let told = falling_back()?.env(variable, "1").finish()?.passed()?.said(&REASONS)?;
        assert_eq!(told.stderr.matches(HEADING).count(), 1, "{told:#?}");
    }
    Ok(())
}

#[test]
fn a_device_with_no_image_for_a_library_says_why() -> Result<()> {
    let run = script(&[("alpha", "kind=red devices=2")], "add:a:red-11 add:b:red-10 run:b:1")?;
    let parts = ["has no image that device 1 can run", "alpha device 1 declines", "another model"];
    stops(run, &parts).map(drop)
}

#[test]
fn a_device_that_lacks_a_requirement_says_so() -> Result<()> {
    let run = script(&[("alpha", "kind=red")], "unified:a:red-1 run:a:-1")?;
    stops(run, &["alpha device 0 declines", "the device lacks unified_shared_memory"]).map(drop)
}

#[test]
fn the_debug_log_has_each_plugin_image_and_device_event() -> Result<()> {
    let plugins =
        [("alpha", "kind=red devices=4 fail=open1 fail=describe2"), ("beta", "table=newer")];
    let run = || script(&plugins, "add:a:red-0111 run:a:0 remove:a");
    let quiet = run()?.finish()?.passed()?;
    assert!(!quiet.stderr.contains("declines"), "{quiet:#?}");
    let log = run()?.env("LIBOMPTARGET_DEBUG", "1").finish()?.passed()?.stderr;
    let mut lines = log.lines().filter(|line| line.starts_with("offramp: "));
    for event in [
        "plugin alpha is open",
        "plugin beta is skipped: its table has version 2",
        "is registered with 1 entries",
        "unknown format, 8 bytes",
        "plugin alpha has started with 4 devices",
        "alpha device 2 is skipped: describe was told to fail",
        "alpha device 0 declines",
        "alpha device 1 is skipped: open was told to fail",
        "device 0 is alpha device 3",
        "is loaded on device 0",
        "is unregistered",
        "are unloaded",
    ] {
        assert!(lines.any(|line| line.contains(event)), "`{event}` is not in its place in:\n{log}");
    }
    Ok(())
}
