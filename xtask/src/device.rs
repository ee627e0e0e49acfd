//! `cargo xtask build-device`: the GPU runtime, as one archive of bitcode for each vendor.

use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::compilers::llvm_tool;
use crate::setup;
use crate::shell::{self, cargo, root, target};

/// Rust 1.95 copies a barrier into both arms of a branch unless it has the first two of these. The
/// third keeps functions with equal bodies from becoming aliases, which AMD's linker mishandles.
const GPU_FLAGS: [&str; 3] = [
    "-Zmir-enable-passes=-JumpThreading",
    "-Cllvm-args=-force-attribute=convergent",
    "-Zmerge-functions=disabled",
];

const TEAM_LOCAL_PREFIX: &str = "@__offramp_team_local.";

/// Attributes that would tie the runtime to one GPU of its vendor, by the start of their names.
const TIED_ATTRIBUTES: [&str; 4] =
    ["target-cpu", "target-features", "uniform-work-group-size", "amdgpu-"];

/// Functions that shrink to almost nothing once their constant arguments are known. Rust ignores the
/// attribute on an export.
const ALWAYS_INLINE: [&str; 5] =
    ["@__kmpc_target_", "@__kmpc_parallel_60", "_static_init_", "_static_loop_", "_reduce_nowait_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vendor {
    pub triple: &'static str,
    /// The GPU that Rust compiles for. The bitcode serves the others too.
    cpu: &'static str,
    glue: &'static str,
}

pub const VENDORS: [Vendor; 2] = [
    Vendor { triple: "nvptx64-nvidia-cuda", cpu: "sm_70", glue: "nvptx.ll" },
    Vendor { triple: "amdgcn-amd-amdhsa", cpu: "gfx90a", glue: "amdgpu.ll" },
];

fn sysroot() -> PathBuf {
    target("device/sysroot")
}

impl Vendor {
    /// The archive, under the name that clang's driver links.
    pub fn archive(self) -> PathBuf {
        target(&format!("device/{}/libompdevice.a", self.triple))
    }

    /// What rustc needs to compile for this vendor, once [`build`] has run.
    pub fn rust_flags(self) -> Vec<String> {
        let place =
            [format!("--sysroot={}", sysroot().display()), format!("-Ctarget-cpu={}", self.cpu)];
        place.into_iter().chain(GPU_FLAGS.map(String::from)).collect()
    }

    pub fn rustc(self) -> Command {
        let mut rustc = Command::new("rustc");
        rustc.current_dir(root()).env("RUSTC_BOOTSTRAP", "1").args(self.rust_flags());
        rustc.args([
            "--edition=2024",
            "--crate-type=rlib",
            "-O",
            "-Cpanic=abort",
            "--target",
            self.triple,
        ]);
        rustc
    }

    /// A cargo subcommand on the OpenMP runtime, for this vendor.
    pub fn cargo(self, subcommand: &str) -> Command {
        let mut command = cargo();
        command.env("CARGO_TARGET_DIR", target("device/cargo")).env("RUSTC_BOOTSTRAP", "1");
        command.env("CARGO_ENCODED_RUSTFLAGS", self.rust_flags().join("\x1f"));
        command.args([
            subcommand,
            "--locked",
            "--profile=device",
            "--package=offramp-device-openmp",
        ]);
        command.args(["--target", self.triple]);
        command
    }

    /// Compiles `core` into a private sysroot, which leaves the user's toolchain as it is.
    fn build_core(self) -> Result<()> {
        let folder = sysroot().join("lib/rustlib").join(self.triple).join("lib");
        let source = setup::rust_source()?.join("core/src/lib.rs");
        shell::empty_folder(&folder)?;
        let compile = |name: &str, source: &Path| {
            let mut rustc = self.rustc();
            rustc.args(["--cap-lints=allow", "-Zforce-unstable-if-unmarked", "--crate-name", name]);
            shell::run(rustc.arg(source).arg("--out-dir").arg(&folder))
        };
        println!("building core for {}", self.triple);
        compile("core", &source)?;
        // The runtime supplies the few functions that would be in this crate.
        let builtins = folder.join("compiler_builtins.rs");
        fs::write(
            &builtins,
            "#![feature(compiler_builtins)] #![compiler_builtins] #![no_builtins] #![no_std]",
        )?;
        compile("compiler_builtins", &builtins)
    }

    fn build_runtime(self) -> Result<()> {
        let folder = target(&format!("device/{}", self.triple));
        shell::empty_folder(&folder)?;
        // The name differs each time, or cargo would think that the output is still there.
        let raw = folder.join(format!("rust-{}.ll", std::process::id()));
        shell::run(
            self.cargo("rustc")
                .args(["--crate-type=staticlib", "--"])
                .arg(format!("--emit=llvm-ir={}", raw.display())),
        )?;
        let rust = fs::read_to_string(&raw)?;
        let glue = fs::read_to_string(root().join("device-rt/glue").join(self.glue))?;
        let heading: Vec<&str> = rust.lines().filter(|line| line.starts_with("target ")).collect();
        fs::write(
            folder.join("glue.ll"),
            [heading.join("\n"), glue, team_locals(&rust)?].join("\n"),
        )?;
        fs::write(
            folder.join("rust.ll"),
            rust.lines().map(untie).collect::<Vec<String>>().join("\n"),
        )?;
        let tool = |name: &str, arguments: &str| {
            shell::output(llvm_tool(name).current_dir(&folder).args(arguments.split(' ')))
        };
        tool("llvm-link", "rust.ll glue.ll -o linked.bc")?;
        let inlined = tool(
            "opt",
            "linked.bc -passes=always-inline,function(instcombine<no-verify-fixpoint>) -S",
        )?;
        fs::write(
            folder.join("weak.ll"),
            inlined.lines().map(weaken).collect::<Vec<String>>().join("\n"),
        )?;
        tool("opt", "weak.ll -passes=globaldce -o runtime.bc")?;
        tool("llvm-ar", "rcs libompdevice.a runtime.bc").map(drop)
    }
}

/// Defines each variable that the runtime's `team_local!` has declared.
fn team_locals(rust: &str) -> Result<String> {
    let mut glue = String::new();
    for declaration in rust.lines().filter(|line| line.starts_with("declare ")) {
        let Some((_, rest)) = declaration.split_once(TEAM_LOCAL_PREFIX) else { continue };
        let (name, rest) = rest.split_once('.').context("a team-local's name has no size")?;
        let size: u32 =
            rest.trim_start_matches(' ').split('(').next().unwrap_or_default().parse()?;
        let (variable, alignment) =
            (format!("@__offramp_{name}"), 1 << size.trailing_zeros().min(4));
        writeln!(
            glue,
            "{variable} = weak_odr hidden addrspace(3) global [{size} x i8] undef, align {alignment}"
        )?;
        writeln!(glue, "define ptr {TEAM_LOCAL_PREFIX}{name}.{size}() alwaysinline {{")?;
        writeln!(glue, "  ret ptr addrspacecast (ptr addrspace(3) {variable} to ptr)\n}}")?;
    }
    Ok(glue)
}

/// Drops the attributes that name one GPU.
fn untie(line: &str) -> String {
    if !line.starts_with("attributes #") {
        return line.into();
    }
    let is_tied = |word: &&str| {
        word.strip_prefix('"')
            .is_some_and(|name| TIED_ATTRIBUTES.iter().any(|tied| name.starts_with(tied)))
    };
    // An attribute group must not be empty.
    line.split(' ')
        .filter(|word| !is_tied(word))
        .collect::<Vec<&str>>()
        .join(" ")
        .replace("{ }", "{ nounwind }")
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
    match line.split_once(" = ") {
        Some((name @ ("@__omp_rtl_device_environment" | "@__offramp_services"), rest)) => {
            let rest = rest.trim_start_matches("dso_local ").replacen(
                "global",
                "externally_initialized global",
                1,
            );
            format!("{name} = weak protected {rest}")
        }
        _ => line.into(),
    }
}

/// Whether a program may bring a different function of this name: all but OpenMP's own.
fn is_replaceable(definition: &str) -> bool {
    !["@__kmpc_", "@omp_", "@__llvm_omp_"].iter().any(|prefix| definition.contains(prefix))
}

/// Builds what is out of date.
pub fn build() -> Result<()> {
    setup::for_device()?;
    let compiler = shell::output(Command::new("rustc").current_dir(root()).arg("-vV"))?;
    let mut inputs = DefaultHasher::new();
    (compiler, GPU_FLAGS).hash(&mut inputs);
    for vendor in VENDORS {
        let stamp = sysroot().join(format!("{}.stamp", vendor.triple));
        unless_stamped(&stamp, inputs.finish(), || vendor.build_core())?;
    }
    (include_str!("device.rs"), fs::read(root().join("Cargo.lock"))?).hash(&mut inputs);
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
