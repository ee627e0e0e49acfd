//! What kernels can call, and the constructs that an optimiser once broke: each program's answer on the
//! CPU and on the simulator, and that it links for a real GPU of each vendor.

use std::path::Path;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use offramp_tests::{Program, Run, images_in, programs_folder};
use xtask::dist::Profile;

/// For NVIDIA, flang 22 cannot compile a math intrinsic, or pass or return a complex number. It gives the
/// lock of a `critical` a name that `ptxas` refuses.
const NOT_FOR_NVIDIA: [&str; 5] = [
    "fortran-complex-arithmetic.f90",
    "fortran-complex-intrinsics.f90",
    "fortran-regions.f90",
    "fortran-scalar-intrinsics-in-kernel.f90",
    "fortran-scalar-intrinsics.f90",
];

type Test = Box<dyn FnOnce(&Path) -> Result<()> + Send>;

fn run(path: &Path, arch: &str, level: &str) -> Result<()> {
    let options: &[&str] = if arch == "cpu" { &[] } else { &["--jit"] };
    let program =
        Program::new(path).for_gpu(arch, options)?.flag(level).flag("-latomic").build()?;
    let run = if arch == "cpu" {
        Run::on(Profile::Release, &program)
    } else {
        Run::on_simulator(&program)
    };
    let outcome = run?.finish()?.passed()?;
    ensure!(!outcome.stderr.contains("offramp: warning"), "{}", outcome.stderr);
    Ok(())
}

/// Both vendors' linkers refuse a name that nothing defines.
fn link(path: &Path, arch: &str) -> Result<()> {
    let images = images_in(&Program::new(path).natively(arch)?.flag("-latomic").build()?)?;
    ensure!(
        images.len() == 1 && images[0].bytes().starts_with(b"\x7FELF"),
        "it has no native image"
    );
    Ok(())
}

fn main() -> Result<()> {
    let mut trials: Vec<Trial> = Vec::new();
    let folder = |group: &str| programs_folder().join(group).read_dir();
    for entry in folder("library")?.chain(folder("answers")?) {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path().strip_prefix(programs_folder())?.to_owned();
        let mut add = |label: String, test: Test| {
            let (label, path) = (format!("library/{label}/{name}"), path.clone());
            trials.push(Trial::test(label, move || {
                test(&path).map_err(|error| format!("{error:#}").into())
            }));
        };

        // flang cannot embed bitcode for NVIDIA.
        let is_fortran = Program::new(&path).is_fortran();
        let is_for_amd = name.starts_with("amd-");
        let devices = [
            ("cpu", !is_for_amd && !name.starts_with("gpu-only")),
            ("sm_80", !is_for_amd && !is_fortran),
            ("gfx90a", true),
        ];
        for (arch, _) in devices.into_iter().filter(|&(_, applies)| applies) {
            for level in ["-O0", "-O2"] {
                add(format!("{arch}{level}"), Box::new(move |path| run(path, arch, level)));
            }
        }
        add("native-gfx942".into(), Box::new(|path| link(path, "gfx942")));
        if !is_for_amd && !NOT_FOR_NVIDIA.contains(&&*name) {
            add("native-sm_90".into(), Box::new(|path| link(path, "sm_90")));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
