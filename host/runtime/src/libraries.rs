//! A library's life: registered, retired, forgotten, and at last unloaded from the devices.
//!
//! Unregistration cannot tell `exit` from `dlclose`, and destructors may still launch, so it only
//! retires a library. The library is forgotten when the loader shows that its object is gone. Its
//! images are unloaded at the next registration or unregistration: unloading takes the loader lock,
//! which those calls hold already and a launching thread must not wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::registry::{Identity, Library, LibraryId};

use crate::error::{Error, Result};
use crate::event::Event;
use crate::process::{LoadedObject, LoaderCounts};
use crate::report::image_lines;
use crate::runtime::Runtime;

#[derive(Default)]
pub(crate) struct Retirements {
    /// Each retired library, with the loader's counts at the time.
    since: BTreeMap<LibraryId, LoaderCounts>,
    /// No library needs another look until more objects than this have been unloaded.
    checked_unloads: u64,
    /// The libraries whose variables are being unmapped.
    leaving: BTreeSet<LibraryId>,
    /// Keeps the bytes of forgotten libraries alive for as long as plugins have their images.
    forgotten: BTreeMap<LibraryId, Arc<Library>>,
}

impl Retirements {
    pub(crate) fn is_empty(&self) -> bool {
        self.since.is_empty()
    }

    pub(crate) fn contains(&self, id: LibraryId) -> bool {
        self.since.contains_key(&id)
    }
}

impl Runtime {
    /// Adds a library, and starts the devices that can run it. Registering it again is harmless.
    ///
    /// # Safety
    /// The library's images will be run, and its entries must describe the host's memory.
    pub unsafe fn register(&self, library: Library) -> Result<LibraryId> {
        self.forget_unloaded();
        let state = self.state.lock();
        let earlier = state.registry.find(library.identity);
        let is_retired = earlier.is_some_and(|id| state.retirements.contains(id));
        drop(state);
        if let (Some(earlier), true) = (earlier, is_retired) {
            self.forget(earlier);
        }
        self.unload_unused();
        self.add(library)
    }

    fn add(&self, library: Library) -> Result<LibraryId> {
        let library = Arc::new(library);
        let mut state = self.state.lock();
        if let Some(id) = state.registry.find(library.identity) {
            let library = state.registry.library(id).cloned();
            drop(state);
            // The thread that added it may still be starting its devices.
            self.start_and_catch_up(library.as_deref());
            return Ok(id);
        }
        let id = state.registry.register(Arc::clone(&library)).map_err(Error::Requirements)?;
        if let Some(object) = library.object {
            state.by_object.insert(object.start(), id);
        }
        self.note_change(&state);
        drop(state);
        let (name, entries) = (&library.name, library.entries.len());
        self.progress(format_args!("{name} is registered with {entries} entries"));
        image_lines(&library).for_each(|line| self.progress(format_args!("{line}")));
        self.announce(&library);
        self.start_and_catch_up(Some(&library));
        Ok(id)
    }

    /// Registers the device code of the object that holds `address`, if it has any that is not
    /// registered yet. Returns the object's library.
    pub fn adopt(&self, address: HostAddr) -> Result<Option<LibraryId>> {
        self.forget_unloaded();
        let Some(object) = LoadedObject::holding(address) else { return Ok(None) };
        if let Some(&id) = self.state.lock().by_object.get(&object.range.start()) {
            return Ok(Some(id));
        }
        let Some(library) = self.finder.and_then(|find| find(&object)) else { return Ok(None) };
        self.progress(format_args!("{} has device code that it has not registered", library.name));
        self.add(library).map(Some)
    }

    pub(crate) fn library(&self, id: LibraryId) -> Option<Arc<Library>> {
        self.state.lock().registry.library(id).cloned()
    }

    pub(crate) fn libraries(&self) -> Vec<Arc<Library>> {
        let state = self.state.lock();
        state
            .registry
            .libraries_from(LibraryId(0))
            .map(|(_, library)| Arc::clone(library))
            .collect()
    }

    /// The library of the host object that holds `address`.
    pub fn library_at(&self, address: HostAddr) -> Option<Arc<Library>> {
        let state = self.state.lock();
        let (_, &id) = state.by_object.range(..=address).next_back()?;
        let library = state.registry.library(id)?;
        library.object?.contains(address).then(|| Arc::clone(library))
    }

    /// Ends a registration. Doing so twice, or for a library that is unknown, is harmless.
    pub fn unregister(&self, identity: Identity) {
        self.forget_unloaded();
        let counts = LoaderCounts::now();
        let mut state = self.state.lock();
        let found = state.registry.find(identity).filter(|&id| !state.retirements.contains(id));
        let Some((id, library)) =
            found.and_then(|id| Some((id, state.registry.library(id)?.clone())))
        else {
            return;
        };
        state.retirements.since.insert(id, counts);
        self.note_change(&state);
        drop(state);
        self.progress(format_args!("{} is unregistered", library.name));
        self.run_destructors(id, &library);
        self.tell(Event::Retired(&library));
        self.withdraw(&library);
        if library.object.is_none() {
            self.forget(id);
        }
        self.unload_unused();
    }

    /// Forgets the retired libraries whose objects are gone. This does not take the loader lock.
    pub(crate) fn forget_unloaded(&self) {
        if self.state.lock().retirements.is_empty() {
            return;
        }
        let now = LoaderCounts::now();
        let state = self.state.lock();
        if state.retirements.checked_unloads == now.unloads {
            return;
        }
        // One that was retired after `now` was read may still be running its destructors.
        let suspects: Vec<(LibraryId, Arc<Library>, LoaderCounts)> =
            (state.retirements.since.iter())
                .filter(|(_, then)| then.unloads < now.unloads)
                .filter_map(|(&id, &then)| Some((id, state.registry.library(id)?.clone(), then)))
                .collect();
        drop(state);
        for (id, library, then) in suspects {
            let Some(range) = library.object else { continue };
            let object = LoadedObject::holding(range.start());
            let is_same =
                |object: &LoadedObject| object.range == range && object.title() == library.name;
            // A library that looks the same may have been closed and opened again.
            let is_first_load =
                |object: &LoadedObject| object.name.is_empty() || then.loads == now.loads;
            if object.filter(is_same).filter(is_first_load).is_none() {
                self.forget(id);
            } else if let Some(since) = self.state.lock().retirements.since.get_mut(&id) {
                *since = now;
            }
        }
        self.state.lock().retirements.checked_unloads = now.unloads;
    }

    /// Whether the library is forgotten, or a thread has begun to forget it.
    pub(crate) fn is_leaving(&self, id: LibraryId) -> bool {
        let state = self.state.lock();
        state.retirements.leaving.contains(&id) || state.registry.library(id).is_none()
    }

    fn forget(&self, id: LibraryId) {
        self.state.lock().retirements.leaving.insert(id);
        // The variables go first: a new library may take their addresses as soon as this one is gone.
        self.devices().for_each(|device| device.unmap_variables(id));
        let mut state = self.state.lock();
        state.retirements.leaving.remove(&id);
        let Some(record) = state.registry.forget(id) else { return };
        state.retirements.since.remove(&id);
        for (device, _) in &record.translations {
            state.readiness.remove(&(id, *device));
        }
        if let Some(object) = record.library.object
            && state.by_object.get(&object.start()) == Some(&id)
        {
            state.by_object.remove(&object.start());
        }
        if !record.translations.is_empty() {
            state.retirements.forgotten.insert(id, Arc::clone(&record.library));
        }
        self.note_change(&state);
        drop(state);
        self.progress(format_args!("{} is gone", record.library.name));
    }

    fn unload_unused(&self) {
        let mut state = self.state.lock();
        let images = state.registry.take_unused();
        let libraries: Vec<Arc<Library>> = images
            .iter()
            .filter_map(|image| state.retirements.forgotten.remove(&image.library))
            .collect();
        drop(state);
        for image in images {
            if let Some(device) = self.device(image.device.0).filter(|device| !device.is_lost()) {
                // SAFETY: the registry gives up each handle once, when nothing uses its image.
                unsafe { device.driver().unload_image(device.index, image.handle) };
            }
        }
        for library in libraries {
            self.progress(format_args!("the images of {} are unloaded", library.name));
        }
    }
}
