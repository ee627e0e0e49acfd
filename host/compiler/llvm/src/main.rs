//! The compiler behind Offramp's JIT, as a program of its own. Under a linker's name, it stands in for that.

use std::path::PathBuf;

fn main() -> std::process::ExitCode {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next().unwrap_or_default());
    offramp_compiler::stand_in(&program, words.collect())
        .unwrap_or_else(offramp_compiler::serve)
        .into()
}
