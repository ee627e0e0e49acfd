//! The adapter, with LLVM 16's own x86-64 plugins and with `legacy.c`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offramp_tests::{Program, Run};
use xtask::compilers::Clang;
use xtask::dist::Profile;

use crate::fixtures::{
    built, compiled_by, events, offload, offramp_devices, output_of, program, samples, script,
    source, stops,
};

pub fn llvm_16_plain() -> PathBuf {
    Clang::V16.prefix().join("lib/libomptarget.rtl.x86_64.so.16")
}

pub fn llvm_16_nextgen() -> PathBuf {
    Clang::V16.prefix().join("lib/libomptarget.rtl.x86_64.nextgen.so.16")
}

/// `libraries` as the only devices. LLVM's plugins need their release's libLLVM.
pub fn adapting(run: Run, libraries: impl AsRef<OsStr>) -> Run {
    let llvm = Clang::V16.home().join("usr/lib/x86_64-linux-gnu");
    run.env("LD_LIBRARY_PATH", format!("{}:{}", Profile::Checked.lib().display(), llvm.display()))
        .env("OFFRAMP_DEVICES", "legacy")
        .env("OFFRAMP_LEGACY_PLUGINS", libraries)
}

fn on_2024(what: &str) -> Result<Run> {
    Ok(adapting(offload(what)?, built("early-2024.so")))
}

fn run_samples(library: &Path) -> Result<()> {
    for sample in samples() {
        let outcome = adapting(program(&sample)?, library).finish()?;
        outcome.passed().with_context(|| format!("{sample:?}"))?;
    }
    Ok(())
}

#[test]
fn llvm_16s_plain_plugin_runs_each_calling_convention() -> Result<()> {
    run_samples(&llvm_16_plain())
}

#[test]
fn llvm_16s_nextgen_plugin_runs_each_calling_convention() -> Result<()> {
    run_samples(&llvm_16_nextgen())
}

#[test]
fn a_plugin_that_queues_its_kernels_runs_each_calling_convention() -> Result<()> {
    run_samples(&built("queued-16.so"))
}

#[test]
fn the_2024_interface_runs_each_calling_convention() -> Result<()> {
    run_samples(&built("early-2024.so"))
}

#[test]
fn indirect_functions_are_found_in_both_generations() -> Result<()> {
    let sample = Program::new("mapping/indirect-function-pointer-calls-the-device-version.c");
    for library in [llvm_16_plain(), llvm_16_nextgen(), built("early-2024.so")] {
        adapting(program(&sample)?, library).finish()?.passed()?;
    }
    Ok(())
}

#[test]
fn each_device_has_its_own_globals_even_from_clang_16() -> Result<()> {
    let sample = compiled_by(Clang::V16, Path::new("cases/declare-target-globals-and-link.c"));
    for library in [llvm_16_plain(), llvm_16_nextgen()] {
        adapting(program(&sample)?, library).finish()?.passed()?;
    }
    Ok(())
}

#[test]
fn threads_and_constructors_may_load_images_at_once() -> Result<()> {
    for path in [
        "cases/constructor-kernel-races-first-launch",
        "cases/first-use-from-many-threads.c",
        "cases/nowait-in-library-constructor",
    ] {
        adapting(program(&Program::new(path))?, llvm_16_plain())
            .finish()?
            .passed()
            .context(path)?;
    }
    Ok(())
}

#[test]
fn destructors_that_come_after_the_plugins_own_are_refused() -> Result<()> {
    let sample = compiled_by(Clang::V16, &source("programs/destructor.cpp"));
    for library in [llvm_16_plain(), llvm_16_nextgen()] {
        let outcome = adapting(program(&sample)?, library).finish()?.passed()?;
        outcome.said(&["warning", "the legacy plugin has shut down"])?;
    }
    Ok(())
}

#[test]
fn it_is_used_only_when_named() -> Result<()> {
    let run = offramp_devices().env("OFFRAMP_LEGACY_PLUGINS", built("early-2024.so"));
    let listing = output_of(run)?;
    assert!(listing.contains("cpu") && !listing.contains("legacy"), "{listing}");
    Ok(())
}

#[test]
fn several_libraries_make_one_list_of_devices() -> Result<()> {
    let libraries = format!("{}:{}", llvm_16_plain().display(), built("early-2024.so").display());
    let lines =
        events(adapting(offload("relay")?, libraries), &["legacy: l", "exchange", "offset 4"])?;
    let expected = [
        "legacy: offset 4",
        "legacy: launch 0 with 1 teams",
        "legacy: exchange from 0 to 1",
        "legacy: offset 4",
        "legacy: launch 1 with 1 teams",
    ];
    assert_eq!(lines, expected);
    Ok(())
}

#[test]
fn an_unusable_library_is_skipped_and_its_reason_is_shown() -> Result<()> {
    let good = built("early-2024.so").display().to_string();
    let stranger = built("exam_image.so").display().to_string();
    let list = format!("early-2024.so:/no/such.so::{stranger}:{good}:{good}");
    let listing = output_of(adapting(offramp_devices(), list).folder(&built("")))?;
    for part in [
        "device 1 of early-2024.so\nlegacy device 0 is skipped: early-2024.so: it is not an absolute",
        "legacy device 1 is skipped: /no/such.so: ",
        &format!("2 is skipped: {stranger}: it lacks the function `__tgt_rtl_number_of_devices`"),
        &format!("legacy device 5 is skipped: {good}: it is {good} again"),
    ] {
        assert!(listing.contains(part), "`{part}` is not in:\n{listing}");
    }
    for (function, reason) in [
        ("init_plugin", "`__tgt_rtl_init_plugin` returned -1"),
        ("number_of_devices", "it has no devices"),
        ("init_device", "`__tgt_rtl_init_device` returned -1"),
    ] {
        let listing = output_of(adapting(offramp_devices(), &good).env("LEGACY_FAIL", function))?;
        assert!(listing.starts_with("no devices\n") && listing.contains(reason), "{listing}");
    }
    let listing = output_of(adapting(offramp_devices(), ""))?;
    assert!(listing.ends_with("skipped: OFFRAMP_LEGACY_PLUGINS names no library\n"), "{listing}");
    Ok(())
}

#[test]
fn an_image_that_no_library_accepts_opens_no_device() -> Result<()> {
    let run = adapting(script(&[], "add:a:red-1 run:a:-1")?, llvm_16_nextgen());
    stops(run, &["no device can run", "plugin legacy declines"]).map(drop)
}

#[test]
fn a_failure_names_the_legacy_function() -> Result<()> {
    for function in ["load_binary", "data_submit", "launch_kernel"] {
        let message = format!("`__tgt_rtl_{function}` returned -1");
        stops(on_2024("add")?.env("LEGACY_FAIL", function), &[&message])?;
    }
    for (function, message) in [("load_binary", "gave no table"), ("launch_kernel", "synchronize`")]
    {
        let run = adapting(offload("add")?, built("queued-16.so"));
        stops(run.env("LEGACY_FAIL", function), &[message])?;
    }
    Ok(())
}

#[test]
fn a_plugin_that_asks_is_told_of_each_library() -> Result<()> {
    let run = program(&Program::new(source("programs/opener")))?;
    let lines = events(adapting(run, built("early-2024.so")), &["added", "removed"])?;
    let expected = ["added resident", "added module", "removed module", "removed resident"];
    assert_eq!(lines, expected.map(|event| format!("legacy: {event}")));
    Ok(())
}

#[test]
fn zero_copy_is_passed_on() -> Result<()> {
    on_2024("has-copies")?.finish()?.passed()?;
    on_2024("has-no-copies")?.env("LEGACY_ZERO_COPY", "1").finish()?.passed().map(drop)
}
