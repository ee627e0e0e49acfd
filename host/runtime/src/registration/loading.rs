//! Loading a library's image on a device, after those that it imports from.
//!
//! No thread waits for another to load an image: the other may be waiting for the loader lock that
//! this one holds. Each loads it, the registry keeps the first, and the rest are given back.

use std::ffi::CStr;
use std::sync::Arc;

use offramp_core::mapping::MapItem;
use offramp_core::registry::{
    EntryKind, ImageFate, ImportSource, Library, LibraryId, LoadGroup, NeededName, OffloadEntry,
    PendingLoad, ProviderImage, Translation,
};
use offramp_core::{DeviceAddr, HostAddr};
use offramp_plugin::Failure;
use offramp_plugin::table::{self, Binding, Load, SymbolKind};

use super::{Registrar, imports, preparing};
use crate::backend::view;
use crate::devices::Device;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::runtime::Runtime;

fn symbol_kind(entry: &OffloadEntry) -> SymbolKind {
    match entry.kind {
        EntryKind::Kernel | EntryKind::Constructor | EntryKind::Destructor => SymbolKind::Kernel,
        EntryKind::Variable | EntryKind::Reference => SymbolKind::Variable,
        EntryKind::Indirect => SymbolKind::Indirect,
    }
}

/// What backends know a library by. It is unique even among the runtimes of one process.
pub(super) fn token(library: &Arc<Library>) -> u64 {
    Arc::as_ptr(library).addr() as u64
}

/// Calls `call` with one of the library's images as a backend is given it.
pub(super) fn with_load<T>(
    library: &Arc<Library>,
    image: usize,
    bindings: &[Binding<'_>],
    call: impl FnOnce(&Load<'_>) -> T,
) -> T {
    let entries: Vec<table::Entry<'_>> = (library.entries.iter())
        .map(|entry| table::Entry {
            name: entry.name.as_c_str().into(),
            host: entry.host.start().0,
            size: entry.host.len(),
            kind: symbol_kind(entry),
        })
        .collect();
    call(&Load {
        image: view(&library.images[image]),
        library: token(library),
        entries: entries[..].into(),
        bindings: bindings.into(),
        providers: [][..].into(),
    })
}

/// For a symbol that must be there.
fn defined(found: Option<usize>) -> Result<usize, Failure> {
    found.ok_or_else(|| Failure::new("the image does not define it"))
}

/// A library that the device cannot run, or that has gone, has no variables to miss.
fn unless_absent(loaded: Result<()>) -> Result<()> {
    match loaded {
        Err(error) if matches!(*error, Error::NoImage { .. } | Error::Unloaded) => Ok(()),
        other => other,
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Loader<'a> {
    runtime: &'a Runtime,
    device: &'a Device,
}

/// Deciding what to load.
impl<'a> Loader<'a> {
    #[inline]
    pub(crate) fn new(runtime: &'a Runtime, device: &'a Device) -> Self {
        Self { runtime, device }
    }

    #[inline]
    pub(crate) fn catch_up(self) -> Result<()> {
        if self.device.progress().has_reached(self.runtime.registry().generation()) {
            return Ok(());
        }
        self.load_new_libraries()
    }

    #[cold]
    fn load_new_libraries(self) -> Result<()> {
        let Self { runtime, device } = self;
        device.ensure_not_lost()?;
        Registrar(runtime).forget_unloaded();

        let registry = runtime.registry().lock();
        let generation: u64 = runtime.registry().generation();
        let new = registry.libraries_from(device.progress().next_library());
        let wanted: Vec<LibraryId> =
            new.filter(|(_, library)| library.has_device_state()).map(|(id, _)| id).collect();
        let end: LibraryId = registry.next_id();
        let may_change_unseen: bool = registry.has_retired();
        drop(registry);

        // One library's fault must not stop the others. Its kernels and variables report it.
        let mut first_failed: Option<LibraryId> = None;
        for id in wanted {
            if let Err(error) = unless_absent(self.load(id)) {
                runtime.progress(format_args!("{error}"));
                first_failed.get_or_insert(id);
            }
        }

        device.progress().advance(end, first_failed);
        if !may_change_unseen {
            device.progress().reach(generation);
        }
        Ok(())
    }

    /// As [`Loader::catch_up`], but fails if an item is a variable of a library that cannot be loaded.
    #[inline]
    pub(crate) fn catch_up_for(self, items: &[MapItem]) -> Result<()> {
        self.catch_up()?;
        if self.device.progress().lacks_variables() { self.load_owners(items) } else { Ok(()) }
    }

    #[cold]
    fn load_owners(self, items: &[MapItem]) -> Result<()> {
        let is_named = |entry: &OffloadEntry| {
            entry.kind == EntryKind::Variable
                && items.iter().any(|item| !entry.host.intersection(item.range).is_empty())
        };
        let registry = self.runtime.registry().lock();
        let libraries = registry.libraries_from(self.device.progress().next_library());
        let owners = libraries.filter(|(_, library)| library.entries.iter().any(is_named));
        let owners: Vec<LibraryId> = owners.map(|(id, _)| id).collect();
        drop(registry);

        owners.into_iter().try_for_each(|id| unless_absent(self.load(id)))
    }

    pub(crate) fn find_kernel(self, key: HostAddr) -> Result<usize> {
        let lookup = || {
            let registry = self.runtime.registry().lock();
            let (id, index) = registry.kernel(key)?;
            let ready = registry.ready_translation(id, self.device.id());
            Some((id, index, ready.and_then(|translation| translation.symbols[index])))
        };
        let mut found = lookup();
        if found.is_none() {
            Registrar(self.runtime).adopt(key)?;
            self.catch_up()?;
            found = lookup();
        }
        let (id, index, ready) = found.ok_or(Error::UnknownKernel { key })?;
        if let Some(kernel) = ready {
            return Ok(kernel.0);
        }

        self.load(id)?;
        let (library, translation) = self.loaded(id)?;
        match translation.symbols[index] {
            Some(kernel) => Ok(kernel.0),
            // Asking again gives the backend's reason, which may be its driver's and may have passed.
            None => self.find_named(id, &library.entries[index].name),
        }
    }

    pub(crate) fn find_named(self, id: LibraryId, name: &CStr) -> Result<usize> {
        self.catch_up()?;
        self.load(id)?;

        let (library, translation) = self.loaded(id)?;
        let (backend, index) = (self.device.backend(), self.device.index());
        // SAFETY: the handle is that of a loaded image.
        let found =
            unsafe { backend.find_symbol(index, translation.handle, name, SymbolKind::Kernel) };
        found.and_then(defined).map_err(|failure| self.not_found(&library, name, failure))
    }
}

/// Loading it.
impl Loader<'_> {
    /// Makes the library ready on the device, and first those that it imports from.
    pub(super) fn load(self, id: LibraryId) -> Result<()> {
        let group = LoadGroup::plan(id, |id| self.examine(id))?;
        for pending in &group.members {
            self.load_image(pending, &group)?;
        }

        for pending in &group.members {
            if self.device.links() {
                self.link(pending, &group)?;
            } else if group.has_cycle {
                self.bind_imports(pending)?;
            }
        }

        group.members.iter().try_for_each(|pending| {
            let (_, translation) = self.loaded(pending.id)?;
            preparing::make_ready(self.runtime, self.device, pending, &translation)
        })
    }

    fn loaded(self, id: LibraryId) -> Result<(Arc<Library>, Arc<Translation>)> {
        let registry = self.runtime.registry().lock();
        let both = registry.library(id).zip(registry.translation(id, self.device.id()));
        let (library, translation) = both.ok_or(Error::Unloaded)?;
        Ok((Arc::clone(library), Arc::clone(translation)))
    }

    /// What loading the library takes, unless it is ready.
    fn examine(self, id: LibraryId) -> Result<Option<PendingLoad>> {
        let Self { runtime, device } = self;
        let registry = runtime.registry().lock();
        if registry.ready_translation(id, device.id()).is_some() {
            return Ok(None);
        }
        let library: Arc<Library> = registry.library(id).cloned().ok_or(Error::Unloaded)?;
        drop(registry);

        let no_image = || Error::NoImage { library: library.name.clone(), device: device.number() };
        let image: usize = device.best_image(&library).ok_or_else(no_image)?;
        let imports: Vec<NeededName> = imports::resolve(runtime, device, &library, image)?;
        Ok(Some(PendingLoad { id, library, image, imports }))
    }

    /// The import's address, which is null while its provider is not loaded.
    fn binding(self, import: &NeededName) -> Result<Binding<'_>> {
        let (backend, index) = (self.device.backend(), self.device.index());
        let address: usize = match import.source {
            ImportSource::Host(address) => address.0,
            ImportSource::Library(id) => match self.loaded(id) {
                // SAFETY: the handle is that of a loaded image.
                Ok((_, provider)) => unsafe {
                    backend.find_symbol(index, provider.handle, &import.name, SymbolKind::Variable)
                }
                .and_then(defined)
                .map_err(|failure| self.device.failed("find an imported symbol", failure))?,
                Err(_) => 0,
            },
        };
        Ok(Binding { name: import.name.as_c_str().into(), address })
    }

    fn all_providers(self, pending: &PendingLoad, group: &LoadGroup) -> Result<Vec<ProviderImage>> {
        let registry = self.runtime.registry().lock();
        Ok(group.all_providers(pending, &registry, self.device.id()).ok_or(Error::Unloaded)?)
    }

    fn load_image(self, pending: &PendingLoad, group: &LoadGroup) -> Result<()> {
        let Self { runtime, device } = self;
        let PendingLoad { id, library, image, .. } = pending;
        if runtime.registry().lock().translation(*id, device.id()).is_some() {
            return Ok(());
        }

        let handle: usize = self.hand_over(pending, group)?;
        // SAFETY: this is called only while the registry lacks the handle, so nothing else has it.
        let unload = || unsafe { device.backend().unload_image(device.index(), handle) };
        // SAFETY: the image was just loaded.
        let find = |entry: &OffloadEntry| unsafe { self.symbol(library, handle, entry) };
        let symbols =
            library.entries.iter().map(find).collect::<Result<_>>().inspect_err(|_| unload())?;

        let providers: Vec<LibraryId> = pending.direct_providers();
        let translation = Arc::new(Translation { handle, image: *image, symbols, providers });
        let installation = runtime.registry().lock().install(*id, device.id(), &translation);
        match installation {
            ImageFate::Kept => {
                let (name, number) = (&library.name, device.number());
                runtime
                    .progress(format_args!("image {image} of {name} is loaded on device {number}"));
                runtime.tell(Event::Loaded(device, library, *image));
            }
            ImageFate::Refused => unload(),
        }
        Ok(())
    }

    /// Gives the backend the image, with its providers' images if it links them, or else with its
    /// imports' addresses. Returns its handle.
    fn hand_over(self, pending: &PendingLoad, group: &LoadGroup) -> Result<usize> {
        let (backend, index) = (self.device.backend(), self.device.index());
        let (mut bindings, mut providers) = (Vec::new(), Vec::new());
        if self.device.links() {
            providers = self.all_providers(pending, group)?;
        } else {
            bindings = pending.imports.iter().map(|it| self.binding(it)).collect::<Result<_>>()?;
        }
        let providers: Vec<table::Image<'_>> =
            providers.iter().map(|it| view(&it.library.images[it.image])).collect();

        backend.numbered(index, self.device.number() as i32);
        // SAFETY: whoever registered the library vouched for its images, and the registry keeps
        // their bytes until they are unloaded.
        with_load(&pending.library, pending.image, &bindings, |load| unsafe {
            let load = Load { providers: providers[..].into(), ..*load };
            self.device.with_room(|| backend.load_image(index, &load))
        })
        .map_err(|failure| Error::load(&pending.library, self.device, failure))
    }

    fn link(self, pending: &PendingLoad, group: &LoadGroup) -> Result<()> {
        let handle = |id: LibraryId| self.loaded(id).map(|(_, translation)| translation.handle);
        let providers: Vec<ProviderImage> = self.all_providers(pending, group)?;
        let handles: Vec<usize> =
            providers.iter().map(|it| handle(it.id)).collect::<Result<_>>()?;
        let own: usize = handle(pending.id)?;

        // SAFETY: the handles are those of loaded images, in the order that the load was given.
        unsafe { self.device.backend().link(self.device.index(), own, &handles) }
            .map_err(|failure| Error::load(&pending.library, self.device, failure))
    }

    fn bind_imports(self, pending: &PendingLoad) -> Result<()> {
        let (_, translation) = self.loaded(pending.id)?;
        let is_from_image =
            |import: &&NeededName| matches!(import.source, ImportSource::Library(_));
        for import in pending.imports.iter().filter(is_from_image) {
            let binding: Binding<'_> = self.binding(import)?;
            // SAFETY: the handle is that of a loaded image, and the address is its provider's.
            unsafe {
                self.device.backend().bind(self.device.index(), translation.handle, &binding)
            }
            .map_err(|failure| Error::load(&pending.library, self.device, failure))?;
        }
        Ok(())
    }

    /// What the entry stands for on the device, if the image has it.
    ///
    /// # Safety
    /// `handle` must be that of an image that is loaded on the device.
    unsafe fn symbol(
        self,
        library: &Library,
        handle: usize,
        entry: &OffloadEntry,
    ) -> Result<Option<DeviceAddr>> {
        let Self { device, .. } = self;
        // SAFETY: the caller vouches for the handle.
        let found = device.with_room(|| unsafe {
            device.backend().find_symbol(device.index(), handle, &entry.name, symbol_kind(entry))
        });
        let mut address: DeviceAddr = match found {
            Ok(Some(address)) => DeviceAddr(address),
            Ok(None) => return Ok(None),
            // The other kernels can still run, and a launch of this one asks again for the reason.
            Err(_) if entry.kind == EntryKind::Kernel => return Ok(None),
            Err(failure) => return Err(self.not_found(library, &entry.name, failure)),
        };

        if entry.kind == EntryKind::Indirect {
            let (pointer, target) = (address, HostAddr::of(&raw mut address.0));
            // SAFETY: an indirect entry's symbol holds a pointer.
            unsafe { device.memory().download(target, pointer, size_of::<usize>()) }?;
        }
        Ok(Some(address))
    }

    fn not_found(self, library: &Library, name: &CStr, failure: Failure) -> Box<Error> {
        let (library, symbol) = (library.name.clone(), name.to_string_lossy().into_owned());
        Box::new(Error::MissingSymbol { library, device: self.device.number(), symbol, failure })
    }
}
