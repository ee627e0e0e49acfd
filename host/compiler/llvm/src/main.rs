//! The compiler behind Offramp's JIT, as a program of its own. Under a linker's name, it stands in for that.

use std::path::PathBuf;

use offramp_jit::toolkits::LINKERS;

fn main() -> std::process::ExitCode {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next().unwrap_or_default());
    match program.file_name().filter(|name| LINKERS.iter().any(|linker| linker == name)) {
        Some(name) => offramp_compiler::link(name, words.collect()).into(),
        None => offramp_compiler::serve().into(),
    }
}
