//! Seeded programs that nest OpenMP's constructs at random, and must give the serial answer.
//!
//! `SEEDS=0..1000 cargo xtask test generated` runs other seeds than the usual ones. The even are in C,
//! and the odd in Fortran. The source of one that fails stays under `target/generated`.

mod plan;
mod source;

use std::ops::Range;
use std::{env, fs};

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, Trial};
use offramp_tests::{Program, Run};
use xtask::dist::Profile;
use xtask::shell::target;

use crate::plan::Language;

const USUAL_SEEDS: Range<u64> = 0..36;

fn seeds() -> Result<Range<u64>> {
    let Ok(range) = env::var("SEEDS") else { return Ok(USUAL_SEEDS) };
    let (first, end) = range.split_once("..").context("SEEDS must be a range such as 0..1000")?;
    Ok(first.parse()?..end.parse()?)
}

fn run(seed: u64) -> Result<()> {
    // flang cannot embed bitcode for NVIDIA.
    let (language, extension, gpu) = match seed % 4 {
        0 => (Language::C, "c", "sm_80"),
        2 => (Language::C, "c", "gfx90a"),
        1 => (Language::Fortran, "f90", "gfx90a"),
        _ => (Language::Fortran, "f90", "gfx1100"),
    };
    let path = target(&format!("generated/seed-{seed}.{extension}"));
    fs::create_dir_all(target("generated"))?;
    fs::write(&path, source::source(&plan::plan(seed, language), language))?;

    for (arch, level) in [("cpu", "-O0"), ("cpu", "-O2"), (gpu, "-O0"), (gpu, "-O2")] {
        let attempt = || -> Result<()> {
            let options: &[&str] = if arch == "cpu" { &[] } else { &["--jit"] };
            let program = Program::new(&path).for_gpu(arch, options)?.flag(level);
            let executable =
                program.flag("-g0").flag("-w").flag("-latomic").flag("-fuse-ld=lld").build()?;
            let run = if arch == "cpu" {
                Run::on(Profile::Release, &executable)
            } else {
                Run::on_simulator(&executable)
            };
            run?.env("OMP_WAIT_POLICY", "passive").finish()?.passed()?;
            Ok(fs::remove_dir_all(executable.parent().context("it has no folder")?)?)
        };
        attempt().with_context(|| format!("{} for {arch} at {level}", path.display()))?;
    }
    Ok(fs::remove_file(path)?)
}

fn main() -> Result<()> {
    let trial = |seed: u64| {
        Trial::test(format!("generated/{seed}"), move || {
            run(seed).map_err(|error| format!("{error:#}").into())
        })
    };
    libtest_mimic::run(&Arguments::from_args(), seeds()?.map(trial).collect()).exit()
}
