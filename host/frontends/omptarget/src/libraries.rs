//! Decoding a library's images and entries, from its registration or from its sections.

use std::ffi::CStr;

use offramp_core::HostAddr;
use offramp_core::image::entries::EntryTable;
use offramp_core::image::{Image, container};
use offramp_core::registry::{Identity, Library};
use offramp_runtime::internal::{Error, Result};
use offramp_system::loader::LoadedObject;

use crate::abi::{self, BinaryDescriptor};

/// # Safety
/// The descriptor must be as a compiler makes it.
pub(crate) unsafe fn images_of(descriptor: &BinaryDescriptor) -> Vec<&[u8]> {
    let count = usize::try_from(descriptor.image_count).unwrap_or(0);
    // SAFETY: the caller's promise.
    unsafe {
        abi::array(descriptor.images, count).iter().map(|image| image.bytes.bytes()).collect()
    }
}

/// The same whether the first image is given with its container or without.
pub(crate) fn identity(images: &[&[u8]], table: &[u8]) -> Identity {
    let first = images.first().map(|&bytes| {
        let container = Some(bytes).filter(|bytes| container::is_container(bytes));
        let member =
            container.and_then(|bytes| container::parse(bytes).ok()?.members.first().copied());
        member.map_or(bytes, |member| member.image)
    });
    let address = |bytes: &[u8]| HostAddr(if bytes.is_empty() { 0 } else { bytes.as_ptr().addr() });
    Identity { entries: address(table), image: address(first.unwrap_or_default()) }
}

/// The library with these images and this entry table.
///
/// # Safety
/// Each entry's name must be null or a C string.
pub(crate) unsafe fn decode(
    images: &[&[u8]],
    table: &[u8],
    object: Option<&LoadedObject>,
) -> Result<Library> {
    let identity = identity(images, table);
    let name =
        object.map_or_else(|| format!("the image at {}", identity.image), LoadedObject::title);
    // SAFETY: the caller's promise.
    let name_at =
        |at: usize| unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(at)) }.into();
    let EntryTable { entries, requirements } = EntryTable::read(table, name_at)
        .map_err(|between| Error::Disagreement { library: name.clone(), between })?;

    let images = images.iter().flat_map(|bytes| Image::unpack(bytes)).collect();
    Ok(Library {
        name,
        identity,
        object: object.map(|object| object.range),
        images,
        entries,
        requirements,
    })
}

/// The device code of a loaded object whose registration has not run yet.
pub(crate) fn find(object: &LoadedObject) -> Result<Option<Library>> {
    let names = [".llvm.offloading", "llvm_offload_entries", "omp_offloading_entries"];
    let sections = object.sections(object.path(), &names);
    let section = |name: usize| -> Option<&[u8]> {
        let (_, range) = sections.iter().find(|&&(found, _)| found == name)?;
        // SAFETY: the range is inside a readable segment of an object whose code is being used.
        Some(unsafe { abi::array(std::ptr::with_exposed_provenance(range.start().0), range.len()) })
    };

    let images: Vec<&[u8]> = section(0).map(container::split).unwrap_or_default();
    let table: &[u8] = section(1).or_else(|| section(2)).unwrap_or_default();
    // SAFETY: the file is the one that was loaded, so this is its relocated entry table.
    (!images.is_empty()).then(|| unsafe { decode(&images, table, Some(object)) }).transpose()
}
