//! Describing an image so that a worker can load it, with nothing left that points into the host.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offramp_core::image::elf::is_system_library;
use offramp_plugin::table;
use offramp_system::loader;

use crate::protocol::{Entry, Image, Import, Load, Provider};

/// [`loader::find_object`], with each object's path.
fn find_object<T>(mut ask: impl FnMut(&Path, &libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    loader::find_object(|object| {
        // SAFETY: each of the loader's records has a name.
        let path = unsafe { CStr::from_ptr(object.dlpi_name) };
        ask(OsStr::from_bytes(path.to_bytes()).as_ref(), object)
    })
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_default()
}

/// The runtime binds an import to another image, which is in the worker, or to a host library.
pub(crate) fn import(binding: &table::Binding<'_>) -> Import {
    let holder = find_object(|path, object| {
        // SAFETY: the loader's record points to this many program headers.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let offset = (binding.address as u64).wrapping_sub(object.dlpi_addr);
        let holds = |header: &libc::Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && offset.wrapping_sub(header.p_vaddr) < header.p_memsz
        };
        headers.iter().any(holds).then(|| absolute(path))
    });
    let provider = holder.map_or(Provider::Address(binding.address), Provider::Library);
    Import { name: binding.name.get().into(), provider }
}

/// The worker lacks the program's search path, so it is told which libomp, say, the program has.
fn system_libraries() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = Vec::new();
    find_object(|path, _| {
        if path.file_name().is_some_and(|name| is_system_library(name.as_bytes())) {
            paths.push(absolute(path));
        }
        None::<()>
    });
    paths
}

fn image(image: &table::Image<'_>) -> Image {
    Image { bytes: image.bytes.get().to_vec().into(), format: image.format, machine: image.machine }
}

pub(crate) fn describe(load: &table::Load<'_>, numbering: (i32, i32)) -> Load {
    let entry = |entry: &table::Entry<'_>| Entry {
        name: entry.name.get().into(),
        host: entry.host,
        size: entry.size,
        kind: entry.kind,
    };
    let is_elf = load.image.format == table::FORMAT_ELF;
    Load {
        image: image(&load.image),
        library: load.library,
        entries: load.entries.get().iter().map(entry).collect(),
        imports: load.bindings.get().iter().map(import).collect(),
        providers: load.providers.get().iter().map(image).collect(),
        system_libraries: if is_elf { system_libraries() } else { Vec::new() },
        numbering,
    }
}
