//! `cargo xtask demo`.

use std::time::Instant;

use anyhow::Result;

use crate::compilers::{CPU_OFFLOAD, Clang, llvm_runtime, offloading, require_runtime};
use crate::dist::{self, Profile};
use crate::setup;
use crate::shell::{self, root, target};

pub fn run() -> Result<()> {
    setup::for_programs()?;
    dist::refresh(Profile::Release)?;
    let source = root().join("tests/programs/demo/heat.c");
    let program = target("demo/heat");
    shell::empty_folder(&target("demo"))?;
    shell::output(
        Clang::V22
            .compiler(&source)
            .args(CPU_OFFLOAD)
            .args(["-O2", "-g", "-lm", "-o"])
            .arg(&program),
    )?;

    println!("\nOne binary, built from {} by clang 22:", source.strip_prefix(root())?.display());
    let mut seconds: Vec<f64> = Vec::new();
    for (name, runtime) in [("LLVM 22", llvm_runtime()), ("Offramp", Profile::Release.lib())] {
        require_runtime(&program, &runtime)?;
        let start = Instant::now();
        let result = shell::output(&mut offloading(&program, &runtime))?;
        let took = start.elapsed().as_secs_f64();
        println!(
            "  {name}  {:7.1} ms  {}",
            took * 1e3,
            result.split_whitespace().collect::<Vec<&str>>().join(" ")
        );
        seconds.push(took);
    }
    println!("Offramp was {:.1} times as fast.", seconds[0] / seconds[1]);
    Ok(())
}
