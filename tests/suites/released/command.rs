//! The subcommands and options of `offramp`. `json` and `stored` use those that are not used here.

use std::fs;

use anyhow::Result;
use offramp_tests::{Program, Run, offramp};

use crate::fixtures::{Scratch, frozen, keeps_every_line, succeeded};

/// A command's lines of `command.txt`: the first column of its help.
fn offered_by(command: &str) -> Result<Vec<String>> {
    let help = succeeded(offramp()?.args(command.split(' ').skip(1)).args(["-h"]))?.stdout;
    let rows = help.lines().filter(|line| line.starts_with("  "));
    let names = rows.filter_map(|row| row.trim().split("  ").next());
    Ok(names.map(|name| format!("{command}: {name}")).collect())
}

#[test]
fn its_help_offers_every_subcommand_and_option() -> Result<()> {
    let released = fs::read_to_string(frozen("command.txt"))?;
    let mut commands: Vec<&str> =
        released.lines().filter_map(|line| line.split(':').next()).collect();
    commands.dedup();
    let today: Vec<Vec<String>> = commands.into_iter().map(offered_by).collect::<Result<_>>()?;
    keeps_every_line("command.txt", &today.concat())
}

#[test]
fn it_tells_its_version() -> Result<()> {
    let version = succeeded(offramp()?.args(["--version"]))?.stdout;
    assert_eq!(version, format!("offramp {}\n", env!("CARGO_PKG_VERSION")));
    Ok(())
}

#[test]
fn run_chooses_devices_binds_ranks_and_profiles() -> Result<()> {
    let scratch = Scratch::new()?;
    let bound = scratch.run("--device cpu,sim --bind-rank", "describe")?.env("SLURM_LOCALID", "2");
    assert!(succeeded(bound)?.stdout.starts_with("devices=4 device=2 "));
    scratch.run("--device sim", "")?.finish()?.said(&["error"])?;

    let profiled = scratch.run("--profile", "")?.finish()?.passed()?;
    profiled.said(&["profile of main", "work_l18", "holder.values[0:4]"]).map(drop)
}

#[test]
fn run_checks_and_takes_every_warnings_name() -> Result<()> {
    const OTHERS: &str = "stale-read,unfilled-read,dropped-results,unmapped-update";
    let scratch = Scratch::new()?;
    let checked = |options: &str| scratch.run(&format!("--check {options}"), "leak")?.finish();

    let warned = checked(&format!("--deny {OTHERS}"))?.said(&["warning", "left-mapped"])?;
    assert_eq!(warned.status.code(), Some(0));
    let denied = checked("--deny left-mapped")?.said(&["error"])?;
    assert_eq!(denied.status.code(), Some(1));
    let allowed = checked("--deny all --allow left-mapped@cpu.c:53")?;
    assert_eq!((allowed.status.code(), &*allowed.stderr), (Some(0), ""));
    Ok(())
}

#[test]
fn its_statuses_tell_whose_failure_it_was() -> Result<()> {
    let scratch = Scratch::new()?;
    assert_eq!(scratch.run("", "die")?.finish()?.status.code(), Some(3));
    for (words, status) in [("run ./absent", 127), ("run ./input.npy", 126), ("inspect absent", 2)]
    {
        assert_eq!(scratch.offramp(words)?.finish()?.status.code(), Some(status), "{words}");
    }
    Ok(())
}

#[test]
fn flags_builds_for_the_cpu_and_as_bitcode() -> Result<()> {
    let for_cpu = Program::new(frozen("programs/cpu.c")).for_gpu("cpu", &[])?.build()?;
    Run::plain(for_cpu).env("OMP_TARGET_OFFLOAD", "mandatory").finish()?.passed()?;

    let fortran = Program::new(frozen("programs/gpu.f90")).for_gpu("gfx90a", &["--jit"])?;
    Run::on_simulator(&fortran.flag("-O2").build()?)?.finish()?.passed().map(drop)
}
