//! LLVM's offload container, versions 1 and 2.

use alloc::vec::Vec;

use super::{Allowance, ImageError};

/// What a container starts with.
pub const MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];

/// The most images in one container.
pub const MAX_MEMBERS: usize = 4096;

/// The longest triple, architecture or producer. One that is longer reads as empty.
const MAX_TEXT: usize = 255;

const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;
const OFFLOAD_KIND_NONE: u16 = 0;
const OFFLOAD_KIND_OPENMP: u16 = 1;

/// One OpenMP image in a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    /// The image itself.
    pub image: &'a [u8],
    /// Its target triple, or nothing.
    pub triple: &'a str,
    /// Its architecture, or nothing.
    pub arch: &'a str,
    /// What made it, or nothing.
    pub producer: &'a str,
}

/// A parsed container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container<'a> {
    /// Its OpenMP images. Those of other offload models are left out.
    pub members: Vec<Member<'a>>,
    /// Its size in bytes.
    pub size: usize,
}

/// Whether `bytes` start like a container.
pub fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

/// Reads the container that `bytes` start with.
pub fn parse(bytes: &[u8]) -> Result<Container<'_>, ImageError> {
    let header = part(bytes, 0, HEADER_SIZE, "container header")?;
    let version = u32::from_le_bytes([header[4], header[5], header[6], header[7]]);
    let (count, string_size) = match version {
        1 => (1, 16),
        2 => (word(header, 24), 24),
        _ => return Err(ImageError::ContainerVersion(version)),
    };

    let size = word(header, 8).max(HEADER_SIZE);
    let bytes = part(bytes, 0, size, "container")?;
    let entries = part(bytes, word(header, 16), count.saturating_mul(ENTRY_SIZE), "entry table")?;
    if count > MAX_MEMBERS {
        return Err(ImageError::TooMany(MAX_MEMBERS, "images in one container"));
    }

    let mut allowance = Allowance::of(bytes);
    let mut members: Vec<Member<'_>> = Vec::new();
    for entry in entries.chunks_exact(ENTRY_SIZE) {
        let kind = u16::from_le_bytes([entry[2], entry[3]]);
        if kind != OFFLOAD_KIND_OPENMP && kind != OFFLOAD_KIND_NONE {
            continue;
        }

        let strings_len = word(entry, 16).saturating_mul(string_size);
        let strings = allowance.spend(part(bytes, word(entry, 8), strings_len, "string table")?)?;
        let value = |key: &str| {
            let mut pairs = strings.chunks_exact(string_size);
            let pair = pairs.find(|pair| text(bytes, word(pair, 0)) == key);
            pair.map_or("", |pair| text(bytes, word(pair, 8)))
        };

        let image = allowance.spend(part(bytes, word(entry, 24), word(entry, 32), "image")?)?;
        let (triple, arch, producer) = (value("triple"), value("arch"), value("producer"));
        members.push(Member { image, triple, arch, producer });
    }
    Ok(Container { members, size })
}

/// The containers in a section, where the linker may have put padding between them.
pub fn split(mut section: &[u8]) -> Vec<&[u8]> {
    let mut containers: Vec<&[u8]> = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0)
        && is_container(&section[start..])
        && let Ok(container) = parse(&section[start..])
    {
        let (found, rest) = section[start..].split_at(container.size);
        containers.push(found);
        section = rest;
    }
    containers
}

fn part<'a>(
    bytes: &'a [u8],
    offset: usize,
    len: usize,
    name: &'static str,
) -> Result<&'a [u8], ImageError> {
    bytes.get(offset..).and_then(|rest| rest.get(..len)).ok_or(ImageError::Truncated(name))
}

/// The 64-bit field at `offset` of a record whose length has been checked.
fn word(record: &[u8], offset: usize) -> usize {
    let field = record[offset..].first_chunk::<8>().copied().unwrap_or_default();
    usize::try_from(u64::from_le_bytes(field)).unwrap_or(usize::MAX)
}

fn text(bytes: &[u8], offset: usize) -> &str {
    let rest = bytes.get(offset..).unwrap_or_default();
    let string = core::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_TEXT + 1)]);
    string.ok().and_then(|string| string.to_str().ok()).unwrap_or("")
}
