//! Taking libraries through the life cycle that [`offramp_core::registry`] defines.
//!
//! A forgotten library's images are unloaded at the next registration or unregistration: unloading takes
//! the loader lock, which those calls hold already and a launching thread must not wait for.

mod hcf_store;
mod imports;
mod loading;
mod objects;
mod preparing;
mod progress;
mod shared;

use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::registry::{
    Admission, DeviceNumber, Identity, Library, LibraryId, LoadHistory, Sighting, Stage,
    UnusedImage, Verdict,
};
use offramp_plugin::table;
use offramp_system::loader::{self, LoadedObject};

pub use self::hcf_store::{ListObjects, VisitObject, dump_object};
pub(crate) use self::loading::Loader;
pub(crate) use self::objects::ObjectStore;
pub use self::objects::Objects;
pub(crate) use self::progress::LoadProgress;
pub(crate) use self::shared::SharedRegistry;
use crate::devices::{Device, Starter, is_recognized, report};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::runtime::Runtime;

/// Where a library that has just registered may be launched before its constructors end. The thread
/// that runs those holds the loader lock, so no other could load an image then.
#[derive(Clone, Copy, Debug)]
pub enum Preloading {
    /// On any device: a constructor may wait for a region on another thread.
    Anywhere,
    /// On the devices that are in use, and on this default device.
    WhereLikely(Option<DeviceNumber>),
}

fn loader_counts() -> LoadHistory {
    let loader::LoaderCounts { loads, unloads } = loader::LoaderCounts::now();
    LoadHistory { loads, unloads }
}

#[derive(Clone, Copy)]
pub(crate) struct Registrar<'a>(pub(crate) &'a Runtime);

impl Registrar<'_> {
    pub(crate) fn register(self, library: Library) -> Result<LibraryId> {
        self.forget_unloaded();

        // A retired library of the same identity was closed, whatever the loader's counts suggest.
        let registry = self.0.registry().lock();
        let twin = registry.find(library.identity);
        let twin = twin.filter(|&twin| registry.stage(twin) != Stage::Registered);
        drop(registry);
        twin.into_iter().for_each(|twin| self.forget(twin));

        self.unload_unused();
        self.add(library)
    }

    fn add(self, library: Library) -> Result<LibraryId> {
        let Self(runtime) = self;
        let library = Arc::new(library);
        runtime.tell(Event::Registering(&library));

        let mut registry = runtime.registry().lock();
        let id: LibraryId = match registry.register(&library).map_err(Error::Requirements)? {
            Admission::New(id) => id,
            Admission::Known(id) => {
                let known: Option<Arc<Library>> = registry.library(id).cloned();
                drop(registry);
                // The thread that added it may still be starting its devices.
                Starter(runtime).start(known.as_deref());
                return Ok(id);
            }
        };
        registry.publish();

        let (name, entries) = (&library.name, library.entries.len());
        runtime.progress(format_args!("{name} is registered with {entries} entries"));
        report::image_lines(&library).for_each(|line| runtime.progress(format_args!("{line}")));
        self.announce(id, &library);
        Starter(runtime).start(Some(&library));
        Ok(id)
    }

    pub(crate) fn adopt(self, address: HostAddr) -> Result<Option<LibraryId>> {
        self.forget_unloaded();
        let Some(object) = LoadedObject::holding(address) else { return Ok(None) };
        if let Some(id) = self.0.registry().lock().of_object(object.range.start()) {
            return Ok(Some(id));
        }

        let Some(library) = self.0.finder().map_or(Ok(None), |find| find(&object))? else {
            return Ok(None);
        };
        self.0
            .progress(format_args!("{} has device code that it has not registered", library.name));
        self.add(library).map(Some)
    }

    /// A failure is reported when one of the library's kernels is launched.
    pub(crate) fn preload(self, id: LibraryId, preloading: Preloading) {
        let is_likely = |device: &Device| match preloading {
            Preloading::Anywhere => true,
            _ if device.progress().has_begun() => true,
            // Loading on a GPU that the program never uses would cost it a context.
            Preloading::WhereLikely(default) => {
                default == Some(device.id()) && !device.description().has(table::ACCELERATOR)
            }
        };
        for device in self.0.devices().filter(|it| it.description().has(table::LOADS_EARLY)) {
            let loader = Loader::new(self.0, device);
            if is_likely(device)
                && let Err(error) = loader.catch_up().and_then(|()| loader.load(id))
            {
                self.0.progress(format_args!("{error}"));
            }
        }
    }

    /// Tells each started plugin that has not heard of the library, if it has an image for it.
    fn announce(self, id: LibraryId, library: &Arc<Library>) {
        for (position, plugin) in self.0.plugins().iter() {
            if let Some(backend) = plugin.running()
                && let Some(image) = library.images.iter().position(|it| is_recognized(backend, it))
                && { self.0.registry().lock().claim_announcement(id, position) }
            {
                loading::with_load(library, image, &[], |load| backend.library_added(load));
            }
        }
    }

    /// For a plugin that has just started.
    pub(crate) fn announce_all(self) {
        self.0.registry().libraries().iter().for_each(|(id, library)| self.announce(*id, library));
    }

    pub(crate) fn unregister(self, identity: Identity) {
        let Self(runtime) = self;
        self.forget_unloaded();
        let now: LoadHistory = loader_counts();
        let mut registry = runtime.registry().lock();
        let Some((id, library)) = registry.retire(identity, now) else { return };
        let informed: Vec<usize> = registry.take_announcements(id);
        registry.publish();

        runtime.progress(format_args!("{} is unregistered", library.name));
        preparing::run_destructors(runtime, id, &library);
        runtime.tell(Event::Retired(&library));
        for backend in informed.into_iter().filter_map(|it| runtime.plugins().get(it).backend()) {
            backend.library_removed(loading::token(&library));
        }

        if library.object.is_none() {
            self.forget(id);
        }
        self.unload_unused();
    }

    /// Forgets the retired libraries whose objects are gone. This does not take the loader lock.
    pub(crate) fn forget_unloaded(self) {
        let registry: &SharedRegistry = self.0.registry();
        if !registry.lock().has_retired() {
            return;
        }

        let now: LoadHistory = loader_counts();
        let suspects: Vec<(LibraryId, HostAddr)> = registry.lock().suspects(now);
        if suspects.is_empty() {
            return;
        }
        for (id, address) in suspects {
            let sighting = LoadedObject::holding(address).map(|object| Sighting {
                range: object.range,
                name: object.title(),
                is_program: object.name.is_empty(),
            });
            let verdict: Verdict = registry.lock().review(id, now, sighting.as_ref());
            if verdict == Verdict::Gone {
                self.forget(id);
            }
        }
        registry.lock().finish_review(now);
    }

    fn forget(self, id: LibraryId) {
        // The variables go first: a new library may take their addresses as soon as this one is gone.
        self.0.registry().lock().begin_leaving(id);
        self.0.devices().for_each(|device| device.table().unmap_variables(id));

        let mut registry = self.0.registry().lock();
        let Some(library) = registry.forget(id) else { return };
        registry.forget_preparations(id);
        registry.publish();
        self.0.progress(format_args!("{} is gone", library.name));
    }

    fn unload_unused(self) {
        let images: Vec<UnusedImage> = self.0.registry().lock().take_unused();
        for of_library in images.chunk_by(|a, b| Arc::ptr_eq(&a.library, &b.library)) {
            for image in of_library {
                if let Some(device) = self.0.device(image.device.0).filter(|it| !it.is_lost()) {
                    // SAFETY: the registry gives up each handle once, when nothing uses its image.
                    unsafe { device.backend().unload_image(device.index(), image.handle) };
                }
            }
            self.0.progress(format_args!(
                "the images of {} are unloaded",
                of_library[0].library.name
            ));
        }
    }
}
