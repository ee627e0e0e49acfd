//! The registered libraries, and for each device the table from their entries to its symbols.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::devices::{DeviceNumber, DeviceNumbers};
use super::library::{EntryKind, Identity, Library, LibraryId, Requirements};
use super::life_cycle::{LifeCycle, LoadHistory, Sighting, Stage, Verdict};
use crate::mapping::Sharing;
use crate::{DeviceAddr, HostAddr};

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

/// What registering a library did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The library is added.
    New(LibraryId),
    /// A library with its identity is there already, and nothing has changed.
    Known(LibraryId),
}

/// What became of a loaded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum ImageFate {
    /// The registry has it, until [`Registry::take_unused`] gives it back.
    Kept,
    /// The device has one for the library already, or the library or one of its providers is gone.
    Refused,
}

/// An image that no library uses any more.
#[derive(Clone, Debug)]
pub struct UnusedImage {
    /// The library that it came from. Its plugin may read those bytes until it is unloaded.
    pub library: Arc<Library>,
    /// The device that it is loaded on.
    pub device: DeviceNumber,
    /// The plugin's handle for it.
    pub handle: usize,
}

#[derive(Clone, Debug)]
struct PlacedImage {
    device: DeviceNumber,
    translation: Arc<Translation>,
    /// Whether its variables are mapped and its constructors have run.
    is_ready: bool,
}

#[derive(Clone, Debug)]
struct LibraryState {
    library: Arc<Library>,
    images: SmallVec<[PlacedImage; 1]>,
}

impl LibraryState {
    fn providers(&self) -> impl Iterator<Item = LibraryId> {
        self.images.iter().flat_map(|image| image.translation.providers.iter().copied())
    }
}

/// All libraries, their loaded images, and the devices' numbers.
#[derive(Debug, Default)]
pub struct Registry {
    visible: BTreeMap<LibraryId, LibraryState>,
    forgotten: BTreeMap<LibraryId, LibraryState>,
    life_cycle: LifeCycle,
    by_identity: HashMap<Identity, LibraryId>,
    /// By the first address of the host object that holds the library.
    by_object: BTreeMap<HostAddr, LibraryId>,
    /// Inline functions give several libraries the same key. The first registered serves it.
    kernels: HashMap<HostAddr, SmallVec<[(LibraryId, usize); 1]>>,
    /// For each library, how many translations are bound to its images.
    importers: HashMap<LibraryId, usize>,
    /// The requirements in force, and how many libraries have stated them.
    requirements: (Requirements, usize),
    next_id: u64,
    /// The devices that have numbers.
    pub devices: DeviceNumbers,
}

/// The steps of a library's life, in their order.
impl Registry {
    /// Adds a library, unless it is there.
    pub fn register(&mut self, library: &Arc<Library>) -> Result<Admission, RequirementsConflict> {
        if let Some(id) = self.find(library.identity) {
            return Ok(Admission::Known(id));
        }
        self.adopt_requirements(library)?;

        let id: LibraryId = self.next_id();
        self.next_id += 1;
        for (index, entry) in library.entries.iter().enumerate() {
            if entry.kind == EntryKind::Kernel {
                self.kernels.entry(entry.host.start()).or_default().push((id, index));
            }
        }
        self.by_identity.insert(library.identity, id);
        self.by_object.extend(library.object.map(|object| (object.start(), id)));
        let state = LibraryState { library: Arc::clone(library), images: SmallVec::new() };
        self.visible.insert(id, state);
        Ok(Admission::New(id))
    }

    fn adopt_requirements(&mut self, library: &Library) -> Result<(), RequirementsConflict> {
        let Some(requirements) = library.requirements else { return Ok(()) };
        let (others, count) = self.requirements;
        if count > 0 && others != requirements {
            let mut libraries = self.libraries().map(|(_, library)| library);
            let other = libraries.find(|other| other.requirements.is_some());
            let other: String = other.map(|other| other.name.clone()).unwrap_or_default();
            let library: String = library.name.clone();
            return Err(RequirementsConflict { library, requirements, other, others });
        }
        self.requirements = (requirements, count + 1);
        Ok(())
    }

    /// Whether the plugin at this position is to be told of the library. Each is told once, and not
    /// after the library has retired, since it would never hear of its end.
    pub fn claim_announcement(&mut self, id: LibraryId, plugin: usize) -> bool {
        self.stage(id) == Stage::Registered && self.life_cycle.announce(id, plugin)
    }

    /// Records an image that has been loaded.
    pub fn install(
        &mut self,
        id: LibraryId,
        device: DeviceNumber,
        translation: &Arc<Translation>,
    ) -> ImageFate {
        let is_wanted: bool = self.translation(id, device).is_none()
            && translation.providers.iter().all(|provider| self.visible.contains_key(provider));
        let Some(state) = self.visible.get_mut(&id).filter(|_| is_wanted) else {
            return ImageFate::Refused;
        };

        let translation = Arc::clone(translation);
        for &provider in &translation.providers {
            *self.importers.entry(provider).or_default() += 1;
        }
        state.images.push(PlacedImage { device, translation, is_ready: false });
        ImageFate::Kept
    }

    /// Records that an installed image's variables are mapped, and that its constructors have run.
    pub fn mark_ready(&mut self, id: LibraryId, device: DeviceNumber) {
        let images = self.visible.get_mut(&id).into_iter().flat_map(|state| &mut state.images);
        images.filter(|image| image.device == device).for_each(|image| image.is_ready = true);
    }

    /// Ends a registration, and gives the library unless it is unknown or has retired before.
    pub fn retire(
        &mut self,
        identity: Identity,
        now: LoadHistory,
    ) -> Option<(LibraryId, Arc<Library>)> {
        let id = self.find(identity).filter(|&id| self.stage(id) == Stage::Registered)?;
        self.life_cycle.retire(id, now);
        Some((id, Arc::clone(self.library(id)?)))
    }

    /// The positions of the plugins that were told of a retired library, each given once.
    pub fn take_announcements(&mut self, id: LibraryId) -> Vec<usize> {
        self.life_cycle.take_announcements(id)
    }

    /// The retired libraries whose objects may be gone by `now`, each with its object's address. The
    /// caller [reviews](Registry::review) each, and then calls [`Registry::finish_review`].
    pub fn suspects(&self, now: LoadHistory) -> Vec<(LibraryId, HostAddr)> {
        let with_address = |id: LibraryId| Some((id, self.library(id)?.object?.start()));
        self.life_cycle.suspects(now).filter_map(with_address).collect()
    }

    /// Judges a suspect by the object that the loader has at its address.
    pub fn review(
        &mut self,
        id: LibraryId,
        now: LoadHistory,
        sighting: Option<&Sighting>,
    ) -> Verdict {
        match self.visible.get(&id) {
            Some(state) => self.life_cycle.review(id, &state.library, now, sighting),
            None => Verdict::Gone,
        }
    }

    /// No library is a suspect again until the loader has unloaded more than it had by `now`.
    pub fn finish_review(&mut self, now: LoadHistory) {
        self.life_cycle.finish_review(now);
    }

    /// Lets no device map the variables of a retired library any more. The caller unmaps them, and
    /// then [forgets](Registry::forget) the library.
    pub fn begin_leaving(&mut self, id: LibraryId) {
        self.life_cycle.begin_leaving(id);
    }

    /// Hides a library that is leaving, and gives it to the first caller.
    pub fn forget(&mut self, id: LibraryId) -> Option<Arc<Library>> {
        if self.stage(id) != Stage::Leaving {
            return None;
        }
        let state: LibraryState = self.visible.remove(&id)?;
        let library = Arc::clone(&state.library);
        self.life_cycle.forget(id);
        self.forgotten.insert(id, state);

        self.by_identity.remove(&library.identity);
        if let Some(object) = library.object
            && self.by_object.get(&object.start()) == Some(&id)
        {
            self.by_object.remove(&object.start());
        }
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
        Some(library)
    }

    /// Removes the forgotten libraries that nothing imports from, and gives their images, latest
    /// library first.
    pub fn take_unused(&mut self) -> Vec<UnusedImage> {
        // Importers that are forgotten too do not count, or a cycle would keep itself loaded.
        let mut live_importers: BTreeMap<LibraryId, usize> = (self.forgotten.keys())
            .map(|&id| (id, self.importers.get(&id).copied().unwrap_or(0)))
            .collect();
        for provider in self.forgotten.values().flat_map(LibraryState::providers) {
            live_importers.entry(provider).and_modify(|count| *count -= 1);
        }

        let mut reached: Vec<LibraryId> =
            live_importers.iter().filter(|&(_, &count)| count > 0).map(|(&id, _)| id).collect();
        let mut unused = core::mem::take(&mut self.forgotten);
        while let Some(id) = reached.pop() {
            if let Some(state) = unused.remove(&id) {
                reached.extend(state.providers());
                self.forgotten.insert(id, state);
            }
        }

        let mut images: Vec<UnusedImage> = Vec::new();
        for state in unused.into_values().rev() {
            state.providers().for_each(|provider| self.drop_importer(provider));
            images.extend(state.images.iter().map(|image| UnusedImage {
                library: Arc::clone(&state.library),
                device: image.device,
                handle: image.translation.handle,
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
}

/// Questions, which change nothing.
impl Registry {
    /// How far the library has come.
    pub fn stage(&self, id: LibraryId) -> Stage {
        if self.visible.contains_key(&id) {
            self.life_cycle.stage_of_visible(id)
        } else if self.forgotten.contains_key(&id) {
            Stage::Forgotten
        } else {
            Stage::Unloaded
        }
    }

    /// Whether a library may vanish without another call of the registry, by a `dlclose`.
    pub fn has_retired(&self) -> bool {
        self.life_cycle.has_retired()
    }

    fn image(&self, id: LibraryId, device: DeviceNumber) -> Option<&PlacedImage> {
        self.visible.get(&id)?.images.iter().find(|image| image.device == device)
    }

    /// The library's table for `device`, once it is loaded there.
    pub fn translation(&self, id: LibraryId, device: DeviceNumber) -> Option<&Arc<Translation>> {
        self.image(id, device).map(|image| &image.translation)
    }

    /// The same, once its kernels may run.
    pub fn ready_translation(&self, id: LibraryId, device: DeviceNumber) -> Option<&Translation> {
        self.image(id, device).filter(|image| image.is_ready).map(|image| &*image.translation)
    }

    /// The library that serves the kernel `key`, and the index of its entry.
    pub fn kernel(&self, key: HostAddr) -> Option<(LibraryId, usize)> {
        self.kernels.get(&key)?.first().copied()
    }

    /// The library that was registered as `identity`.
    pub fn find(&self, identity: Identity) -> Option<LibraryId> {
        self.by_identity.get(&identity).copied()
    }

    /// The library of the host object that starts at `start`.
    pub fn of_object(&self, start: HostAddr) -> Option<LibraryId> {
        self.by_object.get(&start).copied()
    }

    /// The library of the host object that holds `address`.
    pub fn holding(&self, address: HostAddr) -> Option<&Arc<Library>> {
        let (_, &id) = self.by_object.range(..=address).next_back()?;
        self.library(id).filter(|library| library.object.is_some_and(|it| it.contains(address)))
    }

    /// The library `id`, unless it is forgotten.
    pub fn library(&self, id: LibraryId) -> Option<&Arc<Library>> {
        self.visible.get(&id).map(|state| &state.library)
    }

    /// The libraries that are not forgotten, in the order of registration.
    pub fn libraries(&self) -> impl Iterator<Item = (LibraryId, &Arc<Library>)> {
        self.libraries_from(LibraryId(0))
    }

    /// The same, from `first` on.
    pub fn libraries_from(
        &self,
        first: LibraryId,
    ) -> impl Iterator<Item = (LibraryId, &Arc<Library>)> {
        self.visible.range(first..).map(|(&id, state)| (id, &state.library))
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

    /// Whether mapped items get copies, or stay in the host's memory.
    pub fn sharing(&self) -> Sharing {
        let is_required: bool = self.requirements().includes(Requirements::UNIFIED_SHARED_MEMORY);
        if is_required || self.devices.all_want_zero_copy() {
            Sharing::Unified
        } else {
            Sharing::Copies
        }
    }
}
