//! `offramp run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Args;
use offramp_system::stderr;

use crate::check::Checking;
use crate::installation::Installation;
use crate::private::{self, Retention};
use crate::ranks::{self, RankRole};
use crate::remote::Remotes;
use crate::report::is_sarif;

/// Each sets a variable that the drop-in library reads. A Rust program reads them too.
#[derive(Args)]
pub struct ToolOptions {
    #[command(flatten)]
    checking: Checking,
    /// At exit, print the time, calls and bytes of each kernel and variable, and any waste
    #[arg(long)]
    profile: bool,
    /// Write FILE: the checker's findings if that ends in .sarif, a page of the profile if in .html, and otherwise the profile as JSON. It can be repeated
    #[arg(long, value_name = "FILE")]
    report: Vec<PathBuf>,
    /// Write every construct, copy and kernel to FILE, as a Chrome trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Under mpirun or srun, give each rank on a node its own default device
    #[arg(long)]
    bind_rank: bool,
}

impl ToolOptions {
    fn apply(&self, plugins: &[String], command: &mut Command) -> Result<()> {
        let switches = [("OFFRAMP_PROFILE", self.profile), ("OFFRAMP_BIND_RANK", self.bind_rank)];
        command.envs(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| (name, "1")));
        if let Some(file) = &self.trace {
            command.env("LIBOMPTARGET_PROFILE", output_path(file, "trace")?);
        }

        let files = self.report.iter().map(|file| output_path(file, "report"));
        let files: Vec<PathBuf> = files.collect::<Result<_>>()?;
        let (findings, files): (Vec<PathBuf>, Vec<PathBuf>) =
            files.into_iter().partition(|file| is_sarif(file));
        self.checking.apply(plugins, &findings, command)?;
        if !files.is_empty() {
            let list =
                std::env::join_paths(files).context("a report's path cannot have a colon")?;
            command.env("OFFRAMP_PROFILE_REPORT", list);
        }
        Ok(())
    }
}

/// Finds out now, and not after a long run, that a file has no folder to go in.
fn output_path(file: &Path, what: &str) -> Result<PathBuf> {
    let refusal = format!("cannot write the {what} {}", file.display());
    let file: PathBuf = path::absolute(file).context(refusal.clone())?;
    ensure!(!file.is_dir(), "{refusal}: it is a folder");
    let folder: &Path = file.parent().unwrap_or(&file);
    ensure!(folder.is_dir(), "{refusal}: there is no folder {}", folder.display());
    Ok(file)
}

/// Becomes the program, so that its exit status and signals are the caller's to see.
pub fn run(
    installation: &Installation,
    plugins: &[String],
    tools: &ToolOptions,
    remotes: &Remotes,
    words: &[OsString],
) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().context("no program is named")?;
    ensure!(!(tools.checking.check && remotes.is_wanted()), "--check runs only on this machine");
    ensure!(
        !(tools.bind_rank && remotes.mpi),
        "--bind-rank is for a program that runs on every rank"
    );
    match remotes.mpi.then(ranks::role).transpose()? {
        Some(RankRole::Server) => return ranks::serve(installation, plugins, remotes),
        Some(RankRole::Supervisor) => {
            return ranks::supervise(remotes.plan(installation, plugins)?.settings);
        }
        Some(RankRole::Program) => ranks::refuse_mpi_program(program)?,
        None => {}
    }

    let mut command = Command::new(program);
    command.args(arguments).env("LD_PRELOAD", preload_list(installation, tools)?);
    if remotes.is_wanted() {
        remotes.plan(installation, plugins)?.apply(installation, &mut command)?;
    } else if !plugins.is_empty() {
        installation.config(plugins)?;
        command.env("OFFRAMP_DEVICES", plugins.join(","));
    }
    tools.apply(plugins, &mut command)?;
    command.env("ASAN_OPTIONS", sanitizer_options());
    command.env("OFFRAMP_RUN_PID", std::process::id().to_string());
    let error = command.exec();
    stderr::error(format_args!("cannot run {}: {error}", program.display()));
    // As a shell reports these two cases.
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}

/// AddressSanitizer's shared library refuses to start unless it is the first, in case another has taken its
/// functions. The drop-in library takes none. The user's own options come later, and so win.
fn sanitizer_options() -> OsString {
    let own = std::env::var_os("ASAN_OPTIONS").filter(|options| !options.is_empty());
    let all: Vec<OsString> = ["verify_asan_link_order=0".into()].into_iter().chain(own).collect();
    all.join(":".as_ref())
}

/// Preloading beats an RPATH, which `LD_LIBRARY_PATH` does not. The empty libraries stand for the
/// other compilers' sonames, so that the loader does not go on to look for LLVM's.
fn preload_list(installation: &Installation, tools: &ToolOptions) -> Result<OsString> {
    let installation =
        Installation { lib: private::plain_path(&installation.lib, Retention::Now)? };
    let folder = installation.lib.join("offramp/sonames");
    let stand_ins =
        folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut libraries: Vec<PathBuf> = vec![installation.drop_in()];
    libraries.extend(
        tools.checking.check.then(|| installation.lib.join("offramp/libofframp_interposer.so")),
    );
    for entry in stand_ins {
        libraries.push(entry?.path());
    }
    // The user's come first, since a sanitizer's library insists on that.
    let inherited = std::env::var_os("LD_PRELOAD").filter(|list| !list.is_empty());
    let list: Vec<OsString> =
        inherited.into_iter().chain(libraries.into_iter().map(Into::into)).collect();
    Ok(list.join(":".as_ref()))
}
