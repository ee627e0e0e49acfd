//! Deciding which library provides each function or variable that an image imports.
//!
//! Device code binds as its host code does: the provider is the library that the host's loader
//! would pick. So symbol scopes, and modules opened `RTLD_LOCAL`, need no rules of their own.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::image::elf::Elf;
use offramp_core::image::{Format, Image};
use offramp_core::registry::{EntryKind, Library, LibraryId};
use offramp_plugin::Failure;
use offramp_plugin::table::Role;

use crate::device::Device;
use crate::error::{Error, Result};
use crate::plugins::view;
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
type Exports = hashbrown::HashMap<LibraryId, hashbrown::HashSet<CString>>;

impl Runtime {
    /// The imports of one of the library's images that the plugin cannot resolve by itself.
    pub(crate) fn resolve_imports(
        &self,
        device: &Device,
        library: &Library,
        image: usize,
    ) -> Result<Vec<Import>> {
        let (name, number) = (|| library.name.clone(), device.number());
        let mut wanted = symbols_of(device, &library.images[image], Wanted::Imports)
            .map_err(|failure| Error::Load { library: name(), device: number, failure })?;
        wanted.retain(|(_, role)| *role != Role::Defined);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let object = library.object.and_then(|range| LoadedObject::holding(range.start()));
        let mut exports = Exports::new();
        let mut imports: Vec<Import> = Vec::new();
        // Each with the library that has it for the host, if one does.
        let mut missing: Vec<(String, Option<String>)> = Vec::new();
        for (symbol, role) in wanted {
            let host = LoadedObject::binding(object.as_ref(), &symbol);
            let owner = host.map_or(Ok(None), |host| self.adopt(host))?;
            let provider =
                match (self.provider(device, &symbol, host, owner, &mut exports), host, owner) {
                    (Some(id), ..) => Provider::Library(id),
                    (None, Some(host), None) => Provider::Host(host),
                    _ if role == Role::WeakImport => Provider::Host(HostAddr(0)),
                    _ => {
                        let owner =
                            owner.and_then(|id| self.library(id)).map(|owner| owner.name.clone());
                        missing.push((symbol.to_string_lossy().into_owned(), owner));
                        continue;
                    }
                };
            imports.push(Import { name: symbol, provider });
        }

        let (library, device) = (name(), number);
        match &missing[..] {
            [] => Ok(imports),
            [(symbol, Some(owner))] if *owner != library => Err(Error::HostOnlyImport {
                library,
                device,
                symbol: symbol.clone(),
                owner: owner.clone(),
            }
            .into()),
            _ => {
                let missing = offramp_core::missing::explain(
                    missing.iter().map(|(symbol, _)| symbol.as_str()),
                );
                Err(Error::UnresolvedImports { library, device, missing }.into())
            }
        }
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
            exports.entry(id).or_insert_with(|| exports_of(device, library)).contains(symbol)
        };
        if host.is_some() {
            let owner = owner?;
            let library = self.library(owner)?;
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

fn exports_of(device: &Device, library: &Library) -> hashbrown::HashSet<CString> {
    let image = device.best_image(library).map(|image| &library.images[image]);
    let symbols = image.and_then(|image| symbols_of(device, image, Wanted::Definitions).ok());
    let defined =
        symbols.unwrap_or_default().into_iter().filter(|(_, role)| *role == Role::Defined);
    defined.map(|(name, _)| name).collect()
}

#[derive(Clone, Copy)]
enum Wanted {
    Imports,
    Definitions,
}

/// At least the wanted symbols of an image, or none if its plugin leaves nothing to the runtime.
fn symbols_of(
    device: &Device,
    image: &Image,
    wanted: Wanted,
) -> std::result::Result<Vec<(CString, Role)>, Failure> {
    let driver = device.driver();
    if driver.links() {
        return driver.list_symbols(&view(image));
    }
    if image.format() != Format::Elf || !driver.binds() {
        return Ok(Vec::new());
    }
    let elf = Elf::parse(image.bytes()).map_err(Failure::new)?;
    let named = |name: &[u8], role: Role| Some((CString::new(name).ok()?, role));
    Ok(match wanted {
        Wanted::Imports => (elf.imports().map_err(Failure::new)?.iter())
            .filter(|import| !import.is_system && !import.is_thread_local)
            .filter_map(|import| {
                named(import.name, if import.is_weak { Role::WeakImport } else { Role::Imported })
            })
            .collect(),
        Wanted::Definitions => (elf.definitions().map_err(Failure::new)?.iter())
            .filter(|definition| !definition.is_static)
            .filter_map(|definition| named(definition.name, Role::Defined))
            .collect(),
    })
}
