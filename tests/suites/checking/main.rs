//! The `isolated` plugin, and `offramp run --check`.

mod clean;
mod exact;
mod mistakes;
mod reports;
mod worker;

use std::path::Path;

use anyhow::Result;
use offramp_tests::{Run, offramp};
use xtask::shell::target;

/// `offramp run` with these options, not allowed to fall back to the host.
fn run(options: &[&str], program: &Path) -> Result<Run> {
    let run = offramp()?.args(["run"]).args(options).args(["--"]).args([program]);
    Ok(run.env("OMP_TARGET_OFFLOAD", "mandatory").env("OFFRAMP_CACHE_DIR", target("test-cache")))
}

/// Each error and warning in what a run has said.
fn findings(stderr: &str) -> Vec<&str> {
    let reports = stderr.split("offramp: ");
    reports.filter(|text| text.starts_with("error") || text.starts_with("warning")).collect()
}
