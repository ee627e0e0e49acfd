//! `cargo install --locked --git`.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xtask::shell;

use crate::{as_user, printed, wrong_on_llvm};

/// Installs into `prefix`. The checkout and everything that is built are gone when this returns.
fn install(prefix: &Path) -> Result<()> {
    let scratch = TempDir::new()?;
    let (url, home) = (offramp_tests::repository_url()?, scratch.path().join("cargo"));
    // The user's crates and settings serve, but the checkout is not left among them.
    let usual = env::home_dir().map(|home| home.join(".cargo"));
    let usual =
        env::var_os("CARGO_HOME").map(PathBuf::from).or(usual).context("there is no home")?;
    fs::create_dir(&home)?;
    for part in ["registry", "config.toml"].into_iter().filter(|part| usual.join(part).exists()) {
        symlink(usual.join(part), home.join(part))?;
    }
    let mut cargo = shell::cargo();
    cargo.current_dir(scratch.path()).env_remove("CARGO_TARGET_DIR").env("CARGO_HOME", home);
    // Optimising would take longer than all the other tests.
    for (setting, value) in [("OPT_LEVEL", "0"), ("LTO", "off"), ("CODEGEN_UNITS", "16")] {
        cargo.env(format!("CARGO_PROFILE_RELEASE_{setting}"), value);
    }
    cargo.args(["install", "--locked", "--git", &url]);
    shell::output(cargo.args(["offramp-cli", "--root"]).arg(prefix)).map(drop)
}

#[test]
fn the_command_alone_runs_programs_and_says_what_it_lacks() -> Result<()> {
    let (folder, program) = (TempDir::new()?, wrong_on_llvm()?);
    let home = folder.path().join("my home");
    install(&home.join(".cargo"))?;
    let offramp = |arguments: &[&str]| {
        as_user(home.join(".cargo/bin/offramp"), &home).env("TMPDIR", folder.path()).args(arguments)
    };
    let run = || {
        offramp(&["run", "--profile", "--"]).args([&program]).finish()?.passed()?.said(&["main_l"])
    };
    // As the ranks of a job would, on first use.
    thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(run))
            .into_iter()
            .try_for_each(|run| run.join().unwrap().map(drop))
    })?;

    let unpacked =
        home.join(".local/share/offramp").read_dir()?.next().context("it is empty")??;
    fs::write(unpacked.path().join("lib/offramp/libofframp_plugin_cpu.so"), "cut short")?;
    run()?;

    assert!(printed(offramp(&["devices", "--device", "sim"]))?.contains("sim"));
    let refused =
        offramp(&["flags", "--arch", "sm_90", "--jit"]).env("XDG_DATA_HOME", folder.path());
    let refused = { refused }.finish()?.said(&["device runtime", "cargo xtask package"])?;
    assert_eq!(refused.status.code(), Some(2));
    Ok(())
}
