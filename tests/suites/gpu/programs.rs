//! The GPU programs: their answers on the simulator and the drivers' doubles, and their native builds.

use std::path::Path;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use offramp_tests::{Double, Program, Run, extract_image, gpu_programs, programs_folder};
use xtask::compilers::llvm_tool;
use xtask::shell;

const SIMULATED: [&str; 2] = ["sm_80", "gfx90a"];
const NATIVE: [&str; 5] = ["sm_80", "sm_90", "gfx90a", "gfx942", "gfx1100"];

/// AMD's warps of 32.
const ON_NARROW_WARPS: &str = "gfx1100";

/// What NVIDIA's driver defines when it loads an image.
const DRIVERS_PREFIX: &str = " .nv.";

const ACROSS_LIBRARIES: [&str; 11] = [
    "cases/kernel-before-its-image-is-registered",
    "cases/kernels-in-library-constructor-and-destructor",
    "cases/late-library-uses-earlier-library",
    "cases/library-function-in-main-kernel",
    "cases/library-variable-in-main-kernel",
    "cases/nowait-in-library-constructor",
    "cases/private-modules-with-equal-names",
    "cases/reload-starts-with-fresh-globals",
    "libraries/imports-follow-a-chain-of-three",
    "libraries/library-imports-from-the-program",
    "libraries/two-libraries-import-from-each-other",
];

/// A region on a real GPU is one batch of work, which these put under strain.
const BATCHED: [&str; 5] = [
    "cases/attached-pointer-survives-updates.c",
    "cases/reference-counts-decide-transfers.c",
    "cases/threads-map-the-same-variable.c",
    "mapping/firstprivate-aggregates-are-private-copies.c",
    "mapping/struct-members-move-as-each-is-mapped.c",
];

fn simulate(path: &Path, arch: &str, level: &str) -> Result<()> {
    let executable = Program::new(path).for_gpu(arch, &["--jit"])?.flag(level).build()?;
    Run::on_simulator(&executable)?.finish()?.passed().map(drop)
}

/// The plugin's JIT compiles the same bitcode for the double's GPU.
fn run_on_double(path: &Path, double: Double, level: &str) -> Result<()> {
    let executable = Program::new(path).for_gpu(double.arch(), &["--jit"])?.flag(level).build()?;
    Run::on_double(double, &executable)?.finish()?.passed().map(drop)
}

/// The link has run ptxas and nvlink, or lld. This checks what they made.
fn build_natively(path: &Path, arch: &str) -> Result<()> {
    let image = extract_image(&Program::new(path).natively(arch)?.build()?)?;
    let listing = shell::output(
        llvm_tool("llvm-readelf").args(["--file-header", "--symbols", "--wide"]).arg(&image),
    )?;
    let undefined = listing.lines().filter(|line| {
        line.contains(" UND ") && line.contains("GLOBAL") && !line.contains(DRIVERS_PREFIX)
    });
    ensure!(undefined.clone().count() == 0, "undefined: {:?}", undefined.collect::<Vec<_>>());
    ensure!(
        listing.contains("_kernel_environment") && listing.contains("__offramp_services"),
        "{listing}"
    );

    if arch.starts_with("sm_") {
        ensure!(listing.contains("NVIDIA CUDA") && listing.contains(arch), "{listing}");
        return Ok(());
    }

    let notes = shell::output(llvm_tool("llvm-readelf").arg("--notes").arg(&image))?;
    ensure!(notes.contains(&format!("amdgcn-amd-amdhsa--{arch}")), "{notes}");
    let values = |key: &str| -> Vec<u32> {
        notes.lines().filter_map(|line| line.split_once(key)?.1.trim().parse().ok()).collect()
    };
    let (widths, width) =
        (values(".wavefront_size:"), if arch == ON_NARROW_WARPS { 32 } else { 64 });
    ensure!(!widths.is_empty() && widths.iter().all(|&it| it == width), "warp sizes {widths:?}");
    ensure!(values(".group_segment_fixed_size:").iter().all(|&bytes| bytes <= 64 << 10), "{notes}");
    Ok(())
}

fn main() -> Result<()> {
    let mut trials = Vec::new();
    let mut add = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        trials.push(Trial::test(name, || test().map_err(|error| format!("{error:#}").into())));
    };

    let mut on_simulator = Vec::new();
    for entry in programs_folder().join("gpu").read_dir()? {
        let path = Path::new("gpu").join(entry?.file_name());
        // flang cannot embed bitcode for NVIDIA.
        let is_fortran = Program::new(&path).is_fortran();
        for arch in SIMULATED.into_iter().filter(|arch| !(is_fortran && arch.starts_with("sm_"))) {
            on_simulator.extend(["-O0", "-O2"].map(|level| (path.clone(), arch, level)));
        }
        if path.to_string_lossy().contains("reduc") {
            on_simulator.push((path.clone(), ON_NARROW_WARPS, "-O2"));
        }
    }

    for arch in NATIVE {
        for path in gpu_programs(arch)? {
            let name = format!("native/{arch}/{}", path.display());
            add(name, Box::new(move || build_natively(&path, arch)));
        }
    }

    for path in BATCHED {
        add(
            format!("cuda/jit/{path}"),
            Box::new(|| run_on_double(path.as_ref(), Double::Cuda, "-O1")),
        );
    }
    for path in ACROSS_LIBRARIES {
        on_simulator.extend(SIMULATED.map(|arch| (path.into(), arch, "-O1")));
    }

    for (path, arch, level) in on_simulator {
        if let Some(double) =
            Double::BOTH.into_iter().find(|it| it.arch() == arch && level != "-O0")
        {
            let (name, path) =
                (format!("{}/jit/{}", double.plugin(), path.display()), path.clone());
            add(name, Box::new(move || run_on_double(&path, double, level)));
        }
        add(
            format!("sim/{arch}{level}/{}", path.display()),
            Box::new(move || simulate(&path, arch, level)),
        );
    }

    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
