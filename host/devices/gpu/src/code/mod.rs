//! Reading finished GPU code: what it is built for, and the kernels and variables in it.
//!
//! Each reader takes plain bytes, and time in proportion to them.

mod arch;
pub mod code_object;
mod cubin;
pub mod fatbinary;
mod ptx;

use std::collections::BTreeMap;

use object::elf;
use object::read::elf::Sym;
use offramp_core::image::elf::{ENDIAN, Elf};
use offramp_core::image::{Allowance, Format, ImageError};
use offramp_jit::Vendor;

pub use arch::fit;

/// The most parameters that a kernel may have. No driver takes more bytes of them than this.
const MAX_PARAMETERS: usize = 32 << 10;

/// An encoding of finished code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// NVIDIA's machine code.
    Cubin,
    /// NVIDIA's portable assembly.
    Ptx,
    /// Several of those two.
    Fatbinary,
    /// AMD's machine code.
    CodeObject,
}

impl Kind {
    /// What `bytes` start like.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match Format::of(bytes) {
            Format::Elf => match u16::from_le_bytes(*bytes.get(18..)?.first_chunk()?) {
                elf::EM_CUDA => Some(Self::Cubin),
                elf::EM_AMDGPU => Some(Self::CodeObject),
                _ => None,
            },
            Format::Fatbinary => Some(Self::Fatbinary),
            Format::Ptx | Format::Unknown => ptx::is_ptx(bytes).then_some(Self::Ptx),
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
pub struct Contents {
    /// What it is built for, such as `sm_90a` or `gfx90a:xnack-`.
    pub arch: String,
    /// The version of a code object, or 0.
    pub version: u8,
    /// The sizes of each kernel's parameters, if they are recorded in a known form.
    pub kernels: BTreeMap<String, Option<Vec<usize>>>,
    /// The size of each variable that a driver can find.
    pub variables: BTreeMap<String, usize>,
}

impl Contents {
    /// Reads anything but a fat binary, which has [members](fatbinary::members) instead.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        match Kind::of(bytes) {
            Some(Kind::Cubin) => cubin::read(bytes),
            Some(Kind::Ptx) => ptx::read(bytes),
            Some(Kind::CodeObject) => code_object::read(bytes),
            Some(Kind::Fatbinary) | None => Err("it is not a cubin, PTX or a code object".into()),
        }
    }
}

fn too_many_parameters() -> String {
    format!("a kernel has more than {MAX_PARAMETERS} parameters")
}

/// Counts a part of an ELF file as read.
fn spend<'a>(
    allowance: &mut Allowance,
    part: object::Result<&'a [u8]>,
) -> Result<&'a [u8], String> {
    part.map_err(ImageError::from)
        .and_then(|part| allowance.spend(part))
        .map_err(|why| why.to_string())
}

/// Calls `visit` with the name of each symbol that the file's `table` defines.
fn for_each_definition(
    (file, bytes): (&Elf<'_>, &[u8]),
    table: u32,
    mut visit: impl FnMut(String, &elf::Sym64<object::LittleEndian>),
) -> Result<(), String> {
    let mut allowance = Allowance::of(bytes);
    let symbols = file.sections().symbols(ENDIAN, bytes, table).map_err(|why| why.to_string())?;
    for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(ENDIAN)) {
        let name = spend(&mut allowance, symbols.symbol_name(ENDIAN, symbol))?;
        visit(String::from_utf8_lossy(name).into(), symbol);
    }
    Ok(())
}
