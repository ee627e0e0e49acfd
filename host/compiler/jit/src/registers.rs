//! Asking NVIDIA's assembler how many registers a kernel would have.

use std::fs;
use std::process::Command;

use offramp_core::image::gpu::{CodeContents, Vendor};

use crate::{Compilation, Jit, Target, toolkits};

impl Jit {
    /// The registers of each thread of a kernel in NVIDIA's bitcode, which is the first of `images`.
    /// Nothing for AMD's, whose compiler fits any block, or if there is no `ptxas` to ask.
    pub fn registers(&self, images: &[Vec<u8>], kernel: &str) -> Option<u32> {
        /// The oldest GPU that every current toolkit knows.
        const USUAL_ARCH: &str = "sm_80";
        let (image, providers) = images.split_first()?;
        let ptxas = toolkits::cuda(&self.folder).ok()?.join("bin/ptxas");
        let symbols = self.symbols(image).ok().filter(|it| it.vendor == Vendor::Nvidia)?;
        let arch: String = symbols.built_for.unwrap_or_else(|| USUAL_ARCH.into());
        let providers = providers.iter().map(Vec::as_slice);
        let ptx =
            self.compile(Compilation::new(image, providers, Target::Gpu(arch.clone()))).ok()?;

        let folder = tempfile::tempdir().ok()?;
        fs::write(folder.path().join("code.ptx"), ptx.code).ok()?;
        let mut command = Command::new(ptxas);
        command
            .current_dir(&folder)
            .args(["-arch", &arch, "--entry", kernel, "code.ptx", "-o", "cubin"]);
        // The program may reap its own children, so the file and not the status says how it went.
        let _ = command.output();
        let cubin: Vec<u8> = fs::read(folder.path().join("cubin")).ok()?;
        CodeContents::read(&cubin).ok()?.registers.get(kernel).copied()
    }
}
