//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Why a step failed, in words for the user.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T> = std::result::Result<T, Error>;

/// Runs a command and returns what it printed. Its errors are shown only if it fails.
pub fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|why| format!("cannot run {program}: {why}"))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} failed ({}):\n{errors}", output.status).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The program that cargo names in `variable`, or else the one on the `PATH`.
pub fn named_by(variable: &str, otherwise: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| otherwise.into()))
}

/// Installs packages from conda-forge into `home`, which must not exist.
pub fn conda_create(home: &Path, packages: &[&str]) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path =
        |name: &str| env::split_paths(&path).map(|it| it.join(name)).find(|it| it.is_file());
    let wanted = packages.last().copied().unwrap_or_default();
    let manager: PathBuf = (["micromamba", "mamba", "conda"].into_iter().find_map(on_path))
        .ok_or_else(|| {
            format!("{wanted} needs conda-forge: put micromamba on the PATH, and try again")
        })?;
    let mut command = Command::new(manager);
    command.args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    output(command.arg(home).args(packages)).map(drop)
}
