//! Building the C plugins, and running programs with them.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use offramp_tests::{Outcome, Program, Run, programs_folder};
use xtask::compilers::Clang;
use xtask::dist::Profile;
use xtask::shell::{self, root, target};

const SIGABRT: i32 = 6;

pub fn source(name: &str) -> PathBuf {
    root().join("tests/plugins").join(name)
}

/// The C compiler, with the installed header on its path.
pub fn cc() -> Command {
    let mut command = Command::new("cc");
    command.args(["-Wall", "-Werror", "-g", "-I"]).arg(Profile::Checked.folder().join("include"));
    command
}

fn build_all() -> Result<PathBuf> {
    let folder = target("plugin-tests");
    shell::empty_folder(&folder)?;
    let library = |file: &str, output: &str, flags: &[&str]| {
        let output = folder.join(output);
        fs::create_dir_all(output.parent().unwrap_or(&folder))?;
        shell::output(
            cc().args(["-shared", "-fPIC"]).args(flags).arg(source(file)).arg("-o").arg(output),
        )
    };
    library("example.c", "example/libofframp_plugin_example.so", &[])?;
    library("legacy.c", "early-2024.so", &[])?;
    library("legacy.c", "queued-16.so", &["-DQUEUED_16"])?;
    library("exam_image.c", "exam_image.so", &[])?;
    library("unruly.c", "unruly/libofframp_plugin_alpha.so", &[])?;
    let unruly = |name: &str| folder.join(format!("unruly/libofframp_plugin_{name}.so"));
    for name in ["beta", "gamma"] {
        shell::copy(&unruly("alpha"), &unruly(name))?;
    }
    let mut script = cc();
    script.arg(source("script.c")).arg("-I").arg(programs_folder());
    script.arg("-L").arg(Profile::Checked.lib()).args(["-lomptarget", "-o"]);
    shell::output(script.arg(folder.join("script")))?;
    Ok(folder)
}

/// One of the files or folders that `build_all` makes.
pub fn built(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| build_all().unwrap());
    FOLDER.join(name)
}

/// The names of the plugins to use, in order, each with the options that `unruly.c` describes.
pub type Plugins<'a> = &'a [(&'a str, &'a str)];

pub fn with_plugins(run: Run, plugins: Plugins<'_>) -> Run {
    let names: Vec<&str> = plugins.iter().map(|&(name, _)| name).collect();
    let run =
        run.env("OFFRAMP_PLUGIN_PATH", built("unruly")).env("OFFRAMP_DEVICES", names.join(","));
    plugins.iter().fold(run, |run, (name, options)| run.env(&format!("UNRULY_{name}"), options))
}

/// The commands that `script.c` describes, separated by spaces.
pub fn script(plugins: Plugins<'_>, commands: &str) -> Result<Run> {
    let run = Run::on(Profile::Checked, &built("script"))?;
    Ok(with_plugins(run, plugins).args(commands.split_whitespace()))
}

pub fn program(program: &Program) -> Result<Run> {
    let run = Run::on(Profile::Checked, &program.build()?)?;
    Ok(program.environment().iter().fold(run, |run, (name, value)| run.env(name, value)))
}

/// `programs/offload.c`, doing `what`.
pub fn offload(what: &str) -> Result<Run> {
    Ok(program(&Program::new(source("programs/offload.c")))?.args([what]))
}

pub fn offramp_devices() -> Run {
    Run::plain(Profile::Checked.folder().join("bin/offramp")).args(["devices"])
}

/// What a successful command printed.
pub fn output_of(mut run: Run) -> Result<String> {
    let outcome = run.finish()?;
    ensure!(outcome.status.success(), "{outcome:#?}");
    Ok(outcome.stdout)
}

/// The lines of standard error that have any of `words`, from a run that passes.
pub fn events(mut run: Run, words: &[&str]) -> Result<Vec<String>> {
    let stderr = run.finish()?.passed()?.stderr;
    let lines = stderr.lines().filter(|line| words.iter().any(|word| line.contains(word)));
    Ok(lines.map(String::from).collect())
}

/// Fails unless the runtime stops the program, and says each of `parts`.
pub fn stops(mut run: Run, parts: &[&str]) -> Result<Outcome> {
    let outcome = run.finish()?;
    ensure!(outcome.status.signal() == Some(SIGABRT), "{outcome:#?}");
    ensure!(!outcome.stderr.contains("panicked"), "{outcome:#?}");
    outcome.said(&["offramp: error: "])?.said(parts)
}

/// Programs with scalars, many parameters, pointers and globals, in each calling convention.
pub fn samples() -> Vec<Program> {
    const PATHS: [&str; 4] = [
        "../plugins/programs/globals.c",
        "mapping/firstprivate-scalars-keep-every-bit.c",
        "mapping/forty-kernel-arguments-arrive-in-order.c",
        "mapping/nested-pointers-are-attached-at-each-level.c",
    ];
    let by = |clang| PATHS.map(|path| compiled_by(clang, Path::new(path)));
    [Clang::V16, Clang::V22, Clang::V23].into_iter().flat_map(by).collect()
}

/// With the flags of the `programs` suite, so that one build serves both.
pub fn compiled_by(clang: Clang, path: &Path) -> Program {
    let program = Program::new(path).compiled_by(clang);
    if clang == Clang::V22 { program } else { program.flag("-fopenmp-version=51") }
}
