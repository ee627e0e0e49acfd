//! Describing an image so that a worker can load it, with nothing left that points into the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offramp_core::HostAddr;
use offramp_core::image::elf::is_system_library;
use offramp_plugin::table;
use offramp_system::loader::LoadedObject;

use crate::protocol::{EntryMessage, ImageMessage, ImportMessage, ImportTarget, LoadMessage};

/// Empty for the program itself.
fn absolute_path(object: &LoadedObject) -> PathBuf {
    std::path::absolute(Path::new(OsStr::from_bytes(object.name.to_bytes()))).unwrap_or_default()
}

/// Whether an address is known to be the server's, although the host may have a library there too.
type IsServers<'a> = &'a dyn Fn(usize) -> bool;

/// The runtime binds an import to another image, which is in the server, or to a host library.
pub fn describe_import(binding: &table::Binding<'_>, is_servers: IsServers<'_>) -> ImportMessage {
    let holder: Option<LoadedObject> = LoadedObject::holding(HostAddr(binding.address));
    let provider: ImportTarget = match holder.filter(|_| !is_servers(binding.address)) {
        Some(object) => ImportTarget::Library(absolute_path(&object)),
        None => ImportTarget::Address(binding.address),
    };
    ImportMessage { name: binding.name.get().into(), provider }
}

/// The worker lacks the program's search path, so it is told which libomp, say, the program has.
fn system_libraries() -> Vec<PathBuf> {
    let is_system =
        |path: &PathBuf| path.file_name().is_some_and(|it| is_system_library(it.as_bytes()));
    LoadedObject::all().iter().map(absolute_path).filter(is_system).collect()
}

pub fn describe_image(image: &table::Image<'_>) -> ImageMessage {
    ImageMessage {
        bytes: image.bytes.get().to_vec().into(),
        format: image.format,
        machine: image.machine,
    }
}

pub fn describe_load(
    load: &table::Load<'_>,
    numbering: (i32, i32),
    is_servers: IsServers<'_>,
) -> LoadMessage {
    let entry = |entry: &table::Entry<'_>| EntryMessage {
        name: entry.name.get().into(),
        host: entry.host,
        size: entry.size,
        kind: entry.kind,
    };
    let is_elf = load.image.format == table::FORMAT_ELF;
    LoadMessage {
        image: describe_image(&load.image),
        library: load.library,
        entries: load.entries.get().iter().map(entry).collect(),
        imports: load.bindings.get().iter().map(|it| describe_import(it, is_servers)).collect(),
        providers: load.providers.get().iter().map(describe_image).collect(),
        system_libraries: if is_elf { system_libraries() } else { Vec::new() },
        numbering,
    }
}
