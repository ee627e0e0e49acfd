//! The `offramp` command.

mod bundle;
mod cache;
mod check;
mod devices;
mod disassemble;
mod flags;
mod inspect;
mod installation;
mod launch;
mod manuals;
mod private;
mod ranks;
mod remote;
mod report;
mod run;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use offramp_system::stderr;

use crate::installation::Installation;
use crate::private::Retention;
use crate::remote::Remotes;

/// Runs OpenMP offload programs on Offramp, and shows what they would run on.
#[derive(Parser)]
#[command(name = "offramp", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program with Offramp in place of LLVM's libomptarget
    Run {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        tools: run::ToolOptions,
        #[command(flatten)]
        remotes: Remotes,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// List the devices that a program would see, and the plugins that are skipped
    Devices {
        #[command(flatten)]
        selection: Selection,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        remotes: Remotes,
    },
    /// Offer this machine's devices over standard input and output, for --via
    Serve {
        #[command(flatten)]
        selection: Selection,
    },
    /// Show what device code files hold
    Inspect(inspect::InspectOptions),
    /// Show a kernel's PTX or AMD code, and its registers
    Disassemble(disassemble::DisassembleOptions),
    /// Run one kernel of a file, on arrays in .npy files
    Launch(launch::LaunchOptions),
    /// Merge profiles, such as those of a job's ranks, and print them or make a page of them
    Report(report::MergeOptions),
    /// Print the compiler flags that build a program for a device
    Flags(flags::Choice),
    /// Look after the JIT's cache
    #[command(subcommand)]
    Cache(cache::CacheAction),
}

#[derive(Args)]
struct Selection {
    /// The plugins to use, in order, such as `cpu` [default: $OFFRAMP_DEVICES, or all]
    #[arg(long = "device", value_name = "PLUGIN", value_delimiter = ',')]
    plugins: Vec<String>,
}

/// A reader that has gone away, as `head` does, is no error.
fn print(text: &str) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn obey() -> anyhow::Result<ExitCode> {
    if let [_, option, share] = &std::env::args_os().collect::<Vec<OsString>>()[..]
        && option == manuals::OPTION
    {
        return manuals::write(CommandLine::command(), share.as_ref());
    }
    let command = CommandLine::parse().command;
    let need =
        if matches!(command, Command::Flags(_)) { Retention::Lasting } else { Retention::Now };
    Installation::find(need).and_then(|installation| match command {
        Command::Run { selection, tools, remotes, command } => {
            run::run(&installation, &selection.plugins, &tools, &remotes, &command)
        }
        Command::Devices { selection, json, remotes } => {
            devices::list(&installation, &selection.plugins, &remotes, json)
        }
        Command::Serve { selection } => remote::serve(&installation, &selection.plugins),
        Command::Inspect(request) => inspect::run(&installation, &request),
        Command::Disassemble(request) => disassemble::run(&installation, &request),
        Command::Launch(request) => launch::run(&installation, &request),
        Command::Report(request) => report::merge(&request),
        Command::Flags(choice) => print(&(flags::line(&installation, &choice)? + "\n")),
        Command::Cache(action) => cache::run(action),
    })
}

fn main() -> ExitCode {
    obey().unwrap_or_else(|error| {
        stderr::error(format_args!("{error:#}"));
        ExitCode::from(2)
    })
}
