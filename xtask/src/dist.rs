//! Assembling the folder that users install.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use offramp_core::image::gpu::Vendor;
use offramp_jit::toolkits::LINKERS;
use offramp_system::arch::OPENMP_TRIPLE;

use crate::shell::{self, cargo, copy, root, target};
use crate::{cpu_loops, device, libraries, setup};

/// The files in `xtask/package` by which other builds find an installation, each with the folder that it goes in.
const TEMPLATES: [(&str, &str); 3] = [
    ("OfframpConfig.cmake", "lib/cmake/Offramp"),
    ("OfframpConfigVersion.cmake", "lib/cmake/Offramp"),
    ("offramp.pc", "lib/pkgconfig"),
];

/// Those that `offramp flags` names for GPUs.
const FLAG_FILES: [&str; 3] = ["clang.cfg", "clang-jit.cfg", "flang-amd.cfg"];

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
        for file in FLAG_FILES {
            let text: String = fs::read_to_string(root().join("xtask/package").join(file))?;
            let text: String = text.replace("@TRIPLE@", vendor.triple);
            fs::write(bundled.join(vendor.triple).join(file), text)?;
        }
        let linker = LINKERS[usize::from(vendor.triple == Vendor::Nvidia.triple())];
        symlink("../offramp-jit", bundled.join(vendor.triple).join(linker))?;
    }
    cpu_loops::build(&bundled.join("cpu-loops.bc"))?;
    copy(&root().join("xtask/package/flang-cpu.cfg"), &bundled.join("flang-cpu.cfg"))?;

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

/// Builds what the host needs, without taking away the GPU parts of an earlier [`build`].
pub fn refresh(profile: Profile) -> Result<()> {
    let is_whole: bool = profile.lib().join("offramp/toolkits").exists();
    if is_whole { build(profile) } else { build_for_host(profile) }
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

    for (file, place) in TEMPLATES {
        let text = fs::read_to_string(root().join("xtask/package").join(file))?;
        fs::create_dir_all(folder.join(place))?;
        let text = text.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
        let text = text.replace("@SONAME@", libraries::SONAME);
        fs::write(folder.join(place).join(file), text.replace("@OPENMP_TRIPLE@", OPENMP_TRIPLE))?;
    }
    println!("built {}", folder.display());
    Ok(())
}
