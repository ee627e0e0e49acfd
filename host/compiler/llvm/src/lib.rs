//! The compiler behind Offramp's JIT. It reads one request, and writes the answer and its hash.
//!
//! The process is short-lived and has one thread, so it frees nothing of LLVM's.

#![warn(missing_docs)]

mod assembler;
mod compile;
mod describe;
pub mod embedded;
mod instrument;
mod ir;
mod link;
mod linker;
mod repair;
mod resources;
mod simulate;
mod sycl;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;

use offramp_jit::protocol::{JitJob, JitRequest, REFUSAL};
use offramp_jit::toolkits::LINKERS;
use offramp_system::signal;

pub use self::sycl::builtins::builtin_test;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn answer() -> Result<()> {
    let mut input: Vec<u8> = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let JitRequest { llvm, effort, job } =
        postcard::from_bytes(&input).map_err(|why| format!("the request cannot be read: {why}"))?;
    ir::load(&llvm.library)?;
    let answer = match job {
        JitJob::Symbols(image) => postcard::to_stdvec(&compile::symbols(image)?),
        JitJob::Compile(compilation, math) => {
            postcard::to_stdvec(&compile::compile(&compilation, &math, effort, &llvm.linker)?)
        }
        JitJob::Outline(image) => postcard::to_stdvec(&describe::outline(image)?),
        JitJob::Lower(lowering) => postcard::to_stdvec(&sycl::lower(&lowering, &llvm.linker)?),
    }?;
    Ok(io::stdout().write_all(&[&answer[..], blake3::hash(&answer).as_bytes()].concat())?)
}

/// Makes this process the compiler, and gives its exit status.
pub fn serve() -> u8 {
    // A program that ignores this signal passes that on, and the linker's status would be lost.
    signal::reset(signal::SIGCHLD);
    match answer().and_then(|()| Ok(io::stdout().flush()?)) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("{REFUSAL}{error}");
            1
        }
    }
}

/// If `program` is named as one of [`LINKERS`] or as `ptxas`, stands in for that, and gives the exit status.
pub fn stand_in(program: &Path, arguments: Vec<OsString>) -> Option<u8> {
    let status: Result<u8> = match program.file_name()? {
        name if LINKERS.iter().any(|linker| *linker == name) => linker::link(name, arguments),
        name if name == assembler::NAME => assembler::assemble(program, &arguments),
        _ => return None,
    };
    Some(status.unwrap_or_else(|error| {
        eprintln!("offramp: error: {error}");
        1
    }))
}
