//! The JSON of `devices`, `inspect` and the trace has all that the release's had.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use xtask::compilers::{CPU_OFFLOAD, Clang};
use xtask::shell;

use crate::fixtures::{Scratch, cpu_program, frozen, succeeded};

/// Fails unless `today` has all of `released`. It may have more fields, and more elements.
fn covers(today: &Value, released: &Value) -> Result<()> {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            released.iter().try_for_each(|(name, released)| {
                let today = today.get(name).with_context(|| format!("`{name}` is gone"))?;
                covers(today, released).with_context(|| format!("in `{name}`"))
            })
        }
        (Value::Array(today), Value::Array(released)) => covers_in_order(today, released),
        _ => {
            let holds = match released.as_str() {
                Some("<string>") => today.is_string(),
                Some("<integer>") => today.is_u64(),
                Some("<number>") => today.is_number(),
                _ => today == released,
            };
            ensure!(holds, "{released} has become {today}");
            Ok(())
        }
    }
}

fn covers_in_order(mut today: &[Value], released: &[Value]) -> Result<()> {
    for (index, element) in released.iter().enumerate() {
        match (today.iter().position(|it| covers(it, element).is_ok()), today.first()) {
            (Some(found), _) => today = &today[found + 1..],
            (None, Some(next)) => covers(next, element).context(format!("at {index}"))?,
            (None, None) => bail!("{element} is gone"),
        }
    }
    Ok(())
}

fn released(name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(frozen("json").join(name))?)?)
}

fn keeps(name: &str, text: &str) -> Result<()> {
    covers(&serde_json::from_str(text).context(text.to_owned())?, &released(name)?)
}

#[test]
fn the_comparison_allows_additions_and_nothing_else() {
    let released = json!({"list": [1, 2], "size": "<integer>", "none": null});
    let compare = |today: Value| covers(&today, &released).is_ok();
    assert!(compare(json!({"list": [1, 7, 2], "size": 3, "none": null, "new": 1})));
    assert!(!compare(json!({"list": [2, 1], "size": 3, "none": null})));
    assert!(!compare(json!({"list": [1], "size": 3, "none": null})));
    assert!(!compare(json!({"list": [1, 2], "size": "3", "none": null})));
    assert!(!compare(json!({"list": [1, 2], "size": 3})));
}

#[test]
fn devices_has_every_field() -> Result<()> {
    let scratch = Scratch::new()?;
    let run = scratch.offramp("devices --json --device cpu,sim,cuda,legacy")?;
    let run = run.env("OFFRAMP_CPU_DEVICES", "2").env("OFFRAMP_LEGACY_PLUGINS", "/absent.so");
    keeps("devices.json", &succeeded(run)?.stdout)
}

#[test]
fn inspect_has_every_field() -> Result<()> {
    let scratch = Scratch::new()?;
    fs::copy(cpu_program()?, scratch.path("program"))?;
    let mut clang = Clang::V22.compiler(&frozen("programs/cpu.c"));
    shell::output(clang.args(CPU_OFFLOAD).args(["-O1", "-c"]).current_dir(scratch.path("")))?;
    let mut archiver = Command::new("ar");
    shell::output(archiver.args(["rc", "archive.a", "cpu.o"]).current_dir(scratch.path("")))?;
    let object = fs::read(scratch.path("hipsycl_object_7.hcf"))?;
    fs::write(scratch.path("damaged.hcf"), &object[..600])?;

    let files = "hipsycl_object_7.hcf hipsycl_object_8.hcf program archive.a damaged.hcf";
    let run = scratch.offramp(&format!("inspect --device cpu --json --extract images {files}"))?;
    keeps("inspect.json", &run.env("OFFRAMP_CPU_DEVICES", "2").finish()?.stdout)?;

    let image = "images/1-hipsycl_object_8-llvm-ir_global.bc";
    let run = scratch.offramp(&format!("inspect --device cpu --json {image}"))?;
    let run = run.env("OFFRAMP_LLVM", "/absent");
    keeps("inspect-without-llvm.json", &succeeded(run)?.stdout)
}

/// Events are compared one by one, since their times order them and their places in the file do not.
fn trace_keeps(name: &str, arguments: &str) -> Result<()> {
    let scratch = Scratch::new()?;
    scratch.run("--trace trace.json", arguments)?.finish()?;
    let text = fs::read_to_string(scratch.path("trace.json"))?;
    let folder = frozen("programs/").display().to_string();
    let today: Value = serde_json::from_str(&text.replace(&folder, ""))?;

    let released = released(name)?;
    covers(&today["displayTimeUnit"], &released["displayTimeUnit"])?;
    covers(&today["traceEvents"][0], &released["traceEvents"][0])?;
    let events = today["traceEvents"].as_array().context("there are no events")?;
    for event in released["traceEvents"].as_array().context("there were no events")? {
        ensure!(events.iter().any(|it| covers(it, event).is_ok()), "{event} is not in {text}");
    }
    Ok(())
}

#[test]
fn a_trace_has_every_event() -> Result<()> {
    trace_keeps("trace.json", "")
}

#[test]
fn the_trace_of_a_program_that_dies_has_what_was_running() -> Result<()> {
    trace_keeps("trace-of-a-death.json", "die")
}
