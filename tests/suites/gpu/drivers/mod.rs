//! The `cuda` and `amdgpu` plugins, through the drivers' doubles. The sources are in `programs/drivers/`.

mod absent;
mod failures;
mod headers;
mod images;
mod kit;
mod scenes;
mod stacks;
mod stock;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use offramp_tests::{Double, Outcome, Program, Run};

use crate::fixtures::bundled;

fn plugin_file(double: Double) -> PathBuf {
    bundled().join(format!("libofframp_plugin_{}.so", double.plugin()))
}

fn with_bitcode(double: Double, source: &str) -> Result<Run> {
    let program = Program::new(source).for_gpu(double.arch(), &["--jit"])?.flag("-O2");
    Run::on_double(double, &program.build()?)
}

fn scene(double: Double, name: &str) -> Result<Run> {
    Ok(with_bitcode(double, "drivers/scenes.c")?.args([name]))
}

/// Fails unless Offramp stopped the program, with each of `parts`.
fn stops(mut run: Run, parts: &[&str]) -> Result<Outcome> {
    let outcome = run.finish()?.said(&["offramp: error: "])?.said(parts)?;
    ensure!(!outcome.status.success() && !outcome.stderr.contains("broken rule"), "{outcome:?}");
    Ok(outcome)
}

/// The driver's name for an error, given CUDA's.
fn error(double: Double, name: &str) -> String {
    let capitalised = |word: &str| format!("{}{}", &word[..1], word[1..].to_lowercase());
    let camel: String = name.replace("FAILED", "FAILURE").split('_').map(capitalised).collect();
    double.pick(format!("CUDA_ERROR_{name}"), format!("hipError{camel}"))
}
