//! Finding the images in a file of any kind.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use object::elf;
use object::read::archive::ArchiveFile;
use object::read::elf::SectionHeader;
use offramp_core::hcf;
use offramp_core::image::elf::{ENDIAN, Elf};
use offramp_core::image::gpu::{CodeKind, fatbinary};
use offramp_core::image::{Format, container};
use offramp_core::registry::Unit;

use crate::names::REGION_PREFIX;
use crate::report::{FileReport, ImageReport, OffloadModel};

const SECTION: &[u8] = b".llvm.offloading";

/// Parts of a file may overlap, but its images or names may not add up to more than this many times its size.
const MAX_EXPANSION: usize = 4;

/// A device or a pipe may never end.
pub(crate) fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    match fs::metadata(path)?.is_file() {
        true => fs::read(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// Reads an ELF file, unless its names overlap so much that going through them would take too long.
pub(crate) fn parse_elf(bytes: &[u8]) -> Result<Elf<'_>, String> {
    let file = Elf::parse(bytes).map_err(|why| why.to_string())?;
    let sections = file.sections();
    let tables = [elf::SHT_DYNSYM, elf::SHT_SYMTAB].map(|it| sections.symbols(ENDIAN, bytes, it));
    let of_symbols = (tables.iter().flatten())
        .flat_map(|table| table.iter().map(|symbol| table.symbol_name(ENDIAN, symbol)));
    let mut names = sections.iter().map(|it| sections.section_name(ENDIAN, it)).chain(of_symbols);
    // A name with no end costs a search of its whole table.
    let spend = |room: usize, name: object::Result<&[u8]>| {
        room.checked_sub(name.map_or(bytes.len(), <[u8]>::len))
    };
    match names.try_fold(bytes.len().saturating_mul(MAX_EXPANSION), spend) {
        Some(_) => Ok(file),
        None => Err("its names are damaged, or overlap".into()),
    }
}

/// The start of what a file says, unless it says nothing.
fn stated(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| format!("{text:.255}"))
}

impl FileReport {
    /// The images in the file at `path`.
    pub fn open(path: &Path) -> Self {
        let file = match read_regular(path) {
            Ok(bytes) => Self::read(&bytes),
            Err(why) => Self { errors: vec![why.to_string()], ..Self::default() },
        };
        Self { path: path.into(), ..file }
    }

    /// The images in an executable, library, object file, archive, container, HCF object or bare
    /// image. What is in each is left to [`list_contents`](crate::list_contents).
    pub fn read(bytes: &[u8]) -> Self {
        let room = Some(bytes.len().saturating_mul(MAX_EXPANSION));
        let mut search =
            Search { file: Self::default(), member: None, room, objects: HashSet::new() };
        if bytes.starts_with(b"!<thin>\n") {
            search.fail("a thin archive only names its members; inspect those");
        } else if bytes.starts_with(b"!<arch>\n") {
            search
                .archive(bytes)
                .unwrap_or_else(|why| search.fail(format!("it is damaged: {why}")));
        } else if let Err(UnknownKind) = search.any(bytes) {
            search.fail(
                "it is not an ELF file, an archive, an offload container, an HCF object or a device image",
            );
        }
        search.file
    }
}

/// Some bytes are of no kind that can hold an image.
struct UnknownKind;

struct Search<'a> {
    file: FileReport,
    /// The member of the archive that is being read.
    member: Option<String>,
    /// The bytes that may still be copied, until they have run out.
    room: Option<usize>,
    objects: HashSet<&'a [u8]>,
}

impl<'a> Search<'a> {
    fn fail(&mut self, why: impl std::fmt::Display) {
        let place = self.member.as_ref().map(|member| format!("member {member}: "));
        self.file.errors.push(format!("{}{why}", place.unwrap_or_default()));
    }

    /// Whether there is room to read `len` more bytes. Running out is reported once.
    fn spend(&mut self, len: usize) -> bool {
        let left: Option<usize> = self.room.and_then(|room| room.checked_sub(len));
        if left.is_none() && self.room.is_some() {
            self.fail("its images overlap");
        }
        self.room = left;
        left.is_some()
    }

    fn add(&mut self, bytes: &[u8], image: ImageReport) {
        if self.spend(bytes.len()) {
            let member = self.member.clone();
            let size = bytes.len();
            self.file.images.push(ImageReport { member, size, bytes: bytes.into(), ..image });
        }
    }

    fn archive(&mut self, bytes: &'a [u8]) -> object::Result<()> {
        for member in ArchiveFile::parse(bytes)?.members() {
            let member = member?;
            self.member = Some(format!("{:.255}", String::from_utf8_lossy(member.name())));
            // An archive may hold anything else too.
            let _ = self.any(member.data(bytes)?);
            self.member = None;
        }
        Ok(())
    }

    fn any(&mut self, bytes: &'a [u8]) -> Result<(), UnknownKind> {
        match (CodeKind::of(bytes), Format::of(bytes)) {
            _ if container::is_container(bytes) => self.containers(bytes),
            (None, Format::Elf) => self.host_elf(bytes),
            _ if hcf::is_hcf(bytes) => self.object(bytes, "the HCF object"),
            (None, Format::Unknown) => return Err(UnknownKind),
            _ => self.bare(bytes, ImageReport::default()),
        }
        Ok(())
    }

    fn bare(&mut self, bytes: &[u8], image: ImageReport) {
        if CodeKind::of(bytes) != Some(CodeKind::Fatbinary) {
            return self.add(bytes, image);
        }

        match fatbinary::members(bytes) {
            Ok(members) if members.iter().all(|member| member.plain.is_some()) => {
                for fatbinary::FatbinaryMember { arch, plain, .. } in members {
                    let (model, producers) = (image.model, image.producers.clone());
                    let member = ImageReport {
                        model,
                        producers,
                        arch: Some(arch),
                        ..ImageReport::default()
                    };
                    self.add(plain.unwrap_or_default(), member);
                }
            }
            Ok(members) => {
                let archs: Vec<String> = members.into_iter().map(|member| member.arch).collect();
                let warnings = vec!["it is compressed, so only the driver can read it".into()];
                self.add(bytes, ImageReport { arch: Some(archs.join(",")), warnings, ..image });
            }
            Err(why) => self.fail(why),
        }
    }

    fn host_elf(&mut self, bytes: &'a [u8]) {
        let elf = match parse_elf(bytes) {
            Ok(elf) => elf,
            Err(why) => return self.fail(why),
        };

        let sections = elf.sections();
        let before = self.file.images.len();
        for section in sections.iter() {
            if sections.section_name(ENDIAN, section).is_ok_and(|name| name == SECTION) {
                match section.data(ENDIAN, bytes) {
                    Ok(data) if self.spend(data.len()) => self.containers(data),
                    Ok(_) => {}
                    Err(why) => self.fail(format!("its section of images is damaged: {why}")),
                }
            }
        }
        if sections.is_empty() {
            self.unmarked_containers(bytes);
        }

        for hcf::Embedded { offset, bytes } in hcf::embedded(bytes) {
            let place: String = format!("the HCF object at byte {offset}");
            match bytes {
                Ok(bytes) => self.object(bytes, &place),
                Err(why) => self.fail(format!("{place}: {why}")),
            }
        }

        // A host file has its regions' host versions too, but does not export them.
        let exports_a_region = || {
            let symbols = elf.dynamic_symbols().ok()?;
            let mut names = symbols.iter().filter_map(|it| symbols.symbol_name(ENDIAN, it).ok());
            names.find(|name| name.starts_with(REGION_PREFIX.as_bytes()))
        };
        if self.file.images.len() == before
            && elf.header().e_type.get(ENDIAN) == elf::ET_DYN
            && exports_a_region().is_some()
        {
            self.add(bytes, ImageReport::default());
        }
    }

    /// A file that is stripped even of its section headers.
    fn unmarked_containers(&mut self, bytes: &[u8]) {
        let mut done: usize = 0;
        for start in memchr::memmem::find_iter(bytes, &container::MAGIC) {
            if start >= done
                && let Ok(found) = container::parse(&bytes[start..])
            {
                done = start + found.size;
                self.members(found);
            }
        }
    }

    /// Containers end to end, where the linker may have put padding between them.
    fn containers(&mut self, section: &[u8]) {
        let mut done: usize = 0;
        while let Some(padding) = section[done..].iter().position(|&byte| byte != 0) {
            done += padding;
            if !container::is_container(&section[done..]) {
                return self.fail(format!("byte {done} of its images does not start a container"));
            }
            match container::parse(&section[done..]) {
                Ok(found) => {
                    done += found.size;
                    self.members(found);
                }
                Err(why) => return self.fail(format!("the container at byte {done}: {why}")),
            }
        }
    }

    fn members(&mut self, found: container::Container<'_>) {
        for container::Member { image, triple, arch, producer } in found.members {
            let model = if producer == "rust" { OffloadModel::Rust } else { OffloadModel::OpenMP };
            let (triple, arch) = (stated(triple), stated(arch).filter(|arch| arch != "generic"));
            let producers: Vec<String> = stated(producer).into_iter().collect();
            self.bare(
                image,
                ImageReport { model, triple, arch, producers, ..ImageReport::default() },
            );
        }
    }

    fn object(&mut self, bytes: &'a [u8], place: &str) {
        if !self.objects.insert(bytes) {
            return;
        }

        let unit: Arc<Unit> = match Unit::parse(bytes) {
            Ok(unit) if unit.object.images.is_empty() => {
                return self.fail(format!("{place}: it has no image"));
            }
            Ok(unit) => unit,
            Err(why) => return self.fail(format!("{place}: {why}")),
        };

        for hcf::HcfImage { name, format, variant, bytes, .. } in &unit.object.images {
            let image = ImageReport {
                model: OffloadModel::Sycl,
                object: Some(unit.object.id.to_string()),
                name: Some(name.clone()),
                variant: stated(variant),
                format: format.clone(),
                producers: stated(&unit.object.generator).into_iter().collect(),
                unit: Some(Arc::clone(&unit)),
                ..ImageReport::default()
            };
            self.add(bytes, image);
        }
    }
}
