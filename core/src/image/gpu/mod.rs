//! Reading finished GPU code: what it is built for, and the kernels and variables in it.
//!
//! Each reader takes plain bytes, and time in proportion to them.

mod arch;
pub mod code_object;
mod cubin;
pub mod fatbinary;
mod message_pack;
pub(super) mod ptx;
pub mod stack;
mod vendor;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use object::elf;
use object::read::elf::Sym;

pub use self::arch::{fit, max_block_threads};
pub use self::vendor::{Vendor, warp_size_of};
use super::elf::{ENDIAN, Elf, machine_of};
use super::{Allowance, Format, ImageError};

/// The most parameters that a kernel may have. No driver takes more bytes of them than this.
const MAX_PARAMETERS: usize = 32 << 10;

/// An encoding of finished code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeKind {
    /// NVIDIA's machine code.
    Cubin,
    /// NVIDIA's portable assembly.
    Ptx,
    /// Several of those two.
    Fatbinary,
    /// AMD's machine code.
    CodeObject,
}

impl CodeKind {
    /// What `bytes` start like.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match Format::of(bytes) {
            Format::Elf => match machine_of(bytes)? {
                elf::EM_CUDA => Some(Self::Cubin),
                elf::EM_AMDGPU => Some(Self::CodeObject),
                _ => None,
            },
            Format::Fatbinary => Some(Self::Fatbinary),
            Format::Ptx => Some(Self::Ptx),
            _ => None,
        }
    }

    /// Whose GPUs run it.
    pub fn vendor(self) -> Vendor {
        if self == Self::CodeObject { Vendor::Amd } else { Vendor::Nvidia }
    }
}

/// What is in a cubin, some PTX or a code object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeContents {
    /// What it is built for, such as `sm_90a` or `gfx90a:xnack-`.
    pub arch: String,
    /// The version of a code object, or 0.
    pub version: u8,
    /// The sizes of each kernel's parameters, if they are recorded in a known form.
    pub kernels: BTreeMap<String, Option<Vec<usize>>>,
    /// The size of each variable that a driver can find.
    pub variables: BTreeMap<String, usize>,
    /// The registers of each thread of each kernel, in a cubin.
    pub registers: BTreeMap<String, u32>,
    /// The [stack] to give each thread, if some kernel's need is not known to the driver.
    pub unbounded_stack: Option<usize>,
}

impl CodeContents {
    /// Reads anything but a fat binary, which has [members](fatbinary::members) instead.
    pub fn read(bytes: &[u8]) -> Result<Self, ImageError> {
        match CodeKind::of(bytes) {
            Some(CodeKind::Cubin) => cubin::read(bytes),
            Some(CodeKind::Ptx) => ptx::read(bytes),
            Some(CodeKind::CodeObject) => code_object::read(bytes),
            Some(CodeKind::Fatbinary) | None => {
                Err(ImageError::Invalid("it is not a cubin, PTX or a code object"))
            }
        }
    }
}

/// The architecture of a cubin, PTX or a code object, such as `sm_90a` or `gfx942:xnack-`. Compilers
/// register most images with no container to tell. It reads no more of the image than it must.
pub fn arch_of(bytes: &[u8]) -> Option<String> {
    match CodeKind::of(bytes)? {
        CodeKind::Cubin => cubin::arch(bytes),
        CodeKind::Ptx => ptx::arch(bytes),
        CodeKind::CodeObject => code_object::arch(bytes),
        CodeKind::Fatbinary => None,
    }
}

/// Calls `visit` with the name of each symbol that the file's `table` defines.
fn for_each_definition(
    file: &Elf<'_>,
    table: u32,
    mut visit: impl FnMut(String, &elf::Sym64<object::LittleEndian>),
) -> Result<(), ImageError> {
    let mut allowance = Allowance::of(file.bytes());
    let symbols = file.sections().symbols(ENDIAN, file.bytes(), table)?;
    for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(ENDIAN)) {
        let name = allowance.spend(symbols.symbol_name(ENDIAN, symbol)?)?;
        visit(String::from_utf8_lossy(name).into(), symbol);
    }
    Ok(())
}
