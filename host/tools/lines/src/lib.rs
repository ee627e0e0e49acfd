//! Source lines for code addresses, from DWARF.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use addr2line::gimli::{
    self, DebugLineOffset, Dwarf, EndianSlice, LineRow, LittleEndian, SectionId,
};
use offramp_core::image::elf::Elf;
use offramp_plugin::SourceLine;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A source file's path as a report gives it: from the working folder, if it is under that.
pub fn shorten(file: &Path) -> &Path {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let short = here.and_then(|here| file.strip_prefix(here).ok()).unwrap_or(file);
    short.strip_prefix(".").unwrap_or(short)
}

/// The file and line for each call that was inlined at `address`, innermost first.
fn from_units(dwarf: Dwarf<Bytes<'_>>, address: u64) -> Option<Vec<(PathBuf, u64)>> {
    let context = addr2line::Context::from_dwarf(dwarf).ok()?;
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let mut lines: Vec<(PathBuf, u64)> = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        lines.extend(frame.location.and_then(|it| Some((it.file?.into(), it.line?.into()))));
    }
    Some(lines)
}

/// Optimised code for NVIDIA's GPUs has line tables, but no units that lead to them.
fn from_bare_tables(dwarf: &Dwarf<Bytes<'_>>, address: u64) -> Option<(PathBuf, u64)> {
    let mut offset = DebugLineOffset(0);
    loop {
        let program =
            dwarf.debug_line.program(offset, size_of::<usize>() as u8, None, None).ok()?;
        offset.0 += program.header().unit_length()
            + usize::from(program.header().format().initial_length_size());

        let mut rows = program.rows();
        let mut previous: Option<LineRow> = None;
        while let Some((header, row)) = rows.next_row().ok()? {
            if let Some(found) =
                previous.filter(|it| (it.address()..row.address()).contains(&address))
            {
                let text = |value| {
                    Some(PathBuf::from(&*dwarf.attr_line_string(value).ok()?.to_string_lossy()))
                };
                let file = found.file(header)?;
                let folder = file.directory(header).and_then(text).unwrap_or_default();
                return Some((folder.join(text(file.path_name())?), found.line()?.get()));
            }
            previous = Some(*row).filter(|row| !row.end_sequence());
        }
    }
}

fn lines_at(bytes: &[u8], address: usize) -> Option<Vec<SourceLine>> {
    let elf = Elf::parse(bytes).ok()?;
    let section = |id: SectionId| -> Result<Bytes<'_>, gimli::Error> {
        Ok(EndianSlice::new(elf.section(id.name()).unwrap_or_default(), LittleEndian))
    };
    let mut lines = from_units(Dwarf::load(section).ok()?, address as u64).unwrap_or_default();
    if lines.is_empty() {
        lines.extend(from_bare_tables(&Dwarf::load(section).ok()?, address as u64));
    }

    let known = lines.into_iter().filter_map(|(file, line)| {
        let line: u32 = line.try_into().ok().filter(|&line| line > 0)?;
        Some(SourceLine { file: shorten(&file).display().to_string(), line })
    });
    Some(known.collect())
}

/// Whether a source file is a program's own, and not the system's or a compiler's.
pub fn is_own(file: &str) -> bool {
    const SYSTEM_FOLDERS: [&str; 6] =
        ["/usr/include/", "/usr/lib/", "/include/c++/", "/lib/clang/", "/rustc/", "/rustlib/"];
    !SYSTEM_FOLDERS.iter().any(|folder| file.contains(folder))
}

/// `file:line` for each call at these addresses, each in its ELF file, that is in a program's own source.
pub fn stack(frames: &[(&Path, usize)]) -> Vec<String> {
    let mut files: HashMap<&Path, Vec<u8>> = HashMap::new();
    let mut lines: Vec<SourceLine> = Vec::new();
    for &(path, address) in frames {
        let bytes: &[u8] =
            files.entry(path).or_insert_with(|| std::fs::read(path).unwrap_or_default());
        lines.extend(lines_at(bytes, address).into_iter().flatten().filter(|it| is_own(&it.file)));
    }
    lines.into_iter().map(|SourceLine { file, line }| format!("{file}:{line}")).collect()
}

/// The first line that is the program's own, or else the first in a system header. Each frame is an ELF
/// file's bytes and an address in it.
pub fn locate<B: AsRef<[u8]>>(frames: impl Iterator<Item = (B, usize)>) -> Option<SourceLine> {
    let mut fallback: Option<SourceLine> = None;
    for line in frames.filter_map(|(bytes, address)| lines_at(bytes.as_ref(), address)).flatten() {
        if is_own(&line.file) {
            return Some(line);
        }
        fallback.get_or_insert(line);
    }
    fallback
}

/// What [`locate`] finds, as `file:line`.
pub fn choose<B: AsRef<[u8]>>(frames: impl Iterator<Item = (B, usize)>) -> Option<String> {
    locate(frames).map(|SourceLine { file, line }| format!("{file}:{line}"))
}

/// The line for arguments that are a file and an address in it, in turns.
pub fn in_files(arguments: &[OsString]) -> Option<String> {
    choose(arguments.as_chunks::<2>().0.iter().filter_map(|[file, address]| {
        Some((std::fs::read(file).ok()?, address.to_str()?.parse().ok()?))
    }))
}

/// The [`stack`] for such arguments, one call to a line.
pub fn stack_in_files(arguments: &[OsString]) -> String {
    let pairs = arguments.as_chunks::<2>().0.iter();
    let frames = pairs
        .filter_map(|[file, address]| Some((Path::new(file), address.to_str()?.parse().ok()?)));
    stack(&frames.collect::<Vec<(&Path, usize)>>()).join("\n")
}
