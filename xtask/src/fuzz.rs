//! `cargo xtask fuzz`: libFuzzer on each parser, built with stable Rust.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::setup;
use crate::shell::{self, cargo, target};

/// Naming the target keeps the instrumentation out of build scripts.
const HOST: &str = offramp_system::arch::TRIPLE;

const INSTRUMENTED: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// An input is at most 64 KiB, so taking seconds or hundreds of megabytes is a finding too.
const LIMITS: [&str; 3] = ["-max_len=65536", "-timeout=10", "-rss_limit_mb=1024"];

/// Fuzzes the named parsers, or all. Each one's corpus and findings stay under `target/fuzz`.
pub fn run(parsers: &[String], seconds: u32) -> Result<()> {
    setup::for_tests()?;
    let mut build = cargo();
    build.env("RUSTFLAGS", INSTRUMENTED).env("CARGO_TARGET_DIR", target("fuzz"));
    build.args(["build", "--locked", "--profile=checked", "--target", HOST]);
    shell::run(build.args(["--package=offramp-parser-tests", "--features=fuzz"]))?;

    let fuzzer = target(&format!("fuzz/{HOST}/checked/fuzz"));
    let known = shell::output(Command::new(&fuzzer).env("PARSER", ""))?;
    let known: Vec<String> = known.lines().map(String::from).collect();

    for parser in if parsers.is_empty() { &known } else { parsers } {
        ensure!(known.contains(parser), "`{parser}` is not one of {}", known.join(", "));
        let corpus = target(&format!("fuzz/corpus/{parser}"));
        fs::create_dir_all(&corpus)?;
        let mut command = Command::new(&fuzzer);
        command
            .current_dir(corpus)
            .env("PARSER", parser)
            .args(LIMITS)
            .arg(format!("-max_total_time={seconds}"));
        shell::run(command.args([
            "-verbosity=0",
            "-print_final_stats=1",
            &format!("-artifact_prefix=../../{parser}-"),
            ".",
        ]))?;
        println!("{parser}: no finding in {seconds} seconds");
    }
    Ok(())
}
