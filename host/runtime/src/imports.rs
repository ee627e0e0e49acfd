//! Deciding which library provides each function or variable that an image imports.
//!
//! Device code binds as its host code does: the provider is the library that the host's loader
//! would pick. So symbol scopes, and modules opened `RTLD_LOCAL`, need no rules of their own.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::image::Format;
use offramp_core::image::elf::Elf;
use offramp_core::registry::{EntryKind, Library, LibraryId};
use offramp_plugin::Failure;

use crate::device::Device;
use crate::error::{Error, Result};
use crate::process::LoadedObject;
use crate::runtime::Runtime;

pub(crate) enum Provider {
    /// This library's image on the same device.
    Library(LibraryId),
    /// A host library with no device code, such as a maths library, or null for a weak import.
    Host(HostAddr),
}

pub(crate) struct Import {
    pub(crate) name: CString,
    pub(crate) provider: Provider,
}

/// The names that each candidate's image defines, read at most once for each importer.
type Exports = hashbrown::HashMap<LibraryId, hashbrown::HashSet<Box<[u8]>>>;

impl Runtime {
    /// The imports of one of the library's images that the plugin cannot resolve by itself.
    pub(crate) fn resolve_imports(
        &self,
        device: &Device,
        library: &Library,
        image: usize,
    ) -> Result<Vec<Import>> {
        let image = &library.images[image];
        if image.format() != Format::Elf || !device.driver().binds() {
            return Ok(Vec::new());
        }
        let (name, number) = (|| library.name.clone(), device.number());
        let mut wanted =
            Elf::parse(image.bytes()).and_then(|elf| elf.imports()).map_err(|why| Error::Load {
                library: name(),
                device: number,
                failure: Failure::new(why),
            })?;
        wanted.retain(|import| !import.is_system && !import.is_thread_local);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let object = library.object.and_then(|range| LoadedObject::holding(range.start()));
        let mut exports = Exports::new();
        let mut imports: Vec<Import> = Vec::new();
        for import in wanted {
            let Ok(symbol) = CString::new(import.name) else { continue };
            let host = LoadedObject::binding(object.as_ref(), &symbol);
            let owner = host.map_or(Ok(None), |host| self.adopt(host))?;
            let provider =
                match (self.provider(device, &symbol, host, owner, &mut exports), host, owner) {
                    (Some(id), ..) => Provider::Library(id),
                    (None, Some(host), None) => Provider::Host(host),
                    _ if import.is_weak => Provider::Host(HostAddr(0)),
                    _ => {
                        let (library, symbol) = (name(), symbol.to_string_lossy().into_owned());
                        let owner =
                            owner.and_then(|id| self.state.lock().registry.library(id).cloned());
                        return Err(Box::new(match owner.map(|owner| owner.name.clone()) {
                            Some(owner) => {
                                Error::HostOnlyImport { library, device: number, symbol, owner }
                            }
                            None => Error::UnresolvedImport { library, device: number, symbol },
                        }));
                    }
                };
            imports.push(Import { name: symbol, provider });
        }
        Ok(imports)
    }

    /// The library whose image defines `symbol`, which the host finds at `host` in `owner`.
    fn provider(
        &self,
        device: &Device,
        symbol: &CStr,
        host: Option<HostAddr>,
        owner: Option<LibraryId>,
        exports: &mut Exports,
    ) -> Option<LibraryId> {
        let mut defines = |id: LibraryId, library: &Library| {
            exports
                .entry(id)
                .or_insert_with(|| exports_of(device, library))
                .contains(symbol.to_bytes())
        };
        if host.is_some() {
            let owner = owner?;
            let library = self.state.lock().registry.library(owner).cloned()?;
            if defines(owner, &library) {
                return Some(owner);
            }
        }
        // The host does not export the symbol, or the linker copied the variable into the program.
        let lists_it = |library: &Library| {
            let mut variables =
                library.entries.iter().filter(|entry| entry.kind != EntryKind::Kernel);
            host.is_none_or(|host| variables.any(|entry| entry.host.start() == host))
        };
        let state = self.state.lock();
        let all = state.registry.libraries_from(LibraryId(0));
        let all: Vec<(LibraryId, Arc<Library>)> =
            all.map(|(id, library)| (id, library.clone())).collect();
        drop(state);
        all.iter()
            .find(|(id, library)| lists_it(library) && defines(*id, library))
            .map(|(id, _)| *id)
    }
}

fn exports_of(device: &Device, library: &Library) -> hashbrown::HashSet<Box<[u8]>> {
    let image = device.best_image(library).map(|image| library.images[image].bytes());
    let definitions = image.and_then(|bytes| Elf::parse(bytes).ok()?.definitions().ok());
    let visible = definitions.unwrap_or_default().into_iter().filter(|symbol| !symbol.is_static);
    visible.map(|symbol| symbol.name.into()).collect()
}
