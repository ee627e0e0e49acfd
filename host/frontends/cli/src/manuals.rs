//! The man pages and shell completions of a package, made from the command's own help.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_complete::Shell;

/// Only `cargo xtask package` passes this. clap is not told of it, or it would be completed too.
pub const OPTION: &str = "--write-manuals";

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "offramp"),
    (Shell::Zsh, "zsh/site-functions", "_offramp"),
    (Shell::Fish, "fish/vendor_completions.d", "offramp.fish"),
];

pub fn write(mut command: clap::Command, share: &Path) -> Result<ExitCode> {
    let made = |part: &str| {
        let folder = share.join(part);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        anyhow::Ok(folder)
    };
    clap_mangen::generate_to(command.clone(), made("man/man1")?)?;
    for (shell, folder, file) in COMPLETIONS {
        let mut script: Vec<u8> = Vec::new();
        clap_complete::generate(shell, &mut command, "offramp", &mut script);
        fs::write(made(folder)?.join(file), script)?;
    }
    Ok(ExitCode::SUCCESS)
}
