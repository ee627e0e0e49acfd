//! The cost of remote devices, beside a bare ping-pong on the same transport, in turns.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Instant;

use anyhow::{Context, Result};
use offramp_worker::transport::frame::{FrameKind, FrameReceiver};
use offramp_worker::transport::stream::StreamReceiver;

use super::{Mpi, Sshd};
use crate::compilers::{CPU_OFFLOAD, Clang};
use crate::dist::Profile;
use crate::setup;
use crate::shell::{self, root, target};

/// The name that chooses this benchmark.
pub const SCENARIO: &str = "remote";

/// What `speed.c` maps in and out in its scenario `arrays`, and copies in `bulk`.
const ARRAY_BYTES: usize = 8 * 16 * size_of::<f64>();
const BULK_BYTES: usize = 64 << 20;

const NAPPING_RANKS: usize = 32;

#[derive(Clone, Copy)]
enum Transport<'a> {
    Mpi(Mpi),
    Ssh(&'a Sshd),
}

struct Programs {
    speed: PathBuf,
    ping_pong: PathBuf,
}

/// Prints the figures, and gives the names of those that miss their targets.
pub fn run(rounds: usize) -> Result<Vec<String>> {
    setup::for_remote()?;
    let folder: PathBuf = target("remote-bench");
    shell::empty_folder(&folder)?;
    let programs = Programs {
        speed: compile(&folder, "speed", &CPU_OFFLOAD)?,
        ping_pong: compile(&folder, "ping-pong", &Mpi::compiler_flags())?,
    };
    let sshd = Sshd::start(Profile::Release)?;

    println!("{:34}{:>12}{:>12}{:>8}{:>8}", "remote", "bare µs", "Offramp µs", "ratio", "target");
    let mut short: Vec<String> = Vec::new();
    let mut row = |name: String, most: Option<f64>, pair: &dyn Fn() -> Result<[f64; 2]>| {
        let pairs: Vec<[f64; 2]> = (0..rounds).map(|_| pair()).collect::<Result<_>>()?;
        let [bare, offramp] = [0, 1].map(|side| median(&pairs, |pair| pair[side]) / 1e3);
        let ratio: f64 = median(&pairs, |[bare, offramp]| offramp / bare);
        let limit: String = most.map(|it| it.to_string()).unwrap_or_default();
        println!("{name:34}{bare:12.1}{offramp:12.1}{ratio:8.2}{limit:>8}");
        short.extend(most.is_some_and(|most| ratio > most).then_some(name));
        anyhow::Ok(())
    };

    let transports: [(&str, Transport<'_>); 3] = [
        ("MPI, TCP", Transport::Mpi(Mpi::OpenTcp)),
        ("MPI, shared memory", Transport::Mpi(Mpi::OpenShared)),
        ("ssh", Transport::Ssh(&sshd)),
    ];
    for (title, transport) in transports {
        // 80% of the bandwidth is 1.25 times the time.
        let for_bulk: Option<f64> = matches!(transport, Transport::Mpi(_)).then_some(1.25);
        for (scenario, bytes, most) in [
            ("resident", 8, Some(1.5)),
            ("arrays", ARRAY_BYTES, Some(1.5)),
            ("bulk", BULK_BYTES, for_bulk),
        ] {
            let offramp = || numbers(&mut transport.run(1, &programs.speed, scenario));
            let pair = || Ok([transport.bare(&programs, bytes)?, offramp()?[0]]);
            row(format!("{title}: {scenario}"), most, &pair)?;
        }
    }

    let napping = || {
        let mut job = Transport::Mpi(Mpi::OpenShared).run(NAPPING_RANKS, &programs.speed, "naps");
        <[f64; 2]>::try_from(numbers(&mut job)?).ok().context("`naps` prints two times")
    };
    row(format!("MPI: 1 and {NAPPING_RANKS} nowait naps"), Some(1.25), &napping)?;

    let [few, many] = [10, 1000].map(|kernels| requests_to_load(&folder, kernels));
    let (few, many): (usize, usize) = (few?, many?);
    println!("requests of a run that loads 10 kernels: {few}; 1,000 kernels: {many}");
    short.extend((many > few).then(|| "loading".into()));
    Ok(short)
}

fn compile(folder: &Path, name: &str, flags: &[impl AsRef<str>]) -> Result<PathBuf> {
    let (sources, output) = (root().join("tests/programs"), folder.join(name));
    let mut compiler: Command = Clang::V22.compiler(&sources.join(format!("remote/{name}.c")));
    compiler.arg("-O2").arg("-I").arg(&sources).args(flags.iter().map(AsRef::as_ref));
    shell::output(compiler.arg("-o").arg(&output)).map(|_| output)
}

fn command_of(words: Vec<OsString>) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("OMP_TARGET_OFFLOAD", "mandatory");
    command
}

/// The nanoseconds that a program prints.
fn numbers(command: &mut Command) -> Result<Vec<f64>> {
    let text: String = shell::output(command)?;
    let numbers: Option<Vec<f64>> = text.split_whitespace().map(|it| it.parse().ok()).collect();
    numbers.filter(|it| !it.is_empty()).with_context(|| format!("`{text}` is not a time"))
}

fn median(pairs: &[[f64; 2]], of: impl Fn([f64; 2]) -> f64) -> f64 {
    let mut values: Vec<f64> = pairs.iter().copied().map(of).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Transport<'_> {
    fn run(self, servers: usize, program: &Path, scenario: &str) -> Command {
        let offramp: OsString = Profile::Release.folder().join("bin/offramp").into();
        let mut command: Command = command_of(match self {
            Self::Mpi(mpi) => {
                [mpi.launcher(servers + 1), vec![offramp, "run".into(), "--mpi".into()]].concat()
            }
            Self::Ssh(sshd) => vec![offramp, "run".into(), "--via".into(), sshd.login().into()],
        });
        command.args(["--device", "cpu", "--remote-only", "--"]).arg(program).arg(scenario);
        command
    }

    /// The nanoseconds that it takes to send so many bytes and then to get them back.
    fn bare(self, programs: &Programs, bytes: usize) -> Result<f64> {
        let sshd: &Sshd = match self {
            Self::Ssh(sshd) => sshd,
            Self::Mpi(mpi) => {
                let mut job: Command = command_of(mpi.launcher(2));
                return Ok(numbers(job.arg(&programs.ping_pong).arg(bytes.to_string()))?[0]);
            }
        };

        let (mut socket, theirs) = UnixStream::pair()?;
        let script: String =
            format!("{} '{}' {bytes} echo", sshd.login(), programs.ping_pong.display());
        let mut echo: Child = Command::new("sh")
            .args(["-c", &script])
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .spawn()?;
        let mut buffer: Vec<u8> = vec![1; bytes];
        let mut trip = || socket.write_all(&buffer).and_then(|()| socket.read_exact(&mut buffer));
        trip()?;

        let (began, mut trips): (Instant, u32) = (Instant::now(), 0);
        while began.elapsed().as_secs_f64() < 0.2 {
            trip()?;
            trips += 1;
        }
        let time: f64 = (began.elapsed() / trips).as_nanos() as f64;
        drop(socket);
        echo.wait().map(|_| time).map_err(Into::into)
    }
}

/// How many requests a server gets from a program with this many kernels, which launches one.
fn requests_to_load(folder: &Path, kernels: usize) -> Result<usize> {
    let flags = [CPU_OFFLOAD[0], CPU_OFFLOAD[1], "-O0", &format!("-DKERNELS={kernels}")];
    let (program, record) = (compile(folder, "many-kernels", &flags)?, folder.join("requests"));
    let mut run: Command = command_of(vec![Profile::Release.folder().join("bin/offramp").into()]);
    run.args(["run", "--remote-only", "--via", &recording_via(&record), "--"]).arg(program);
    shell::output(&mut run)?;
    requests_in(&record).and_then(|count| Ok(fs::remove_file(record).map(|()| count)?))
}

/// A `--via` whose server is on this machine, and which copies all that the server is sent to `record`.
pub fn recording_via(record: &Path) -> String {
    let bin: PathBuf = Profile::Release.folder().join("bin");
    format!("tee '{}' | PATH='{}'", record.display(), bin.display())
}

/// No run has more round trips than this.
pub fn requests_in(record: &Path) -> Result<usize> {
    let mut frames = StreamReceiver::of_bytes(File::open(record)?);
    let (mut count, mut bytes): (usize, Vec<u8>) = (0, Vec::new());
    while let Ok(header) = frames.header() {
        count += usize::from(frames.whole(header, &mut bytes) == Ok(FrameKind::Message));
    }
    Ok(count)
}
