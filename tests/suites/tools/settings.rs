//! LLVM's own variables, and surroundings that a program may be run in.

use std::fs;

use anyhow::Result;
use offramp_tests::{Program, Run};
use tempfile::TempDir;
use xtask::compilers::Clang;
use xtask::dist::Profile;
use xtask::shell;

use crate::fixtures::{HABITS, events, habit, run};

fn on_gpu() -> Result<Run> {
    let program = Program::new("tools/settings.c").for_gpu("sm_80", &["--jit"])?.flag("-O2");
    Run::on_simulator(&program.build()?)
}

#[test]
fn a_variable_that_nothing_reads_gets_one_warning() -> Result<()> {
    let run = habit(&[], "chunks")?.env("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "2");
    let outcome = run.env("LIBOMPTARGET_STACK_SIZE", "4096").finish()?.passed()?;
    let warning = "LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES has no effect: Offramp does not read it";
    assert_eq!(outcome.stderr, format!("offramp: warning: {warning}\n"));
    Ok(())
}

#[test]
fn the_jit_writes_its_text_even_for_an_image_that_is_cached() -> Result<()> {
    let folder = TempDir::new()?;
    on_gpu()?.finish()?.passed()?;
    let run =
        on_gpu()?.folder(folder.path()).env("LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE", "before.ll");
    run.env("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE", "after.ll").finish()?.passed()?;

    let [before, after] =
        ["before.ll", "after.ll"].map(|it| fs::read_to_string(folder.path().join(it)));
    let (before, after) = (before?, after?);
    assert!(before.contains("@__kmpc_target_init(") && !after.contains("@__kmpc_target_init("));
    assert!(after.contains("ptx_kernel void @__omp_offloading_"));
    Ok(())
}

#[test]
fn every_region_gets_the_shared_memory_that_the_environment_asks_for() -> Result<()> {
    on_gpu()?.env("LIBOMPTARGET_SHARED_MEMORY_SIZE", "4096").finish()?.passed()?;
    let outcome = on_gpu()?.env("LIBOMPTARGET_SHARED_MEMORY_SIZE", "1M").finish()?;
    outcome.said(&["shared memory"]).map(drop)
}

#[test]
fn the_log_and_the_trace_give_the_grid_that_ran() -> Result<()> {
    let folder = TempDir::new()?;
    let run = on_gpu()?.env("OMP_NUM_TEAMS", "37").env("LIBOMPTARGET_INFO", "16");
    let outcome =
        run.env("LIBOMPTARGET_PROFILE", folder.path().join("t.json")).finish()?.passed()?;
    assert_eq!(outcome.stdout, "128 threads, ok\n");
    outcome.said(&["teams 37, threads 128"])?;

    let events = events(&folder.path().join("t.json"))?;
    let kernel = events.iter().find(|event| event["cat"] == "kernel").expect("a kernel ran");
    assert_eq!([&kernel["args"]["teams"], &kernel["args"]["threads"]], [37, 128]);
    Ok(())
}

#[test]
fn no_block_above_the_threshold_is_kept_for_reuse() -> Result<()> {
    let program = Program::new("tools/pooling.c").build()?;
    for (threshold, fate) in [("", "kept"), ("100M", "kept"), ("8192", "freed"), ("0", "freed")] {
        let mut run = run(&[], &program)?.env("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", threshold);
        assert_eq!(run.finish()?.stdout, format!("{fate}, ok\n"), "{threshold}");
    }
    Ok(())
}

#[test]
fn a_program_with_the_shared_address_sanitizer_starts() -> Result<()> {
    let mut clang = Clang::V22.compiler("none.c".as_ref());
    let library: String = shell::output(clang.arg("-print-file-name=libclang_rt.asan-x86_64.so"))?;
    let folder: &str = library.rsplit_once('/').map_or("", |(folder, _)| folder);

    // clang would link the sanitizer into the device's image too, which fails.
    let rpath: String = format!("-Wl,-rpath,{folder}");
    let flags = [
        "-fsanitize=address",
        "-shared-libasan",
        "-fno-sanitize-link-runtime",
        library.trim(),
        &rpath,
    ];
    let program = flags.into_iter().fold(Program::new("tools/drift.c"), Program::flag).build()?;
    run(&[], &program)?
        .args(["keep"])
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .finish()?
        .passed()
        .map(drop)
}

#[test]
fn a_missing_proc_is_named() -> Result<()> {
    let script: &str = r#"mount -t tmpfs none /proc && exec "$0" chunks"#;
    let run = Run::plain("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
    let run =
        run.args([Program::new(HABITS).build()?]).env("LD_LIBRARY_PATH", Profile::Release.lib());
    run.env("OMP_TARGET_OFFLOAD", "mandatory")
        .finish()?
        .said(&["/proc, which must be mounted"])
        .map(drop)
}
