//! Making PTX and code objects at build time, with the compiler that would otherwise run at the first launch.

use std::ffi::{c_char, c_int};
use std::fs;
use std::path::Path;

use offramp_core::image::gpu::Vendor;
use offramp_jit::{Compilation, Jit, Target};

use crate::command::Result;

/// Lets the build script be its own JIT.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static SERVE_AS_JIT: unsafe extern "C" fn(c_int, *const *const c_char) =
    offramp_compiler::embedded::constructor;

/// Compiles the bitcode in `folder` for each architecture, and gives the options that pack the results.
pub fn compile(folder: &Path, archs: &[&str]) -> Result<String> {
    let (jit, mut options) = (Jit::embedded(None)?, String::new());
    for (index, &arch) in archs.iter().enumerate() {
        let triple: &str = vendor_of(arch)?.triple();
        let bitcode: Vec<u8> = fs::read(folder.join(format!("{triple}.bc")))?;
        let compiled = jit
            .compile(Compilation::new(&bitcode, [], Target::Gpu(arch.into())))
            .map_err(|why| format!("the kernels do not compile for {arch}: {why}"))?;
        fs::write(folder.join(format!("{index}.code")), compiled.code)?;
        options += &format!("--image=file={index}.code,triple={triple},arch={arch},producer=rust ");
    }
    Ok(options)
}

pub fn vendor_of(arch: &str) -> Result<Vendor> {
    let unknown = || format!("`{arch}` is not a GPU's architecture, as `sm_80` and `gfx942` are");
    Ok(Vendor::of_arch(arch).ok_or_else(unknown)?)
}
