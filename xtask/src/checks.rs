//! `cargo xtask test`.

use anyhow::Result;

use crate::dist::{self, Profile};
use crate::shell::{self, cargo, target};
use crate::{device, setup};

const STABLE: [&str; 3] = ["offramp", "offramp-build", "offramp-plugin"];

const UNPUBLISHED: [&str; 8] = [
    "offramp-*tests",
    "offramp-doubles",
    "xtask",
    "saxpy",
    "reduction",
    "matmul",
    "mandelbrot",
    "algorithms",
];

/// Runs every check. A filter picks tests by name, and leaves out the lints.
pub fn run(filter: Option<&str>) -> Result<()> {
    setup::for_tests()?;
    if filter.is_none() {
        let everything = ["--locked", "--workspace", "--all-targets"];
        shell::run(cargo().args(["fmt", "--all", "--check"]))?;
        shell::run(cargo().arg("check").args(everything))?;
        shell::run(cargo().arg("clippy").args(everything).args(["--", "--deny", "warnings"]))?;
        shell::run(with_loom("clippy").args(["--", "--deny", "warnings"]))?;
        let mut reference = cargo();
        reference.env("RUSTDOCFLAGS", "--deny warnings").args([
            "doc",
            "--locked",
            "--no-deps",
            "--all-features",
        ]);
        shell::run(reference.args(STABLE.map(|name| format!("--package={name}"))))?;
        // Without building each crate again, this still finds a file or version that a package lacks.
        let crates =
            ["package", "--locked", "--quiet", "--allow-dirty", "--no-verify", "--workspace"];
        shell::run(cargo().args(crates).args(UNPUBLISHED.map(|name| format!("--exclude={name}"))))?;
        device::build()?;
        for vendor in device::VENDORS {
            shell::run(vendor.cargo("clippy")?.args([
                "--package=offramp-device*",
                "--package=offramp-kernel",
                "--",
                "--deny",
                "warnings",
            ]))?;
        }
    }
    dist::build(Profile::Release)?;
    dist::build_for_host(Profile::Checked)?;
    shell::run(cargo().args(["test", "--locked", "--workspace", "--no-fail-fast"]).args(filter))?;
    shell::run(with_loom("test").args(filter))
}

/// The runtime's models of its locking, which need its locks replaced by loom's.
fn with_loom(subcommand: &str) -> std::process::Command {
    let mut command = cargo();
    command.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", target("loom"));
    command.args([subcommand, "--locked", "--package", "offramp-runtime", "--test", "locking"]);
    command
}
