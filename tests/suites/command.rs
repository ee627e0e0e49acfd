//! `offramp run` and `offramp devices`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use offramp_tests::{Outcome, Program, Run};
use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::compilers::{Clang, llvm_runtime};
use xtask::dist::Profile;

/// What `describe.c` exits with.
const DESCRIBED: Option<i32> = Some(7);

fn offramp(arguments: &[&str]) -> Run {
    Run::plain(Profile::Release.folder().join("bin/offramp")).args(arguments)
}

fn run(program: &Path) -> Run {
    offramp(&["run", "--"]).args([program])
}

fn describe() -> Program {
    Program::new("process/describe.c")
}

fn with_rpath(program: Program, folder: &Path) -> Program {
    program.flag(format!("-Wl,--disable-new-dtags,-rpath,{}", folder.display()))
}

/// The files of libomptarget and libLLVM that `describe.c` had loaded.
fn runtimes(outcome: &Outcome) -> BTreeSet<PathBuf> {
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("object ")).map(Into::into).collect()
}

#[track_caller]
fn assert_only_offramp_ran(outcome: &Outcome) {
    assert_eq!((outcome.status.code(), outcome.stderr.as_str()), (DESCRIBED, ""));
    assert!(outcome.stdout.contains("4 devices, offloaded"), "{}", outcome.stdout);
    let (lib, loaded) = (Profile::Release.lib().canonicalize().unwrap(), runtimes(outcome));
    assert!(!loaded.is_empty() && loaded.iter().all(|file| file.starts_with(&lib)), "{loaded:?}");
}

/// A plugin folder whose one plugin, `broken`, is not a library.
fn broken_plugin() -> Result<TempDir> {
    let folder = TempDir::new()?;
    fs::write(folder.path().join("libofframp_plugin_broken.so"), "text")?;
    Ok(folder)
}

fn json_of(mut run: Run) -> Result<Value> {
    let outcome = run.finish()?;
    assert!(outcome.status.success(), "{outcome:?}");
    Ok(serde_json::from_str(&outcome.stdout)?)
}

#[test]
fn run_beats_an_rpath_to_llvms_runtime() -> Result<()> {
    let executable = with_rpath(describe(), &llvm_runtime()).build()?;
    let lib = Profile::Release.lib();
    let mut traced = Run::plain("ldd").args([&executable]).env("LD_LIBRARY_PATH", &lib);
    let listing = traced.finish()?.stdout;
    assert!(listing.contains(&format!("{}/libomptarget", llvm_runtime().display())), "{listing}");
    assert_only_offramp_ran(&run(&executable).finish()?);
    Ok(())
}

#[test]
fn run_serves_older_sonames_with_or_without_their_own_runtime() -> Result<()> {
    for clang in [Clang::V16, Clang::V19] {
        let program = describe().compiled_by(clang);
        for program in [program.clone(), with_rpath(program, &clang.prefix().join("lib"))] {
            assert_only_offramp_ran(&run(&program.build()?).finish()?);
        }
    }
    Ok(())
}

#[test]
fn run_passes_arguments_on_unchanged() -> Result<()> {
    let (executable, arguments) = (describe().build()?, ["--device", "two words", "", "--", "-h"]);
    let expected: String = arguments.map(|argument| format!("argument [{argument}]\n")).concat();
    for mut command in [run(&executable), offramp(&["run"]).args([&executable])] {
        command = command.args(arguments);
        let outcome = command.finish()?;
        assert!(outcome.stdout.starts_with(&format!("{expected}4 devices")), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn run_keeps_the_exit_status_and_the_signal() -> Result<()> {
    let shell = |script: &str| offramp(&["run", "--", "sh", "-c", script]).finish();
    assert_eq!(shell("exit 0")?.status.code(), Some(0));
    assert_eq!(shell("exit 200")?.status.code(), Some(200));
    assert_eq!(shell("kill -TERM $$")?.status.signal(), Some(15));
    // Rust programs ignore this one, which the program must not inherit.
    assert_eq!(shell("kill -PIPE $$")?.status.signal(), Some(13));
    Ok(())
}

#[test]
fn run_says_when_a_tool_had_nothing_to_do() -> Result<()> {
    let folder = TempDir::new()?;
    for (options, warning) in [
        (&["--check"][..], "nothing was checked, since"),
        (&["--profile", "--trace", "trace.json"], "nothing was profiled or traced, since"),
    ] {
        let mut command = offramp(&["run"]).args(options).args(["true"]).folder(folder.path());
        assert!(command.finish()?.said(&[warning])?.status.success());
    }
    assert_eq!(offramp(&["run", "true"]).finish()?.stderr, "");

    // Neither the script nor its other commands have device code.
    let script = offramp(&["run", "--profile", "bash", "-c", "/bin/true; \"$0\"; /bin/true; exit"]);
    let outcome = script.args([describe().build()?]).finish()?;
    assert!(!outcome.stderr.is_empty() && !outcome.stderr.contains("nothing was"), "{outcome:?}");
    Ok(())
}

#[test]
fn run_keeps_the_users_preloads_first() -> Result<()> {
    let mut command = offramp(&["run", "printenv", "LD_PRELOAD"]).env("LD_PRELOAD", "libm.so.6");
    let list = command.finish()?.stdout;
    assert!(list.starts_with("libm.so.6:") && list.contains("libomptarget.so.22.1"), "{list}");
    Ok(())
}

#[test]
fn run_reports_a_program_that_cannot_start_as_a_shell_does() -> Result<()> {
    let folder = TempDir::new()?;
    let file = folder.path().join("solver");
    assert_eq!(run(&file).finish()?.said(&["cannot run", "solver"])?.status.code(), Some(127));
    fs::write(&file, "not executable")?;
    assert_eq!(run(&file).finish()?.said(&["cannot run", "solver"])?.status.code(), Some(126));
    assert_eq!(offramp(&["run"]).finish()?.said(&["PROGRAM"])?.status.code(), Some(2));
    Ok(())
}

#[test]
fn run_uses_the_plugins_that_are_named() -> Result<()> {
    let (executable, plugins) = (describe().build()?, broken_plugin()?);
    let run_on = |plugin: &str| {
        let command = offramp(&["run", "--device", plugin, "--"]).args([&executable]);
        command.env("OFFRAMP_PLUGIN_PATH", plugins.path()).env("OFFRAMP_DEVICES", "other").finish()
    };
    assert_only_offramp_ran(&run_on("cpu")?);
    assert!(run_on("broken")?.stdout.starts_with("0 devices, on the host"));
    let refused = run_on("abacus")?.said(&["no plugin `abacus`", "cpu"])?;
    assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(2), ""));
    Ok(())
}

/// libomp forwards these routines to the next library, which a preloaded one is not.
#[test]
fn a_preloaded_runtime_answers_for_the_device_count_and_interop() -> Result<()> {
    let drop_in = Profile::Release.lib().join("libomptarget.so.22.1");
    let preloaded = |program: &Path| Run::plain(program).env("LD_PRELOAD", &drop_in);
    let interop = Program::new("routines/interop-object-describes-its-device.c").build()?;
    run(&interop).finish()?.passed()?;
    preloaded(&interop).finish()?.passed()?;
    assert_only_offramp_ran(&run(&describe().build()?).finish()?);
    assert_only_offramp_ran(&preloaded(&describe().build()?).finish()?);
    Ok(())
}

#[test]
fn devices_lists_each_device_and_each_skipped_plugin() -> Result<()> {
    let plugins = broken_plugin()?;
    let command = offramp(&["devices", "--device", "broken,cpu"]).env("OFFRAMP_CPU_DEVICES", "2");
    let outcome = command.env("OFFRAMP_PLUGIN_PATH", plugins.path()).finish()?;
    assert!(outcome.status.success(), "{outcome:?}");
    let rows: Vec<Vec<&str>> =
        outcome.stdout.lines().map(|line| line.split_whitespace().take(3).collect()).collect();
    let expected = [
        ["DEVICE", "PLUGIN", "ARCH"],
        ["0", "cpu", "x86_64"],
        ["1", "cpu", "x86_64"],
        ["plugin", "broken", "is"],
    ];
    assert_eq!(rows, expected);
    Ok(())
}

#[test]
fn devices_prints_the_same_as_json() -> Result<()> {
    let plugins = broken_plugin()?;
    let command = offramp(&["devices", "--json"]).env("OFFRAMP_DEVICES", "broken,cpu");
    let listing = json_of(command.env("OFFRAMP_PLUGIN_PATH", plugins.path()))?;
    let memory = &listing["devices"][0]["memory_bytes"];
    assert!(memory.as_u64() > Some(1 << 20));
    let device = |number: usize| {
        json!({"number": number, "plugin": "cpu", "index": number, "name": "CPU", "arch": "x86_64",
            "memory_bytes": memory, "accelerator": false})
    };
    assert_eq!(listing["devices"], (0..4).map(device).collect::<Value>());
    let reason = &listing["skipped"][0]["reason"];
    assert!(reason.to_string().contains("libofframp_plugin_broken.so"), "{listing}");
    assert_eq!(listing["skipped"], json!([{"plugin": "broken", "index": null, "reason": reason}]));
    Ok(())
}

#[test]
fn devices_lists_none_when_offloading_is_disabled() -> Result<()> {
    let disabled = |arguments: &[&str]| offramp(arguments).env("OMP_TARGET_OFFLOAD", "DISABLED");
    let outcome = disabled(&["devices"]).finish()?.said(&["OMP_TARGET_OFFLOAD is disabled"])?;
    assert!(outcome.stdout.starts_with("no devices\n"), "{outcome:?}");
    assert_eq!(json_of(disabled(&["devices", "--json"]))?["devices"], json!([]));
    Ok(())
}
