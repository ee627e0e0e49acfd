//! Finding the device code of a loaded object whose registration has not run yet.
//!
//! Section headers are not loaded, so they are read from the object's file.

use std::fs::File;

use object::ReadRef;
use object::read::ReadCache;
use object::read::elf::{FileHeader, SectionHeader};
use offramp::internal::LoadedObject;
use offramp_core::image::container;
use offramp_core::image::elf::{ENDIAN, Header};
use offramp_core::registry::Library;
use offramp_core::{HostAddr, HostRange};

use crate::{abi, registration};

/// How much of the file must equal memory. The headers and the build id lie within it.
const COMPARED_BYTES: usize = 4096;

pub(crate) fn find(object: &LoadedObject) -> Option<Library> {
    let file = ReadCache::new(File::open(object.path()).ok()?);
    let in_memory = |start: usize, len: usize| -> Option<&[u8]> {
        let range = HostRange::new(HostAddr(start), len).ok()?;
        object.segments.iter().find(|segment| segment.covers(range))?;
        // SAFETY: the range is inside a readable segment of an object whose code is being used.
        Some(unsafe { abi::array(std::ptr::with_exposed_provenance(start), len) })
    };
    let first = object.segments.first()?;
    let loaded = in_memory(first.start().0, first.len().min(COMPARED_BYTES))?;
    if file.read_bytes_at(0, loaded.len() as u64).ok()? != loaded {
        return None;
    }
    let sections = Header::parse(&file).ok()?.sections(ENDIAN, &file).ok()?;
    let section = |name: &[u8]| {
        let (_, section) = sections.section_by_name(ENDIAN, name)?;
        let start = object.bias.wrapping_add(section.sh_addr(ENDIAN) as usize);
        in_memory(start, section.sh_size(ENDIAN) as usize)
    };
    let images = container::split(section(b".llvm.offloading")?);
    let table = section(b"llvm_offload_entries").or_else(|| section(b"omp_offloading_entries"));
    // SAFETY: the file is the one that was loaded, so this is its relocated entry table.
    (!images.is_empty())
        .then(|| unsafe { registration::decode(&images, table.unwrap_or_default(), Some(object)) })
}
