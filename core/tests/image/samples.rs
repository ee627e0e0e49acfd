//! Writers for the containers and the ELF file that the tests read.

use object::elf::{
    EM_X86_64, ET_DYN, PT_LOAD, SHT_DYNSYM, SHT_GNU_VERNEED, SHT_GNU_VERSYM, SHT_PROGBITS,
    SHT_STRTAB, SHT_SYMTAB, STB_GLOBAL, STB_LOCAL, STB_WEAK, STT_FILE, STT_FUNC, STT_NOTYPE,
    STT_OBJECT, STT_TLS, STV_DEFAULT, STV_HIDDEN,
};

pub const OPENMP: usize = 1;
pub const CUDA: usize = 2;

/// Little-endian fields, each given as its width and its value.
fn record(fields: &[(usize, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(width, value)| value.to_le_bytes().into_iter().take(width)).collect()
}

/// Adds `part` at the next multiple of 8, and gives its offset.
fn append(file: &mut Vec<u8>, part: &[u8]) -> usize {
    let offset = file.len().next_multiple_of(8);
    file.resize(offset, 0);
    file.extend(part);
    offset
}

fn append_text(table: &mut Vec<u8>, text: &str) -> usize {
    let offset = table.len();
    table.extend(text.bytes().chain([0]));
    offset
}

#[derive(Clone, Debug)]
pub struct Packed {
    pub offload_kind: usize,
    pub strings: Vec<(&'static str, &'static str)>,
    pub image: Vec<u8>,
}

/// Version 1 takes exactly one member.
pub fn container(version: usize, members: &[Packed]) -> Vec<u8> {
    let mut file = vec![0; 32 + 40 * members.len()];
    let mut entries: Vec<u8> = Vec::new();
    for member in members {
        let mut strings: Vec<u8> = Vec::new();
        for (key, value) in &member.strings {
            let offsets = [key, value].map(|text| (8, append_text(&mut file, text)));
            strings.extend(record(&offsets));
            if version == 2 {
                strings.extend(record(&[(8, value.len())]));
            }
        }
        entries.extend(record(&[(2, 1), (2, member.offload_kind), (4, 0)]));
        entries.extend(record(&[(8, append(&mut file, &strings)), (8, member.strings.len())]));
        entries.extend(record(&[(8, append(&mut file, &member.image)), (8, member.image.len())]));
    }
    let extent = if version == 1 { entries.len() } else { members.len() };
    let size = append(&mut file, &[]);
    let header = record(&[(4, 0xAD10_FF10), (4, version), (8, size), (8, 32), (8, extent)]);
    file.splice(..header.len() + entries.len(), [header, entries].concat());
    file
}

/// A shared object for x86-64 with imports, definitions, symbol versions and a comment.
pub fn shared_object() -> Vec<u8> {
    let mut strings: Vec<u8> = vec![0];
    // A symbol at offset 0 is undefined.
    let mut symbols = |list: &[(&str, u8, u8, u8, usize)]| {
        let mut table = vec![0; 24];
        for &(name, binding, kind, visibility, offset) in list {
            table.extend(record(&[(4, append_text(&mut strings, name))]));
            table.extend([binding << 4 | kind, visibility]);
            table.extend(record(&[(2, offset.min(1)), (8, offset), (8, 0)]));
        }
        table
    };
    let dynamic = symbols(&[
        ("puts", STB_GLOBAL, STT_FUNC, STV_DEFAULT, 0),
        ("solve", STB_GLOBAL, STT_FUNC, STV_DEFAULT, 0),
        ("kernel", STB_GLOBAL, STT_FUNC, STV_DEFAULT, 0x100),
        ("__gmon_start__", STB_WEAK, STT_NOTYPE, STV_DEFAULT, 0),
        ("counter", STB_GLOBAL, STT_TLS, STV_DEFAULT, 0),
    ]);
    let fixed = symbols(&[
        ("unit.c", STB_LOCAL, STT_FILE, STV_DEFAULT, 1),
        ("scratch", STB_LOCAL, STT_OBJECT, STV_DEFAULT, 0x200),
        ("hidden", STB_LOCAL, STT_FUNC, STV_HIDDEN, 0x300),
    ]);
    let versions = record(&[0, 2, 3, 1, 1, 1].map(|version| (2, version)));
    let mut needs: Vec<u8> = Vec::new();
    for (version, library, next) in [(2, "libc.so.6", 32), (3, "libsolve.so", 0)] {
        let [library, name] = [library, "V1"].map(|text| append_text(&mut strings, text));
        needs.extend(record(&[(2, 1), (2, 1), (4, library), (4, 16), (4, next)]));
        needs.extend(record(&[(4, 0), (2, 0), (2, version), (4, name), (4, 0)]));
    }
    let comment_name = append_text(&mut strings, ".comment");
    let comment = b"GCC: 99.1\0Debian clang version 19.1.7\0clang version 9.0.1\0";

    // Each section's name, type, link and bytes. One string table serves them all.
    let sections: [(usize, u32, usize, &[u8]); 6] = [
        (0, SHT_STRTAB, 0, &strings),
        (0, SHT_DYNSYM, 1, &dynamic),
        (0, SHT_SYMTAB, 1, &fixed),
        (0, SHT_GNU_VERSYM, 2, &versions),
        (0, SHT_GNU_VERNEED, 1, &needs),
        (comment_name, SHT_PROGBITS, 0, comment),
    ];
    let mut file = vec![0; 64 + 56];
    let mut table = vec![0; 64];
    for (name, kind, link, bytes) in sections {
        table.extend(record(&[(4, name), (4, kind as usize), (8, 0), (8, 0)]));
        table.extend(record(&[(8, append(&mut file, bytes)), (8, bytes.len())]));
        table.extend(record(&[(4, link), (4, 0), (8, 8), (8, 0)]));
    }
    let table = append(&mut file, &table);
    let headers = [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
        record(&[(2, ET_DYN.into()), (2, EM_X86_64.into()), (4, 1), (8, 0), (8, 64), (8, table)]),
        record(&[(4, 0), (2, 64), (2, 56), (2, 1), (2, 64), (2, sections.len() + 1), (2, 1)]),
        record(&[(4, PT_LOAD as usize), (4, 4), (8, 0), (8, 0), (8, 0)]),
        record(&[(8, table), (8, table), (8, 4096)]),
    ];
    file.splice(..64 + 56, headers.concat());
    file
}

/// A container around [`shared_object`].
pub fn packed_object(version: usize) -> Vec<u8> {
    let strings = vec![("triple", "x86_64-pc-linux-gnu"), ("arch", "znver4")];
    container(version, &[Packed { offload_kind: OPENMP, strings, image: shared_object() }])
}

/// An AMD code object with nothing but this MessagePack document in its note.
pub fn code_object(metadata: &[u8]) -> Vec<u8> {
    const NAMES: &[u8; 8] = b"\0.note\0\0";
    let note_header = [7, metadata.len() as u32, 32].map(u32::to_le_bytes).concat();
    let mut note = [&note_header[..], b"AMDGPU\0\0", metadata].concat();
    note.resize(note.len().next_multiple_of(8), 0);

    // The header, the names, the note, and then the three sections' headers.
    let note_start = 64 + NAMES.len();
    let mut header = [0; 64];
    header[..9].copy_from_slice(b"\x7fELF\x02\x01\x01\x40\x04");
    header[18] = 224;
    header[40..48].copy_from_slice(&(note_start + note.len()).to_le_bytes());
    header[58..].copy_from_slice(&[64, 0, 3, 0, 1, 0]);

    let section = |kind: u32, start: usize, len: usize| {
        let name_and_kind = 1 | (kind as usize) << 32;
        [name_and_kind, 0, 0, start, len, 0, 4, 0].map(usize::to_le_bytes).concat()
    };
    let names = section(object::elf::SHT_STRTAB, 64, NAMES.len());
    let notes = section(object::elf::SHT_NOTE, note_start, 20 + metadata.len().next_multiple_of(4));
    [&header[..], NAMES, &note, &[0; 64], &names, &notes].concat()
}
