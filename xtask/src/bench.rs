//! `cargo xtask bench`: one binary on both runtimes in turns, and then the criterion benchmarks.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::compilers::{CPU_OFFLOAD, Clang, llvm_runtime, offloading, require_runtime};
use crate::dist::{self, Profile};
use crate::shell::{self, cargo, root, target};
use crate::{patterns, remote, setup};

/// As many as the `libraries` scenario opens.
const LIBRARY_COPIES: usize = 300;
const STARTS_PER_ROUND: u32 = 20;

pub fn run(chosen: &[String], rounds: usize) -> Result<()> {
    let sources = root().join("tests/programs/overhead");
    let targets = fs::read_to_string(sources.join("targets.tsv"))?;
    let targets: Vec<(&str, &str)> =
        targets.lines().filter_map(|line| line.split_once('\t')).collect();
    let mut patterns: Vec<patterns::Pattern> = patterns::all()?;
    let names = targets.iter().map(|&(name, _)| name).chain([remote::bench::SCENARIO]);
    let names: Vec<&str> = names.chain(patterns.iter().map(|it| it.name.as_str())).collect();
    for name in chosen {
        ensure!(
            names.contains(&name.as_str()),
            "there is no scenario `{name}`; there are: {}",
            names.join(", ")
        );
    }
    patterns.retain(|pattern| chosen.is_empty() || chosen.contains(&pattern.name));

    setup::for_benchmarks()?;
    dist::build(Profile::Release)?;
    let program = build(&sources)?;
    let runtimes = [llvm_runtime(), Profile::Release.lib()];
    runtimes.iter().try_for_each(|runtime| require_runtime(&program, runtime))?;

    println!(
        "{:18}{:>14}{:>14}{:>10}{:>8}",
        "scenario", "LLVM ns", "Offramp ns", "speed-up", "target"
    );
    let mut short: Vec<String> = Vec::new();
    for (name, needed) in targets {
        if !chosen.is_empty() && !chosen.iter().any(|chosen| chosen == name) {
            continue;
        }
        let time = |runtime: usize| nanoseconds(&program, name, &runtimes[runtime]);
        let pairs: Vec<(f64, f64)> =
            (0..rounds).map(|_| Ok((time(0)?, time(1)?))).collect::<Result<_>>()?;
        let (llvm, offramp) = (median(&pairs, |pair| pair.0), median(&pairs, |pair| pair.1));
        let ratio = median(&pairs, |pair| pair.0 / pair.1);
        println!("{name:18}{llvm:14.0}{offramp:14.0}{ratio:10.1}{needed:>8}");
        if ratio < needed.parse()? {
            short.push(name.into());
        }
    }
    if !patterns.is_empty() {
        short.extend(patterns::run(&patterns, rounds)?);
    }
    if chosen.is_empty() || chosen.iter().any(|it| it == remote::bench::SCENARIO) {
        short.extend(remote::bench::run(rounds)?);
    }

    if chosen.is_empty() {
        shell::run(cargo().args([
            "bench",
            "--locked",
            "--package=offramp-tests",
            "--package=offramp-parser-tests",
            "--package=offramp-rust-tests",
        ]))?;
    }
    ensure!(short.is_empty(), "below target: {}", short.join(", "));
    Ok(())
}

fn build(sources: &Path) -> Result<PathBuf> {
    let folder = target("overhead");
    shell::empty_folder(&folder)?;
    let compile = |source: &str, output: &str, flags: &[&str]| {
        let mut compiler = Clang::V22.compiler(&sources.join(source));
        shell::output(
            compiler.arg("-O2").args(CPU_OFFLOAD).args(flags).arg("-o").arg(folder.join(output)),
        )
    };
    compile("overhead.c", "overhead", &["-ldl", "-lpthread"])?;
    compile("module.c", "libmodule.so", &["-fPIC", "-shared"])?;
    for copy in 0..LIBRARY_COPIES {
        shell::copy(&folder.join("libmodule.so"), &folder.join(format!("libmodule{copy}.so")))?;
    }
    Ok(folder.join("overhead"))
}

fn nanoseconds(program: &Path, scenario: &str, runtime: &Path) -> Result<f64> {
    let run = || shell::output(offloading(program, runtime).arg(scenario));
    if scenario != "startup" {
        return run()?.trim().parse().context("the scenario printed no time");
    }
    let start = Instant::now();
    (0..STARTS_PER_ROUND).try_for_each(|_| run().map(drop))?;
    Ok((start.elapsed() / STARTS_PER_ROUND).as_nanos() as f64)
}

pub(crate) fn median<T>(rounds: &[T], of: impl Fn(&T) -> f64) -> f64 {
    let mut values: Vec<f64> = rounds.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
