//! Programs that were built for LLVM's runtime get what that runtime would give them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use offramp_tests::{Double, Program, Run, extract_image, images_in};
use tempfile::TempDir;
use xtask::compilers::{Clang, llvm_runtime, llvm_tool};
use xtask::{setup, shell};

use super::{error, stops};
use crate::fixtures::{jit_program, source};

const TRIPS: [&str; 6] = ["1", "1000", "10000", "150000", "409601", "16777216"];

/// The launches of each count of trips, of which the last reduces.
const SHAPES: usize = 8;

/// What the double saw of a launch.
#[derive(Debug)]
struct Seen {
    grid: String,
    /// The words that its first and its last parameter point at.
    first: Vec<String>,
    last: Vec<String>,
}

fn launches(run: Run, trips: &[&str]) -> Result<Vec<Seen>> {
    let outcome = run.env("DOUBLE_LOG", "1").env("DOUBLE_DRY", "1").args(trips).finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    let lines = |start: &str| -> Vec<&str> {
        outcome.stderr.lines().filter_map(|line| line.strip_prefix(start)).collect()
    };
    let words = |line: &str| line.split_whitespace().map(String::from).collect();
    let all = lines("grid ").into_iter().zip(lines("first")).zip(lines("last"));
    Ok(all
        .map(|((grid, first), last)| Seen {
            grid: grid.into(),
            first: words(first),
            last: words(last),
        })
        .collect())
}

fn on_offramp(program: &Path, trips: &[&str]) -> Result<Vec<Seen>> {
    launches(Run::on_double(Double::Cuda, program)?, trips)
}

/// The runtime in `folder` serves the program under the name that it asks for.
fn with_llvm(program: &Path, folders: &[PathBuf]) -> Result<Run> {
    let path = std::env::join_paths(folders.iter().chain([&Double::Cuda.folder()?]))?;
    let run = Run::plain(program).with_double(Double::Cuda)?.env("LD_LIBRARY_PATH", path);
    Ok(run.env("OMP_TARGET_OFFLOAD", "mandatory").env("DOUBLE_DEVICES", "sm_80"))
}

fn on_llvm(program: &Path, folders: &[PathBuf], trips: &[&str]) -> Result<Vec<Seen>> {
    launches(with_llvm(program, folders)?, trips)
}

fn grids(seen: &[Seen]) -> Vec<&str> {
    seen.iter().map(|launch| launch.grid.as_str()).collect()
}

/// The bytes at the address that the double shows as `@N`.
fn room(word: &str) -> Result<usize> {
    Ok(word.strip_prefix('@').with_context(|| format!("{word} is no address"))?.parse()?)
}

fn blocks(launch: &Seen) -> Result<usize> {
    Ok(launch.grid.trim_start_matches('[').split(',').next().unwrap_or_default().parse()?)
}

fn program() -> Program {
    Program::new(source("launches.c"))
}

fn from_clang_22() -> Result<PathBuf> {
    program().natively("sm_80")?.build()
}

#[test]
fn clang_19_and_22_get_llvms_grids_and_records() -> Result<()> {
    let names = TempDir::new()?;
    std::os::unix::fs::symlink(
        llvm_runtime().join("libomptarget.so"),
        names.path().join("libomptarget.so.19.1"),
    )?;
    for executable in
        [program().with_llvms_runtime(Clang::V19, "sm_80")?.build()?, from_clang_22()?]
    {
        let ours = on_offramp(&executable, &TRIPS)?;
        let llvms = on_llvm(&executable, &[names.path().into(), llvm_runtime()], &TRIPS)?;
        assert_eq!(ours.len(), TRIPS.len() * SHAPES);
        assert_eq!(grids(&ours), grids(&llvms));

        // Two counters of zero, and then a buffer of at least LLVM's 1,024 doubles, with one for each team.
        for (own, llvm) in ours.iter().zip(&llvms).skip(SHAPES - 1).step_by(SHAPES) {
            assert_eq!((&own.first[0], &llvm.first[0]), (&"0".into(), &"0".into()));
            assert!(room(&own.first[1])? >= room(&llvm.first[1])?.max(8 * blocks(own)?), "{own:?}");
        }
    }
    Ok(())
}

#[test]
fn the_fewest_threads_of_a_short_loop_can_be_chosen() -> Result<()> {
    let executable = from_clang_22()?;
    for (fewest, expected) in [("8", "[125, 1, 1] [8, 1, 1] 0"), ("64", "[16, 1, 1] [64, 1, 1] 0")]
    {
        let seen = |run: Run| {
            launches(run.env("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", fewest), &["1000"])
        };
        let ours = seen(Run::on_double(Double::Cuda, &executable)?)?;
        assert_eq!(ours[0].grid, expected);
        assert_eq!(grids(&ours), grids(&seen(with_llvm(&executable, &[llvm_runtime()])?)?));
    }
    Ok(())
}

/// LLVM 22 no longer knows its kernels, and LLVM 16 does not spread a short loop, so this takes long ones.
#[test]
fn clang_16_gets_llvms_grids() -> Result<()> {
    let executable = program().with_llvms_runtime(Clang::V16, "sm_80")?.build()?;
    let own = [Clang::V16.prefix().join("lib"), Clang::V16.home().join("usr/lib/x86_64-linux-gnu")];
    let (ours, llvms) =
        (on_offramp(&executable, &TRIPS[4..])?, on_llvm(&executable, &own, &TRIPS[4..])?);
    assert_eq!((ours.len(), &*ours[0].grid), (2 * SHAPES, "[3200, 1, 1] [128, 1, 1] 0"));
    assert_eq!(grids(&ours), grids(&llvms));
    assert_eq!(on_offramp(&executable, &["1000"])?[0].grid, "[32, 1, 1] [32, 1, 1] 0");
    Ok(())
}

/// clang 23 with Offramp's device runtime, since no package has its own. LLVM 22 reads its text, but not
/// its bitcode, so the device's half is built first and then embedded.
fn from_clang_23(name: &str, folder: &Path) -> Result<PathBuf> {
    let compiler = || {
        let mut clang = Clang::V23.compiler(&source(name));
        clang.current_dir(folder).args(["-O1", "-fopenmp", "--offload-arch=sm_80", "-nogpulib"]);
        clang.arg(format!("--cuda-path={}", setup::cuda()?.display()));
        anyhow::Ok(clang)
    };
    let run = |tool: &str, line: &str| {
        shell::output(llvm_tool(tool).current_dir(folder).args(line.split(' ')))
    };

    let unoptimised =
        ["--offload-device-only", "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"];
    shell::output(compiler()?.args(unoptimised).args(["-o", "device.ll"]))?;
    run("llvm-as", "device.ll -o device.bc")?;
    run(
        "llvm-offload-binary",
        "--image=file=device.bc,triple=nvptx64-nvidia-cuda,arch=sm_80,kind=openmp -o packed",
    )?;
    let embedding =
        ["--offload-host-only", "-c", "-Xclang", "-fembed-offload-object=packed", "-o", "main.o"];
    shell::output(compiler()?.args(embedding))?;

    let flags = crate::fixtures::printed(
        offramp_tests::offramp()?.args(["flags", "--arch", "sm_80", "--jit"]),
    )?;
    run("clang", &format!("main.o -o main {}", flags.trim()))?;
    Ok(folder.join("main"))
}

/// There is no LLVM 23 runtime to ask, so the record is held to that release's `Environment.h`.
#[test]
fn clang_23_gets_the_same_grids_and_a_record_for_each_team() -> Result<()> {
    let folder = TempDir::new()?;
    let ours = on_offramp(&from_clang_23("launches.c", folder.path())?, &TRIPS)?;
    let loops = |seen: &[Seen]| -> Vec<String> {
        seen.chunks(SHAPES)
            .flat_map(|it| [it[0].grid.clone(), it[SHAPES - 1].grid.clone()])
            .collect()
    };
    assert_eq!(loops(&ours), loops(&on_llvm(&from_clang_22()?, &[llvm_runtime()], &TRIPS)?));
    for launch in ours.iter().skip(SHAPES - 1).step_by(SHAPES) {
        assert!(
            room(&launch.last[0])? >= 8 * blocks(launch)? && launch.last[1..] == ["0", "0"],
            "{launch:?}"
        );
    }

    let dot = from_clang_23("dot.c", folder.path())?;
    Run::on_double(Double::Cuda, &dot)?.finish()?.passed()?;
    Run::on_simulator(&dot)?.finish()?.passed().map(drop)
}

#[test]
fn a_kernel_with_no_loop_gets_a_thread_for_every_iteration() -> Result<()> {
    let promises = ["teams", "threads"].map(|it| format!("-fopenmp-assume-{it}-oversubscription"));
    let program = Program::new(source("no-loop.f90")).natively("sm_80")?;
    let executable = promises.into_iter().fold(program, Program::flag).build()?;
    assert_eq!(grids(&on_offramp(&executable, &[])?), ["[7813, 1, 1] [128, 1, 1] 0"]);
    assert_eq!(
        grids(&on_llvm(&executable, &[llvm_runtime()], &[])?),
        ["[7813, 1, 1] [128, 1, 1] 0"]
    );
    Ok(())
}

#[test]
fn an_image_with_an_rpc_client_runs_until_it_makes_a_call() -> Result<()> {
    for double in Double::BOTH {
        let bitcode = jit_program("rpc.c", double.arch())?.flag("-O0").build()?;
        let finished = Program::new(source("rpc.c"))
            .natively(double.arch())?
            .flag("-O0")
            .flag("-g0")
            .build()?;
        Double::add_twin(images_in(&finished)?[0].bytes(), &fs::read(extract_image(&bitcode)?)?)?;

        for executable in [bitcode, finished] {
            let run = || Run::on_double(double, &executable);
            assert_eq!(run()?.finish()?.passed()?.stderr, "");
            stops(
                run()?.args(["call"]),
                &[&error(double, "ILLEGAL_ADDRESS"), "through LLVM's RPC"],
            )?;
            if double == Double::Hip {
                run()?
                    .args(["call"])
                    .env("DOUBLE_ABORTS", "1")
                    .finish()?
                    .said(&["through LLVM's RPC"])?;
            }
        }
    }
    Ok(())
}
