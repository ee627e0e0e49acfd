//! Finding sections of a loaded object. Section headers are not loaded, so they are read from its file.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::elf::{FileHeader, SectionHeader};
use object::{NativeEndian, ReadRef};
use offramp_core::{HostAddr, HostRange};

use super::{LoadedObject, read_constant};

type NativeHeader = object::elf::FileHeader64<NativeEndian>;

const ENDIAN: NativeEndian = NativeEndian {};

/// How much of the file must equal memory. The headers and the build id lie within it.
const COMPARED_BYTES: usize = 4096;

impl LoadedObject {
    /// Where the sections with any of `names` are in memory, each with the index of its name.
    ///
    /// There are none unless `file` starts as the object does. One that the file places outside the
    /// object's segments is left out.
    pub fn sections(&self, file: &Path, names: &[&str]) -> Vec<(usize, HostRange)> {
        self.try_sections(file, names).unwrap_or_default()
    }

    /// Whether `file` is the object's, and was built with `-g`.
    pub fn has_line_table(&self, file: &Path) -> bool {
        self.open_if_same(file).is_some_and(|file| {
            let table =
                NativeHeader::parse(&file).and_then(|header| header.sections(ENDIAN, &file));
            table.is_ok_and(|table| table.section_by_name(ENDIAN, b".debug_line").is_some())
        })
    }

    fn open_if_same(&self, file: &Path) -> Option<ReadCache<File>> {
        // Opening a pipe would wait for a writer.
        let file = ReadCache::new(file.is_file().then(|| File::open(file))?.ok()?);
        let first: &HostRange = self.segments.first()?;
        let start = HostRange::new(first.start(), first.len().min(COMPARED_BYTES)).ok()?;
        let is_same = file.read_bytes_at(0, start.len() as u64).ok()? == read_constant(start)?;
        is_same.then_some(file)
    }

    fn try_sections(&self, file: &Path, names: &[&str]) -> Option<Vec<(usize, HostRange)>> {
        let file = self.open_if_same(file)?;
        let table = NativeHeader::parse(&file).ok()?.sections(ENDIAN, &file).ok()?;
        let found = table.iter().filter_map(|section| {
            let name: &[u8] = table.section_name(ENDIAN, section).ok()?;
            let index: usize = names.iter().position(|wanted| wanted.as_bytes() == name)?;
            let is_loaded = section.sh_flags(ENDIAN) & u64::from(object::elf::SHF_ALLOC) != 0;
            let start = HostAddr(self.bias.wrapping_add(section.sh_addr(ENDIAN) as usize));
            let range = HostRange::new(start, section.sh_size(ENDIAN) as usize).ok()?;
            (is_loaded && self.segments.iter().any(|it| it.covers(range))).then_some((index, range))
        });
        Some(found.collect())
    }

    /// The very file that it was loaded from, given the text of `/proc/self/maps`, unless that has been
    /// removed or replaced. The kernel's name for it also outlasts a change of working directory.
    pub fn mapped_file(&self, maps: &[u8]) -> Option<PathBuf> {
        let start: String = format!("{:08x}-", self.range.start().0);
        let line = maps.split(|&byte| byte == b'\n').find(|it| it.starts_with(start.as_bytes()));
        let name = line.and_then(|line| Some(&line[line.iter().position(|&byte| byte == b'/')?..]));
        match name {
            Some(name) if !name.ends_with(b" (deleted)") => Some(OsStr::from_bytes(name).into()),
            // The program's own path opens its file even then.
            Some(_) if !self.name.is_empty() => None,
            _ => Some(self.path().into()),
        }
    }
}
