//! `offramp run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use crate::installation::Installation;

/// Becomes the program, so that its exit status and signals are the caller's to see.
pub fn run(
    installation: &Installation,
    plugins: &[String],
    words: &[OsString],
) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().context("no program is named")?;
    let mut command = Command::new(program);
    command.args(arguments).env("LD_PRELOAD", preload_list(installation)?);
    if !plugins.is_empty() {
        installation.config(plugins)?;
        command.env("OFFRAMP_DEVICES", plugins.join(","));
    }
    let error = command.exec();
    eprintln!("offramp: error: cannot run {}: {error}", program.display());
    // As a shell reports these two cases.
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}

/// Preloading beats an RPATH, which `LD_LIBRARY_PATH` does not. The empty libraries stand for the
/// other compilers' sonames, so that the loader does not go on to look for LLVM's.
fn preload_list(installation: &Installation) -> Result<OsString> {
    let folder = installation.lib.join("offramp/sonames");
    let stand_ins =
        folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut libraries: Vec<PathBuf> = vec![installation.drop_in()];
    for entry in stand_ins {
        libraries.push(entry?.path());
    }
    ensure!(
        !installation.lib.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)),
        "the loader cannot preload from {}, whose path has a space or colon; move it",
        installation.lib.display()
    );
    // The user's come first, since a sanitizer's library insists on that.
    let inherited = std::env::var_os("LD_PRELOAD").filter(|list| !list.is_empty());
    let list: Vec<OsString> =
        inherited.into_iter().chain(libraries.into_iter().map(Into::into)).collect();
    Ok(list.join(":".as_ref()))
}
