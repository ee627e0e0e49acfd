//! Every kind of device, and running the same tests on each.

use std::env;

use anyhow::Result;
use offramp::{Device, Runtime};
use offramp_tests::{Double, Outcome, Run};
use xtask::dist::Profile;
use xtask::remote::{Mpi, Sshd};
use xtask::shell::target;

const EXPECTED: &str = "EXPECTED_PLUGIN";

/// The device that this process is to test.
pub fn device() -> Device {
    let plugin = env::var(EXPECTED).unwrap_or("cpu".into());
    let device = Runtime::with_plugins(&[&plugin]).best_device().unwrap();
    assert_eq!(device.plugin(), plugin);
    device
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Cpu,
    Simulated(&'static str),
    Doubled(Double),
}

pub const NVIDIA_ON_SIM: Kind = Kind::Simulated("nvidia");
pub const AMD_ON_SIM: Kind = Kind::Simulated("amd");
pub const KINDS: [Kind; 5] =
    [Kind::Cpu, NVIDIA_ON_SIM, AMD_ON_SIM, Kind::Doubled(Double::Cuda), Kind::Doubled(Double::Hip)];

impl Kind {
    pub fn plugin(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Simulated(_) => "sim",
            Self::Doubled(double) => double.plugin(),
        }
    }

    pub fn select(self, run: Run) -> Result<Run> {
        let run = run.env("OFFRAMP_CACHE_DIR", target("test-cache"));
        let run = run.env("OFFRAMP_DEVICES", self.plugin()).env(EXPECTED, self.plugin());
        Ok(match self {
            Self::Cpu => run,
            Self::Simulated(vendor) => run.env("OFFRAMP_SIM_VENDOR", vendor),
            Self::Doubled(double) => run.with_double(double)?,
        })
    }
}

/// Runs some of these tests in a child, on that kind of device.
pub fn passing(kind: Kind, filter: &[&str]) -> Result<Outcome> {
    let run =
        Run::plain(env::current_exe()?).args(filter).args(["--nocapture", "--test-threads=1"]);
    let outcome = kind.select(run)?.finish()?;
    let has_passed = outcome.status.success() && !outcome.stdout.contains(" 0 passed");
    assert!(has_passed, "{}\n{}", outcome.stdout, outcome.stderr);
    Ok(outcome)
}

fn passes_everything(kind: Kind) -> Result<()> {
    // A fault ends a GPU's context, so that test has a process of its own.
    let outcome = passing(kind, &["anywhere::a_panic"])?;
    assert!(!outcome.stderr.contains("panicked"), "a caught panic was printed: {}", outcome.stderr);
    let outcome = passing(kind, &["anywhere::", "--skip=a_panic"])?;
    let greeting = format!("before\n100% of thread 3 says 2.5 {:->300}\nafter\n", "é");
    assert!(outcome.stdout.contains(&greeting), "{}", outcome.stdout);
    Ok(())
}

#[test]
fn on_the_cpu() -> Result<()> {
    passes_everything(Kind::Cpu)
}

#[test]
fn on_simulated_nvidia() -> Result<()> {
    passes_everything(NVIDIA_ON_SIM)
}

#[test]
fn on_simulated_amd() -> Result<()> {
    passes_everything(AMD_ON_SIM)
}

#[test]
fn on_a_remote_simulator() -> Result<()> {
    let (sshd, command) =
        (Sshd::start(Profile::Release)?, Profile::Release.folder().join("bin/offramp"));
    let launcher = Mpi::OpenShared.launcher(2);
    let over_mpi =
        Run::plain(&launcher[0]).args(&launcher[1..]).args([&command]).args(["run", "--mpi"]);
    for run in [over_mpi, Run::plain(&command).args(["run", "--via", &sshd.login()])] {
        let run =
            run.args(["--device", "sim", "--"]).args([env::current_exe()?]).args(["anywhere::"]);
        let outcome =
            run.env("OFFRAMP_CACHE_DIR", target("test-cache")).env(EXPECTED, "remote").finish()?;
        assert!(outcome.status.success() && !outcome.stdout.contains(" 0 passed"), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn through_the_cuda_double() -> Result<()> {
    passes_everything(Kind::Doubled(Double::Cuda))
}

#[test]
fn through_the_hip_double() -> Result<()> {
    passes_everything(Kind::Doubled(Double::Hip))
}
