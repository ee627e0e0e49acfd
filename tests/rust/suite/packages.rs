//! Whole packages: the examples, and a new one that follows the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offramp_jit::{Compilation, Jit, Target};
use offramp_tests::kit::EXAMPLES;
use offramp_tests::{ALGORITHMS, Double, Run};
use serde_json::Value;
use tempfile::TempDir;
use xtask::dist::Profile;
use xtask::shell::{self, cargo, root, target};

use crate::devices::{AMD_ON_SIM, KINDS, Kind, NVIDIA_ON_SIM};

pub fn example(name: &str) -> PathBuf {
    offramp_tests::built_examples().join(name)
}

/// Lets the doubles run the program's ready-made code, if it has any.
pub fn add_twins(program: &Path) -> Result<()> {
    let images = offramp_tests::images_in(program)?;
    let (bitcode, code): (Vec<_>, Vec<_>) = images.iter().partition(|it| it.arch().is_empty());
    for image in code {
        let twin = bitcode.iter().find(|it| it.triple() == image.triple()).context("no bitcode")?;
        Double::add_twin(image.bytes(), twin.bytes())?;
    }
    Ok(())
}

fn ends_well(program: &Path, kind: Kind, folder: &Path) -> Result<()> {
    let outcome = kind.select(Run::plain(program).folder(folder))?.finish()?;
    let last = format!("ok on {}", kind.plugin());
    assert!(
        outcome.status.success() && outcome.stdout.lines().last() == Some(&last),
        "{kind:?}: {outcome:?}"
    );
    Ok(())
}

#[test]
fn the_examples_check_their_results_on_every_device() -> Result<()> {
    ALGORITHMS.iter().try_for_each(|name| add_twins(&example(name)))?;
    for kind in KINDS {
        let folder = TempDir::new()?;
        EXAMPLES
            .iter()
            .chain(&ALGORITHMS)
            .try_for_each(|name| ends_well(&example(name), kind, folder.path()))?;
        assert!(fs::read(folder.path().join("mandelbrot.png"))?.starts_with(b"\x89PNG"));
    }
    Ok(())
}

/// What the JIT makes of the program's bitcode for `arch`.
fn compiled(program: &Path, triple: &str, arch: &str) -> Result<Vec<u8>> {
    let mut images = offramp_tests::images_in(program)?.into_iter();
    let image = images.find(|image| image.triple().starts_with(triple)).context("no such image")?;
    let jit =
        Jit::new(&Profile::Release.lib().join("offramp"), None).map_err(anyhow::Error::msg)?;
    let compiled = jit.compile(Compilation::new(image.bytes(), [], Target::Gpu(arch.into())));
    Ok(compiled.map_err(anyhow::Error::msg)?.code)
}

#[test]
fn the_ptx_of_saxpy_has_no_calls_and_no_local_memory() -> Result<()> {
    let ptx = String::from_utf8(compiled(&example("saxpy"), "nvptx64", "sm_90")?)?;
    assert!(ptx.contains(".entry saxpy$saxpy") && ptx.contains("st.global"), "{ptx}");
    assert!(!["call", ".func", ".local"].iter().any(|word| ptx.contains(word)), "{ptx}");
    Ok(())
}

#[test]
fn the_vendors_back_ends_take_the_examples() -> Result<()> {
    let (folder, ptxas) = (TempDir::new()?, xtask::setup::cuda()?.join("bin/ptxas"));
    for name in EXAMPLES.into_iter().chain(["softmax"]) {
        fs::write(folder.path().join("code.ptx"), compiled(&example(name), "nvptx64", "sm_90")?)?;
        shell::output(Command::new(&ptxas).current_dir(&folder).args(["-arch=sm_90", "code.ptx"]))?;
        for arch in ["gfx942", "gfx1100"] {
            assert!(compiled(&example(name), "amdgcn", arch)?.starts_with(b"\x7fELF"));
        }
    }
    Ok(())
}

/// Writes each block of the manual whose first line is a comment with a file's name.
fn follow_the_manual(package: &Path, url: &str) -> Result<()> {
    let manual = fs::read_to_string(root().join("docs/rust.md"))?;
    fs::create_dir_all(package.join("src"))?;
    for block in manual.split("```").skip(1).step_by(2) {
        let (_, block) = block.split_once('\n').context("a block has no lines")?;
        let name = block.lines().next().unwrap_or_default().trim_start_matches(['#', '/', ' ']);
        if ["Cargo.toml", "build.rs", "src/lib.rs", "src/main.rs"].contains(&name) {
            fs::write(package.join(name), block.replace("OFFRAMP_URL", url))?;
        }
    }
    Ok(())
}

#[test]
fn a_new_package_that_follows_the_manual_runs_on_the_cpu_and_then_on_the_simulator() -> Result<()> {
    let folder = TempDir::with_prefix("with space ")?;
    let (package, url) = (folder.path(), offramp_tests::repository_url()?);
    follow_the_manual(package, &url)?;
    // The same versions, so that cargo need not compile other ones.
    fs::copy(root().join("Cargo.lock"), package.join("Cargo.lock"))?;
    let build = |llvm: &str| {
        shell::output(cargo_in(package, llvm).arg("build")).map(|_| target("debug/squares"))
    };

    let program = build("/nonexistent")?;
    ends_well(&program, Kind::Cpu, package)?;
    NVIDIA_ON_SIM
        .select(Run::plain(&program))?
        .finish()?
        .said(&["no GPU images were built", "install llvm-22"])?;
    let beside_a_gpu = Run::plain(&program).with_double(Double::Cuda)?;
    beside_a_gpu
        .env("OFFRAMP_DEVICES", "cuda,cpu")
        .finish()?
        .said(&["not on cuda device 0", "install llvm-22"])?;

    let program = build("")?;
    [Kind::Cpu, NVIDIA_ON_SIM, AMD_ON_SIM]
        .into_iter()
        .try_for_each(|kind| ends_well(&program, kind, package))?;

    let kernel = fs::read_to_string(package.join("src/lib.rs"))?;
    fs::write(package.join("src/lib.rs"), kernel.replace("* value", "+ value"))?;
    let outcome = NVIDIA_ON_SIM.select(Run::plain(build("")?))?.finish()?;
    outcome.said(&["[2, 4, 6, 8]"]).context("the images did not follow the source")?;

    // These go on in the same package, since each new one would cost a build.
    checks_without_images_and_reports_each_error_once(package, &kernel)?;
    tests_its_own_kernels_on_the_simulator(package, &kernel)
}

fn cargo_in(package: &Path, llvm: &str) -> Command {
    let mut cargo = cargo();
    cargo
        .current_dir(package)
        .env("OFFRAMP_LLVM", llvm)
        .env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
    cargo
}

fn checks_without_images_and_reports_each_error_once(package: &Path, kernel: &str) -> Result<()> {
    let errors = |subcommand: &str, source: String| -> Result<Vec<String>> {
        fs::write(package.join("src/lib.rs"), source)?;
        let output = cargo_in(package, "").args([subcommand, "--message-format=json"]).output()?;
        let lines = output.stdout.split(|&byte| byte == b'\n');
        let messages = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let errors = messages.map(|it| it["message"].clone()).filter(|it| it["level"] == "error");
        let errors: Vec<String> = errors.map(|it| it["rendered"].to_string()).collect();
        ensure!(output.status.success() == errors.is_empty(), "{output:?}");
        Ok(errors)
    };

    let for_gpus_only = format!("{kernel}#[cfg(not(unix))]\nconst WRONG: u8 = \"text\";\n");
    assert_eq!(errors("check", for_gpus_only.clone())?, [""; 0]);
    let found: Vec<String> = errors("build", for_gpus_only)?;
    assert!(
        matches!(&found[..], [it] if it.contains("does not build for nvptx64") && it.contains("WRONG")),
        "{found:?}"
    );

    for subcommand in ["build", "check"] {
        let found: Vec<String> = errors(subcommand, kernel.replace("value * value", "1.5"))?;
        assert!(
            matches!(&found[..], [it] if it.starts_with("\"error[E0308]") && it.contains("src/lib.rs")),
            "{found:?}"
        );
    }

    // What a check leaves behind must not pass for a build.
    errors("check", kernel.into())?;
    shell::output(cargo_in(package, "").arg("build"))?;
    ends_well(&target("debug/squares"), NVIDIA_ON_SIM, package)
}

fn tests_its_own_kernels_on_the_simulator(package: &Path, kernel: &str) -> Result<()> {
    const TESTS: &str = r#"
        #[cfg(any(test, not(unix)))]
        #[kernel]
        fn everywhere(_: &Thread) {}

        #[cfg(test)]
        #[kernel]
        fn in_tests(_: &Thread) {}

        #[kernel]
        pub fn ones(_: &Thread, _values: Disjoint<real::Real>) {}

        #[test]
        fn launches() {
            use offramp::{Error, Grid, Runtime};
            let (device, one) = (Runtime::with_plugins(&["sim"]).best_device().unwrap(), Grid::new(1, 1));
            device.launch(one, everywhere()).unwrap();
            let Err(Error::Image(why)) = device.launch(one, in_tests()) else { panic!() };
            assert!(why.contains("cfg(any(test, not(unix)))"), "{why}");
            let Err(Error::Image(why)) = device.launch(one, ones(&mut device.zeros(4).unwrap())) else { panic!() };
            assert!(why.contains("Disjoint<real::Real>` has `f32`") && why.contains("but `f64`"), "{why}");
        }"#;
    const REAL: &str = r#"#![no_std]
        #[cfg(feature = "single")] pub type Real = f32;
        #[cfg(not(feature = "single"))] pub type Real = f64;"#;

    // Only the host's build gets the dependency's feature.
    let manifest: String = fs::read_to_string(package.join("Cargo.toml"))?
        + "[dependencies.real]\npath = 'real'\n[dev-dependencies.real]\npath = 'real'\nfeatures = ['single']\n";
    fs::create_dir_all(package.join("real/src"))?;
    for (file, text) in [
        ("Cargo.toml", &*manifest),
        (
            "real/Cargo.toml",
            "[package]\nname = 'real'\nedition = '2024'\n[features]\nsingle = []\n",
        ),
        ("real/src/lib.rs", REAL),
        ("src/lib.rs", &format!("{kernel}{TESTS}")),
    ] {
        fs::write(package.join(file), text)?;
    }

    let mut test: Command = cargo_in(package, "");
    let said =
        shell::output(test.env("OFFRAMP_CACHE_DIR", target("test-cache")).args(["test", "--lib"]))?;
    ensure!(said.contains("1 passed"), "{said}");
    Ok(())
}
