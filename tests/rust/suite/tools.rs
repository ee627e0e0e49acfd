//! `offramp run`'s tools on programs that use the Rust API.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use offramp::Grid;
use offramp_tests::{Outcome, Run, offramp};
use serde_json::Value;
use tempfile::TempDir;
use xtask::shell::root;

use crate::devices::{AMD_ON_SIM, KINDS, NVIDIA_ON_SIM};
use crate::packages::example;

/// The profile's rows without their times and shares, and the trace's events. The folder gets the trace.
fn watch(run: Run, program: &Path, words: &[&str]) -> Result<(Outcome, Vec<String>, Vec<Value>)> {
    let folder = TempDir::new()?;
    let run = run.folder(folder.path()).args(["run", "--profile", "--trace", "t.json", "--"]);
    let outcome = run.args([program]).args(words).finish()?;
    ensure!(outcome.status.success() && !outcome.stderr.contains("warning"), "{outcome:?}");

    let row = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        words.first()?.parse::<f64>().ok().map(|_| words[3..].join(" "))
    };
    let mut rows: Vec<String> = outcome.stderr.lines().filter_map(row).collect();
    rows.sort();

    let trace: Value = serde_json::from_slice(&fs::read(folder.path().join("t.json"))?)?;
    let events = trace["traceEvents"].as_array().context("there are no events")?;
    Ok((outcome, rows, events.iter().filter(|event| event["ph"] != "M").cloned().collect()))
}

fn outline(event: &Value) -> String {
    ["ph", "cat", "name"].map(|key| event[key].as_str().unwrap()).join(" ")
}

/// `file:line` of the first line of the example's `main` that has `text`.
fn place_of(text: &str) -> Result<String> {
    const FILE: &str = "tests/examples/saxpy/src/main.rs";
    let index = fs::read_to_string(root().join(FILE))?.lines().position(|line| line.contains(text));
    Ok(format!("{FILE}:{}", index.context("no line has it")? + 1))
}

#[test]
fn the_profile_and_the_trace_name_saxpys_kernel_and_copies() -> Result<()> {
    let (upload, launch, download) =
        (place_of("upload")?, place_of("launch")?, place_of("to_vec")?);
    let short = |place: &str| place.replace("tests/examples/saxpy/src/", "");
    for kind in KINDS {
        let (outcome, rows, events) = watch(kind.select(offramp()?)?, &example("saxpy"), &[])?;
        assert_eq!(outcome.stdout, format!("ok on {}\n", kind.plugin()));
        let expected = [
            format!("1 0 B 0 B saxpy::saxpy {}", short(&launch)),
            format!("1 390.6 KiB to host download {}", short(&download)),
            format!("2 781.2 KiB to device upload {}", short(&upload)),
        ];
        assert_eq!(rows, expected, "{kind:?}");

        let sent = ["X allocate allocate", "X to device upload"];
        let rest = ["X kernel saxpy::saxpy", "X to host download", "X free free", "X free free"];
        assert_eq!(
            events.iter().map(outline).collect::<Vec<String>>(),
            [&sent[..], &sent, &rest].concat()
        );
        let kernel = &events[4]["args"];
        assert_eq!([&kernel["teams"], &kernel["threads"]], [391, 256]);
        assert_eq!(kernel["line"], *launch);
    }
    Ok(())
}

#[test]
fn a_kernel_that_is_found_by_name_goes_by_that_name() -> Result<()> {
    let test = ["--exact", "foreign::a_shared_objects_functions_take_integers_floats_and_pointers"];
    let (_, rows, events) = watch(offramp()?, &env::current_exe()?, &test)?;
    for name in ["scale", "weigh"] {
        let start = format!(" 0 B 0 B {name} foreign.rs:");
        assert!(rows.iter().any(|row| row.contains(&start)), "{rows:?}");
        assert!(events.iter().any(|event| outline(event) == format!("X kernel {name}")));
    }
    Ok(())
}

#[test]
fn a_kernel_that_panics_leaves_no_span_open() -> Result<()> {
    let test = ["--exact", "host::a_long_panic_keeps_its_whole_message"];
    let (.., events) = watch(offramp()?, &env::current_exe()?, &test)?;
    assert!(events.iter().any(|event| event["cat"] == "kernel"));
    assert!(events.iter().all(|event| event["ph"] == "X"), "{events:?}");
    Ok(())
}

#[test]
fn the_checker_says_that_it_needs_the_simulator() -> Result<()> {
    let run = offramp()?.args(["run", "--check", "--"]).args([env::current_exe()?]);
    let outcome = run.args(["--exact", "host::a_long_panic_keeps_its_whole_message"]).finish()?;
    ensure!(outcome.said(&["checked only on `sim`"])?.status.success());
    Ok(())
}

/// The checker's test below runs this too, and there it makes the mistake that a variable names.
#[test]
fn a_block_reverses_its_values() -> Result<()> {
    let mistake: String = env::var("MISTAKE").unwrap_or_default();
    let device = crate::devices::device();
    let mut values = device.zeros::<u32>(64)?;
    let (filled, waits) = (if mistake == "unfilled" { 63 } else { 64 }, mistake != "barrier");
    device
        .launch(Grid::new(1, 64), kernels::reverse_in_block(&mut values, filled, waits.into()))?;
    ensure!(!mistake.is_empty() || values.to_vec()?.into_iter().eq((0..64).rev()));
    Ok(())
}

#[test]
fn the_checker_names_a_forgotten_barrier_and_unfilled_shared_memory() -> Result<()> {
    let cases = [
        ("", "checked 1 launch of 1 kernel exactly: no findings"),
        ("barrier", "two threads of a team race on shared memory [race]"),
        ("unfilled", "a kernel reads shared memory, which was never filled [unfilled-read]"),
    ];
    for kind in [NVIDIA_ON_SIM, AMD_ON_SIM] {
        for (mistake, words) in cases {
            let run =
                kind.select(offramp()?)?.env("MISTAKE", mistake).args(["run", "--check", "--"]);
            let run = run.args([env::current_exe()?]);
            run.args(["--exact", "tools::a_block_reverses_its_values"]).finish()?.said(&[words])?;
        }
    }
    Ok(())
}
