//! What an ELF image defines and imports.

use alloc::string::ToString;
use alloc::vec::Vec;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian, elf};

use super::{Allowance, ImageError};

/// The header type of every image that Offramp reads.
pub type Header = elf::FileHeader64<LittleEndian>;

/// The byte order of every image that Offramp reads.
pub const ENDIAN: LittleEndian = LittleEndian;

/// Libraries that hold no `declare target` code, so that their symbols need no provider.
const SYSTEM_LIBRARIES: [&str; 11] = [
    "ld-linux",
    "libc.so",
    "libm.so",
    "libdl.so",
    "libpthread.so",
    "libatomic.so",
    "libgcc_s.so",
    "libstdc++.so",
    "libomp.so",
    "libiomp5.so",
    "libomptarget.so",
];

/// Weak references that the C start-up files put in every shared object.
const START_UP_HOOKS: [&[u8]; 3] =
    [b"__gmon_start__", b"_ITM_registerTMCloneTable", b"_ITM_deregisterTMCloneTable"];

impl From<object::Error> for ImageError {
    fn from(error: object::Error) -> Self {
        Self::Elf(error.to_string())
    }
}

/// The file header that `bytes` start with, unchecked.
pub(super) fn header_of(bytes: &[u8]) -> Option<&Header> {
    object::from_bytes(bytes).ok().map(|(header, _)| header)
}

/// The machine that an ELF file is for, even if the file is cut inside its header.
pub(super) fn machine_of(bytes: &[u8]) -> Option<u16> {
    let field = bytes.get(core::mem::offset_of!(Header, e_machine)..)?.first_chunk()?;
    Some(u16::from_le_bytes(*field))
}

/// A symbol that an image uses and does not define.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Import<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its index in the dynamic symbol table.
    pub index: usize,
    /// Whether the image works without it.
    pub is_weak: bool,
    /// Whether each thread has its own.
    pub is_thread_local: bool,
    /// Whether the C, C++ or OpenMP library supplies it.
    pub is_system: bool,
}

/// A function or variable that an image defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Definition<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its distance from the address that the image is loaded at.
    pub offset: usize,
    /// Whether only its own source file may use it.
    pub is_static: bool,
    /// Whether it is code.
    pub is_function: bool,
}

/// An ELF image whose segments and sections all lie inside it.
#[derive(Clone, Debug)]
pub struct Elf<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    segments: &'a [elf::ProgramHeader64<LittleEndian>],
    sections: SectionTable<'a, Header>,
}

impl<'a> Elf<'a> {
    /// Checks the bounds of every part, which a loader would otherwise fault on.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ImageError> {
        if bytes.len() < size_of::<Header>() {
            return Err(ImageError::Truncated("ELF header"));
        }
        let header = Header::parse(bytes)?;
        header.endian()?;

        let is_past_end = |offset: u64, len: u64| offset.saturating_add(len) > bytes.len() as u64;
        let table_len = u64::from(header.e_shnum(ENDIAN)) * u64::from(header.e_shentsize(ENDIAN));
        if is_past_end(header.e_shoff(ENDIAN), table_len) {
            return Err(ImageError::Truncated("section table"));
        }

        let segments = header.program_headers(ENDIAN, bytes)?;
        if segments.iter().any(|segment| segment.data(ENDIAN, bytes).is_err()) {
            return Err(ImageError::Truncated("segment"));
        }

        let sections = header.sections(ENDIAN, bytes)?;
        let mut allowance = Allowance::of(bytes);
        for section in sections.iter() {
            allowance.spend(sections.section_name(ENDIAN, section)?)?;
            if section.sh_type(ENDIAN) < elf::SHT_LOOS {
                allowance.spend(
                    section.data(ENDIAN, bytes).map_err(|_| ImageError::Truncated("section"))?,
                )?;
            }
        }
        Ok(Self { bytes, header, segments, sections })
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The file header.
    pub fn header(&self) -> &'a Header {
        self.header
    }

    /// The program headers.
    pub fn segments(&self) -> &'a [elf::ProgramHeader64<LittleEndian>] {
        self.segments
    }

    /// The section headers.
    pub fn sections(&self) -> &SectionTable<'a, Header> {
        &self.sections
    }

    /// The bytes of the section with this name, as they are stored.
    pub fn section(&self, name: &str) -> Option<&'a [u8]> {
        let (_, section) = self.sections.section_by_name(ENDIAN, name.as_bytes())?;
        section.data(ENDIAN, self.bytes).ok()
    }

    /// The dynamic symbol table, which may be empty.
    pub fn dynamic_symbols(&self) -> Result<SymbolTable<'a, Header>, ImageError> {
        Ok(self.sections.symbols(ENDIAN, self.bytes, elf::SHT_DYNSYM)?)
    }

    /// What the image needs from elsewhere.
    pub fn imports(&self) -> Result<Vec<Import<'a>>, ImageError> {
        let symbols = self.dynamic_symbols()?;
        let versions = self.sections.versions(ENDIAN, self.bytes)?;
        let mut imports: Vec<Import<'a>> = Vec::new();
        let mut allowance = Allowance::of(self.bytes);

        for (index, symbol) in symbols.enumerate().skip(1) {
            if !symbol.is_undefined(ENDIAN) {
                continue;
            }
            let name = allowance.spend(symbols.symbol_name(ENDIAN, symbol)?)?;
            let library = match &versions {
                Some(table) => table.version(table.version_index(ENDIAN, index))?,
                None => None,
            };
            let library = library.and_then(|version| version.file()).unwrap_or_default();
            imports.push(Import {
                name,
                index: index.0,
                is_weak: symbol.is_weak(),
                is_thread_local: symbol.st_type() == elf::STT_TLS,
                is_system: START_UP_HOOKS.contains(&name) || is_system_library(library),
            });
        }
        Ok(imports)
    }

    /// The bytes of each of its variables, counted from the address that it is loaded at.
    pub fn variables(&self) -> Result<Vec<core::ops::Range<usize>>, ImageError> {
        let symbols = self.sections.symbols(ENDIAN, self.bytes, elf::SHT_SYMTAB)?;
        let defined =
            symbols.iter().filter(|it| it.st_type() == elf::STT_OBJECT && !it.is_undefined(ENDIAN));
        let sized = defined.map(|it| (it.st_value(ENDIAN) as usize, it.st_size(ENDIAN) as usize));
        Ok(sized.map(|(start, size)| start..start.saturating_add(size)).collect())
    }

    /// What the image defines, exported symbols first.
    ///
    /// Compilers hide `declare target` functions, so this reads the static symbol table too.
    pub fn definitions(&self) -> Result<Vec<Definition<'a>>, ImageError> {
        let mut definitions: Vec<Definition<'a>> = Vec::new();
        let mut allowance = Allowance::of(self.bytes);
        for table in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
            let symbols = self.sections.symbols(ENDIAN, self.bytes, table)?;
            let mut is_in_file = false;
            for symbol in symbols.iter() {
                // GNU ld drops a hidden symbol's visibility, and lists it under a file with no name.
                if symbol.st_type() == elf::STT_FILE {
                    is_in_file = !allowance.spend(symbols.symbol_name(ENDIAN, symbol)?)?.is_empty();
                }

                if matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT)
                    && !symbol.is_undefined(ENDIAN)
                {
                    let name = allowance.spend(symbols.symbol_name(ENDIAN, symbol)?)?;
                    let offset = symbol.st_value(ENDIAN) as usize;
                    let is_static = is_in_file
                        && symbol.is_local()
                        && symbol.st_visibility() == elf::STV_DEFAULT;
                    let is_function = symbol.st_type() == elf::STT_FUNC;
                    definitions.push(Definition { name, offset, is_static, is_function });
                }
            }
        }

        definitions.sort_by_key(|definition| definition.is_static);
        Ok(definitions)
    }

    /// The major version of the newest clang that the image says it was compiled by.
    pub fn clang_version(&self) -> Option<u32> {
        let comments = self.section(".comment")?.split(|&byte| byte == 0);
        let major = |comment: &[u8]| -> Option<u32> {
            let (_, version) = core::str::from_utf8(comment).ok()?.split_once("clang version ")?;
            version.split('.').next()?.parse().ok()
        };
        comments.filter_map(major).max()
    }
}

/// Whether `soname` names the C, C++ or OpenMP library.
pub fn is_system_library(soname: &[u8]) -> bool {
    SYSTEM_LIBRARIES.iter().any(|prefix| soname.starts_with(prefix.as_bytes()))
}
