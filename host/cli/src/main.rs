//! The `offramp` command.

mod devices;
mod installation;
mod run;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::installation::Installation;

/// Runs OpenMP offload programs on Offramp, and shows what they would run on.
#[derive(Parser)]
#[command(name = "offramp", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program with Offramp in place of LLVM's libomptarget
    Run {
        #[command(flatten)]
        selection: Selection,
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
    },
}

#[derive(Args)]
struct Selection {
    /// The plugins to use, in order, such as `cpu` [default: $OFFRAMP_DEVICES, or all]
    #[arg(long = "device", value_name = "PLUGIN", value_delimiter = ',')]
    plugins: Vec<String>,
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let outcome = Installation::find().and_then(|installation| match command {
        Command::Run { selection, command } => {
            run::run(&installation, &selection.plugins, &command)
        }
        Command::Devices { selection, json } => {
            devices::list(&installation, &selection.plugins, json)
        }
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("offramp: error: {error:#}");
        ExitCode::from(2)
    })
}
