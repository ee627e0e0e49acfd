//! `offramp-worker`: a worker's server, with the checker's watchpoints.
//!
//! With `streams` or `rank`, it serves a program on another machine.
//! With `locate` or `stack`, the program only turns addresses in files into source lines.

mod watchpoints;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use offramp_worker::server::{self, remote};

use crate::watchpoints::Watchpoints;

/// What libomp asks for when a kernel calls `omp_get_num_devices`.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> i32 {
    server::device_count()
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.split_first() {
        // SAFETY: only a host starts the program with this word, and it has done nothing else.
        Some((mode, [])) if mode == "serve" => unsafe { server::serve::<Watchpoints>() },
        // SAFETY: the program has done nothing else.
        Some((mode, [])) if mode == "streams" => unsafe { remote::serve_streams::<Watchpoints>() },
        // SAFETY: likewise.
        Some((mode, [])) if mode == "rank" => unsafe { remote::serve_rank::<Watchpoints>() },
        Some((mode, frames)) if mode == "locate" => {
            let line = offramp_lines::in_files(frames).unwrap_or_default();
            std::io::stdout().write_all(line.as_bytes())
        }
        Some((mode, frames)) if mode == "stack" => {
            std::io::stdout().write_all(offramp_lines::stack_in_files(frames).as_bytes())
        }
        _ => Err(std::io::Error::other("only Offramp's runtime runs this program")),
    };

    if let Err(why) = outcome {
        eprintln!("offramp-worker: error: {why}");
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}
