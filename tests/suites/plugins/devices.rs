//! Which plugins and devices start, how they are numbered, and which image each gets.

use anyhow::Result;
use offramp_plugin::table::{ACCELERATOR, SEES_HOST, ZERO_COPY};

use crate::fixtures::{events, offload, offramp_devices, output_of, script, stops, with_plugins};

const STARTS: [&str; 3] = ["start", "open", "devices:"];

#[test]
fn a_plugin_starts_only_for_an_image_of_its_kind() -> Result<()> {
    let plugins = [("alpha", "kind=red"), ("beta", "kind=blue"), ("cpu", "")];
    let run = script(&plugins, "list add:a:green-1 list add:b:blue-1 add:c:blue-1 list")?;
    let expected = ["devices:", "devices:", "beta: start", "beta: open 0", "devices: beta-0"];
    assert_eq!(events(run, &STARTS)?, expected);
    Ok(())
}

#[test]
fn a_device_opens_only_for_an_image_that_suits_it_and_keeps_its_number() -> Result<()> {
    let commands = "add:a:red-001 list add:b:red-101 list remove:a run:b:0 run:b:1";
    let run = script(&[("alpha", "kind=red devices=3")], commands)?;
    let expected = [
        "alpha: open 2",
        "devices: alpha-2",
        "alpha: open 0",
        "devices: alpha-2 alpha-0",
        "alpha: device 2 runs red-101",
        "alpha: device 0 runs red-101",
    ];
    assert_eq!(events(run, &["open", "devices:", "runs"])?, expected);
    Ok(())
}

#[test]
fn one_registration_numbers_accelerators_first_and_later_devices_follow() -> Result<()> {
    let plugins = [
        ("alpha", &*format!("kind=red devices=2 flags=0,{ACCELERATOR}")),
        ("beta", &*format!("kind=blue flags={ACCELERATOR}")),
        ("gamma", &*format!("kind=green flags={ACCELERATOR}")),
    ];
    let run = script(&plugins, "add:a:red-11,blue-1 list remove:a add:b:green-1 list")?;
    let expected = ["devices: alpha-1 beta-0 alpha-0", "devices: alpha-1 beta-0 alpha-0 gamma-0"];
    assert_eq!(events(run, &["devices:"])?, expected);
    Ok(())
}

#[test]
fn a_device_that_fails_leaves_no_gap_and_is_not_tried_again() -> Result<()> {
    let plugins = [("alpha", "kind=red devices=4 fail=describe0 fail=open2")];
    let run = script(&plugins, "add:a:red-1111 add:b:red-1111 all list run:a:1")?;
    let expected = [
        "alpha: open 1",
        "alpha: open 2",
        "alpha: open 3",
        "devices: alpha-1 alpha-3",
        "alpha: device 3 runs red-1111",
    ];
    assert_eq!(events(run, &["open", "devices:", "runs"])?, expected);
    let listing = output_of(with_plugins(offramp_devices(), &plugins))?;
    let reasons = "alpha device 0 is skipped: describe was told to fail\n\
                   alpha device 2 is skipped: open was told to fail\n";
    assert!(listing.ends_with(reasons), "{listing}");
    Ok(())
}

#[test]
fn there_are_at_most_128_devices() -> Result<()> {
    let plugins = [("alpha", "kind=red devices=100"), ("beta", "kind=blue devices=1000")];
    let listed = events(script(&plugins, "all list")?, &["devices:"])?.concat();
    assert_eq!((listed.matches("alpha").count(), listed.matches("beta").count()), (100, 28));
    Ok(())
}

#[test]
fn init_all_rtls_starts_the_rest_once() -> Result<()> {
    let plugins = [("alpha", "kind=red devices=2"), ("beta", "kind=blue")];
    let expected = [
        "alpha: start",
        "alpha: open 1",
        "alpha: open 0",
        "beta: start",
        "beta: open 0",
        "devices: alpha-1 alpha-0 beta-0",
    ];
    assert_eq!(events(script(&plugins, "add:a:red-01 all all list")?, &STARTS)?, expected);
    Ok(())
}

#[test]
fn each_device_gets_its_best_image_and_the_first_among_equals() -> Result<()> {
    let commands = "add:a:red-132,red-312,red-220 run:a:0 run:a:1 run:a:2";
    let expected = [
        "alpha: device 0 runs red-312",
        "alpha: device 1 runs red-132",
        "alpha: device 2 runs red-132",
    ];
    assert_eq!(events(script(&[("alpha", "kind=red devices=3")], commands)?, &["runs"])?, expected);
    Ok(())
}

#[test]
fn a_library_may_have_images_for_several_plugins() -> Result<()> {
    let plugins = [("alpha", "kind=red"), ("beta", "kind=blue")];
    let run = script(&plugins, "add:a:blue-9,green-1,red-1 add:b:red-2 run:a:0 run:a:1 remove:a")?;
    let expected = [
        "alpha: added a",
        "beta: added a",
        "alpha: added b",
        "alpha: device 0 runs red-1",
        "beta: device 0 runs blue-9",
        "alpha: removed a",
        "beta: removed a",
    ];
    assert_eq!(events(run, &["added", "runs", "removed"])?, expected);
    Ok(())
}

#[test]
fn libraries_must_agree_on_requires_while_both_are_registered() -> Result<()> {
    let plugins = [("alpha", &*format!("kind=red flags={SEES_HOST}"))];
    let conflict = ["requires unified_shared_memory, but", "requires nothing"];
    stops(script(&plugins, "add:a:red-1 unified:b:red-1")?, &conflict)?;
    stops(script(&plugins, "unified:a:red-1 add:b:red-1")?, &["requires nothing, but"])?;
    let run =
        script(&plugins, "unified:a:red-1 unified:b:red-1 map remove:a remove:b add:c:red-1 map")?;
    assert_eq!(events(run, &["map:"])?, ["map: in place", "map: a copy"]);
    Ok(())
}

#[test]
fn unified_memory_leaves_out_devices_that_cannot_see_the_host() -> Result<()> {
    let plugins = [("alpha", &*format!("kind=red devices=2 flags=0,{SEES_HOST}"))];
    let run = script(&plugins, "unified:a:red-11 list")?;
    assert_eq!(events(run, &["open", "devices:"])?, ["alpha: open 1", "devices: alpha-1"]);
    Ok(())
}

#[test]
fn zero_copy_needs_every_device_to_ask() -> Result<()> {
    let asks = SEES_HOST | ZERO_COPY;
    for (flags, what) in [
        (format!("{asks},{asks}"), "has-no-copies"),
        (format!("{asks},{SEES_HOST}"), "has-copies"),
        (format!("{SEES_HOST},{asks}"), "has-copies"),
    ] {
        let run = with_plugins(offload(what)?, &[("alpha", &format!("devices=2 flags={flags}"))]);
        assert_eq!(events(run, &["launch"])?, ["alpha: launch 0"]);
    }
    let plugins = [("alpha", &*format!("kind=red flags={asks}")), ("beta", "kind=blue")];
    let run = script(&plugins, "add:a:red-1 map add:b:blue-1 map")?;
    assert_eq!(events(run, &["map:"])?, ["map: in place", "map: a copy"]);
    Ok(())
}
