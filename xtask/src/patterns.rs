//! Loops in the shapes that applications write, timed on Offramp, on LLVM's runtime and as host OpenMP.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::bench::median;
use crate::compilers::{CPU_OFFLOAD, Clang, llvm_runtime, offloading, require_runtime};
use crate::dist::Profile;
use crate::shell::{self, root, target};

pub struct Pattern {
    pub name: String,
    /// The least speed-up over LLVM's runtime, if that can run it.
    least: Option<f64>,
    /// The most times the host's time that it may take.
    most: Option<f64>,
}

fn sources() -> PathBuf {
    root().join("tests/programs/patterns")
}

pub fn all() -> Result<Vec<Pattern>> {
    let pattern = |line: &str| {
        let mut words = line.split('\t');
        let name: String = words.next().unwrap_or_default().into();
        let mut target = || words.next().and_then(|word| word.parse().ok());
        Pattern { name, least: target(), most: target() }
    };
    Ok(fs::read_to_string(sources().join("targets.tsv"))?.lines().map(pattern).collect())
}

/// Prints a row for each pattern, and gives the names of those that miss a target.
pub fn run(patterns: &[Pattern], rounds: usize) -> Result<Vec<String>> {
    shell::empty_folder(&target("patterns"))?;
    let headings = ["LLVM ns", "Offramp ns", "host ns", "speed-up", "least", "times host", "most"];
    println!("{:18}{}", "pattern", headings.map(|heading| format!("{heading:>12}")).concat());

    let mut short: Vec<String> = Vec::new();
    for pattern in patterns {
        let (device, host) = pattern.programs()?;
        let (llvm, offramp) = (llvm_runtime(), Profile::Release.lib());
        let round = |_| {
            let peer = pattern.least.map(|_| pattern.nanoseconds(&device, &llvm)).transpose()?;
            let own: f64 = pattern.nanoseconds(&device, &offramp)?;
            Ok([peer.unwrap_or(f64::NAN), own, pattern.nanoseconds(&host, &llvm)?])
        };
        let times: Vec<[f64; 3]> = (0..rounds).map(round).collect::<Result<_>>()?;

        let [peer, own, floor] = [0, 1, 2].map(|column| median(&times, |round| round[column]));
        let speed_up: f64 = median(&times, |round| round[0] / round[1]);
        let cost: f64 = median(&times, |round| round[1] / round[2]);
        let [least, most] = [pattern.least, pattern.most].map(|it| it.unwrap_or(f64::NAN));
        let cells = [peer, own, floor, speed_up, least, cost, most].map(|it| format!("{it:12.2}"));
        println!("{:18}{}", pattern.name, cells.concat().replace("NaN", "  -"));
        if speed_up < least || cost > most {
            short.push(pattern.name.clone());
        }
    }
    Ok(short)
}

impl Pattern {
    /// The program for the device, and the same for the host.
    fn programs(&self) -> Result<(PathBuf, PathBuf)> {
        let (file, options): (&str, &[&str]) = match self.name.as_str() {
            "fortran" => ("triad.f90", &["--arch=cpu", "--fortran"]),
            name if name.starts_with("sim_") => ("simulated.c", &["--arch=sm_80", "--jit"]),
            // As users' existing binaries are, it is linked with LLVM's runtime.
            _ => ("patterns.c", &[]),
        };
        let offramp: PathBuf = Profile::Release.folder().join("bin/offramp");
        let flags: String = match options {
            [] => CPU_OFFLOAD.join(" "),
            _ => shell::output(Command::new(offramp).arg("flags").args(options))?,
        };

        let build = |suffix: &str, flags: &str| -> Result<PathBuf> {
            let program: PathBuf = target("patterns").join(file).with_extension(suffix);
            if !program.exists() {
                let mut compiler = Clang::V22.compiler(&sources().join(file));
                compiler.args(file.ends_with(".f90").then_some("-cpp")).arg("-O2");
                shell::output(compiler.args(flags.split_whitespace()).arg("-o").arg(&program))?;
            }
            Ok(program)
        };
        Ok((build("device", &flags)?, build("host", "-fopenmp -DHOST")?))
    }

    fn nanoseconds(&self, program: &Path, runtime: &Path) -> Result<f64> {
        require_runtime(program, runtime)?;
        let mut command: Command = offloading(program, runtime);
        match self.name.strip_prefix("sim_") {
            Some(name) => command.env("OFFRAMP_DEVICES", "sim").arg(name),
            None => command.arg(&self.name),
        };
        shell::output(&mut command)?.trim().parse().context("the pattern printed no time")
    }
}
