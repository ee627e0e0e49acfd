//! Gathering what [`choose_provider`] needs to know of each import, from the loader and the images.

use std::ffi::{CStr, CString};

use hashbrown::{HashMap, HashSet};
use offramp_core::image::elf::Elf;
use offramp_core::image::{Format, Image};
use offramp_core::registry::{
    HostDefinition, Library, LibraryId, Linkage, NeededName, choose_provider,
};
use offramp_plugin::Failure;
use offramp_plugin::table::Role;
use offramp_system::loader::LoadedObject;

use super::Registrar;
use crate::backend::view;
use crate::devices::Device;
use crate::error::{Error, Result};
use crate::runtime::Runtime;

/// An import that no image defines.
struct Missing {
    symbol: String,
    /// The library that has it for the host, if one does.
    owner: Option<String>,
}

/// The imports of one of the library's images that the backend cannot resolve by itself.
pub(super) fn resolve(
    runtime: &Runtime,
    device: &Device,
    library: &Library,
    image: usize,
) -> Result<Vec<NeededName>> {
    let mut wanted = symbols_of(device, &library.images[image], Wanted::Imports)
        .map_err(|failure| Error::load(library, device, failure))?;
    wanted.retain(|(_, role)| *role != Role::Defined);
    if wanted.is_empty() {
        return Ok(Vec::new());
    }

    let object = library.object.and_then(|range| LoadedObject::holding(range.start()));
    // Each candidate's names are read at most once.
    let mut exports: HashMap<LibraryId, HashSet<CString>> = HashMap::new();
    let mut imports: Vec<NeededName> = Vec::new();
    let mut missing: Vec<Missing> = Vec::new();
    for (name, role) in wanted {
        let linkage = if role == Role::WeakImport { Linkage::Weak } else { Linkage::Strong };
        let host: Option<HostDefinition> = host_definition(runtime, object.as_ref(), &name)?;
        let defines = |id: LibraryId, library: &Library| {
            exports.entry(id).or_insert_with(|| exports_of(device, library)).contains(&name)
        };
        match choose_provider(linkage, host.as_ref(), || runtime.registry().libraries(), defines) {
            Some(source) => imports.push(NeededName { name, source }),
            None => missing.push(Missing {
                symbol: name.to_string_lossy().into_owned(),
                owner: host.and_then(|host| Some(host.owner?.1.name.clone())),
            }),
        }
    }

    if missing.is_empty() { Ok(imports) } else { Err(explain(library, device, &missing).into()) }
}

/// Where the host code of `importer` finds the name. That may be in a library that has not registered.
fn host_definition(
    runtime: &Runtime,
    importer: Option<&LoadedObject>,
    name: &CStr,
) -> Result<Option<HostDefinition>> {
    let Some(address) = LoadedObject::binding(importer, name) else { return Ok(None) };
    let Some(id) = Registrar(runtime).adopt(address)? else {
        return Ok(Some(HostDefinition { address, owner: None }));
    };
    Ok(runtime.registry().library(id).map(|it| HostDefinition { address, owner: Some((id, it)) }))
}

fn explain(library: &Library, device: &Device, missing: &[Missing]) -> Error {
    let (library, device) = (library.name.clone(), device.number());
    match missing {
        [Missing { symbol, owner: Some(owner) }] if *owner != library => {
            Error::HostOnlyImport { library, device, symbol: symbol.clone(), owner: owner.clone() }
        }
        _ => {
            let names = missing.iter().map(|missing| missing.symbol.as_str());
            Error::UnresolvedImports {
                library,
                device,
                missing: offramp_core::missing::explain(names),
            }
        }
    }
}

fn exports_of(device: &Device, library: &Library) -> HashSet<CString> {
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

/// At least the wanted symbols of an image, or none if its backend leaves nothing to the runtime.
fn symbols_of(
    device: &Device,
    image: &Image,
    wanted: Wanted,
) -> Result<Vec<(CString, Role)>, Failure> {
    let backend = device.backend();
    if device.links() {
        return backend.list_symbols(&view(image));
    }
    if image.format() != Format::Elf || !backend.binds() {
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
