//! Giving each `#[kernel]` an entry point, which takes its packed arguments as one parameter.

use std::fmt::Write;

use crate::command::Result;
use crate::toolchain::RustTarget;

/// A kernel exports its code under the first, and its signature's text under the second.
const CODE_PREFIX: &str = "__offramp_kernel.";
const SIGNATURE_PREFIX: &str = "@\"__offramp_signature.";

/// One instance of a kernel in a GPU's build.
pub struct Kernel {
    /// Its module and name.
    pub path: String,
    /// As `offramp-kernel` writes it.
    pub signature: String,
    packed_bytes: usize,
    /// Each is 0 if the kernel does not say.
    max_threads: usize,
    min_blocks: usize,
    pub fuses: bool,
}

impl Kernel {
    /// The kernels in the LLVM text `rust`.
    pub fn all_in(rust: &str) -> Result<Vec<Self>> {
        let read = |definition: &str| -> Result<Self> {
            let kernel = Self::read(definition).ok_or_else(|| {
                format!("rustc wrote a kernel's signature in an unknown way: {definition}")
            })?;
            if kernel.path.contains('\\') {
                return Err(format!(
                    "a GPU needs the path of the kernel {} to be ASCII",
                    kernel.path
                )
                .into());
            }
            Ok(kernel)
        };
        rust.lines().filter_map(|line| line.strip_prefix(SIGNATURE_PREFIX)).map(read).collect()
    }

    fn read(definition: &str) -> Option<Self> {
        let (path, rest) = definition.split_once('"')?;
        let signature: String = unescape(rest.split_once(" c\"")?.1.split_once('"')?.0)?;
        let mut header = signature.split(' ').map_while(|word| word.parse::<usize>().ok());
        let (packed_bytes, max_threads) = (header.next()?, header.next()?);
        let (min_blocks, fuses) = (header.next()?, header.next()? != 0);
        Some(Self { path: path.into(), signature, packed_bytes, max_threads, min_blocks, fuses })
    }

    /// Its entry point's. PTX allows no colon in a name.
    pub fn symbol(&self) -> String {
        self.path.replace("::", "$")
    }

    /// The function that has its code, as LLVM's text names it.
    pub fn code(&self) -> String {
        format!("@\"{CODE_PREFIX}{}\"", self.path)
    }

    /// A kernel that gives none must still take any block. Left to itself, NVIDIA's assembler gives one that
    /// can format a message so many registers that only 256 threads fit.
    fn launch_bounds(&self, vendor: RustTarget) -> String {
        const LARGEST_BLOCK: usize = 1024;
        let threads: usize = if self.max_threads == 0 { LARGEST_BLOCK } else { self.max_threads };
        match (threads, self.min_blocks, vendor.is_nvidia()) {
            (threads, 0, true) => format!(r#""nvvm.maxntid"="{threads}""#),
            (threads, blocks, true) => {
                format!(r#""nvvm.maxntid"="{threads}" "nvvm.minctasm"="{blocks}""#)
            }
            (threads, _, false) => format!(r#""amdgpu-flat-work-group-size"="1,{threads}""#),
        }
    }
}

/// LLVM writes an unusual byte as a backslash and two digits.
fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('\\');
    let mut bytes: Vec<u8> = parts.next()?.into();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

/// The LLVM text that defines the kernels' entry points, and what their code imports.
pub fn glue(vendor: RustTarget, kernels: &[Kernel]) -> Result<String> {
    // NVIDIA's code generator has no logarithm but its own.
    let (convention, pointer, passing, flatten, log2) = match vendor.is_nvidia() {
        true => ("ptx_kernel", "ptr", "byval", "bitcast", "llvm.nvvm.lg2.approx.f"),
        false => ("amdgpu_kernel", "ptr addrspace(4)", "byref", "addrspacecast", "llvm.log2.f32"),
    };
    let mut glue: String = include_str!("../glue/kernels.ll").replace("${LOG2}", log2);

    for kernel in kernels {
        let (name, code, size) = (kernel.symbol(), kernel.code(), kernel.packed_bytes);
        let bounds: String = kernel.launch_bounds(vendor);
        writeln!(
            glue,
            "declare void {code}(ptr, ptr)\n\
             define protected {convention} void @\"{name}\"({pointer} {passing}([{size} x i8]) align 16 %packed) convergent nounwind {bounds} {{\n  \
             %flat = {flatten} {pointer} %packed to ptr\n  \
             call void {code}(ptr %flat, ptr addrspacecast (ptr addrspace(3) @__offramp_shared to ptr)) alwaysinline convergent\n  \
             ret void\n}}"
        )?;
    }
    Ok(glue)
}
