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
        toolkits::cuda(&self.folder).ok()?;
        let symbols = self.symbols(image).ok().filter(|it| it.vendor == Vendor::Nvidia)?;
        let arch: String = symbols.built_for.unwrap_or_else(|| USUAL_ARCH.into());
        let providers = providers.iter().map(Vec::as_slice);
        let ptx =
            self.compile(Compilation::new(image, providers, Target::Gpu(arch.clone()))).ok()?;

        // The assembler keeps a kernel that is bound to the largest block within that, and asking it is slow.
        let text = String::from_utf8_lossy(&ptx.code);
        let heading =
            text.split_once(&format!(".entry {kernel}(")).and_then(|it| it.1.split('{').next());
        if heading.is_some_and(|heading| heading.contains(".maxntid 1024")) {
            return None;
        }
        self.assembled_registers(&ptx.code, &arch, kernel).ok()
    }

    /// The registers that `ptxas` gives each thread of a kernel in `ptx`, or why that is not known.
    pub fn assembled_registers(&self, ptx: &[u8], arch: &str, kernel: &str) -> Result<u32, String> {
        let ptxas = toolkits::cuda(&self.folder)?.join("bin/ptxas");
        let folder = tempfile::tempdir().map_err(|why| why.to_string())?;
        fs::write(folder.path().join("code.ptx"), ptx).map_err(|why| why.to_string())?;
        let mut command = Command::new(ptxas);
        command
            .current_dir(&folder)
            .args(["-arch", arch, "--entry", kernel, "code.ptx", "-o", "cubin"]);

        // The program may reap its own children, so the file and not the status says how it went.
        let said: Vec<u8> = command.output().map(|it| it.stderr).unwrap_or_default();
        let cubin: Option<Vec<u8>> = fs::read(folder.path().join("cubin")).ok();
        cubin
            .and_then(|cubin| CodeContents::read(&cubin).ok()?.registers.get(kernel).copied())
            .ok_or_else(|| format!("ptxas failed: {}", String::from_utf8_lossy(&said).trim()))
    }
}
