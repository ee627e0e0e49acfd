//! What each rank does under `--mpi`.
//!
//! The command stays as the parent of the rank's real process. For a server, it names the host if that
//! dies. For the program, it sends the servers away if the program has never joined the job.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use offramp_core::image::elf::{Elf, Import};
use offramp_plugin_remote::{MpiUse, RemoteDevices, RemoteSettings, USES_MPI};
use offramp_system::signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use offramp_system::{rank, stderr};

use crate::installation::Installation;
use crate::remote::{self, Remotes};

/// MPI libraries would print a backtrace of their own after each error that Offramp has explained.
const NO_BACKTRACES: [(&str, &str); 2] =
    [("OMPI_MCA_opal_signal", ""), ("UCX_HANDLE_ERRORS", "none")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RankRole {
    Server,
    /// Rank 0, as the launcher started it.
    Supervisor,
    /// Its child, which is to become the program.
    Program,
}

pub fn role() -> Result<RankRole> {
    if env::var_os(rank::MPI_TICKET).is_some() {
        return Ok(RankRole::Program);
    }
    let rank: u32 = rank::in_job().context(
        "--mpi needs a launcher and at least two ranks, as in `mpirun -n 3 offramp run --mpi -- ./app`",
    )?;
    Ok(if rank == 0 { RankRole::Supervisor } else { RankRole::Server })
}

/// Starts a child that does not outlive this process.
fn spawn(mut command: Command) -> Result<Child> {
    command.envs(NO_BACKTRACES.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    offramp_system::process::end_with_parent(&mut command);
    command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// As a shell reports it.
fn code_of(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8)
}

pub fn serve(
    installation: &Installation,
    plugins: &[String],
    remotes: &Remotes,
) -> Result<ExitCode> {
    let mut command: Command = remote::server(installation, plugins, "rank");
    command.envs([RemoteSettings::timeout_variable(remotes.patience())]);
    let mut server: Child = spawn(command)?;
    [SIGUSR1, SIGUSR2].into_iter().for_each(signal::ignore);

    let status: ExitStatus = server.wait()?;
    if !status.success() {
        stderr::error(format_args!("the server on {} has died ({status})", rank::host_name()));
    }
    Ok(code_of(status))
}

/// Runs this same command line again, with a ticket.
pub fn supervise(settings: RemoteSettings) -> Result<ExitCode> {
    let ticket = tempfile::Builder::new().prefix("offramp-mpi-").tempfile()?.into_temp_path();
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(rank::MPI_TICKET, &ticket);
    let mut program: Child = spawn(command)?;
    // A launcher signals both processes, and the program may want time to save its work.
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter().for_each(signal::ignore);

    let status: ExitStatus = program.wait()?;
    if ticket.close().is_ok() {
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().for_each(signal::reset);
        let servers =
            RemoteDevices::new(RemoteSettings { via: Vec::new(), mpi: MpiUse::Yes, ..settings });
        servers.reach()?;
        servers.leave();
    }
    Ok(code_of(status))
}

/// The plugin checks too, but starts only in a program that has device code.
pub fn refuse_mpi_program(program: &OsStr) -> Result<()> {
    let folders: Vec<PathBuf> = match program.as_encoded_bytes().contains(&b'/') {
        true => vec![PathBuf::new()],
        false => env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let read = |folder: &PathBuf| fs::read(Path::new(folder).join(program)).ok();
    let bytes: Vec<u8> = folders.iter().find_map(read).unwrap_or_default();

    let imports: Vec<Import<'_>> =
        Elf::parse(&bytes).and_then(|it| it.imports()).unwrap_or_default();
    let starts_mpi = |it: &Import<'_>| it.name.to_ascii_lowercase().starts_with(b"mpi_init");
    ensure!(!imports.iter().any(starts_mpi), USES_MPI);
    Ok(())
}
