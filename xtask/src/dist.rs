//! Assembling the folder that users install.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, cargo, copy, root, target};
use crate::{device, setup};

const SONAME: &str = "libomptarget.so.22.1";

/// What programs from clang 16, 19 and 23 ask for.
const OTHER_SONAMES: [&str; 3] =
    ["libomptarget.so.16", "libomptarget.so.19.1", "libomptarget.so.23.1"];

const PLUGINS: [&str; 6] = ["amdgpu", "cpu", "cuda", "isolated", "legacy", "sim"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Release,
    /// With the lock rules and overflow checked, for tests.
    Checked,
}

impl Profile {
    fn name(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Checked => "checked",
        }
    }

    pub fn folder(self) -> PathBuf {
        target(match self {
            Self::Release => "dist",
            Self::Checked => "dist-checked",
        })
    }

    pub fn lib(self) -> PathBuf {
        self.folder().join("lib")
    }
}

/// Builds everything: [`build_for_host`], and what GPU programs are compiled with.
pub fn build(profile: Profile) -> Result<()> {
    device::build()?;
    build_for_host(profile)?;
    let bundled = profile.lib().join("offramp");
    for vendor in device::VENDORS {
        fs::create_dir(bundled.join(vendor.triple))?;
        copy(&vendor.archive(), &bundled.join(vendor.triple).join("libompdevice.a"))?;
    }
    // Linked and not copied, since the vendors' files are not ours to pass on.
    fs::create_dir(bundled.join("toolkits"))?;
    for (name, found) in [("cuda", setup::cuda()), ("rocm", setup::rocm())] {
        match found {
            Ok(folder) => symlink(folder, bundled.join("toolkits").join(name))?,
            Err(why) => {
                eprintln!("warning: without {name}, that vendor's GPUs need --jit: {why:#}")
            }
        }
    }
    Ok(())
}

/// Builds the libraries and programs, which needs nothing but Rust.
pub fn build_for_host(profile: Profile) -> Result<()> {
    let options = ["--locked", "--profile", profile.name(), "--package"];
    shell::run(cargo().arg("build").args(options).args([
        "offramp-omptarget",
        "--package",
        "offramp-cli",
        "--package",
        "offramp-jit",
        "--package",
        "offramp-isolation",
        "--package",
        "offramp-acpp",
    ]))?;
    for plugin in PLUGINS {
        // A crate that is also built as a Rust library gets no link-time optimisation.
        let package = format!("offramp-plugin-{plugin}");
        shell::run(cargo().arg("rustc").args(options).args([&package, "--crate-type", "cdylib"]))?;
    }
    let (built, folder, lib) = (target(profile.name()), profile.folder(), profile.lib());
    // Running programs keep the old files, which overwriting would corrupt.
    shell::empty_folder(&folder)?;
    for part in ["bin", "include", "lib/offramp/sonames"] {
        fs::create_dir_all(folder.join(part))?;
    }
    copy(&built.join("offramp"), &folder.join("bin/offramp"))?;
    copy(
        &root().join("host/plugin/include/offramp_plugin.h"),
        &folder.join("include/offramp_plugin.h"),
    )?;
    copy(&built.join("libofframp_omptarget.so"), &lib.join(SONAME))?;
    copy(&built.join("libofframp_acpp.so"), &lib.join("libofframp_acpp.so"))?;
    copy(&built.join("offramp-jit"), &lib.join("offramp/offramp-jit"))?;
    copy(&built.join("offramp-worker"), &lib.join("offramp/offramp-worker"))?;
    for plugin in PLUGINS {
        let file = format!("libofframp_plugin_{plugin}.so");
        copy(&built.join(&file), &lib.join("offramp").join(&file))?;
    }
    symlink(SONAME, lib.join("libomptarget.so"))?;
    for soname in OTHER_SONAMES {
        symlink(SONAME, lib.join(soname))?;
        build_stand_in(soname, &built, &lib.join("offramp/sonames"))?;
    }
    // clang 16 and 19 link this archive even for the CPU device.
    fs::write(lib.join("libomptarget.devicertl.a"), "!<arch>\n")?;
    println!("built {}", folder.display());
    Ok(())
}

/// An empty library with this soname and libomptarget's symbol version, for `offramp run`.
fn build_stand_in(soname: &str, scratch: &Path, folder: &Path) -> Result<()> {
    let script = scratch.join("stand-in.map");
    fs::write(&script, "VERS1.0 { };\n")?;
    let mut command = Command::new("cc");
    command.args(["-shared", "-nostdlib", "-x", "c", "/dev/null", "-o"]).arg(folder.join(soname));
    command
        .arg(format!("-Wl,-soname,{soname}"))
        .args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(script);
    shell::output(&mut command).map(drop)
}
