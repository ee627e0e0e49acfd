//! Building and laying out an installation's `lib` folder, which needs nothing but Rust and its
//! linker. `cargo xtask dist` and this crate's build script both compile this file.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const SONAME: &str = "libomptarget.so.22.1";

/// What programs from clang 16, 19 and 23 ask for.
const OTHER_SONAMES: [&str; 3] =
    ["libomptarget.so.16", "libomptarget.so.19.1", "libomptarget.so.23.1"];

/// Each package, with the file that it builds and that file's place under `lib`.
const PARTS: &[[&str; 3]] = &[
    ["offramp-omptarget", "libofframp_omptarget.so", SONAME],
    ["offramp-acpp", "libofframp_acpp.so", "libofframp_acpp.so"],
    ["offramp-checker", "offramp-worker", "offramp/offramp-worker"],
    ["offramp-interposer", "libofframp_interposer.so", "offramp/libofframp_interposer.so"],
    ["offramp-compiler", "offramp-jit", "offramp/offramp-jit"],
];

const PLUGINS: &[&str] = &["amdgpu", "cpu", "cuda", "isolated", "legacy", "remote", "sim"];

/// Set while the libraries are built, so that the command does not build a copy to hold.
pub const SEPARATE: &str = "OFFRAMP_SEPARATE_LIBRARIES";

/// Builds the parts, and the packages in `also`. `cargo` gives the command for a subcommand.
pub fn build(cargo: impl Fn(&str) -> Command, also: &[&str]) -> Result<()> {
    let packages = PARTS.iter().map(|[package, ..]| package).chain(also);
    run(cargo("build").env(SEPARATE, "1").args(packages.flat_map(|name| ["--package", name])))?;
    for plugin in PLUGINS {
        // A crate that is also built as a Rust library gets no link-time optimisation.
        let package = format!("offramp-plugin-{plugin}");
        run(cargo("rustc").args(["--package", &package, "--crate-type", "cdylib"]))?;
    }
    Ok(())
}

/// Fills the new folder `lib` from Cargo's folder `built`.
pub fn lay_out(built: &Path, lib: &Path) -> Result<()> {
    let copy = |file: &str, place: &str| {
        fs::copy(built.join(file), lib.join(place)).with_context(|| format!("cannot copy {file}"))
    };
    fs::create_dir_all(lib.join("offramp/sonames"))?;
    for [_, file, place] in PARTS {
        copy(file, place)?;
    }
    for plugin in PLUGINS {
        let file = format!("libofframp_plugin_{plugin}.so");
        copy(&file, &format!("offramp/{file}"))?;
    }
    symlink(SONAME, lib.join("libomptarget.so"))?;
    for soname in OTHER_SONAMES {
        symlink(SONAME, lib.join(soname))?;
        build_stand_in(soname, built, &lib.join("offramp/sonames"))?;
    }
    // clang 16 and 19 link this archive even for the CPU device.
    Ok(fs::write(lib.join("libomptarget.devicertl.a"), "!<arch>\n")?)
}

/// An empty library with this soname and libomptarget's symbol version, for `offramp run`.
fn build_stand_in(soname: &str, scratch: &Path, folder: &Path) -> Result<()> {
    let script = scratch.join("stand-in.map");
    fs::write(&script, "VERS1.0 { };\n")?;
    let mut command = Command::new("cc");
    command.args(["-shared", "-nostdlib", "-x", "c", "/dev/null", "-o"]).arg(folder.join(soname));
    command.arg(format!("-Wl,-soname,{soname}"));
    run(command.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(script))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}
