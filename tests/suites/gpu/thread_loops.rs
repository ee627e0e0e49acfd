//! Which kernels the simulator runs as loops over their threads, and that those behave as fibers do.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use offramp_core::image::elf::Elf;
use offramp_jit::simulated::{ENTRY_PREFIX, LOOP_PREFIX};
use offramp_jit::{Compilation, Jit, Target};
use offramp_tests::{Run, extract_image, place_of};
use xtask::shell::target;

use crate::fixtures::{BOTH, bundled, cache_in, compile, jit_program};

/// At `-O0` every kernel stays on fibers.
const BUILDS: [(&str, &str); 3] = [("sm_80", "-O2"), ("gfx90a", "-O2"), ("sm_80", "-O0")];

fn built(arch: &str, level: &str) -> Result<PathBuf> {
    jit_program("thread-loops.c", arch)?.flag(level).flag("-w").build()
}

#[test]
fn a_kernel_is_a_loop_where_its_code_allows() -> Result<()> {
    let cache = cache_in(&target("test-cache"));
    let jit = Jit::new(&bundled(), Some(cache)).map_err(anyhow::Error::msg)?;
    for arch in BOTH {
        let image: Vec<u8> = fs::read(extract_image(&built(arch, "-O2")?)?)?;
        let compiled = compile(&jit, Compilation::new(&image, [], Target::Simulator))?;
        let symbols = Elf::parse(&compiled.code)?.definitions()?;
        let has = |name: String| symbols.iter().any(|symbol| symbol.name == name.as_bytes());

        assert_eq!(compiled.kernels.len(), 9);
        for name in compiled.kernels.iter().map(|kernel| &kernel.name) {
            assert!(has(format!("{ENTRY_PREFIX}{name}")));
            let is_loop: bool = has(format!("{LOOP_PREFIX}{name}"));
            assert_eq!(is_loop, name.contains("_loop_"), "{name} on {arch}");
        }
    }
    Ok(())
}

#[test]
fn loops_and_fibers_give_the_right_answers() -> Result<()> {
    for (arch, level) in BUILDS {
        let outcome = Run::on_simulator(&built(arch, level)?)?.finish()?;
        outcome.passed().with_context(|| format!("{arch} at {level}"))?;
    }
    Ok(())
}

#[test]
fn loops_and_fibers_show_the_same_mistakes() -> Result<()> {
    let read: &str = "thread 37 of team 2 read the invalid address 0x40";
    let crashes = [
        ("early-read", read),
        ("late-read", read),
        ("early-division", "thread 37 of team 2 divided an integer by zero"),
    ];
    let barriers = [
        ("leaving", "team 2 never reach a barrier: 95 wait at it, 0 wait at another, and 1 have"),
        ("other-barrier", "some threads of team 2 never reach a barrier"),
    ];

    for (arch, level) in BUILDS {
        let program: PathBuf = built(arch, level)?;
        let failure = |mistake: &str, parts: &[&str]| {
            let outcome = Run::on_simulator(&program)?.args([mistake]).finish()?;
            ensure!(!outcome.status.success(), "{mistake} passed on {arch} at {level}");
            outcome.said(parts).with_context(|| format!("{mistake} on {arch} at {level}"))
        };
        for (mistake, cause) in crashes {
            let place: String = place_of("gpu-tools/thread-loops.c", &format!("/* {mistake} */"))?;
            failure(mistake, &[cause, &place])?;
        }
        for (mistake, report) in barriers {
            failure(mistake, &[report])?;
        }
        assert_eq!(failure("no-barrier", &[])?.stdout, "loop_with_a_barrier is wrong\n");
    }
    Ok(())
}
