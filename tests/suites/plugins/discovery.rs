//! Where plugins are looked for, and why some are skipped.

use std::fs;

use anyhow::Result;
use offramp_tests::Run;
use xtask::dist::Profile;
use xtask::shell;

use crate::fixtures::{built, events, offramp_devices, output_of, script, with_plugins};

const CPU_DEVICES: &str = "devices: cpu-0 cpu-1 cpu-2 cpu-3";

fn list_everything() -> Result<Run> {
    Ok(Run::on(Profile::Checked, &built("script"))?.args(["all", "list"]))
}

#[test]
fn plugins_come_from_the_path_and_from_beside_the_library() -> Result<()> {
    let path = format!("/no/such/folder:{}", built("example").display());
    let run = list_everything()?.env("OFFRAMP_PLUGIN_PATH", path);
    let lines = events(run, &["devices:", "warning"])?;
    assert!(lines[0].contains("the plugin folder /no/such/folder is ignored"), "{lines:?}");
    assert_eq!(lines[1..], ["devices: example-0 cpu-0 cpu-1 cpu-2 cpu-3"]);
    Ok(())
}

#[test]
fn the_working_directory_is_never_searched() -> Result<()> {
    for path in ["", ":", ".", "../example"] {
        let run = list_everything()?.folder(&built("example")).env("OFFRAMP_PLUGIN_PATH", path);
        assert_eq!(events(run, &["devices:"])?, [CPU_DEVICES], "with the path `{path}`");
    }
    let mut run = list_everything()?.env("OFFRAMP_PLUGIN_PATH", ".");
    run.finish()?.said(&["the plugin folder . is ignored: it is not an absolute path"]).map(drop)
}

#[test]
fn the_first_folder_with_a_name_wins() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("libofframp_plugin_cpu.so"), "not a library")?;
    let listing = output_of(offramp_devices().env("OFFRAMP_PLUGIN_PATH", folder.path()))?;
    let start = format!("no devices\nplugin cpu is skipped: {}/", folder.path().display());
    assert!(listing.starts_with(&start), "{listing}");
    Ok(())
}

#[test]
fn a_file_without_the_entry_point_is_skipped() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("libofframp_plugin_other.so");
    shell::copy(&built("example/libofframp_plugin_example.so"), &file)?;
    let run = offramp_devices().env("OFFRAMP_DEVICES", "other,cpu");
    let listing = output_of(run.env("OFFRAMP_PLUGIN_PATH", folder.path()))?;
    let reason = format!("{} lacks the function `offramp_plugin_other`", file.display());
    assert!(listing.ends_with(&format!("CPU\nplugin other is skipped: {reason}\n")), "{listing}");
    Ok(())
}

#[test]
fn an_unusable_plugin_is_skipped_and_its_reason_is_shown() -> Result<()> {
    for (name, options, reason) in [
        ("absent", "", "no plugin folder has libofframp_plugin_absent.so"),
        ("alpha", "table=null", "it gave no table"),
        ("alpha", "table=newer", "its table has version 2, not version 1"),
        ("alpha", "table=lacking", "its table lacks the function `copy`"),
        ("alpha", "table=stump", "its table lacks the function `launch`"),
        ("alpha", "fail=start", "start was told to fail"),
        ("alpha", "devices=0", "it has no devices"),
        ("alpha", "devices=-3", "it has no devices"),
    ] {
        let plugins = [(name, &*format!("kind=red {options}")), ("beta", "kind=red")];
        let run = script(&plugins, "add:a:red-1 list run:a:0")?;
        assert_eq!(
            events(run, &["devices:", "runs"])?,
            ["devices: beta-0", "beta: device 0 runs red-1"]
        );
        let listing = output_of(with_plugins(offramp_devices(), &plugins))?;
        assert!(listing.ends_with(&format!("plugin {name} is skipped: {reason}\n")), "{listing}");
        let json = output_of(with_plugins(offramp_devices().args(["--json"]), &plugins))?;
        assert!(json.contains(&format!("\"reason\": \"{reason}\"")), "{json}");
    }
    Ok(())
}

#[test]
fn a_shorter_or_longer_table_is_read_only_as_far_as_both_sides_know() -> Result<()> {
    let run = |options: &str| {
        events(script(&[("alpha", options)], "add:a:red-1 run:a:0")?, &["added", "runs"])
    };
    assert_eq!(run("kind=red table=short")?, ["alpha: device 0 runs red-1"]);
    assert_eq!(run("kind=red table=long")?, ["alpha: added a", "alpha: device 0 runs red-1"]);
    Ok(())
}

#[test]
fn a_plugin_that_fails_to_start_is_not_tried_again() -> Result<()> {
    let run = script(&[("alpha", "kind=red fail=start")], "add:a:red-1 add:b:red-1 all")?;
    assert_eq!(events(run, &["alpha"])?, ["alpha: start"]);
    Ok(())
}
