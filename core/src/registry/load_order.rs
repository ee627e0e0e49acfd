//! The order in which a device loads a library's image and those that it imports from.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashSet;

use super::devices::DeviceNumber;
use super::imports::{ImportSource, NeededName};
use super::libraries::Registry;
use super::library::{Library, LibraryId};

/// A library that is not ready on a device, with all that loading it takes.
#[derive(Clone, Debug)]
pub struct PendingLoad {
    /// Its id.
    pub id: LibraryId,
    /// The library.
    pub library: Arc<Library>,
    /// The index of its image for the device.
    pub image: usize,
    /// What that image imports.
    pub imports: Vec<NeededName>,
}

impl PendingLoad {
    fn providers(&self) -> impl Iterator<Item = LibraryId> {
        self.imports.iter().filter_map(|import| match import.source {
            ImportSource::Library(id) => Some(id),
            ImportSource::Host(_) => None,
        })
    }

    /// Each library that it imports from once, in the order of registration.
    pub fn direct_providers(&self) -> Vec<LibraryId> {
        let mut providers: Vec<LibraryId> = self.providers().collect();
        providers.sort_unstable();
        providers.dedup();
        providers
    }
}

/// The image of a library that another imports from.
#[derive(Clone, Debug)]
pub struct ProviderImage {
    /// The library's id.
    pub id: LibraryId,
    /// The library.
    pub library: Arc<Library>,
    /// The index of its image for the device.
    pub image: usize,
}

/// All that a device must load before one library's kernels can run.
#[derive(Debug, Default)]
pub struct LoadGroup {
    /// Providers come before their importers, as far as cycles allow.
    pub members: Vec<PendingLoad>,
    /// Whether some import from each other, and so must be bound once all are loaded.
    pub has_cycle: bool,
}

impl LoadGroup {
    /// Walks the imports from `root`, depth first. `examine` is asked once about each library, and
    /// gives nothing for one that is ready.
    ///
    /// If `a` imports from `b` and `c`, and `b` from `c`, the members for `a` are `c`, `b`, `a`.
    pub fn plan<E>(
        root: LibraryId,
        mut examine: impl FnMut(LibraryId) -> Result<Option<PendingLoad>, E>,
    ) -> Result<Self, E> {
        let mut group = Self::default();
        let mut path: Vec<PendingLoad> = examine(root)?.into_iter().collect();
        let mut seen: HashSet<LibraryId> = path.iter().map(|pending| pending.id).collect();

        while let Some(importer) = path.last() {
            let unseen = importer.providers().find(|provider| !seen.contains(provider));
            if let Some(provider) = unseen {
                seen.insert(provider);
                path.extend(examine(provider)?);
            } else {
                let is_above = |id: LibraryId| path.iter().any(|above| above.id == id);
                group.has_cycle |= importer.providers().any(is_above);
                group.members.extend(path.pop());
            }
        }
        Ok(group)
    }

    /// The images that `member` imports from, directly or not, nearest first. Gives nothing if one of
    /// those that were ready has been forgotten since.
    pub fn all_providers(
        &self,
        member: &PendingLoad,
        registry: &Registry,
        device: DeviceNumber,
    ) -> Option<Vec<ProviderImage>> {
        let mut found: Vec<ProviderImage> = Vec::new();
        let mut seen: HashSet<LibraryId> = HashSet::from([member.id]);
        let mut queue: VecDeque<LibraryId> = member.direct_providers().into();

        while let Some(id) = queue.pop_front() {
            if !seen.insert(id) {
                continue;
            }
            let (library, image) = match self.members.iter().find(|other| other.id == id) {
                Some(pending) => {
                    queue.extend(pending.direct_providers());
                    (&pending.library, pending.image)
                }
                None => {
                    let translation = registry.translation(id, device)?;
                    queue.extend(&translation.providers);
                    (registry.library(id)?, translation.image)
                }
            };
            found.push(ProviderImage { id, library: Arc::clone(library), image });
        }
        Some(found)
    }
}
