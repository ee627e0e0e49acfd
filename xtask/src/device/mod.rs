//! `cargo xtask build-device`: the GPU runtime, as one archive of bitcode for each vendor.

mod complex;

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
const ALWAYS_INLINE: [&str; 11] = [
    "@__ompx_call_region",
    "@__kmpc_target_",
    "@__kmpc_parallel_60",
    "_static_init_",
    "_static_loop_",
    "_reduce_nowait",
    "@_FortranAAssign",
    "@_FortranAAllocatable",
    "@_FortranAPointerAllocate",
    "@_FortranAPointerDeallocate",
    "@_FortranAMoveAlloc",
];

/// Each is a crate and a member of the archive, so a program links only those that it calls.
const LIBRARIES: [&str; 4] = ["openmp", "libc", "math", "fortran"];

const C_CONSTANTS: [&str; 3] = ["@stdout", "@stderr", "@__dso_handle"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceRuntime {
    pub triple: &'static str,
    built_as: build::RustTarget,
}

pub const VENDORS: [DeviceRuntime; 2] =
    [DeviceRuntime::of(build::VENDORS[0]), DeviceRuntime::of(build::VENDORS[1])];

/// The one that Rust kernels' build scripts use too.
fn toolchain() -> Result<Toolchain> {
    Toolchain::new(target(build::FOLDER)).map_err(Error::from_boxed)
}

impl DeviceRuntime {
    const fn of(built_as: build::RustTarget) -> Self {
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
        let folder = target(&format!("device/{}", self.triple));
        shell::empty_folder(&folder)?;
        LIBRARIES.iter().try_for_each(|library| self.build_member(library, &folder))?;
        let members = LIBRARIES.map(|library| format!("{library}.bc")).join(" ");
        let archiving =
            toolchain()?.llvm(&folder, "llvm-ar", &format!("rcs libompdevice.a {members}"));
        archiving.map(drop).map_err(Error::from_boxed)
    }

    /// Rust's atomics order memory for the whole system, but only one device's threads share the runtime's
    /// locks, counters and heap.
    fn scope_to_device(self, line: String) -> String {
        let scope = if self.triple.starts_with("amdgcn") { "agent" } else { "device" };
        let is_update = line.contains(" = atomicrmw ") || line.contains(" = cmpxchg ");
        let orderings = [" monotonic", " acquire", " release", " acq_rel", " seq_cst"];
        match orderings.iter().filter_map(|ordering| line.find(ordering)).min() {
            Some(at) if is_update => {
                format!("{} syncscope(\"{scope}\"){}", &line[..at], &line[at..])
            }
            _ => line,
        }
    }

    fn build_member(self, library: &str, folder: &Path) -> Result<()> {
        // The name differs each time, or cargo would think that the output is still there.
        let raw = folder.join(format!("{library}-{}.ll", std::process::id()));
        // Unrolling makes the libraries several times larger, and their callers need more registers. For
        // AMD, rustc ignores `inline(never)`, and LLVM multiplies these thresholds by 11.
        let small = ["-Copt-level=s", "-Cllvm-args=-unroll-threshold=0 -unroll-max-count=1"];
        let for_amd = "-Cllvm-args=-inline-threshold=4 -inlinehint-threshold=16 -amdgpu-inline-arg-alloca-cost=0";
        let small = small.into_iter().chain(self.triple.starts_with("amdgcn").then_some(for_amd));
        shell::run(
            self.cargo("rustc")?
                .arg(format!("--package=offramp-device-{library}"))
                .args(["--crate-type=staticlib", "--"])
                .args(small.filter(|_| library != "openmp"))
                .arg(format!("--emit=llvm-ir={}", raw.display())),
        )?;

        let toolchain = toolchain()?;
        let rust = fs::read_to_string(&raw)?;
        let glue = complex::entry_points(self.triple, &rust);
        let linked = build::link(&toolchain, self.built_as, folder, &rust, &glue)
            .map_err(Error::from_boxed)?;
        let finish = |line: &str| match library {
            "openmp" => self.scope_to_device(weaken(line)),
            _ => weaken(line),
        };
        let lines: Vec<String> = linked.lines().map(finish).collect();
        fs::write(folder.join(format!("{library}.ll")), lines.join("\n"))?;

        // LLVM's OpenMP optimiser can put a global in place of a parameter and leave the function marked
        // as using only its parameters' memory, and then drop its calls. It infers the marks again.
        let options = "-passes=forceattrs,globaldce -force-remove-attribute=memory";
        let optimising =
            toolchain.llvm(folder, "opt", &format!("{library}.ll {options} -o {library}.bc"));
        optimising.map(drop).map_err(Error::from_boxed)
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
        let definition = definition.trim_start_matches("weak ").trim_start_matches("dso_local ");
        let folds_away = ALWAYS_INLINE.iter().any(|name| definition.contains(name));
        let attributes = if folds_away { " alwaysinline #" } else { " #" };
        return format!("define {linkage} {}", definition.replacen(" #", attributes, 1));
    }
    // Only `libm`'s own assertions can panic, and formatting them would take all of a kernel's registers.
    if line.contains(" call ") && line.contains("4core9panicking") {
        return "call void @llvm.trap()".into();
    }
    match line.split_once(" = ") {
        Some((name, rest)) if C_CONSTANTS.contains(&name) => {
            format!("{name} = weak_odr hidden {}", rest.trim_start_matches("dso_local "))
        }
        _ => build::expose_environment(line),
    }
}

/// Whether a program may bring a different function of this name: all but the compilers' own.
fn is_replaceable(definition: &str) -> bool {
    let own = ["@__kmpc_", "@omp_", "@ompx_", "@__llvm_omp_", "@_FortranA"];
    !own.iter().any(|prefix| definition.contains(prefix))
}

/// Builds what is out of date.
pub fn build() -> Result<()> {
    setup::for_device()?;
    let mut inputs = DefaultHasher::new();
    let core = toolchain()?.prepare().map_err(Error::from_boxed)?;
    // Not the whole lock file, which the host's crates change far more often.
    let mut tree = shell::cargo();
    tree.args(["tree", "--locked", "--edges=normal", "--target=all"]);
    let versions = shell::output(tree.args(LIBRARIES.map(|it| format!("-pofframp-device-{it}"))))?;
    (core, include_str!("mod.rs"), include_str!("complex.rs"), versions).hash(&mut inputs);
    hash_folder(&root().join("host/compiler/build/src"), &mut inputs)?;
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
