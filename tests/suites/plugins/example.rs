//! The example in C, which `docs/plugins.md` describes.

use anyhow::{Context, Result};
use offramp_tests::Run;

use crate::fixtures::{built, offramp_devices, output_of, program, samples};

fn on_example(run: Run) -> Run {
    run.env("OFFRAMP_PLUGIN_PATH", built("example")).env("OFFRAMP_DEVICES", "example")
}

#[test]
fn it_is_listed() -> Result<()> {
    let listing = output_of(on_example(offramp_devices()))?;
    let rows: Vec<Vec<&str>> =
        listing.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1..], [["0", "example", "x86_64", "unknown", "Example", "device"]]);
    Ok(())
}

#[test]
fn it_runs_programs_in_each_calling_convention() -> Result<()> {
    for sample in samples() {
        on_example(program(&sample)?).finish()?.passed().with_context(|| format!("{sample:?}"))?;
    }
    Ok(())
}
