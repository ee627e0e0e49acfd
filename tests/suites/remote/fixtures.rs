//! Running `offramp` with servers, on each transport.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use offramp_tests::{Outcome, Program, Run};
use xtask::dist::Profile;
use xtask::remote::{Mpi, Sshd};
use xtask::shell::target;

pub const SCENES: &str = "remote/scenes.c";

/// The build that checks the lock rules and overflow.
const PROFILE: Profile = Profile::Checked;

static SSHD: Mutex<Option<Sshd>> = Mutex::new(None);

/// The command that logs in to the suite's `sshd`, which starts when it is first needed.
pub fn login() -> Result<String> {
    let mut sshd = SSHD.lock().unwrap();
    let started: Sshd = sshd.take().map_or_else(|| Sshd::start(PROFILE), Ok)?;
    Ok(sshd.insert(started).login())
}

pub fn stop_sshd() {
    SSHD.lock().unwrap().take();
}

pub fn host() -> String {
    offramp_system::rank::host_name()
}

pub fn command() -> PathBuf {
    PROFILE.folder().join("bin/offramp")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Ssh,
    Mpi(Mpi),
}

pub const OPEN_MPI: Transport = Transport::Mpi(Mpi::OpenShared);
pub const MPICH: Transport = Transport::Mpi(Mpi::Mpich);
pub const BOTH: [Transport; 2] = [OPEN_MPI, Transport::Ssh];

impl Transport {
    /// `offramp SUBCOMMAND`, with this many servers.
    pub fn offramp(self, subcommand: &str, servers: usize) -> Result<Run> {
        let own: Vec<OsString> = vec![command().into(), subcommand.into()];
        let words: Vec<OsString> = match self {
            Self::Mpi(mpi) => [mpi.launcher(servers + 1), own, vec!["--mpi".into()]].concat(),
            Self::Ssh => {
                let via: [OsString; 2] = ["--via".into(), login()?.into()];
                own.into_iter().chain(std::iter::repeat_n(via, servers).flatten()).collect()
            }
        };
        let run: Run = Run::plain(&words[0]).args(&words[1..]);
        Ok(run
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .env("OFFRAMP_CACHE_DIR", target("test-cache")))
    }

    /// The program, with no device but its servers'.
    pub fn run(self, servers: usize, options: &[&str], program: &Path) -> Result<Run> {
        let run: Run = self.offramp("run", servers)?.args(options).args(["--remote-only", "--"]);
        Ok(run.args([program]).folder(program.parent().unwrap_or(program)))
    }

    /// One of `scenes.c`, with two servers.
    pub fn scene(self, options: &[&str], words: &str) -> Result<Run> {
        Ok(self.run(2, options, &Program::new(SCENES).build()?)?.args(words.split(' ')))
    }

    /// What errors call the first server.
    pub fn first_server(self) -> Result<String> {
        Ok(match self {
            Self::Ssh => format!("{} (`{}`)", host(), login()?),
            Self::Mpi(_) => format!("{} (rank 1)", host()),
        })
    }

    pub fn trial(
        self,
        name: &str,
        test: impl FnOnce(Self) -> Result<()> + Send + 'static,
    ) -> Trial {
        let prefix: &str = match self {
            Self::Ssh => "ssh",
            Self::Mpi(Mpi::OpenShared) => "open-mpi",
            Self::Mpi(Mpi::OpenTcp) => "open-mpi-tcp",
            Self::Mpi(Mpi::Mpich) => "mpich",
        };
        Trial::test(format!("remote/{prefix}/{name}"), move || {
            test(self).map_err(|error| format!("{error:#}").into())
        })
    }
}

/// A trial of each function, which is named after it, on each of the transports.
macro_rules! trials {
    ($($transports:expr => [$($test:ident),* $(,)?]),* $(,)?) => {{
        let mut trials: Vec<libtest_mimic::Trial> = Vec::new();
        $(for transport in $transports {
            trials.extend([$(transport.trial(stringify!($test), $test)),*]);
        })*
        trials
    }};
}
pub(crate) use trials;

/// The processes that a scene has named as its servers.
pub fn servers_of(outcome: &Outcome) -> Result<Vec<i32>> {
    let pids = outcome.stdout.lines().filter_map(|line| line.strip_prefix("server ")?.parse().ok());
    let pids: Vec<i32> = pids.collect();
    ensure!(pids.len() == 2, "{outcome:?}");
    Ok(pids)
}

/// Waits for a scene's servers to end.
pub fn leaves_no_server(outcome: &Outcome) -> Result<()> {
    // A process that has ended has no command line, even before it is reaped.
    let is_there =
        |pid: &i32| !fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
    let mut left: Vec<i32> = servers_of(outcome)?;
    for _ in 0..3000 {
        left.retain(is_there);
        if left.is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    ensure!(left.is_empty(), "the servers {left:?} are still there");
    Ok(())
}
