//! The compiler behind Offramp's JIT, as a program of its own.

fn main() -> std::process::ExitCode {
    offramp_jit::serve().into()
}
