//! Finding the device code of a loaded object whose registration has not run yet.

use offramp_core::image::container;
use offramp_core::registry::Library;
use offramp_runtime::internal::LoadedObject;

use crate::abi;

pub(crate) fn find(object: &LoadedObject) -> Option<Library> {
    let names = [".llvm.offloading", "llvm_offload_entries", "omp_offloading_entries"];
    let sections = object.sections(object.path(), &names);
    let section = |name: usize| -> Option<&[u8]> {
        let (_, range) = sections.iter().find(|&&(found, _)| found == name)?;
        // SAFETY: the range is inside a readable segment of an object whose code is being used.
        Some(unsafe { abi::array(std::ptr::with_exposed_provenance(range.start().0), range.len()) })
    };
    let images = container::split(section(0)?);
    let table = section(1).or_else(|| section(2));
    // SAFETY: the file is the one that was loaded, so this is its relocated entry table.
    (!images.is_empty())
        .then(|| unsafe { super::decode(&images, table.unwrap_or_default(), Some(object)) })
}
