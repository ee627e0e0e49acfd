//! `cargo xtask build-device`: the GPU runtime, as one archive of bitcode for each vendor.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Error, Result};
use offramp_build::internal::{self as build, Toolchain};

use crate::setup;
use crate::shell::{self, root, target};

/// Functions that shrink to almost nothing once their constant arguments are known. Rust ignores the
/// attribute on an export.
const ALWAYS_INLINE: [&str; 5] =
    ["@__kmpc_target_", "@__kmpc_parallel_60", "_static_init_", "_static_loop_", "_reduce_nowait_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vendor {
    pub triple: &'static str,
    built_as: build::Vendor,
}

pub const VENDORS: [Vendor; 2] = [Vendor::of(build::VENDORS[0]), Vendor::of(build::VENDORS[1])];

/// The one that Rust kernels' build scripts use too.
fn toolchain() -> Result<Toolchain> {
    Toolchain::new(target(build::FOLDER)).map_err(Error::from_boxed)
}

impl Vendor {
    const fn of(built_as: build::Vendor) -> Self {
        Self { triple: built_as.triple, built_as }
    }

    /// The archive, under the name that clang's driver links.
    pub fn archive(self) -> PathBuf {
        target(&format!("device/{}/libompdevice.a", self.triple))
    }

    /// rustc for this vendor, once [`build`] has run.
    pub fn rustc(self) -> Result<Command> {
        let mut rustc = toolchain()?.rustc(self.built_as);
        rustc.current_dir(root());
        Ok(rustc)
    }

    /// A cargo subcommand for this vendor, once [`build`] has run.
    pub fn cargo(self, subcommand: &str) -> Result<Command> {
        let mut cargo = toolchain()?.cargo(self.built_as, subcommand);
        cargo.current_dir(root()).arg("--locked");
        Ok(cargo)
    }

    fn build_runtime(self) -> Result<()> {
        let (toolchain, folder) = (toolchain()?, target(&format!("device/{}", self.triple)));
        shell::empty_folder(&folder)?;
        // The name differs each time, or cargo would think that the output is still there.
        let raw = folder.join(format!("rust-{}.ll", std::process::id()));
        shell::run(
            self.cargo("rustc")?
                .args(["--package=offramp-device-openmp", "--crate-type=staticlib", "--"])
                .arg(format!("--emit=llvm-ir={}", raw.display())),
        )?;
        let linked =
            build::link(&toolchain, self.built_as, &folder, &fs::read_to_string(&raw)?, "")
                .map_err(Error::from_boxed)?;
        fs::write(
            folder.join("weak.ll"),
            linked.lines().map(weaken).collect::<Vec<String>>().join("\n"),
        )?;
        let tool = |name: &str, arguments: &str| {
            toolchain.llvm(&folder, name, arguments).map_err(Error::from_boxed)
        };
        tool("opt", "weak.ll -passes=globaldce -o runtime.bc")?;
        tool("llvm-ar", "rcs libompdevice.a runtime.bc").map(drop)
    }
}

/// Lets the linker drop or merge each export, and lets the host find and fill the environments.
fn weaken(line: &str) -> String {
    if let Some(definition) = line.strip_prefix("define ")
        && !definition.starts_with("internal ")
    {
        let is_glue = definition.contains(" @__offramp_");
        let linkage = if is_glue { "internal" } else { "weak hidden" };
        let linkage =
            if is_glue || is_replaceable(definition) { linkage } else { "weak_odr hidden" };
        let definition = definition.trim_start_matches("dso_local ");
        let folds_away = ALWAYS_INLINE.iter().any(|name| definition.contains(name));
        let attributes = if folds_away { " alwaysinline #" } else { " #" };
        return format!("define {linkage} {}", definition.replacen(" #", attributes, 1));
    }
    build::expose_environment(line)
}

/// Whether a program may bring a different function of this name: all but OpenMP's own.
fn is_replaceable(definition: &str) -> bool {
    !["@__kmpc_", "@omp_", "@__llvm_omp_"].iter().any(|prefix| definition.contains(prefix))
}

/// Builds what is out of date.
pub fn build() -> Result<()> {
    setup::for_device()?;
    let mut inputs = DefaultHasher::new();
    let core = toolchain()?.prepare().map_err(Error::from_boxed)?;
    (core, include_str!("device.rs"), fs::read(root().join("Cargo.lock"))?).hash(&mut inputs);
    hash_folder(&root().join("host/build/src"), &mut inputs)?;
    hash_folder(&root().join("device-rt"), &mut inputs)?;
    for vendor in VENDORS {
        unless_stamped(&vendor.archive().with_extension("stamp"), inputs.finish(), || {
            vendor.build_runtime()
        })?;
    }
    Ok(())
}

fn unless_stamped(stamp: &Path, inputs: u64, build: impl FnOnce() -> Result<()>) -> Result<()> {
    if fs::read_to_string(stamp).ok() != Some(inputs.to_string()) {
        build()?;
        fs::write(stamp, inputs.to_string())?;
    }
    Ok(())
}

fn hash_folder(folder: &Path, digest: &mut DefaultHasher) -> Result<()> {
    let mut paths: Vec<PathBuf> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            hash_folder(&path, digest)?
        } else {
            (&path, fs::read(&path)?).hash(digest)
        }
    }
    Ok(())
}
