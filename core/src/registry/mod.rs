//! The registered libraries, and for each device the table from their entries to its symbols.
//!
//! A library goes from registered to retired to forgotten. Retiring changes nothing that a launch
//! can see, because destructors still launch after their library is unregistered. Forgetting hides
//! the library; its images can be unloaded once no other library imports from them.

mod library;
mod objects;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;
use smallvec::SmallVec;

pub use library::{Entry, EntryKind, Identity, Library, Requirements};
pub use objects::{IdConflict, Provider, Unit};

use crate::{DeviceAddr, HostAddr};

/// A library's serial number. It is never reused, and its order is that of registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LibraryId(pub u64);

/// A device as programs number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceNumber(pub usize);

/// One library's image on one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Translation {
    /// The plugin's handle for the loaded image.
    pub handle: usize,
    /// The index of the image that was loaded.
    pub image: usize,
    /// For each entry, its device address or kernel handle, unless the image lacks it.
    pub symbols: Box<[Option<DeviceAddr>]>,
    /// The libraries whose images this one is bound to.
    pub providers: Vec<LibraryId>,
}

/// Two libraries disagree on `requires`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{library} requires {requirements}, but {other} requires {others}; \
     build both with the same `#pragma omp requires`"
)]
pub struct RequirementsConflict {
    library: String,
    requirements: Requirements,
    other: String,
    others: Requirements,
}

/// A library and its loaded images.
#[derive(Clone, Debug)]
pub struct Record {
    /// The library.
    pub library: Arc<Library>,
    /// Its table for each device that it is loaded on.
    pub translations: SmallVec<[(DeviceNumber, Arc<Translation>); 1]>,
}

impl Record {
    fn providers(&self) -> impl Iterator<Item = LibraryId> {
        self.translations.iter().flat_map(|(_, translation)| translation.providers.iter().copied())
    }
}

/// An image that no library uses any more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unused {
    /// The library that it came from.
    pub library: LibraryId,
    /// The device that it is loaded on.
    pub device: DeviceNumber,
    /// The plugin's handle for it.
    pub handle: usize,
}

/// All libraries and their translation tables.
#[derive(Debug, Default)]
pub struct Registry {
    records: BTreeMap<LibraryId, Record>,
    forgotten: BTreeMap<LibraryId, Record>,
    by_identity: HashMap<Identity, LibraryId>,
    /// Inline functions give several libraries the same key. The first registered serves it.
    kernels: HashMap<HostAddr, SmallVec<[(LibraryId, usize); 1]>>,
    /// For each library, how many translations are bound to its images.
    importers: HashMap<LibraryId, usize>,
    /// The requirements in force, and how many libraries have stated them.
    requirements: (Requirements, usize),
    objects: objects::Objects,
    next_id: u64,
}

impl Registry {
    /// Adds a library whose identity is not registered.
    pub fn register(&mut self, library: Arc<Library>) -> Result<LibraryId, RequirementsConflict> {
        if let Some(requirements) = library.requirements {
            let (others, count) = self.requirements;
            if count > 0 && others != requirements {
                let mut libraries = self.records.values().map(|record| &record.library);
                let other = libraries.find(|other| other.requirements.is_some());
                let other = other.map(|other| other.name.clone()).unwrap_or_default();
                let library = library.name.clone();
                return Err(RequirementsConflict { library, requirements, other, others });
            }
            self.requirements = (requirements, count + 1);
        }
        let id = self.next_id();
        self.next_id += 1;
        for (index, entry) in library.entries.iter().enumerate() {
            if entry.kind == EntryKind::Kernel {
                self.kernels.entry(entry.host.start()).or_default().push((id, index));
            }
        }
        self.by_identity.insert(library.identity, id);
        self.records.insert(id, Record { library, translations: SmallVec::new() });
        Ok(id)
    }

    /// Hides a library, and returns it so that its variables can be unmapped.
    pub fn forget(&mut self, id: LibraryId) -> Option<Record> {
        let record = self.records.remove(&id)?;
        let library = Arc::clone(&record.library);
        self.by_identity.remove(&library.identity);
        for entry in library.entries.iter().filter(|entry| entry.kind == EntryKind::Kernel) {
            if let Some(servers) = self.kernels.get_mut(&entry.host.start()) {
                servers.retain(|&mut (server, _)| server != id);
                if servers.is_empty() {
                    self.kernels.remove(&entry.host.start());
                }
            }
        }
        if library.requirements.is_some() {
            self.requirements.1 -= 1;
        }
        self.forgotten.insert(id, record.clone());
        Some(record)
    }

    /// Removes the forgotten libraries that nothing imports from, and returns their images,
    /// latest library first.
    pub fn take_unused(&mut self) -> Vec<Unused> {
        // Importers that are forgotten too do not count, or a cycle would keep itself loaded.
        let mut live_importers: BTreeMap<LibraryId, usize> = (self.forgotten.keys())
            .map(|&id| (id, self.importers.get(&id).copied().unwrap_or(0)))
            .collect();
        for provider in self.forgotten.values().flat_map(Record::providers) {
            live_importers.entry(provider).and_modify(|count| *count -= 1);
        }
        let mut reached: Vec<LibraryId> =
            live_importers.iter().filter(|&(_, &count)| count > 0).map(|(&id, _)| id).collect();
        let mut unused = core::mem::take(&mut self.forgotten);
        while let Some(id) = reached.pop() {
            if let Some(record) = unused.remove(&id) {
                reached.extend(record.providers());
                self.forgotten.insert(id, record);
            }
        }
        let mut images: Vec<Unused> = Vec::new();
        for (library, record) in unused.into_iter().rev() {
            record.providers().for_each(|provider| self.drop_importer(provider));
            let loaded = record.translations.iter();
            images.extend(loaded.map(|(device, translation)| Unused {
                library,
                device: *device,
                handle: translation.handle,
            }));
        }
        images
    }

    fn drop_importer(&mut self, provider: LibraryId) {
        if let Some(count) = self.importers.get_mut(&provider) {
            *count -= 1;
            if *count == 0 {
                self.importers.remove(&provider);
            }
        }
    }

    /// Records a loaded image. It is refused if the device has one for the library already, or if
    /// the library or one of its providers is gone.
    pub fn install(
        &mut self,
        id: LibraryId,
        device: DeviceNumber,
        translation: &Arc<Translation>,
    ) -> bool {
        let exists = |id: &LibraryId| self.records.contains_key(id);
        if self.translation(id, device).is_some() || !translation.providers.iter().all(exists) {
            return false;
        }
        let Some(record) = self.records.get_mut(&id) else { return false };
        record.translations.push((device, Arc::clone(translation)));
        for &provider in &translation.providers {
            *self.importers.entry(provider).or_default() += 1;
        }
        true
    }

    /// The library's table for `device`, once it is loaded there.
    pub fn translation(&self, id: LibraryId, device: DeviceNumber) -> Option<&Arc<Translation>> {
        let mut translations = self.records.get(&id)?.translations.iter();
        translations.find(|(loaded_on, _)| *loaded_on == device).map(|(_, translation)| translation)
    }

    /// The library that serves the kernel `key`, and the index of its entry.
    pub fn kernel(&self, key: HostAddr) -> Option<(LibraryId, usize)> {
        self.kernels.get(&key)?.first().copied()
    }

    /// The library that was registered as `identity`.
    pub fn find(&self, identity: Identity) -> Option<LibraryId> {
        self.by_identity.get(&identity).copied()
    }

    /// The library `id`, unless it is forgotten.
    pub fn library(&self, id: LibraryId) -> Option<&Arc<Library>> {
        self.records.get(&id).map(|record| &record.library)
    }

    /// The libraries from `first` on, in the order of registration.
    pub fn libraries_from(
        &self,
        first: LibraryId,
    ) -> impl Iterator<Item = (LibraryId, &Arc<Library>)> {
        self.records.range(first..).map(|(&id, record)| (id, &record.library))
    }

    /// The id that the next library will get.
    pub fn next_id(&self) -> LibraryId {
        LibraryId(self.next_id)
    }

    /// What the registered libraries require.
    pub fn requirements(&self) -> Requirements {
        let (requirements, count) = self.requirements;
        if count > 0 { requirements } else { Requirements::default() }
    }
}
