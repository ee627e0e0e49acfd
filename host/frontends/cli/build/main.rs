//! Puts the libraries inside the command, for `cargo install`, which installs nothing but programs.
//!
//! Stable Cargo cannot depend on a shared library's file, so this runs Cargo again. Debug builds and
//! `cargo xtask dist` leave that out.

mod libraries;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

fn main() -> Result<()> {
    println!("cargo:rerun-if-env-changed={}", libraries::SEPARATE);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../..");
    let is_wanted = env::var("PROFILE")? == "release" && env::var_os(libraries::SEPARATE).is_none();
    let mut bundle = BundleSource::default();
    if is_wanted && workspace.join("host/frontends/omptarget").is_dir() {
        let lib = build_libraries(&workspace, &out)?;
        bundle.add_folder(&lib, &lib)?;
    }
    let BundleSource { files, links, digest } = bundle;
    let source = format!("(&[{files}], &[{links}], \"{:016x}\")", digest.finish());
    Ok(fs::write(out.join("bundle.rs"), source)?)
}

fn build_libraries(workspace: &Path, out: &Path) -> Result<PathBuf> {
    for sources in ["Cargo.lock", "core", "device-rt", "host"] {
        println!("cargo:rerun-if-changed={}", workspace.join(sources).display());
    }

    let program = env::var("CARGO")?;
    let target = env::var("TARGET")?;
    let lib = out.join("lib");
    let cargo = |subcommand: &str| {
        let mut cargo = Command::new(&program);
        cargo.current_dir(workspace).args([
            subcommand,
            "--locked",
            "--release",
            "--target",
            &target,
        ]);
        // The outer Cargo has locked its own folders.
        cargo.env("CARGO_TARGET_DIR", out.join("target"));
        cargo.env("CARGO_BUILD_BUILD_DIR", out.join("target"));
        cargo.env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo").env_remove("RUSTC_WORKSPACE_WRAPPER");
        cargo
    };

    libraries::build(cargo, &[])?;
    if lib.exists() {
        fs::remove_dir_all(&lib)?;
    }
    libraries::lay_out(&out.join("target").join(&target).join("release"), &lib)?;
    Ok(lib)
}

/// The parts of the expression that `src/bundle.rs` includes.
#[derive(Default)]
struct BundleSource {
    files: String,
    links: String,
    digest: DefaultHasher,
}

impl BundleSource {
    fn add_folder(&mut self, lib: &Path, folder: &Path) -> Result<()> {
        let mut paths: Vec<PathBuf> =
            folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        paths.sort();
        for path in paths {
            let name = path.strip_prefix(lib)?;
            if let Ok(target) = path.read_link() {
                self.links += &format!("({name:?}, {target:?}),");
            } else if path.is_dir() {
                self.add_folder(lib, &path)?;
            } else {
                (name, fs::read(&path)?).hash(&mut self.digest);
                self.files += &format!("({name:?}, include_bytes!({path:?})),");
            }
        }
        Ok(())
    }
}
