//! The registered HCF objects, and which of them provides each function that another imports.
//!
//! An OpenMP image needs no such table, since it binds to the library that the host's loader picks.
//! An object may be in no loaded library at all, so only its own list of exports can tell.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::library::LibraryId;
use crate::hcf::{self, HcfError, Object, ObjectId};

/// An object, with the bytes that it was read from.
#[derive(Debug, PartialEq, Eq)]
pub struct Unit {
    /// What the bytes say.
    pub object: Object,
    /// The whole container.
    pub bytes: Vec<u8>,
}

impl Unit {
    /// Reads an object, which is best done with no lock held.
    pub fn parse(bytes: &[u8]) -> Result<Arc<Self>, HcfError> {
        Ok(Arc::new(Self { object: Object::parse(bytes)?, bytes: bytes.into() }))
    }
}

/// One image of a registered object.
#[derive(Clone, Debug)]
pub struct Provider {
    /// The registration, which differs once the object has been replaced.
    pub library: LibraryId,
    /// The object.
    pub unit: Arc<Unit>,
    /// The index of its image.
    pub index: usize,
}

impl Provider {
    /// The image.
    pub fn image(&self) -> &hcf::HcfImage {
        &self.unit.object.images[self.index]
    }
}

/// Two different objects have one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("HCF object {0} is registered already, with other bytes")]
pub struct IdConflict(pub ObjectId);

#[derive(Debug)]
struct Registration {
    library: LibraryId,
    unit: Arc<Unit>,
    count: usize,
}

/// The registered objects.
#[derive(Debug, Default)]
pub struct ObjectRegistry {
    by_id: HashMap<ObjectId, Registration>,
    providers: HashMap<String, SmallVec<[Provider; 1]>>,
    next_id: u64,
}

impl ObjectRegistry {
    /// Adds an object. The same bytes again are counted, and must be unregistered as often.
    pub fn register(&mut self, unit: &Arc<Unit>) -> Result<LibraryId, IdConflict> {
        let id: ObjectId = unit.object.id;
        if let Some(earlier) = self.by_id.get_mut(&id) {
            if earlier.unit.bytes != unit.bytes {
                return Err(IdConflict(id));
            }
            earlier.count += 1;
            return Ok(earlier.library);
        }

        let library = LibraryId(self.next_id);
        self.next_id += 1;
        let images = unit.object.images.iter().enumerate();
        for (index, image) in images.filter(|(_, image)| image.format == hcf::HcfImage::BITCODE) {
            for symbol in &image.exports {
                let provider = Provider { library, unit: Arc::clone(unit), index };
                self.providers.entry_ref(symbol).or_default().push(provider);
            }
        }
        self.by_id.insert(id, Registration { library, unit: Arc::clone(unit), count: 1 });
        Ok(library)
    }

    /// Ends one registration of an object. An id that is unknown is harmless.
    pub fn unregister(&mut self, id: ObjectId) {
        let Self { by_id, providers, .. } = self;
        let Some(registration) = by_id.get_mut(&id) else { return };
        registration.count -= 1;
        if registration.count > 0 {
            return;
        }
        for symbol in registration.unit.object.images.iter().flat_map(|image| &image.exports) {
            if let Some(others) = providers.get_mut(symbol) {
                others.retain(|provider| provider.library != registration.library);
                if others.is_empty() {
                    providers.remove(symbol);
                }
            }
        }
        by_id.remove(&id);
    }

    /// The object that is registered as `id`.
    pub fn object(&self, id: ObjectId) -> Option<(LibraryId, &Arc<Unit>)> {
        self.by_id.get(&id).map(|found| (found.library, &found.unit))
    }

    /// The objects, in the order of registration.
    pub fn objects(&self) -> Vec<(LibraryId, Arc<Unit>)> {
        let all = self.by_id.values().map(|found| (found.library, Arc::clone(&found.unit)));
        all.collect::<BTreeMap<LibraryId, Arc<Unit>>>().into_iter().collect()
    }

    /// The images that export `symbol`, in the order of registration. The first provides it.
    pub fn providers_of(&self, symbol: &str) -> &[Provider] {
        self.providers.get(symbol).map_or(&[], |providers| providers)
    }

    /// The images that `image` imports from, directly or not, in the order of registration.
    ///
    /// An import with no provider is left out: the kernel that is wanted may not call it.
    pub fn providers_for(&self, image: &hcf::HcfImage) -> Vec<Provider> {
        let mut found: BTreeMap<(LibraryId, usize), &Provider> = BTreeMap::new();
        let mut wanted: Vec<&String> = image.imports.iter().collect();
        while let Some(symbol) = wanted.pop() {
            if let Some(first) = self.providers_of(symbol).first()
                && !core::ptr::eq(first.image(), image)
                && found.insert((first.library, first.index), first).is_none()
            {
                wanted.extend(&first.image().imports);
            }
        }
        found.into_values().cloned().collect()
    }
}
