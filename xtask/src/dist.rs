//! Assembling the folder that users install.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use offramp_core::image::gpu::Vendor;
use offramp_jit::toolkits::LINKERS;

use crate::shell::{self, cargo, copy, root, target};
use crate::{cpu_loops, device, libraries, setup};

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
        let linker = LINKERS[usize::from(vendor.triple == Vendor::Nvidia.triple())];
        symlink("../offramp-jit", bundled.join(vendor.triple).join(linker))?;
    }
    cpu_loops::build(&bundled.join("cpu-loops.bc"))?;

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
    let cargo = |subcommand: &str| {
        let mut cargo = cargo();
        cargo.args([subcommand, "--locked", "--profile", profile.name()]);
        cargo
    };
    libraries::build(cargo, &["offramp-cli"])?;
    let (built, folder, lib) = (target(profile.name()), profile.folder(), profile.lib());
    // Running programs keep the old files, which overwriting would corrupt.
    shell::empty_folder(&folder)?;
    for part in ["bin", "include"] {
        fs::create_dir_all(folder.join(part))?;
    }
    copy(&built.join("offramp"), &folder.join("bin/offramp"))?;
    copy(
        &root().join("host/plugin-abi/include/offramp_plugin.h"),
        &folder.join("include/offramp_plugin.h"),
    )?;
    libraries::lay_out(&built, &lib)?;
    println!("built {}", folder.display());
    Ok(())
}
