//! The options of `offramp run` that turn the checker on.

use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;
use offramp_core::check::{Selector, UnknownWarning};

const CHECKED_PLUGINS: [&str; 3] = ["cpu", "isolated", "sim"];

#[derive(Args)]
pub struct Checking {
    /// Run kernels in an address space of their own, and report what would go wrong on a GPU
    #[arg(long)]
    pub check: bool,
    /// Silence a warning: `all` or its name, and perhaps `@file:line`
    #[arg(long, requires = "check", value_name = "WARNING", value_delimiter = ',', value_parser = selector)]
    allow: Vec<String>,
    /// Make a warning an error
    #[arg(long, requires = "check", value_name = "WARNING", value_delimiter = ',', value_parser = selector)]
    deny: Vec<String>,
}

fn selector(text: &str) -> Result<String, UnknownWarning> {
    text.parse::<Selector>().map(|_| text.into())
}

impl Checking {
    /// Sets the variables that the drop-in library reads.
    pub fn apply(&self, plugins: &[String], command: &mut Command) -> Result<()> {
        if !self.check {
            return Ok(());
        }
        ensure!(
            plugins.len() <= 1 && plugins.iter().all(|name| CHECKED_PLUGINS.contains(&&**name)),
            "--check runs on one of {}, not on {}",
            CHECKED_PLUGINS.join(", "),
            plugins.join(",")
        );
        command.env("OFFRAMP_CHECK", "1");
        for (name, list) in
            [("OFFRAMP_CHECK_ALLOW", &self.allow), ("OFFRAMP_CHECK_DENY", &self.deny)]
        {
            if !list.is_empty() {
                command.env(name, list.join(","));
            }
        }
        Ok(())
    }
}
