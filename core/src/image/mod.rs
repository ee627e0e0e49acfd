//! Device images: the containers that compilers wrap them in, what kind each is, and what is in it.

pub mod container;
pub mod elf;
pub mod entries;
pub mod gpu;

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

/// How an image is encoded. The numbers are those of the offload container and the plugin table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Format {
    /// Nothing that Offramp knows. A plugin may still accept it.
    Unknown = 0,
    /// An ELF file: a CPU shared object, a cubin or an AMD code object.
    Elf = 1,
    /// LLVM bitcode.
    Bitcode = 2,
    /// An NVIDIA fat binary.
    Fatbinary = 4,
    /// PTX text.
    Ptx = 5,
    /// SPIR-V.
    SpirV = 6,
    /// The addresses of a Rust program's own kernels. No bytes are ever taken for this.
    Native = 256,
}

impl Format {
    /// The format that `bytes` start like.
    pub fn of(bytes: &[u8]) -> Self {
        const MAGICS: [(&[u8], Format); 5] = [
            (b"\x7fELF", Format::Elf),
            (b"BC\xc0\xde", Format::Bitcode),
            (b"\xde\xc0\x17\x0b", Format::Bitcode),
            (b"\x50\xed\x55\xba", Format::Fatbinary),
            (b"\x03\x02\x23\x07", Format::SpirV),
        ];
        match MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
            Some(&(_, format)) => format,
            None if gpu::ptx::is_ptx(bytes) => Self::Ptx,
            None => Self::Unknown,
        }
    }
}

/// Why an image cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    /// A part lies beyond the end.
    #[error("it is truncated: its {0} lies past the end")]
    Truncated(&'static str),
    /// The container's version is not one that Offramp reads.
    #[error("its container has version {0}; versions 1 and 2 are known")]
    ContainerVersion(u32),
    /// The ELF structure is not valid.
    #[error("it is not a valid ELF file: {0}")]
    Elf(String),
    /// The code object is of a version that Offramp does not read.
    #[error("its code object has version {version}, and {oldest} is the oldest known")]
    OldCodeObject {
        /// Its version.
        version: u8,
        /// The first that has the metadata that Offramp reads.
        oldest: u8,
    },
    /// GPU code breaks a rule of its format, which the text names.
    #[error("{0}")]
    Invalid(&'static str),
    /// A kernel takes more than any driver can pass.
    #[error("a kernel has more than {0} parameters")]
    TooManyParameters(usize),
    /// It is past a limit that no compiler's output comes near.
    #[error("it has more than {0} {1}")]
    TooMany(usize, &'static str),
    /// Reading it would take far more than its size.
    #[error("its parts overlap too much")]
    Overlapping,
}

/// How many more bytes may be read from a file. Its names and parts may share bytes, so without this a
/// small file could take any amount of time and memory.
#[derive(Debug)]
pub struct Allowance(usize);

impl Allowance {
    /// How many times its own size a file's parts may add up to.
    const EXPANSION: usize = 8;

    /// The allowance for one pass over `file`.
    pub fn of(file: &[u8]) -> Self {
        Self(file.len().saturating_mul(Self::EXPANSION))
    }

    /// Counts `part` as read.
    pub fn spend<'a>(&mut self, part: &'a [u8]) -> Result<&'a [u8], ImageError> {
        self.0 = self.0.checked_sub(part.len()).ok_or(ImageError::Overlapping)?;
        Ok(part)
    }
}

/// A device image, copied out of the program so that it outlives a `dlclose`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    bytes: Vec<u8>,
    format: Format,
    triple: String,
    arch: String,
    defect: Option<ImageError>,
}

impl Image {
    /// The image in `bytes`, which is in no container.
    pub fn bare(bytes: &[u8]) -> Self {
        let format = Format::of(bytes);
        let defect = if format == Format::Elf { elf::Elf::parse(bytes).err() } else { None };
        Self {
            bytes: bytes.into(),
            format,
            triple: String::new(),
            arch: gpu::arch_of(bytes).unwrap_or_default(),
            defect,
        }
    }

    /// The host's own code for a library's entries, in their order.
    pub fn native(addresses: impl Iterator<Item = usize>) -> Self {
        let bytes: Vec<u8> = addresses.flat_map(usize::to_ne_bytes).collect();
        Self { bytes, format: Format::Native, ..Self::bare(&[]) }
    }

    /// The images in `bytes`: a container's, or the one bare image. A damaged container yields one
    /// image with a [defect](Image::defect).
    pub fn unpack(bytes: &[u8]) -> Vec<Self> {
        if !container::is_container(bytes) {
            return alloc::vec![Self::bare(bytes)];
        }
        let unwrap = |member: container::Member<'_>| Self {
            triple: member.triple.into(),
            arch: member.arch.into(),
            ..Self::bare(member.image)
        };
        match container::parse(bytes) {
            Ok(container) => container.members.into_iter().map(unwrap).collect(),
            Err(defect) => alloc::vec![Self { defect: Some(defect), ..Self::bare(&[]) }],
        }
    }

    /// The image itself.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How it is encoded.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The target triple that its container named, or nothing.
    pub fn triple(&self) -> &str {
        &self.triple
    }

    /// The architecture that its container named, or else that bare GPU code does, or nothing.
    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// The ELF machine number, or 0 if it is not ELF.
    pub fn machine(&self) -> u16 {
        elf::machine_of(&self.bytes).filter(|_| self.format == Format::Elf).unwrap_or(0)
    }

    /// Why no device can use it, if it is damaged.
    pub fn defect(&self) -> Option<&ImageError> {
        self.defect.as_ref()
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.format, self.machine()) {
            (Format::Elf, object::elf::EM_X86_64) => f.write_str("x86-64 ELF"),
            (Format::Elf, object::elf::EM_AARCH64) => f.write_str("AArch64 ELF"),
            (Format::Elf, object::elf::EM_CUDA) => f.write_str("NVIDIA cubin"),
            (Format::Elf, object::elf::EM_AMDGPU) => f.write_str("AMD code object"),
            (Format::Elf, machine) => write!(f, "ELF for machine {machine}"),
            (Format::Bitcode, _) => f.write_str("LLVM bitcode"),
            (Format::Fatbinary, _) => f.write_str("NVIDIA fat binary"),
            (Format::Ptx, _) => f.write_str("PTX"),
            (Format::SpirV, _) => f.write_str("SPIR-V"),
            (Format::Native, _) => f.write_str("the program's own code"),
            (Format::Unknown, _) => f.write_str("unknown format"),
        }?;

        for detail in [&self.triple, &self.arch].into_iter().filter(|detail| !detail.is_empty()) {
            write!(f, ", {detail}")?;
        }
        write!(f, ", {} bytes", self.bytes.len())
    }
}
