//! The cache as programs and `offramp cache` use it.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::Result;
use offramp_tests::{Run, offramp};
use tempfile::TempDir;
use xtask::compilers::Clang;
use xtask::shell;

use crate::fixtures::{cache_in, jit_program, printed, source};

/// An image's symbols, and its code.
const ENTRIES_OF_A_RUN: usize = 2;

fn program() -> Result<PathBuf> {
    jit_program("saxpy.c", "sm_80")?.build()
}

fn saxpy(cache: &Path) -> Result<Run> {
    Ok(Run::on_simulator(&program()?)?.env("OFFRAMP_CACHE_DIR", cache))
}

fn passes_quietly(mut run: Run) -> Result<String> {
    let outcome = run.finish()?.passed()?;
    assert_eq!(outcome.stderr, "");
    Ok(outcome.stdout)
}

fn files_in(folder: &Path) -> usize {
    folder.read_dir().map_or(0, Iterator::count)
}

fn command(cache: &Path, action: &str) -> Result<Run> {
    Ok(offramp()?.args(["cache", action]).env("OFFRAMP_CACHE_DIR", cache))
}

#[test]
fn a_warm_run_starts_no_compiler_and_loads_no_llvm() -> Result<()> {
    let cache = TempDir::new()?;
    // The loader of each process, the program's children too, logs what it starts and loads.
    let compiles = || -> Result<[bool; 2]> {
        let logs = TempDir::new()?;
        let run = saxpy(cache.path())?.env("LD_DEBUG", "files");
        passes_quietly(run.env("LD_DEBUG_OUTPUT", logs.path().join("log")))?;
        let files = logs.path().read_dir()?.map(|log| fs::read_to_string(log?.path()));
        let text: String = files.collect::<Result<_, _>>()?;
        assert!(text.contains("libofframp_plugin_sim.so"));
        Ok(["offramp-jit", "libLLVM"].map(|name| text.contains(name)))
    };
    assert_eq!(compiles()?, [true, true]);
    assert_eq!(compiles()?, [false, false]);
    Ok(())
}

#[test]
fn many_processes_share_one_cache() -> Result<()> {
    let cache = TempDir::new()?;
    thread::scope(|scope| {
        let runs = [(); 6].map(|()| scope.spawn(|| passes_quietly(saxpy(cache.path())?)));
        runs.into_iter().try_for_each(|run| run.join().unwrap().map(drop))
    })?;
    assert_eq!(files_in(cache.path()), ENTRIES_OF_A_RUN);
    assert_eq!(printed(command(cache.path(), "verify")?)?, "2 entries, 0 damaged\n");
    Ok(())
}

#[test]
fn a_cache_that_cannot_be_written_is_no_failure() -> Result<()> {
    // Permissions would not stop root.
    let below_a_file = program()?.join("cache");
    passes_quietly(saxpy(&below_a_file)?)?;
    let homeless = saxpy("".as_ref())?.env("XDG_CACHE_HOME", "").env("HOME", "");
    passes_quietly(homeless).map(drop)
}

#[test]
fn a_full_disk_is_no_failure_and_leaves_nothing_behind() -> Result<()> {
    let folder = TempDir::new()?;
    let (shim, cache) =
        (folder.path().join("full.so"), folder.path().canonicalize()?.join("cache"));
    let mut clang = Clang::V22.compiler(&source("full_disk.c"));
    shell::output(clang.args(["-shared", "-fPIC", "-o"]).arg(&shim))?;
    assert!(passes_quietly(saxpy(&cache)?.env("LD_PRELOAD", shim))?.contains("the disk is full"));
    assert_eq!(files_in(&cache), 0);
    Ok(())
}

/// The limit also binds the files in memory that the JIT works with, so it cannot be a mere miss.
#[test]
fn a_limit_on_file_size_is_an_error_and_not_a_signal() -> Result<()> {
    let cache = TempDir::new()?;
    let limited = Run::plain("prlimit").args(["--fsize=4096", "--core=0"]).args([program()?]);
    let limited = limited.env("OFFRAMP_DEVICES", "sim").env("OMP_TARGET_OFFLOAD", "mandatory");
    limited.env("OFFRAMP_CACHE_DIR", cache.path()).finish()?.said(&["`ulimit -f`"]).map(drop)
}

#[test]
fn the_environment_places_caps_and_freezes_the_cache() -> Result<()> {
    let home = TempDir::new()?;
    let (xdg, usual) = (home.path().join("xdg"), home.path().join(".cache/offramp"));
    let with_home = |run: Run| run.env("HOME", home.path()).env("XDG_CACHE_HOME", "");
    let list = || command("".as_ref(), "list").map(with_home);
    assert!(printed(list()?)?.ends_with(&format!("in {}\n", usual.display())));
    let moved = printed(list()?.env("XDG_CACHE_HOME", &xdg).env("OFFRAMP_CACHE_SIZE", "3M"))?;
    assert!(moved.ends_with(&format!("3145728 bytes, in {}/offramp\n", xdg.display())), "{moved}");
    list()?
        .env("OFFRAMP_CACHE_SIZE", "big")
        .finish()?
        .said(&["OFFRAMP_CACHE_SIZE=big is ignored"])?;

    passes_quietly(with_home(saxpy("".as_ref())?).env("OFFRAMP_CACHE_READ_ONLY", "1"))?;
    assert_eq!(files_in(home.path()), 0);
    passes_quietly(with_home(saxpy("".as_ref())?))?;
    assert_eq!(files_in(&usual), ENTRIES_OF_A_RUN);
    Ok(())
}

#[test]
fn the_command_lists_verifies_and_clears() -> Result<()> {
    let folder = TempDir::new()?;
    let cache = folder.path();
    passes_quietly(saxpy(cache)?)?;
    let list = printed(command(cache, "list")?)?;
    for part in ["code for sim from", "symbols of", "\n2 entries, "] {
        assert!(list.contains(part), "{list}");
    }

    let damaged = cache_in(cache).list()?.remove(0).path;
    fs::write(&damaged, "damaged")?;
    let verified = command(cache, "verify")?.finish()?;
    assert_eq!(verified.status.code(), Some(1));
    let report = format!("damaged: {}\n2 entries, 1 damaged\n", damaged.display());
    assert!(verified.stdout.starts_with(&report), "{verified:?}");
    passes_quietly(saxpy(cache)?)?;
    assert_eq!(printed(command(cache, "verify")?)?, "2 entries, 0 damaged\n");

    fs::write(cache.join("notes"), "not the cache's")?;
    let mut frozen = command(cache, "clear")?.env("OFFRAMP_CACHE_READ_ONLY", "yes");
    assert!(!frozen.finish()?.said(&["OFFRAMP_CACHE_READ_ONLY"])?.status.success());
    assert_eq!(printed(command(cache, "clear")?)?, "2 entries removed\n");
    assert_eq!(files_in(cache), 1);
    Ok(())
}
