//! `cargo xtask soak`: a long run that must stay level in memory and descriptors.

use anyhow::Result;

use crate::compilers::{CPU_OFFLOAD, Clang, offloading, require_runtime};
use crate::dist::{self, Profile};
use crate::setup;
use crate::shell::{self, root, target};

pub fn run(seconds: u32) -> Result<()> {
    setup::for_programs()?;
    dist::refresh(Profile::Release)?;
    let programs = root().join("tests/programs");
    let folder = target("soak");
    shell::empty_folder(&folder)?;
    for (source, options) in
        [("main.c", "-ldl -o main"), ("libwork.c", "-fPIC -shared -o libwork.so")]
    {
        let mut compiler = Clang::V22.compiler(&programs.join("soak").join(source));
        compiler.current_dir(&folder).args(CPU_OFFLOAD).args(["-O2", "-I"]).arg(&programs);
        shell::output(compiler.args(options.split(' ')))?;
    }
    let program = folder.join("main");
    let runtime = Profile::Release.lib();
    require_runtime(&program, &runtime)?;
    shell::run(offloading(&program, &runtime).arg(seconds.to_string()))
}
