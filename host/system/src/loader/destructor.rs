//! Running a function at exit just before a library's destructors.
//!
//! The loader ends an object before those that it needs. One that is loaded last and needs only that
//! library therefore ends after every other user of it.

use std::ffi::CStr;

use object::{LittleEndian, U16, U32, U64, bytes_of, elf};

use super::MemoryFile;
use crate::arch;

const ENDIAN: LittleEndian = LittleEndian;

type FileHeader = elf::FileHeader64<LittleEndian>;
type ProgramHeader = elf::ProgramHeader64<LittleEndian>;

/// Loads an object that needs `library`, and has nothing but `destructor`. It stays loaded.
///
/// # Safety
/// `library` must be loaded already, and `destructor` must stay so.
pub(crate) unsafe fn add_destructor_before(
    library: &CStr,
    destructor: extern "C" fn(),
) -> Result<(), String> {
    let file = MemoryFile::new("offramp-destructor", &object(library, destructor))?;
    // SAFETY: the object has no constructors, and by the caller's promise it brings in none.
    unsafe { file.load() }.map(std::mem::forget)
}

/// The headers, the dynamic section, the array of one destructor, a null symbol and the strings.
fn object(library: &CStr, destructor: extern "C" fn()) -> Vec<u8> {
    const SEGMENTS: usize = 3;
    const TAGS: usize = 7;
    let dynamic: usize = size_of::<FileHeader>() + SEGMENTS * size_of::<ProgramHeader>();
    let array: usize = dynamic + TAGS * size_of::<elf::Dyn64<LittleEndian>>();
    let symbols: usize = array + size_of::<usize>();
    let strings: usize = symbols + size_of::<elf::Sym64<LittleEndian>>();
    let size: usize = strings + 1 + library.to_bytes_with_nul().len();

    // Without the last segment, the loader would make every stack executable.
    let segments: [ProgramHeader; SEGMENTS] = [
        segment(elf::PT_LOAD, 0, size),
        segment(elf::PT_DYNAMIC, dynamic, array - dynamic),
        segment(elf::PT_GNU_STACK, 0, 0),
    ];
    let tags: [(u32, usize); TAGS] = [
        (elf::DT_NEEDED, 1),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, size - strings),
        (elf::DT_SYMTAB, symbols),
        (elf::DT_FINI_ARRAY, array),
        (elf::DT_FINI_ARRAYSZ, symbols - array),
        (elf::DT_NULL, 0),
    ];

    let mut bytes: Vec<u8> = bytes_of(&header(SEGMENTS)).into();
    bytes.extend(segments.iter().flat_map(bytes_of));
    let words = tags.into_iter().flat_map(|(tag, value)| [tag as usize, value]);
    bytes.extend(words.chain([destructor as usize]).flat_map(usize::to_le_bytes));
    bytes.resize(strings + 1, 0);
    bytes.extend(library.to_bytes_with_nul());
    bytes
}

fn header(segments: usize) -> FileHeader {
    let half = |value: usize| U16::new(ENDIAN, value as u16);
    FileHeader {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_SYSV,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: half(elf::ET_DYN.into()),
        e_machine: half(arch::ELF_MACHINE.into()),
        e_version: U32::new(ENDIAN, elf::EV_CURRENT.into()),
        e_entry: U64::default(),
        e_phoff: U64::new(ENDIAN, size_of::<FileHeader>() as u64),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: half(size_of::<FileHeader>()),
        e_phentsize: half(size_of::<ProgramHeader>()),
        e_phnum: half(segments),
        e_shentsize: half(0),
        e_shnum: half(0),
        e_shstrndx: half(0),
    }
}

fn segment(kind: u32, start: usize, len: usize) -> ProgramHeader {
    let word = |value: usize| U64::new(ENDIAN, value as u64);
    ProgramHeader {
        p_type: U32::new(ENDIAN, kind),
        p_flags: U32::new(ENDIAN, elf::PF_R | elf::PF_W),
        p_offset: word(start),
        p_vaddr: word(start),
        p_paddr: word(start),
        p_filesz: word(len),
        p_memsz: word(len),
        p_align: word(if kind == elf::PT_LOAD { arch::MAX_PAGE_SIZE } else { 8 }),
    }
}
