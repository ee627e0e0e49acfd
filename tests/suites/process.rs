//! What the drop-in library is to the process around it: its symbols, its use of memory, and what a
//! debugger sees.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use offramp_tests::{Program, Run, extract_image, place_of};
use xtask::compilers::llvm_runtime;
use xtask::dist::Profile;
use xtask::shell;

const PROFILES: [Profile; 2] = [Profile::Release, Profile::Checked];

/// Each defined symbol, as `name@@version`.
fn exports(lib: &Path) -> Result<BTreeSet<String>> {
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only", "--format=just-symbols"]);
    Ok(shell::output(nm.arg(lib.join("libomptarget.so")))?.lines().map(String::from).collect())
}

/// The peak in KiB that a program prints before its `ok`.
fn peak_kib(program: &str, arguments: &[&str]) -> Result<u64> {
    let executable = Program::new(program).build()?;
    let outcome = Run::on(Profile::Release, &executable)?.args(arguments).finish()?.passed()?;
    Ok(outcome.stdout.split_whitespace().next().context("it printed nothing")?.parse()?)
}

#[test]
fn every_symbol_of_llvms_runtime_is_exported_at_its_version() -> Result<()> {
    let mut wanted = exports(&llvm_runtime())?;
    // The linker's record of the version itself.
    wanted.retain(|symbol| !symbol.starts_with("VERS1.0"));
    assert!(wanted.contains("__tgt_target_kernel@@VERS1.0"), "{wanted:?}");
    let ours = exports(&Profile::Release.lib())?;
    assert_eq!(wanted.difference(&ours).collect::<Vec<_>>(), Vec::<&String>::new());
    Ok(())
}

#[test]
fn the_manual_lists_exactly_the_symbols_that_llvms_runtime_lacks() -> Result<()> {
    let manual = std::fs::read_to_string(shell::root().join("docs/openmp.md"))?;
    let (_, table) = manual.split_once("| Symbols | For |\n").context("the table is missing")?;
    let mut listed: BTreeSet<String> = BTreeSet::new();
    for row in table.lines().take_while(|row| row.starts_with('|')) {
        let others = [("`VERSION`", "@VERSION"), ("`OFFRAMP_PRIVATE`", "@@OFFRAMP_PRIVATE")];
        let version = others.iter().find(|it| row.contains(it.0)).map_or("@@VERS1.0", |it| it.1);
        let names = row.split('|').nth(1).unwrap_or_default().split('`').skip(1).step_by(2);
        for name in names {
            listed.extend(["4", "4u", "8", "8u"].map(|width| name.replace('N', width) + version));
        }
    }
    assert_eq!(&exports(&Profile::Release.lib())? - &exports(&llvm_runtime())?, listed);
    Ok(())
}

#[test]
fn a_program_loads_nothing_of_llvm_but_libomp() -> Result<()> {
    let executable = Program::new("process/small.c").build()?;
    let mut run = Run::on(Profile::Release, &executable)?.env("LD_DEBUG", "files");
    let loaded = run.finish()?.passed()?.said(&["libofframp_plugin_cpu.so", "libomp.so"])?.stderr;
    assert!(!loaded.contains("libLLVM"), "{loaded}");
    Ok(())
}

#[test]
fn a_small_program_peaks_under_ten_megabytes() -> Result<()> {
    let peak = peak_kib("process/small.c", &[])?;
    assert!(peak * 1024 < 10_000_000, "{peak} KiB");
    Ok(())
}

#[test]
fn five_thousand_libraries_launch_with_few_files_and_linear_memory() -> Result<()> {
    let peak = |count: &str| peak_kib("process/many-libraries", &[count]);
    let (one, few, many) = (peak("1")?, peak("500")?, peak("5000")?);
    println!("peak KiB: {one} for 1 library, {few} for 500, {many} for 5,000");
    // Ten times the libraries, with a fifth to spare.
    assert!(many - one < 12 * (few - one));
    Ok(())
}

#[test]
fn a_warm_launch_calls_no_allocator() -> Result<()> {
    let executable = Program::new("process/warm-launches.c").flag("-fno-builtin").build()?;
    PROFILES.iter().try_for_each(|&on| Run::on(on, &executable)?.finish()?.passed().map(drop))
}

#[test]
fn no_launch_is_lost_while_another_thread_remaps_its_data() -> Result<()> {
    let executable = Program::new("process/launches-amid-remapping.c").build()?;
    PROFILES.iter().try_for_each(|&on| Run::on(on, &executable)?.finish()?.passed().map(drop))
}

#[test]
fn gdb_stops_in_the_devices_copy_of_a_kernel() -> Result<()> {
    let source = "process/debugged.c";
    let (executable, place) =
        (Program::new(source).flag("-O0").build()?, place_of(source, "break")?);
    let stop = format!("break {place}");
    let commands = [&stop, "run", "print values[0]", "info symbol $pc", "continue"];
    let outcome = Run::plain("gdb")
        .args(["--batch", "--nx", "-iex", "set debuginfod enabled off"])
        .args(commands.into_iter().flat_map(|command| ["-ex", command]))
        .args([&executable])
        .env("LD_LIBRARY_PATH", Profile::Release.lib())
        .finish()?;
    let has = |parts: &[&str]| {
        let found = outcome.stdout.lines().any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(found, "no line has {parts:?} in:\n{}\n{}", outcome.stdout, outcome.stderr);
    };
    has(&["Breakpoint 1", "__omp_offloading_", &place]);
    has(&["$1 = 41"]);
    has(&["in section .text of /proc/"]);
    has(&["exited normally"]);
    Ok(())
}

/// `cargo xtask soak` runs the same program for ten minutes.
#[test]
fn threads_that_map_launch_load_and_unload_stay_level() -> Result<()> {
    Run::on(Profile::Release, &Program::new("soak").build()?)?.finish()?.passed().map(drop)
}

#[test]
fn under_perf_an_image_stays_on_disk_with_its_kernels_names() -> Result<()> {
    let cache = tempfile::tempdir()?;
    let run = Run::on(Profile::Release, &Program::new("process/small.c").build()?)?;
    run.env("PERF_BUILDID_DIR", cache.path()).finish()?.passed()?;

    let image = cache.path().join("offramp").read_dir()?.next().context("no image was kept")??;
    let symbols = shell::output(Command::new("nm").arg(image.path()))?;
    assert!(symbols.contains("__omp_offloading_"), "{symbols}");
    Ok(())
}

#[test]
fn flangs_loops_are_in_the_image_with_their_bodies_inlined() -> Result<()> {
    let program = Program::new("fortran/teams-loop-reduces-every-iteration.f90");
    let image = extract_image(&program.for_gpu("cpu", &[])?.flag("-O2").build()?)?;
    let imports = shell::output(Command::new("nm").arg("--dynamic").arg(image))?;
    assert!(
        imports.contains("__offramp_next_chunk") && !imports.contains("_static_loop_"),
        "{imports}"
    );
    Ok(())
}
