//! The kit for real GPUs, on the doubles.

use std::fs;
use std::path::Path;

use anyhow::Result;
use offramp_tests::kit::{self, Destination, EXAMPLES};
use offramp_tests::{Double, Outcome, Run, built_examples};
use tempfile::TempDir;

/// Nothing of Offramp's may come from outside the kit. The double's simulator alone needs LLVM.
fn run_script(folder: &Path, double: Double, devices: &str) -> Result<Outcome> {
    let run = Run::within("600", "sh").args([folder.join("run.sh")]).args(["1"]).folder(folder);
    let run = run.with_double(double)?.env("LD_LIBRARY_PATH", double.folder()?);
    run.env("DOUBLE_DEVICES", devices).finish()
}

/// Builds the kit, runs it on two such devices, and gives its folder and the cells of its table's stream row.
fn passes_on(double: Double, device: &str) -> Result<(TempDir, Vec<String>)> {
    let (folder, arch) = (TempDir::new()?, double.arch());
    assert_eq!(Path::new(env!("CARGO_BIN_EXE_exam")).parent(), Some(built_examples()));
    let bytes = kit::build(folder.path(), &[arch.into()], built_examples(), Destination::Doubles)?;
    println!("the kit for {arch} has {bytes} bytes");

    let outcome = run_script(folder.path(), double, &[device; 2].join(","))?;
    let count: usize = 1 + kit::checks(arch)?.len() + EXAMPLES.len() + kit::timed(arch)?.len();
    let report: &str = &outcome.stdout;
    assert!(
        outcome.status.success() && report.ends_with(&format!("\n{count} passed, 0 failed\n")),
        "{report}"
    );
    assert_eq!(fs::read_to_string(folder.path().join("offramp-report.md"))?, report);
    for work in [
        "launch",
        "upload of 4096 bytes",
        "kernel: dot",
        "kernel: stencil",
        "medium loop in Fortran",
    ] {
        assert!(report.contains(&format!("\n| {work} | ")), "{report}");
    }

    let stream = report.lines().find_map(|line| line.strip_prefix("| kernel: stream | "));
    Ok((folder, stream.unwrap_or_default().split(" | ").map(String::from).collect()))
}

fn is_time(cell: &str) -> bool {
    cell.parse::<f64>().is_ok_and(|time| time > 0.0)
}

#[test]
fn it_passes_for_nvidia_and_reports_what_fails() -> Result<()> {
    let (folder, stream) = passes_on(Double::Cuda, "sm_86")?;
    assert!([0, 1, 3, 5].into_iter().all(|column| is_time(&stream[column])), "{stream:?}");

    let script = |devices: &str| run_script(folder.path(), Double::Cuda, devices);
    script("sm_75")?.said(&["the kit has no code for sm_75"])?;
    script("")?.said(&["there is no GPU to test"])?;
    for part in ["sm_80/checks", "sm_80/timed", "rust"] {
        fs::remove_dir_all(folder.path().join(part))?;
    }
    let Outcome { status, stdout, .. } = script("sm_80")?;
    assert!(status.code() == Some(1) && stdout.ends_with("1 passed, 4 failed\n"), "{stdout}");
    assert!(stdout.contains("**FAILED** `timings`, with status 127"), "{stdout}");
    Ok(())
}

#[test]
fn it_passes_for_amd() -> Result<()> {
    let (_, stream) = passes_on(Double::Hip, "gfx90a:sramecc+:xnack-")?;
    assert!([0, 1, 3].into_iter().all(|column| is_time(&stream[column])), "{stream:?}");
    Ok(())
}
