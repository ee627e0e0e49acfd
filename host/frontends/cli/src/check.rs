//! The options of `offramp run` that turn the checker on.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use offramp_core::check::{Selector, UnknownFinding};

const CHECKED_PLUGINS: [&str; 3] = ["cpu", "isolated", "sim"];

#[derive(Args)]
pub struct Checking {
    /// Report what would go wrong on a GPU: exactly for GPU bitcode, and by sampling for CPU code
    #[arg(long)]
    pub check: bool,
    /// Silence a finding: its name or `all` warnings, and perhaps `@file:line`
    #[arg(long, requires = "check", value_name = "WARNING", value_delimiter = ',', value_parser = selector)]
    allow: Vec<String>,
    /// Make a warning an error. A run in which nothing is checked then fails too
    #[arg(long, requires = "check", value_name = "WARNING", value_delimiter = ',', value_parser = selector)]
    deny: Vec<String>,
    /// Exit with N after any finding, even a warning
    #[arg(long, requires = "check", value_name = "N", value_parser = value_parser!(u8).range(1..))]
    error_exitcode: Option<u8>,
}

fn selector(text: &str) -> Result<String, UnknownFinding> {
    text.parse::<Selector>().map(|_| text.into())
}

impl Checking {
    /// Sets the variables that the checker reads. `reports` are the files of SARIF that were asked for.
    pub fn apply(
        &self,
        plugins: &[String],
        reports: &[PathBuf],
        command: &mut Command,
    ) -> Result<()> {
        ensure!(reports.len() < 2, "--report can name only one file of SARIF");
        if !self.check {
            ensure!(reports.is_empty(), "SARIF is for the checker's findings; add --check");
            return Ok(());
        }
        ensure!(
            plugins.iter().all(|name| CHECKED_PLUGINS.contains(&&**name)),
            "--check runs on one of {}, not on {}",
            CHECKED_PLUGINS.join(", "),
            plugins.join(",")
        );

        command.env("OFFRAMP_CHECK", "1");
        command
            .envs(self.error_exitcode.map(|status| ("OFFRAMP_CHECK_EXITCODE", status.to_string())));
        for (name, list) in
            [("OFFRAMP_CHECK_ALLOW", &self.allow), ("OFFRAMP_CHECK_DENY", &self.deny)]
        {
            if !list.is_empty() {
                command.env(name, list.join(","));
            }
        }

        if let [file] = reports {
            let refusal = || format!("cannot write the report {}", file.display());
            ensure!(!file.exists() || file.is_file(), "{}: it is not a plain file", refusal());
            // Each process adds to it, so it starts empty.
            File::create(file).with_context(refusal)?;
            command.env("OFFRAMP_CHECK_REPORT", file);
        }
        Ok(())
    }
}
