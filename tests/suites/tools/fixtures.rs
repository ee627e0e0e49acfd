//! Programs that several tests run, and reading what they leave.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use offramp_tests::{Program, Run, offramp};
use serde_json::Value;

pub const HABITS: &str = "tools/habits.cpp";

/// `offramp run`, with no falling back to the host.
pub fn run(options: &[&str], program: &Path) -> Result<Run> {
    let run = offramp()?.args(["run", "--device", "cpu"]).args(options).args(["--"]);
    Ok(run.args([program]).env("OMP_TARGET_OFFLOAD", "mandatory"))
}

pub fn habit(options: &[&str], name: &str) -> Result<Run> {
    Ok(run(options, &Program::new(HABITS).build()?)?.args([name]))
}

/// The rows of a profile's tables that end in `place`, as words, without their times, shares and places.
pub fn rows(report: &str, place: &str) -> Vec<String> {
    let rows = report.lines().filter(|line| line.ends_with(place)).map(|line| {
        let words: Vec<&str> = line.split_whitespace().collect();
        assert!(words[0].trim_start_matches('~').parse::<f64>().is_ok(), "{line}");
        words[3..words.len() - 1].join(" ")
    });
    let mut rows: Vec<String> = rows.collect();
    rows.sort();
    rows
}

pub fn events(trace: &Path) -> Result<Vec<Value>> {
    let text = fs::read_to_string(trace).with_context(|| trace.display().to_string())?;
    let whole: Value = serde_json::from_str(&text).context(text)?;
    whole["traceEvents"].as_array().cloned().context("there are no events")
}

/// The phase, category and name of each event but the process's name.
pub fn outline(events: &[Value]) -> Vec<String> {
    let words =
        |event: &Value| ["ph", "cat", "name"].map(|key| event[key].as_str().unwrap().to_owned());
    events.iter().filter(|event| event["ph"] != "M").map(|event| words(event).join(" ")).collect()
}
