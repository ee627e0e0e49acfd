//! The options that bring in other machines' devices, and `offramp serve`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use offramp_plugin::catalog::{self, Opening};
use offramp_plugin_remote::{MpiUse, RemoteSettings};
use offramp_system::{environment, process, rank};

use crate::installation::Installation;

pub const PLUGIN: &str = "remote";

#[derive(Args)]
#[command(group(ArgGroup::new("servers").multiple(true)))]
pub struct Remotes {
    /// Under mpirun or srun, run on rank 0 alone, with the devices of the other ranks
    #[arg(long, group = "servers")]
    pub mpi: bool,
    /// Use the devices of `COMMAND offramp serve`, as in --via 'ssh gpu-box'. It can be repeated
    #[arg(long, group = "servers", value_name = "COMMAND", value_parser = one_line)]
    via: Vec<String>,
    /// Offer none of this machine's devices after the remote ones
    #[arg(long, requires = "servers")]
    remote_only: bool,
    /// How long a server may be silent [default: $OFFRAMP_REMOTE_TIMEOUT, or 60]
    #[arg(long, requires = "servers", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
}

fn one_line(command: &str) -> Result<String, &'static str> {
    let is_usable: bool = !command.trim().is_empty() && !command.contains('\n');
    is_usable.then(|| command.into()).ok_or("it must be one line, such as `ssh gpu-box`")
}

/// What a command line with remote devices comes to.
pub struct RemotePlan {
    pub settings: RemoteSettings,
    /// The program's own plugins, of which `remote` is the first.
    pub selection: Vec<String>,
}

impl Remotes {
    pub fn is_wanted(&self) -> bool {
        self.mpi || !self.via.is_empty()
    }

    pub fn patience(&self) -> Duration {
        self.timeout
            .map_or_else(RemoteSettings::usual_patience, |it| Duration::from_secs(it.into()))
    }

    /// The servers get the same choice of `plugins` as this machine, which need not have them.
    pub fn plan(&self, installation: &Installation, plugins: &[String]) -> Result<RemotePlan> {
        let config = installation.config(&[])?;
        let mut chosen: Vec<String> = match plugins {
            [] => config.selection.clone().unwrap_or_default(),
            named => named.into(),
        };
        chosen.retain(|name| name != PLUGIN);

        let is_local = |name: &String| match catalog::opening(name) {
            _ if self.remote_only => false,
            // The ranks beside this one share out the node's GPUs.
            Opening::ForGpuCode if self.mpi && rank::count_on_node() != Some(1) => false,
            opening => opening != Opening::WhenNamed || !chosen.is_empty(),
        };
        let known: Vec<String> = config.plugin_names();
        let wanted: &[String] = if chosen.is_empty() { &known } else { &chosen };
        let local = wanted.iter().filter(|name| known.contains(name) && is_local(name)).cloned();
        let selection: Vec<String> = [PLUGIN.into()].into_iter().chain(local).collect();

        let via: Vec<OsString> = self.via.iter().map(Into::into).collect();
        let mpi: MpiUse = if self.mpi { MpiUse::Yes } else { MpiUse::No };
        let settings = RemoteSettings { via, mpi, plugins: chosen, patience: self.patience() };
        Ok(RemotePlan { settings, selection })
    }
}

impl RemotePlan {
    /// Sets the variables that the program's runtime reads.
    pub fn apply(&self, installation: &Installation, command: &mut Command) -> Result<()> {
        command
            .envs(self.settings.to_environment())
            .env("OFFRAMP_DEVICES", self.selection.join(","));

        // A Rust program has the other plugins linked in, and looks for this one only where it is told to.
        let folders = environment::paths("OFFRAMP_PLUGIN_PATH").into_iter();
        let own = crate::private::plain_path(&installation.lib, crate::private::Retention::Now)?;
        command.env(
            "OFFRAMP_PLUGIN_PATH",
            std::env::join_paths(folders.chain([own.join("offramp")]))?,
        );
        Ok(())
    }
}

/// The server's program, for the transport that `mode` names.
pub fn server(installation: &Installation, plugins: &[String], mode: &str) -> Command {
    let mut command = Command::new(installation.lib.join("offramp/offramp-worker"));
    command.arg(mode).env_clear().envs(process::environment_without_tools());
    if !plugins.is_empty() {
        command.env("OFFRAMP_DEVICES", plugins.join(","));
    }
    command
}

/// `offramp serve`.
pub fn serve(installation: &Installation, plugins: &[String]) -> Result<ExitCode> {
    ensure!(
        !io::stdin().is_terminal() && !io::stdout().is_terminal(),
        "this talks to a program over its standard streams, which must not be a terminal; \
         it is for `offramp run --via 'ssh HOST'` to start"
    );
    Err(server(installation, plugins, "streams").exec()).context("cannot run the server")
}
