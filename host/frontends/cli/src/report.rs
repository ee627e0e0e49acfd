//! `offramp report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use offramp_profile::Report;

#[derive(Args)]
pub struct MergeOptions {
    /// Profiles that `offramp run --report` has written as JSON, such as one for each rank
    #[arg(required = true, value_name = "FILE")]
    profiles: Vec<PathBuf>,
    /// Write the whole to FILE, as a page if that ends in .html and otherwise as JSON, and do not print it
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
}

pub fn merge(request: &MergeOptions) -> Result<ExitCode> {
    let mut whole = Report::default();
    for file in &request.profiles {
        whole.merge(Report::read(file).with_context(|| format!("cannot read {}", file.display()))?);
    }

    for file in &request.output {
        let refusal: String = format!("cannot write the report {}", file.display());
        ensure!(!is_sarif(file), "{refusal}: SARIF is for the checker's findings");
        whole.write(file).context(refusal)?;
    }
    crate::print(&if request.output.is_empty() { whole.text("offramp") } else { String::new() })
}

/// Whether a report of this name is the checker's, and not the profile's.
pub fn is_sarif(file: &std::path::Path) -> bool {
    let name: String = file.to_string_lossy().to_lowercase();
    name.ends_with(".sarif") || name.ends_with(".sarif.json")
}
