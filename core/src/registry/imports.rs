//! Which library provides each function or variable that an image imports.
//!
//! Device code binds as its host code does: the provider is the library that the host's loader
//! would pick. So symbol scopes, and modules opened `RTLD_LOCAL`, need no rules of their own.

use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::library::{EntryKind, Library, LibraryId};
use crate::HostAddr;

/// What an import binds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportSource {
    /// This library's image on the same device.
    Library(LibraryId),
    /// A host library with no device code, such as a maths library, or null for a weak import.
    Host(HostAddr),
}

/// A name that an image uses and does not define.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NeededName {
    /// The symbol.
    pub name: CString,
    /// What it binds to.
    pub source: ImportSource,
}

/// Whether an image can do without an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// It cannot.
    Strong,
    /// It can, and then sees null.
    Weak,
}

/// Where the host's loader finds a name.
#[derive(Clone, Debug)]
pub struct HostDefinition {
    /// The address that the importer's host code gets.
    pub address: HostAddr,
    /// The library of the object that holds that address, unless it has no device code.
    pub owner: Option<(LibraryId, Arc<Library>)>,
}

/// What one name binds to, if anything.
///
/// `libraries` lists them all in the order of registration, and is called only if the host's choice
/// will not do. `defines` says whether a library's image for the device defines the name.
pub fn choose_provider(
    linkage: Linkage,
    host: Option<&HostDefinition>,
    libraries: impl FnOnce() -> Vec<(LibraryId, Arc<Library>)>,
    mut defines: impl FnMut(LibraryId, &Library) -> bool,
) -> Option<ImportSource> {
    match host {
        Some(HostDefinition { address, owner: None }) => return Some(ImportSource::Host(*address)),
        Some(HostDefinition { owner: Some((id, library)), .. }) if defines(*id, library) => {
            return Some(ImportSource::Library(*id));
        }
        _ => {}
    }

    // The host does not export the name, or the linker has copied the variable into the program. The
    // library that it came from still lists it, at its new address.
    let lists_it = |library: &Library| {
        let mut variables = library.entries.iter().filter(|entry| entry.kind != EntryKind::Kernel);
        host.is_none_or(|host| variables.any(|entry| entry.host.start() == host.address))
    };
    let mut libraries = libraries().into_iter();
    match libraries.find(|(id, library)| lists_it(library) && defines(*id, library)) {
        Some((id, _)) => Some(ImportSource::Library(id)),
        None => (linkage == Linkage::Weak).then_some(ImportSource::Host(HostAddr(0))),
    }
}
